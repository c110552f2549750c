"""Decides which corrections may reach like posts, before any of them does.

No single correction shows whether it is honest, since each one says that the model was wrong. A run of them does. So
the guard fits each run alone, and counts the anchors whose right action it would change. Anchors are few, and lie
further from a run than the posts that it would really meet, so the run is tried at several times its strength.

Honest mistakes lie nearer to a threshold than most posts do, and wrong labels fall anywhere. So harm weighs more where
the model was sure.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy.special import expit

from textsift.models.corrections.layer import SETTLED, past_dead_zone, shifted
from textsift.models.corrections.model import logits_of
from textsift.models.corrections.regression import Regression
from textsift.models.corrections.units import Units
from textsift.models.model import Model

_STRESS = 3.0
_RUN = 100  # corrections that dispute the model's action
_MARGINS = 4.0  # the harm that a run of that length may do under stress, in margins
_LEAST_LIMIT = 0.5  # of that, for the shortest runs
# Runs that do this share of the worst one's harm are held back first. What is left of the other failed runs may be good
# feedback beside a flood, and is tried again under a share of the limit.
_NEARLY_WORST, _SECOND_CHANCE = 0.85, 0.5
_SURENESS = (0.25, 1.0)  # its bounds; harm is weighted by a half plus the run's median
_FEWEST_ANCHORS = 50  # a share is taken of at least so many, so that one or two decide nothing


@dataclass(frozen=True)
class Guard:
    """
    admitted, score = Guard({"spam": 0.5}, margin=0.05).judge(regression, model, units)
    """

    thresholds: Mapping[str, float]  # the score from which each label calls for an action
    margin: float | None  # with None it admits all, and only measures
    moderators: Mapping[int, object] = field(default_factory=dict)  # by the key of the feedback, where it names one

    def judge(self, regression: Regression, frozen: Model, units: Units) -> tuple[np.ndarray, float | None]:
        """[units] whether each is admitted, and the share of anchors that then keep their right action."""
        admitted = np.ones(len(units), bool)
        if not frozen.anchors:
            return admitted, None
        trial = _Trial(regression, frozen, units, self.thresholds)
        if self.margin is not None:
            senders: defaultdict[object, list[int]] = defaultdict(list)
            for row, entry_key in enumerate(units.entry_keys.tolist()):
                senders[self.moderators.get(entry_key)].append(row)
            # Each moderator's first, so that one person's flood does not take the others' work with it.
            for rows in [*senders.values(), *[range(len(units))] * (len(senders) > 1)]:
                self._sift(trial, np.array(rows, int), admitted, _MARGINS * self.margin)
        return admitted, 1 - float(trial.changed(admitted, 1.0).mean())

    @staticmethod
    def _sift(trial: "_Trial", rows: np.ndarray, admitted: np.ndarray, limit: float) -> None:
        """Takes the runs that fail out of `admitted`. Longer runs find a flood that is spread among good feedback."""
        length, suspect = _RUN, np.zeros(len(admitted), bool)
        while disputes := int(trial.disputes[rows := rows[admitted[rows]]].sum()):
            size = min(length, disputes) / _RUN
            allowed = limit * max(size**0.5 if size > 1 else size**0.25, _LEAST_LIMIT)
            runs = list(_runs(rows, trial.disputes[rows], length))
            harms = np.array([trial.harm(run) for run in runs])
            failed = harms > np.array([allowed * (_SECOND_CHANCE if suspect[run].any() else 1) for run in runs])
            for run in compress(runs, harms > allowed):
                suspect[run] = ~trial.confirms[run]
            for run in compress(runs, failed & (harms >= _NEARLY_WORST * harms[failed].max(initial=0))):
                admitted[run] &= trial.confirms[run]
            if not failed.any():
                if disputes <= length:
                    return
                length *= 2


def _runs(rows: np.ndarray, counted: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """Overlapping stretches that cover all the rows, each with `length` of those that count.

    >>> [run.tolist() for run in _runs(np.arange(6), np.array([1, 0, 1, 1, 1, 1], bool), 4)]
    [[0, 1, 2, 3, 4], [2, 3, 4, 5]]
    """
    edges = [0, *np.flatnonzero(counted)[1:].tolist(), len(rows)]
    last = max(len(edges) - 1 - length, 0)
    for first in [*range(0, last, length // 4), last]:
        yield rows[edges[first] : edges[min(first + length, len(edges) - 1)]]


class _Trial:
    """The anchors as posts that no feedback has named. Only the bundle's own labels count, as a new one may apply."""

    def __init__(self, regression: Regression, frozen: Model, units: Units, thresholds: Mapping[str, float]) -> None:
        anchors = frozen.served_anchors
        assert anchors
        self._regression, self._logits = regression, logits_of(anchors.scores)
        self._thresholds = np.array([thresholds.get(label, np.inf) for label in frozen.labels])
        acting = np.isfinite(self._thresholds)
        self._flagged, harmful = self._flags(self._logits), (anchors.truth[:, acting] == 1).any(1)
        self._right = self._flagged == harmful
        shifts = units.copy_shifts[:, : len(frozen.labels)]
        logits = np.sign(shifts) * SETTLED - shifts
        had = expit(logits) >= self._thresholds
        raised, lowered = ((shifts > 0) & acting & ~had).any(1), ((shifts < 0) & had).any(1)
        self.disputes = raised | lowered  # [units]
        # [units] how far the model was from a threshold, where 1 is as far as for the usual anchor with that action
        theirs, ours = self._distances(self._logits), self._distances(np.where(shifts == 0, np.nan, logits))
        sides = (self._flagged, ~self._flagged)
        usual = np.where(lowered, *(np.median(theirs[side]) if side.any() else SETTLED for side in sides))
        self._sureness = (ours / usual.clip(1)).clip(*_SURENESS)
        self.confirms = ~self.disputes & ~np.nan_to_num(regression.errors).any(1)  # [units] what the model is sure of

    def _flags(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray((expit(logits) >= self._thresholds).any(1))

    def _distances(self, logits: np.ndarray) -> np.ndarray:
        """[rows] from the nearest threshold, or from the one that is passed furthest. NaN is a label not judged."""
        beyond = (logits - logits_of(self._thresholds))[:, np.isfinite(self._thresholds)]
        return np.asarray(np.abs(np.nan_to_num(beyond, nan=-np.inf).max(1, initial=-2 * SETTLED)))

    def changed(self, chosen: np.ndarray, stress: float) -> np.ndarray:
        """[anchors] whether those units would change its right action, if that anchor alone did not hold its place."""
        weights = self._regression.unit_weights(chosen)[:, : len(self._thresholds)]
        shifts = past_dead_zone(stress * (self._regression.influence @ weights)).numpy()
        return np.asarray(self._right & (self._flags(shifted(self._logits, shifts)) != self._flagged))

    def harm(self, rows: np.ndarray) -> float:
        """The share of flagged anchors that a run would clear, plus that of the others that it would flag, weighted."""
        changed = self.changed(np.isin(np.arange(len(self.disputes)), rows), _STRESS)
        sides = (self._right & self._flagged, self._right & ~self._flagged)
        shares = sum(changed[side].sum() / max(side.sum(), _FEWEST_ANCHORS) for side in sides)
        return float(shares * (0.5 + np.median(self._sureness[rows[self.disputes[rows]]])))
