"""Collects a model's corrections, and makes a layer of those that the guard admits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from textsift.models.batch import Batch, Floats
from textsift.models.corrections import sketch
from textsift.models.corrections.guard import Guard
from textsift.models.corrections.layer import SETTLED
from textsift.models.corrections.model import CorrectedModel, frozen_part, logits_of, signs
from textsift.models.corrections.regression import AnchorKernel, Regression
from textsift.models.corrections.units import ALL, UNKNOWN_ENTRY, Units
from textsift.models.labelled.anchors import quantised
from textsift.models.labelled.judgement import Judgement, index_of
from textsift.models.labelled.marks import Marks
from textsift.models.labelled.rulings import Rulings, Standing
from textsift.models.model import Model, Prediction
from textsift.models.online import Arrays

MOST_CORRECTIONS = 2000
_CPU = torch.device("cpu")


class CorrectionLearner:
    """The `OnlineLearner` of spam and label models. What it serves changes only in `settle`, and so past the guard.

    Its state is a set of corrections, so taking one out leaves no trace of it.

        learner = CorrectionLearner(bundle.model)
        (features,) = Engine({"spam": bundle}).features("spam", [text])
        learner.learn(features, Judgement(("ham",), id="f1", entry_key=1, marks=(marks_of(text),)))
        learner.settle(Guard({"spam": 0.5}, margin=0.05))
        model = learner.export()
    """

    def __init__(self, base: Model, memory: int = 0, most_units: int | None = None) -> None:
        """Corrections do not fade with age, so `memory` plays no part."""
        self._frozen, self._most = frozen_part(base), most_units or MOST_CORRECTIONS
        anchors = self._frozen.served_anchors
        self._anchors = AnchorKernel(anchors) if anchors else None
        weights = np.zeros((len(anchors or ()), len(base.labels)), np.float32)
        empty = Units.none(anchors, len(base.labels)).arrays() | {"weights": weights}
        self.restore(base.labels, base.arrays() if isinstance(base, CorrectedModel) else empty)

    def restore(self, labels: Sequence[str], arrays: Mapping[str, np.ndarray]) -> None:
        self._model, self.labels = CorrectedModel(self._frozen, labels, arrays, _CPU), list(labels)
        self._parts = Units.stored_in(arrays)[:1]
        self.judgements = list(self._model.rulings.judgements)  # oldest first
        self.held = self._parts[0].take(np.zeros(0, int))  # by the guard, in the last `settle`
        self._score: float | None = None

    @staticmethod
    def features(base: Model, batch: Batch) -> Floats:
        """Each text's sketch, its vector if the layer reads one, and the frozen model's scores."""
        frozen = frozen_part(base)
        reads = frozen.anchors and len(frozen.anchors.centre)
        vectors = [frozen.served_vectors(batch).float().cpu().numpy()] if reads else []
        return np.hstack([sketch.sketches(batch.texts), *vectors, frozen.predict(batch).scores], dtype=np.float32)

    @staticmethod
    def served(base: Model, labels: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Model:
        """With no corrections it is the frozen model itself, which costs nothing more."""
        model = CorrectedModel(frozen_part(base), labels, arrays)
        return model if len(model.layer) or model.units else model.frozen

    @property
    def units(self) -> int:
        return self._model.units

    def _split(self, features: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
        layer = self._model.layer
        sketches, vectors, scores = np.hsplit(features, [sketch.WIDTH, sketch.WIDTH + layer.width])
        return layer.standardised(torch.tensor(vectors)).numpy(), sketches.astype(np.int8), scores

    def _all(self) -> Units:
        self._parts = [Units.joined(self._parts, len(self.labels))]
        return self._parts[0]

    def predict(self, features: Floats, marks: Sequence[Marks] = ()) -> Prediction:
        """What the served model says of some texts, from their `features` and their marks."""
        vectors, sketches, scores = self._split(features)
        shifts = [part.numpy() for part in self._model.layer.shifts(vectors, sketches)]
        standings = list(map(self._model.standing, marks)) or [Standing()] * len(features)
        return self._model.corrected(Prediction(scores, self._frozen.choose(scores)), shifts, standings)

    def rule(self, judgement: Judgement) -> None:
        """Learns what needs no text: that the judgement holds for the same post."""
        for label in judgement.labels:
            if index_of(label, self.labels) is None:
                self.labels.append(label)
        self.judgements.append(judgement)

    def learn(self, features: Floats, judgement: Judgement) -> bool:
        """Returns whether the served model agreed with it."""
        chosen = self.predict(features[None], judgement.marks[:1]).chosen[0]
        self.rule(judgement)
        said = signs(judgement, self.labels, self._model.multi_label)
        if all(marks.worded for marks in judgement.marks[:1]):  # all bare links look alike, and tell nothing of another
            vectors, sketches, scores = self._split(features[None])
            logits = logits_of(np.pad(scores, ((0, 0), (0, len(self.labels) - scores.shape[1]))))
            shifts = np.where(said == 0, np.nan, said * (SETTLED - said * logits).clip(0)).astype(np.float32)
            self._parts.append(
                Units(quantised(vectors), sketches, shifts, np.array([judgement.entry_key]), [judgement.id])
            )
        return bool((np.pad(chosen, (0, len(said) - len(chosen))) == (said > 0))[said != 0].all())

    def identify(self, entry_keys: Mapping[str | float, int]) -> None:
        """Tells the units of an earlier format the keys of their feedback, by its ids."""
        units = self._all()
        known = np.array([entry_keys.get(id, UNKNOWN_ENTRY) for id in units.ids], np.int64)
        known[np.isin(known, units.entry_keys)] = UNKNOWN_ENTRY  # that is other feedback with the same id
        self._parts = [replace(units, entry_keys=np.where(units.entry_keys == UNKNOWN_ENTRY, known, units.entry_keys))]

    def unlearn(self, entry_keys: Collection[int], ids: Collection[str | float] = ()) -> None:
        """Drops the corrections with those keys or ids."""
        units = self._all()
        self._parts = [
            units.take(~np.isin(units.entry_keys, list(entry_keys)) & ~np.array([i in ids for i in units.ids], bool))
        ]
        self.judgements = [each for each in self.judgements if each.entry_key not in entry_keys and each.id not in ids]

    def drop_unused_labels(self) -> None:
        """Those that feedback added, and that no correction gives any more."""
        units = self._all()
        ruled = {label.casefold() for each in self.judgements for label in each.labels}
        kept = [
            i
            for i, label in enumerate(self.labels)
            if i < len(self._frozen.labels) or label.casefold() in ruled or (units.copy_shifts[:, i] > 0).any()
        ]
        self.labels = [self.labels[i] for i in kept]
        self._parts = [replace(units, copy_shifts=units.copy_shifts[:, kept])]

    def settle(self, guard: Guard) -> None:
        """Makes the served model anew, from the rulings and from the units that pass the guard."""
        units = self._all()
        latest = units.latest()
        current = units.take(latest)
        regression = Regression(self._anchors, current)
        admitted, self._score = guard.judge(regression, self._frozen, current)
        self.held = current.take(~admitted)
        if (over := int(admitted.sum()) - self._most) > 0:
            dropped = np.argsort(np.where(admitted, regression.worth(admitted), np.inf))[:over]
            left = ~np.isin(np.arange(len(current)), dropped)
        else:
            left = np.ones(len(current), bool)
        served = admitted & left
        # Those that are replaced or held back wait for an undo, the newest of them up to the same limit.
        waiting, kept = ~latest, np.zeros(len(units), bool)
        waiting[latest], kept[latest] = ~admitted, served
        kept[np.flatnonzero(waiting)[-self._most :]] = True
        self._parts = [units.take(kept)]
        arrays = current.take(served).arrays() | {"weights": regression.weights(served)}
        self._model = CorrectedModel(self._frozen, self.labels, arrays | Rulings(self.judgements).arrays(), _CPU)

    def guard_score(self) -> float | None:
        """As of the last `settle`: the share of the anchors whose action the layer would leave right."""
        return self._score

    def serving_arrays(self) -> Arrays:
        return self._model.arrays()

    def checkpoint_arrays(self) -> Arrays:
        return self._all().arrays(ALL)

    def export(self) -> Model:
        return self.served(self._frozen, self._model.labels, self.serving_arrays())
