"""The posts that the starters learn from and are scored on: the public corpora, and the project's own."""

import json
import random
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from benchmarks.corpora import Row, read
from starters.judgements import HARMS, judge, topic_of

WRITTEN = Path(__file__).parent / "written"

Split = Literal["train", "dev", "test"]

_DEV_SHARE = 0.05
_HAN = re.compile("[\u4e00-\u9fff]")


@dataclass(frozen=True)
class Post:
    text: str
    harms: frozenset[str]
    unknown: frozenset[str]  # the harms that nobody judged
    topic: str | None = None
    weight: float = 1.0

    @property
    def harmful(self) -> bool:
        """Swearing alone is no harm."""
        return bool(self.harms - {"profanity"})

    @property
    def clean(self) -> bool:
        """Whether it is known to be free of every harm."""
        return not self.harmful and not self.unknown

    @property
    def chinese(self) -> bool:
        return bool(_HAN.search(self.text))


@dataclass(frozen=True)
class Quota:
    """How many posts of a corpus one epoch draws. A small corpus is drawn more than once."""

    harmful: int
    others: int
    weight: float = 1.0  # lower where the labels are noisy


MIXTURE = {
    "written-en": Quota(14_000, 15_000),
    "written-zh": Quota(17_000, 18_000),
    "jigsaw-en": Quota(5500, 8000),
    "civil-en": Quota(3000, 3500, 0.7),
    "dynahate-en": Quota(11_000, 11_000),
    "mhs-en": Quota(4000, 3500),
    "hatexplain-en": Quota(2000, 700, 0.7),
    "davidson-en": Quota(500, 2000, 0.7),
    "edos-en": Quota(2200, 2200, 0.7),
    "hatemoji-en": Quota(1400, 1400),
    "convabuse-en": Quota(400, 800),
    "rtp-en": Quota(500, 700, 0.7),
    "cad-en": Quota(1800, 4000, 0.7),
    "gab-en": Quota(1800, 2000, 0.7),
    "openai-en": Quota(600, 1000),
    "diasafety-en": Quota(600, 600),
    "psysuicide-zh": Quota(700, 1200),
    "cold-zh": Quota(4500, 5500, 0.7),
    "swsr-zh": Quota(900, 1200, 0.5),
    "sms-en": Quota(700, 1800),
    "youtube-en": Quota(600, 600),
    "sms-zh": Quota(2200, 6000),
    "email-zh": Quota(100, 150),
    "chat-zh": Quota(250, 900),
    "janitr-en": Quota(450, 1500, 0.7),
    "smishx-en": Quota(350, 250),
    "smishing-en": Quota(350, 200),
    "fbs-sms-zh": Quota(1800, 0, 0.7),
    "tweeteval-en": Quota(0, 6000, 0.7),
    "goemotions-en": Quota(0, 2500, 0.5),
    "weibo2018-zh": Quota(0, 4000, 0.7),
    "weibo-ner-zh": Quota(0, 900, 0.7),
    "tweets-en": Quota(0, 2200, 0.7),
    "huffpost-en": Quota(0, 8000, 0.7),
    "thucnews-titles-zh": Quota(0, 4500, 0.7),
    "toutiao-zh": Quota(0, 7000, 0.7),
}
EVERYDAY = ("tweeteval-en", "weibo2018-zh", "weibo-ner-zh")
SPAM_CORPORA = (
    "sms-en", "youtube-en", "smishx-en", "smishing-en", "janitr-en", "sms-zh", "email-zh", "chat-zh", "fbs-sms-zh",
)  # fmt: skip
TOPIC_CORPORA = ("tweets-en", "huffpost-en", "thucnews-titles-zh", "toutiao-zh")


def split_of(batch: Path) -> Split:
    """Written posts are set aside by the number of their batch, since the posts of one batch are alike."""
    number = int(batch.stem.rpartition("-")[2])
    return "test" if number % 10 == 5 else "dev" if number == 3 else "train"


def written_rows(language: str, split: Split) -> list[Row]:
    batches = [path for path in sorted(WRITTEN.glob(f"*-{language}-*.jsonl")) if split_of(path) == split]
    return [json.loads(line) for path in batches for line in path.read_bytes().splitlines()]


def _rows(root: Path, corpus: str, split: Split) -> Iterable[Row]:
    if corpus.startswith("written-"):
        return written_rows(corpus[-2:], split)
    if split == "test":
        return read(root, corpus, "test")
    return (row for row in read(root, corpus, "train") if _is_dev(row["text"]) == (split == "dev"))


def _is_dev(text: str) -> bool:
    return zlib.crc32(text.encode(errors="replace")) < _DEV_SHARE * 2**32


@cache
def posts(root: Path, corpus: str, split: Split) -> list[Post]:
    """In a fixed random order. `dev` is a part of the corpus's training file, and `train` is the rest."""
    weight = MIXTURE[corpus].weight if corpus in MIXTURE else 1.0
    found = []
    for row in _rows(root, corpus, split):
        if (judged := judge(corpus, row)) and row["text"].strip():
            harms = frozenset(harm for harm, applies in judged.items() if applies)
            found.append(Post(row["text"], harms, frozenset(HARMS - judged.keys()), topic_of(corpus, row), weight))
    random.Random(0).shuffle(found)
    return found


def draw(pool: Sequence[Post], count: int, epoch: float) -> list[Post]:
    """`count` posts, going on round the pool from where the earlier epochs stopped."""
    return [pool[(round(epoch * count) + i) % len(pool)] for i in range(count if pool else 0)]
