"""Trains the three starters on a tuned encoder, and chooses the policy that they carry."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from starters.judgements import LABELS
from starters.mixture import mixture
from starters.sources import EVERYDAY, SPAM_CORPORA, TOPIC_CORPORA, Post, posts
from textsift.data.examples import Example
from textsift.models.encoder.encoder import Encoder
from textsift.models.manifest import TUNING, PolicyEntry
from textsift.models.text.pieces import WHOLE_BYTES
from textsift.train.evaluation import predict
from textsift.train.featurizer import Featurizer
from textsift.train.policy import Target, entry_for
from textsift.train.training import Trained, TrainingConfig, train_on

OPTIONS: dict[str, dict[str, object]] = {
    "spam": {"epochs": 3},
    "labels": {"epochs": 2, "passage": 1, "width": 128, "heads": 4},
    "topic": {},
}
# The share of all posts that has each label, and the precision wanted there. Swearing alone decides nothing.
TARGETS = {
    "spam": Target(0.02, review=0.7, block=0.99),
    "offensive": Target(0.03, review=0.5),
    "harassment": Target(0.01, review=0.4),
    "hate": Target(0.01, review=0.5),
    "violence": Target(0.01, review=0.7),
    "sexual": Target(0.01, review=0.7),
    "self_harm": Target(0.01, review=0.65),
}
# The harmless traffic that the policy is chosen for: each kind's share, and the corpora that stand for it.
_TRAFFIC = [
    (0.6, EVERYDAY),
    (0.2, ("goemotions-en", "sms-en", "sms-zh", "janitr-en", "tweets-en", "toutiao-zh")),
    (0.12, ("jigsaw-en", "civil-en")),
    (0.08, ("written-en", "written-zh")),
]
_EPOCH = 10  # of the mixture: one that tuning did not draw, so its augmentation is new
_DEV_ROWS = 400  # of each public corpus
_MOST = {"email-zh": 3000, "fbs-sms-zh": 3000}  # rows, where a corpus is long-winded or repeats itself


def example(kind: str, post: Post) -> Example | None:
    """A post as a row for one kind of model, if it was judged for that kind."""
    if kind == "topic":
        return Example(post.text, (post.topic,)) if post.topic else None
    if kind == "spam":
        label = "spam" if "spam" in post.harms else "ham"
        return None if "spam" in post.unknown else Example(post.text, (label,), weight=post.weight)
    return Example(post.text, tuple(sorted(post.harms & set(LABELS))), post.unknown & set(LABELS), post.weight)


def examples(kind: str, some: Sequence[Post]) -> list[Example]:
    return [row for post in some if (row := example(kind, post))]


@dataclass(frozen=True)
class Recipe:
    root: Path
    corpora: Collection[str]
    encoder: Encoder
    cache: Path
    size: float  # of the mixture that is drawn, in epochs

    def _dev(self) -> list[Post]:
        most = {corpus: None if corpus.startswith("written") else _DEV_ROWS for corpus in self.corpora}
        return [post for corpus in self.corpora for post in posts(self.root, corpus, "dev")[: most[corpus]]]

    def _rows(self, kind: str) -> list[Post]:
        if kind == "topic":
            most = round(40_000 * self.size)
            return [p for c in TOPIC_CORPORA for p in [p for p in posts(self.root, c, "train") if p.topic][:most]]
        drawn = mixture(self.root, self.corpora, _EPOCH, self.size)
        if kind == "labels":  # it learns from a text's first passage, which in a long one may be harmless
            return [post for post in drawn if not post.harms or len(post.text.encode()) <= WHOLE_BYTES]
        # A third of the abuse is enough to show that it is no spam; the spam corpora come once more, as they are.
        own = [c for c in self.corpora if c in SPAM_CORPORA or c.startswith("written")]
        plain = [
            post
            for corpus in own
            for post in posts(self.root, corpus, "train")[: round(self.size * _MOST.get(corpus, 30_000))]
        ]
        return [post for i, post in enumerate(drawn) if not post.unknown or "spam" in post.harms or i % 3 == 0] + plain

    def train(self, kind: str) -> Trained:
        config = TrainingConfig(kind, options=OPTIONS[kind], held_out=0.07, cache=self.cache)
        dev = [] if kind == "topic" else examples(kind, self._dev())
        trained = train_on(self.encoder, config, examples(kind, self._rows(kind)), self.encoder.device, dev)
        return trained if kind == "topic" else replace(trained, policy=self.policy(trained))

    def policy(self, trained: Trained) -> list[PolicyEntry]:
        held_out = [post for post in self._dev() if post.harmful]
        for share, corpora in _TRAFFIC:
            harmless = [p for c in corpora if c in self.corpora for p in posts(self.root, c, "dev") if p.clean]
            held_out += [replace(p, harms=frozenset(), weight=share / len(harmless)) for p in harmless]
        rows = [Example(post.text, tuple(post.harms), post.unknown, post.weight) for post in held_out]
        columns = predict(trained.model, Featurizer(self.encoder, self.cache), rows).scores.T
        scores = dict(zip(trained.model.labels, columns, strict=True))
        entries = (entry_for(label, scores[label], rows, TARGETS[label]) for label in TARGETS if label in scores)
        return [entry.model_copy(update={"never_block": entry.label == "self_harm"}) for entry in entries if entry]

    def build(self, folder: Path, kinds: Sequence[str]) -> None:
        for kind in kinds:
            trained = self.train(kind)
            shutil.rmtree(folder / kind, ignore_errors=True)
            trained.save(folder / kind, TOPIC_CORPORA if kind == "topic" else list(self.corpora))


def keep_one_tuning(folder: Path) -> None:
    """The package holds the tuned layers once, beside the starters' folders."""
    for copy in folder.glob(f"*/{TUNING}"):
        copy.replace(folder / TUNING)
