"""The frozen models that the benchmark corrects, and what they say of a text, which is computed once and kept."""

import hashlib
import io
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.corpora import read
from benchmarks.corrections.truth import applies
from textsift.config.settings import LearningSettings
from textsift.daemon.learning.session import LearningSession
from textsift.data.examples import Example
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle, BundleLoader, write_bundle
from textsift.models.corrections.learner import CorrectionLearner
from textsift.models.engine import Engine
from textsift.models.results import Classification
from textsift.state.snapshots import Progress
from textsift.train.anchors import anchors_for
from textsift.train.featurizer import Featurizer

RELEASE = "465bc8c"
_BATCH = 128
_ROWS_OF_A_SOURCE = 300  # from which the anchors are drawn


@dataclass
class Base:
    name: str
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

    def session(self, **settings: object) -> LearningSession:
        return LearningSession(self.kind, self.bundle, LearningSettings.model_validate(settings), {}, Progress())

    @cached_property
    def _policy(self) -> Policy:
        return Policy(thresholds_for(None, {self.kind: self.bundle.manifest}))

    def actions(self, learner: CorrectionLearner, features: Floats) -> NDArray[np.str_]:
        """Under the bundle's default policy."""
        ranked = (
            dict(sorted(zip(learner.labels, row, strict=True), key=lambda pair: -pair[1]))
            for row in learner.predict(features).scores.tolist()
        )
        return np.array([self._policy.decide(Classification(False, {}, {self.kind: row})).action for row in ranked])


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


def released_starter(kind: str, root: Path, cache: Path, loader: BundleLoader) -> Base:
    """The first release's starter, out of git's history, with anchors from the corpora that it trained on."""
    anchored = cache / f"anchored-{kind}"
    if not anchored.exists():
        folder = f"textsift/starters/{kind}"
        archive = subprocess.run(
            ["git", "archive", RELEASE, folder], cwd=Path(__file__).parents[2], capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(cache / RELEASE, filter="data")
        bundle = loader.open(cache / RELEASE / folder)
        sources = [corpus for corpus in bundle.manifest.training["sources"] if "-long-" not in corpus]
        rows = [row for corpus in sources for row in examples(root, corpus, "train", bundle, _ROWS_OF_A_SOURCE)]
        bundle.model.anchors = anchors_for(bundle.model, Featurizer(bundle.encoder), rows)
        write_bundle(anchored, bundle.model, bundle.encoder, bundle.manifest.training, bundle.manifest.scores)
    return Base("first release", loader.open(anchored), cache)
