"""A frozen model with a correction layer on top. It uses only what every `Model` offers."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from textsift.models.batch import Batch, Floats
from textsift.models.corrections import sketch
from textsift.models.corrections.layer import LEAST_SCORE, SETTLED, Layer, Shifts
from textsift.models.corrections.units import UNKNOWN_ENTRY
from textsift.models.encoder.encoder import Encoder
from textsift.models.labelled.judgement import Judgement, index_of
from textsift.models.labelled.marks import Marks
from textsift.models.labelled.rulings import Rulings, Standing
from textsift.models.model import Flags, Model, Prediction
from textsift.models.online import Arrays
from textsift.models.results import Correction, Likeness, is_grave

_VISIBLE = 5e-5  # a result rounds its scores, and a smaller change would not show
_RULED_OUT = 0.01  # a corrected label under this is not given, even by a model that always gives one


class CorrectedModel(Model):
    """Serves in the frozen model's place. Its labels are that model's, and then those that feedback added.

    model = CorrectedModel(bundle.model, snapshot.labels, snapshot.arrays)
    model.predict(batch).corrections  # {3: {"id": "f1", "base_scores": {"ham": 0.98, "spam": 0.02}}}
    """

    reads_marks = True

    def __init__(
        self, frozen: Model, labels: Sequence[str], arrays: Mapping[str, np.ndarray], device: torch.device | None = None
    ) -> None:
        """The layer is on the frozen model's device, unless another is given."""
        super().__init__(frozen.options, labels, ())
        self.to(frozen.device)
        self.frozen, self.vocabulary, self.anchors = frozen, frozen.vocabulary, frozen.anchors
        self.thresholds, self.text_version = frozen.thresholds, frozen.text_version
        for name in ("kind", "options_type", "waits_for_device", "reads_tokens"):  # its class has none of its own
            setattr(self, name, getattr(frozen, name))
        self.layer = Layer(frozen.served_anchors, arrays, np.array(self.labels) != "ham", device or frozen.device)
        self.rulings = Rulings.from_arrays(arrays)

    def arrays(self) -> Arrays:
        return self.layer.arrays() | self.rulings.arrays()

    @property
    def binary(self) -> bool:
        return self.frozen.binary

    @property
    def units(self) -> int:
        """The posts that it has a correction of."""
        return len(self.rulings.judgements) + int((self.layer.units.entry_keys == UNKNOWN_ENTRY).sum())

    def standing(self, marks: Marks) -> Standing:
        return self.rulings.standing(marks)

    def stored(self) -> dict[str, Tensor]:
        """The frozen model's alone. A bundle keeps the layer in a file of its own."""
        return self.frozen.stored()

    @torch.no_grad()
    def answer(self, batch: Batch) -> Tensor:
        layer = self.layer
        vectors = layer.standardised(self.frozen.served_vectors(batch)) if layer.width else torch.zeros(len(batch), 0)
        shifts = layer.shifts(vectors, sketch.sketches(batch.texts))
        return torch.column_stack([self.frozen.answer(batch).float(), *shifts])

    def prediction(self, answer: Floats) -> Prediction:
        """With no marks to go by, every text is a like post."""
        return self.prediction_for(answer, [Standing()] * len(answer))

    def prediction_for(self, answer: Floats, standings: Sequence[Standing]) -> Prediction:
        singles = len(Shifts._fields) - 1  # those with one column, which come last
        theirs, smooth, rest = np.hsplit(answer, [-len(self.labels) - singles, -singles])
        return self.corrected(self.frozen.prediction(theirs), [smooth, *rest.T], standings)

    def corrected(self, frozen: Prediction, shifts: Sequence[np.ndarray], standings: Sequence[Standing]) -> Prediction:
        """The frozen model's prediction, after the rulings and the `Shifts`. A score that neither reaches stays."""
        added = ((0, 0), (0, len(self.labels) - len(self.frozen.labels)))
        before, chosen = np.pad(frozen.scores, added), np.pad(frozen.chosen, added)
        ruled, ids = self._ruled(shifts, standings)
        logits = logits_of(before)
        settled = np.where(ruled > 0, logits.clip(SETTLED), logits.clip(None, -SETTLED))
        firm = self._scores(before, np.where(ruled != 0, settled, logits))
        like = self._limited(before, self._scores(before, self.layer.corrected(logits, shifts)), standings)
        scores = np.where(ruled != 0, firm, like)
        changed = scores != before
        corrections = {
            row: Correction(
                id=ids[row] if row in ids else self.layer.units.ids[int(shifts[-1][row])],
                base_scores=self._named(before[row], changed[row]),
            )
            for row in np.flatnonzero(changed.any(1)).tolist()
        }
        likeness = {
            row: Likeness(self._named(firm[row]), not standings[row].unvouched)
            for row in np.flatnonzero((scores != firm).any(1)).tolist()
        }
        return Prediction(scores, np.where(changed, self.choose(scores), chosen), corrections, likeness)

    def _ruled(
        self, shifts: Sequence[np.ndarray], standings: Sequence[Standing]
    ) -> tuple[np.ndarray, dict[int, str | float]]:
        """[texts, labels] the `signs` of what a moderator said of the same post, and that feedback's id by row."""
        ruled, ids, units = np.zeros((len(standings), len(self.labels))), {}, self.layer.units
        _, nearest, pull, reworded, *_ = shifts
        for row, standing in enumerate(standings):
            if standing.ruling is not None:
                judgement = self.rulings.by_post[standing.ruling]
                ruled[row], ids[row] = signs(judgement, self.labels, self.multi_label), judgement.id
            elif pull[row] and not reworded[row] and standing.worded and not standing.contacts:
                unit = int(nearest[row])
                if units.entry_keys[unit] == UNKNOWN_ENTRY:  # it has no fingerprint, so its wording has to do
                    ruled[row], ids[row] = np.sign(np.nan_to_num(units.copy_shifts[unit])), units.ids[unit]
        return ruled, ids

    def _scores(self, before: Floats, moved: np.ndarray) -> Floats:
        """For logits that were moved. A change too small to show is none."""
        logits = logits_of(before)
        # A score beyond what logits see is never moved back by a shift in its own direction.
        scores = np.where((expit(moved) > before) == (moved > logits), expit(moved), before)
        scores = np.where(np.abs(moved - logits) > 1e-4, scores, before)
        if not self.multi_label:
            scores /= scores.sum(1, keepdims=True)
        return np.where(self._whole_rows(np.abs(scores - before) >= _VISIBLE), scores, before).astype(np.float32)

    def _limited(self, before: Floats, scores: Floats, standings: Sequence[Standing]) -> Floats:
        """Takes back what likeness may not do to a score. `Policy` limits what it may do to an action."""
        unvouched = np.array([standing.unvouched for standing in standings])[:, None]
        bare = np.array([not standing.worded for standing in standings])[:, None]  # the models see all such alike
        kept_up = np.array(list(map(is_grave, self.labels))) | (unvouched & self.layer.harms)
        return np.where(self._whole_rows((kept_up & (scores < before)) | bare), before, scores)

    def _whole_rows(self, flags: Flags) -> Flags:
        """Scores that add up to 1 change together."""
        return flags if self.multi_label else flags | flags.any(1, keepdims=True)

    def _named(self, scores: Floats, wanted: Flags | None = None) -> dict[str, float]:
        """Highest first, and rounded as a result's are."""
        order = [i for i in np.argsort(-scores, kind="stable").tolist() if wanted is None or wanted[i]]
        return dict(zip([self.labels[i] for i in order], scores[order].astype(float).round(4).tolist(), strict=True))

    def choose(self, scores: Floats) -> Flags:
        own, reached = len(self.frozen.labels), self.reached(scores, default=0.5)
        chosen = np.hstack([self.frozen.choose(scores[:, :own]), reached[:, own:]])
        return chosen & (reached | (scores >= _RULED_OUT)) if self.multi_label else chosen

    def logits(self, batch: Batch) -> Tensor:
        """Those of the corrected scores, which need no more calibration."""
        scores = torch.from_numpy(self.predict(batch).scores).to(self.device)
        return scores.logit(1e-7) if self.multi_label else scores.clamp(min=1e-7).log()

    def calibrated(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multi_label else logits.softmax(1)

    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """The frozen model explains its own labels. A learned one is explained by the n-grams of its corrections."""
        own = [row for row, label in enumerate(labels) if label < len(self.frozen.labels)]
        explained = self.frozen.attribute(batch.take(own), [labels[row] for row in own], encoder) if own else []
        weights = dict(zip(own, explained, strict=True))
        if len(own) < len(labels):
            by_column = (self.layer.weights.T @ self.layer.points.sketches).cpu().numpy()
            for row in set(range(len(labels))) - set(own):
                weights[row] = sketch.character_weights(batch.texts[row], by_column[labels[row]])
        return [weights[row] for row in range(len(labels))]


def signs(judgement: Judgement, labels: Sequence[str], multi_label: bool) -> np.ndarray:
    """[labels] 1 for each that applies, -1 for each that does not, and 0 for each that was not judged."""
    found = np.full(len(labels), -1)
    for sign, named in ((0, judgement.unknown if multi_label else ()), (1, judgement.labels)):
        found[[i for label in named if (i := index_of(label, labels)) is not None]] = sign
    return found


def logits_of(scores: np.ndarray) -> np.ndarray:
    return np.asarray(logit(scores.clip(LEAST_SCORE, 1 - LEAST_SCORE)))


def frozen_part(model: Model) -> Model:
    """The model without any corrections that were exported into its bundle."""
    return model.frozen if isinstance(model, CorrectedModel) else model
