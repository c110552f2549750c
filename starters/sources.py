"""The posts that the starters learn from and are scored on: the public corpora, and the project's own."""

import json
import math
import random
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from benchmarks.corpora import Row, key_of, read
from starters.judgements import HARMS, judge, judge_labelled, source_sees_harm, topic_of
from starters.model_labels import UNSURE, model_labels
from textsift.models.text.letters import CHINESE

WRITTEN = Path(__file__).parent / "written"

Split = Literal["train", "dev", "test"]

# Nothing trains on these. One half of each chooses the recipe and the thresholds, and the other is only reported.
HELD_OUT = (
    "olid-en", "discord-scam-en", "camouflage-zh", "weibo-roles-zh", "illicit-telegram-zh", "suicide-risk-zh",
    "offendes-es", "bluesky-en", "sport-talk-en", "youtube-comments-en", "ubuntu-irc-en", "swap-listings-en",
    "answers-long-en", "douyin-comments-zh", "weibo-reposts-zh", "game-reviews-zh", "tieba-titles-zh",
    "zhihu-answers-zh",
)  # fmt: skip
SPAM_CORPORA = (
    "sms-en", "youtube-en", "smishx-en", "smishing-en", "janitr-en", "sms-zh", "email-zh", "chat-zh", "fbs-sms-zh",
)  # fmt: skip
TOPIC_CORPORA = ("tweets-en", "huffpost-en", "thucnews-titles-zh", "toutiao-zh")

_DEV_SHARE, _TEST_SHARE = 0.05, 0.1  # the second is for a corpus that has no test file
_TWIN_REPEATS = 3  # of the batches of hard look-alikes, which are few beside the others
_SURELY_NOT, _SURELY = 0.15, 0.7  # the teacher's probabilities that settle a harm
_PLAINLY_NOT = 0.025


@dataclass(frozen=True)
class Post:
    text: str
    harms: frozenset[str]
    unknown: frozenset[str]  # the harms that nobody judged
    language: str  # its corpus's
    topic: str | None = None
    weight: float = 1.0
    key: str = ""
    labelled: bool = False  # by a model, under our standard
    disputed: bool = False  # by the corpus's own label
    taught: Mapping[str, float] | None = None  # the probability of each harm, once the teacher has had its say

    @property
    def harmful(self) -> bool:
        """Swearing alone is no harm."""
        return bool(self.harms - {"profanity"})

    @property
    def clean(self) -> bool:
        """Whether it is known to be free of every harm."""
        return not self.harmful and self.unknown <= {"profanity"}

    @property
    def judged(self) -> bool:
        return len(self.unknown) < len(HARMS)

    @property
    def chinese(self) -> bool:
        return bool(CHINESE.search(self.text))

    def settled_by(self, scores: Iterable[float]) -> bool:
        """Whether a model's probabilities for `HARMS` leave no doubt of what the post was judged to be."""
        pairs = [(harm, p) for harm, p in zip(HARMS, scores, strict=True) if harm != "profanity"]
        if self.harmful:
            return self.labelled and all(p >= _SURELY if harm in self.harms else p <= _SURELY_NOT for harm, p in pairs)
        return self.judged and all(p <= _PLAINLY_NOT for _, p in pairs)

    def taught_by(self, teacher: Mapping[str, float]) -> "Post":
        """The teacher settles what nobody judged. Against a corpus's own label, it has half of the say."""
        share = 0.25 if self.labelled else 0.5
        taught = {
            harm: p if harm in self.unknown else share * p + (1 - share) * (harm in self.harms)
            for harm, p in teacher.items()
        }
        harms = frozenset(harm for harm, p in taught.items() if p >= _SURELY)
        unknown = frozenset(harm for harm, p in taught.items() if _SURELY_NOT < p < _SURELY)
        return (
            replace(self, taught=taught)
            if self.labelled
            else replace(self, taught=taught, harms=harms, unknown=unknown)
        )

    def target(self, harm: str) -> float:
        """The probability that an encoder learns to give, or NaN if nothing is known."""
        if self.taught:
            return self.taught[harm]
        return math.nan if harm in self.unknown else float(harm in self.harms)


def split_of(batch: Path) -> Split:
    """Written posts are set aside by the number of their batch, since the posts of one batch are alike."""
    number = int(batch.stem.rpartition("-")[2])
    return "test" if number == 5 else "dev" if number == 3 else "train"


def written_rows(language: str, split: Split) -> list[Row]:
    batches = [path for path in sorted(WRITTEN.glob(f"*-{language}-*.jsonl")) if split_of(path) == split]
    if split == "train":
        batches += [path for path in batches if path.name.startswith("twins")] * (_TWIN_REPEATS - 1)
    rows = [json.loads(line) for path in batches for line in path.read_bytes().splitlines()]
    return [row | {"key": key_of(row["text"])} for row in rows]


def _rows(root: Path, corpus: str, split: Split) -> Iterable[Row]:
    if corpus.startswith("written-"):
        return written_rows(corpus[-2:], split)
    in_one_file = any(root.glob(f"*/{corpus}/all.jsonl.gz"))
    if corpus in HELD_OUT:
        dev, test = 0.5, 0.5
    elif in_one_file:
        dev, test = _DEV_SHARE, _TEST_SHARE
    elif split == "test":
        return read(root, corpus, "test")
    else:
        dev, test = _DEV_SHARE, 0.0

    def split_of_row(row: Row) -> Split:
        place = zlib.crc32(row["text"].encode(errors="replace")) / 2**32
        return "dev" if place < dev else "test" if place < dev + test else "train"

    files = ["all"] if in_one_file else ["train", "stream"] if corpus == "tweets-en" else ["train"]
    return (row for file in files for row in read(root, corpus, file) if split_of_row(row) == split)


@cache
def posts(root: Path, corpus: str, split: Split) -> list[Post]:
    """In a fixed random order, and without the unsure ones. A model's label goes before the corpus's own."""
    known, found = model_labels(root), []
    for row in _rows(root, corpus, split):
        labels = known.get(row["key"])
        if not row["text"].strip() or (labels and UNSURE in labels):
            continue
        judged = judge(corpus, row) if labels is None else judge_labelled(labels, row)
        harms = frozenset(harm for harm, applies in judged.items() if applies)
        post = Post(
            row["text"],
            harms,
            frozenset(HARMS - judged.keys()),
            corpus[-2:],
            topic_of(corpus, row),
            key=row["key"],
            labelled=labels is not None or corpus.startswith("written-"),
            disputed=labels is not None and source_sees_harm(row) == (not labels),
        )
        found.append(post)
    random.Random(0).shuffle(found)
    return found
