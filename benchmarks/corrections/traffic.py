"""The traffic that a base model never trained on, and the corpora that it did."""

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpora import read
from benchmarks.corrections import truth

_STREAM_ROWS, _TEST_ROWS = 1500, 1000


@dataclass(frozen=True)
class Judged:
    text: str
    applies: bool  # whether the corpus's one label does


@dataclass(frozen=True)
class Traffic:
    """A community whose moderators judge one label."""

    corpus: str
    label: str
    harmless: str | None = None  # a corpus of everyday posts to mix in, where this one has no harmless rows

    @property
    def kind(self) -> str:
        return "spam" if self.label == "spam" else "labels"

    @property
    def name(self) -> str:
        return f"{self.corpus} with {self.harmless}" if self.harmless else self.corpus

    def stream(self, root: Path) -> list[Judged]:
        """The posts that the moderators see."""
        return self._sample(root, "train", _STREAM_ROWS)

    def test(self, root: Path) -> list[Judged]:
        return self._sample(root, "test", _TEST_ROWS)

    def _sample(self, root: Path, split: str, most: int) -> list[Judged]:
        corpora = [self.corpus, *filter(None, [self.harmless])]
        rows = [row for corpus in corpora for row in judged(root, corpus, split, self.label)[: most // len(corpora)]]
        random.Random(0).shuffle(rows)
        return rows


def judged(root: Path, corpus: str, split: str, label: str) -> list[Judged]:
    """The rows that were judged for a label, in a fixed random order."""
    if corpus.startswith("hatecheck"):  # it has one file, which is halved
        rows = [r for r in read(root, corpus, "test") if zlib.crc32(r["text"].encode()) % 2 == (split == "test")]
    else:
        rows = read(root, corpus, split)
    found = [(row["text"], truth.applies(corpus, row, label)) for row in rows if row["text"].strip()]
    random.Random(0).shuffle(found)
    return [Judged(text, applies) for text, applies in found if applies is not None]


# None of these gave a training row to the first release's starters.
NEW_TO_THE_RELEASE: Sequence[Traffic] = [
    Traffic("janitr-en", "spam"),
    Traffic("smishx-en", "spam"),
    Traffic("smishing-en", "spam"),
    Traffic("fbs-sms-zh", "spam", harmless="weibo2018-zh"),
    Traffic("camouflage-zh", "spam"),
    Traffic("davidson-en", "offensive"),
    Traffic("jigsaw-en", "offensive"),
    Traffic("edos-en", "hate"),
    Traffic("hatecheck-en", "hate"),
    Traffic("hatecheck-zh", "hate"),
    Traffic("swsr-zh", "hate"),
    Traffic("camouflage-zh", "offensive"),
    Traffic("psysuicide-zh", "self_harm"),
]
NEW_TO_THE_STARTERS: Sequence[Traffic] = [t for t in NEW_TO_THE_RELEASE if t.corpus.startswith(("hatecheck", "camou"))]
