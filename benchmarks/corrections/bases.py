"""The frozen models that the benchmark corrects, and what they say of a text, which is computed once and kept."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from benchmarks.corpora import read
from benchmarks.corrections.truth import applies
from harness.classroom import Classroom
from textsift.data.examples import Example
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.messages.feedback import Feedback
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.corrections.learner import CorrectionLearner
from textsift.models.engine import Engine
from textsift.models.labelled.marks import Marks, marks_of
from textsift.models.model import Flags
from textsift.models.results import Classification

_BATCH = 128


@dataclass
class Posts:
    texts: Sequence[str]
    features: Floats
    marks: Sequence[Marks]

    def take(self, rows: Iterable[int]) -> "Posts":
        rows = list(rows)
        return Posts([self.texts[i] for i in rows], self.features[rows], [self.marks[i] for i in rows])


@dataclass
class Base:
    bundle: Bundle
    cache: Path

    @property
    def kind(self) -> str:
        return self.bundle.manifest.kind

    def features(self, texts: Sequence[str]) -> Floats:
        """What the correction learner takes of each text."""
        path = self.cache / f"{self.bundle.version}-{hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            engine, starts = Engine({self.kind: self.bundle}), range(0, len(texts), _BATCH)
            np.save(path, np.vstack([engine.features(self.kind, texts[start : start + _BATCH]) for start in starts]))
        return np.asarray(np.load(path))

    def posts(self, texts: Sequence[str]) -> Posts:
        return Posts(texts, self.features(texts), list(map(marks_of, texts)))


class Moderation:
    """A team that judges one label, and the model that it corrects, under the bundle's default policy."""

    def __init__(self, base: Base, label: str, **settings: object) -> None:
        self._name, self._label = base.kind, label
        self._policy = Policy(thresholds_for(None, {base.kind: base.bundle.manifest}))
        self.room = Classroom(base.bundle, None, self._policy.thresholds, **settings)
        self.learner = cast(CorrectionLearner, self.room.session.online)

    @property
    def held(self) -> int:
        return len(self.room.session.progress.held)

    def correct(self, posts: Posts, row: int, applies: bool, others_judged: bool = False) -> None:
        text, label = posts.texts[row], self._label
        if label == "spam":
            feedback = Feedback(None, self._name, text, "spam" if applies else "ham")
        else:
            unknown = () if others_judged else tuple(other for other in self.learner.labels if other != label)
            feedback = Feedback(None, self._name, text, labels=(label,) * applies, unknown=unknown)
        self.room.learn(feedback, posts.features[row])

    def flagged(self, posts: Posts, every_label: bool = False) -> Flags:
        """After a snapshot, whether each is reviewed or blocked: for the team's label, or for any."""
        self.room.store()
        prediction, flags = self.learner.predict(posts.features, posts.marks), []

        def ranked(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
            return dict(sorted((p for p in pairs if every_label or p[0] == self._label), key=lambda pair: -pair[1]))

        for row, scores in enumerate(prediction.scores.tolist()):
            found = Classification(False, {}, {self._name: ranked(zip(self.learner.labels, scores, strict=True))})
            if moved := prediction.likeness.get(row):
                found.likeness[self._name] = moved._replace(firm_scores=ranked(moved.firm_scores.items()))
            flags.append(self._policy.decide(found).action != "allow")
        return np.array(flags, bool)


def examples(root: Path, corpus: str, split: str, bundle: Bundle, most: int) -> list[Example]:
    """A sample of a corpus, in the bundle's own labels."""
    found = []
    for row in read(root, corpus, split, most):
        judged = {label: applies(corpus, row, label) for label in (*bundle.model.labels, "spam")}
        if bundle.model.multi_label:
            labels = tuple(label for label in bundle.model.labels if judged.get(label))
            unknown = frozenset(label for label in bundle.model.labels if judged.get(label) is None)
            found += [Example(row["text"], labels, unknown)] * (len(unknown) < len(bundle.model.labels))
        elif judged.get("spam") is not None:
            found.append(Example(row["text"], ("spam" if judged["spam"] else "ham",)))
    return [example for example in found if example.text.strip()]
