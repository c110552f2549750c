"""Trains the three starters on a tuned encoder."""

import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from starters.augmentation import Augmenter
from starters.judgements import LABELS
from starters.mixture import QUOTAS, Shares, Taught, drawn, mixture
from starters.sources import HELD_OUT, TOPIC_CORPORA, Post, posts
from textsift.data.examples import Example
from textsift.models.encoder.encoder import Encoder
from textsift.models.manifest import TUNING
from textsift.models.text.pieces import is_short
from textsift.train.training import Trained, TrainingConfig, train_on

OPTIONS: dict[str, dict[str, object]] = {
    "spam": {"epochs": 3, "ngrams": 280_000},
    "labels": {"epochs": 2, "passage": 1, "width": 128, "heads": 4, "ngrams": 200_000},
    "topic": {"early": True, "rank": 64, "class_weight": 1.0},
}
_SHARES = Shares(harmful=1.0, harmless=0.7, written=0.8, quotas=0.4)
_EPOCH = 10  # of the mixture: one that tuning did not draw, so its augmentation is new
_DEV_ROWS = 250  # of each public corpus


def example(kind: str, post: Post) -> Example | None:
    """A post as a row for one kind of model, if it was judged for that kind."""
    if kind == "topic":
        return Example(post.text, (post.topic,)) if post.topic else None
    if kind == "spam":
        label = "spam" if "spam" in post.harms else "ham"
        return None if "spam" in post.unknown else Example(post.text, (label,), weight=post.weight)
    unknown = post.unknown & set(LABELS)
    if len(unknown) == len(LABELS):
        return None
    return Example(post.text, tuple(sorted(post.harms & set(LABELS))), unknown, post.weight)


def examples(kind: str, some: Sequence[Post]) -> list[Example]:
    return [row for post in some if (row := example(kind, post))]


@dataclass(frozen=True)
class Recipe:
    root: Path
    encoder: Encoder
    taught: Taught
    cache: Path

    def _dev(self) -> list[Post]:
        """The rows that calibrate the scores. Those of unseen sources show how much the n-grams can be trusted."""
        found = []
        for corpus in (*QUOTAS, *HELD_OUT):
            some = [post for post in posts(self.root, corpus, "dev") if post.labelled or corpus == "dynahate-en"]
            found += some[: None if corpus.startswith("written") else _DEV_ROWS * (2 if corpus in HELD_OUT else 1)]
        return found

    def _rows(self, kind: str) -> list[Post]:
        if kind == "topic":
            return [post for corpus in TOPIC_CORPORA for post in posts(self.root, corpus, "train") if post.topic]
        some = mixture(self.root, _EPOCH, _SHARES, self.taught)
        if kind == "labels":  # it learns from a text's first passage, which in a long one may be harmless
            return [post for post in some if not post.harms or is_short(post.text)]
        # A third of the abuse is enough to show that it is no spam. The spam comes once more, as it was written.
        plain = [post for post in drawn(self.root, _EPOCH, Shares(), self.taught) if "spam" in post.harms]
        rows = [post for i, post in enumerate(some) if "offensive" not in post.harms or i % 3 == 0] + plain
        # English spam is the most easily lost among harmless posts. Ham is buried too, so that length says nothing.
        spam = [post for post in plain if post.language == "en"]
        ham = random.Random(0).sample([post for post in some if post.clean and post.language == "en"], len(spam))
        return rows + list(map(Augmenter(some, seed=_EPOCH + 1).buried, spam + ham))

    def examples(self, kind: str) -> list[Example]:
        return examples(kind, self._rows(kind))

    def train(self, kind: str) -> Trained:
        config = TrainingConfig(kind, options=OPTIONS[kind], held_out=0.03, cache=self.cache)
        dev = [] if kind == "topic" else examples(kind, self._dev())
        return train_on(self.encoder, config, self.examples(kind), self.encoder.device, dev)

    def build(self, folder: Path, kinds: Sequence[str]) -> None:
        for kind in kinds:
            trained = self.train(kind)
            shutil.rmtree(folder / kind, ignore_errors=True)
            trained.save(folder / kind, TOPIC_CORPORA if kind == "topic" else list(QUOTAS))


def keep_one_tuning(folder: Path) -> None:
    """The package holds the tuned layers once, beside the starters' folders."""
    for copy in folder.glob(f"*/{TUNING}"):
        copy.replace(folder / TUNING)
