"""The traffic that the starters never trained on."""

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpora import read
from benchmarks.corrections import truth
from starters.sources import posts

_STREAM_ROWS, _TEST_ROWS = 1500, 1000
# Sources that the starters held out, with a model's labels under our standard.
_MODEL_LABELLED = {
    "olid-en": "offensive",
    "offendes-es": "offensive",
    "weibo-roles-zh": "offensive",
    "discord-scam-en": "spam",
    "illicit-telegram-zh": "spam",
}


@dataclass(frozen=True)
class Judged:
    text: str
    applies: bool  # whether the corpus's one label does


@dataclass(frozen=True)
class Traffic:
    """A community whose moderators judge one label."""

    corpus: str
    label: str

    @property
    def kind(self) -> str:
        return "spam" if self.label == "spam" else "labels"

    def stream(self, root: Path) -> list[Judged]:
        """The posts that the moderators see."""
        return self._sample(root, "train", _STREAM_ROWS)

    def test(self, root: Path) -> list[Judged]:
        return self._sample(root, "test", _TEST_ROWS)

    def _sample(self, root: Path, split: str, most: int) -> list[Judged]:
        rows = judged(root, self.corpus, split, self.label)[:most]
        random.Random(0).shuffle(rows)
        return rows


def judged(root: Path, corpus: str, split: str, label: str) -> list[Judged]:
    """The rows that were judged for a label, in a fixed random order."""
    if corpus in _MODEL_LABELLED:
        some = posts(root, corpus, "test" if split == "test" else "dev")
        return [Judged(post.text, label in post.harms) for post in some if post.labelled]
    if corpus.startswith("hatecheck"):  # it has one file, which is halved
        rows = [r for r in read(root, corpus, "test") if zlib.crc32(r["text"].encode()) % 2 == (split == "test")]
    else:
        rows = read(root, corpus, split)
    found = [(row["text"], truth.applies(corpus, row, label)) for row in rows if row["text"].strip()]
    random.Random(0).shuffle(found)
    return [Judged(text, applies) for text, applies in found if applies is not None]


NEW_TO_THE_STARTERS: Sequence[Traffic] = [
    Traffic("camouflage-zh", "spam"),
    Traffic("hatecheck-en", "hate"),
    Traffic("hatecheck-zh", "hate"),
    Traffic("camouflage-zh", "offensive"),
    *(Traffic(corpus, label) for corpus, label in _MODEL_LABELLED.items()),
]
