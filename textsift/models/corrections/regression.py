"""Fits the layer's weights: a kernel regression on the frozen model's errors, which are zero at the anchors."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from textsift.models.corrections.layer import CERTAIN, SETTLED, Points, kernel
from textsift.models.corrections.units import Units
from textsift.models.labelled.anchors import Anchors

_NOISE = 0.1
_CPU = torch.device("cpu")


class AnchorKernel:
    """The part of the work that no correction changes."""

    def __init__(self, anchors: Anchors) -> None:
        self.anchors, self.points = anchors, Points.of(anchors.vectors, anchors.sketches, _CPU)

    @cached_property
    def inverse(self) -> Tensor:
        matrix = kernel(self.points, self.points, anchored=True)[0].double() + _NOISE * torch.eye(len(self.anchors))
        return torch.cholesky_inverse(torch.linalg.cholesky(matrix)).float()


class Regression:
    """Solves for any choice of some units. The anchors are eliminated first, so that a solve is of the units alone.

    regression = Regression(AnchorKernel(model.anchors), units)
    weights = regression.weights(np.ones(len(units), bool))
    """

    def __init__(self, anchors: AnchorKernel | None, units: Units) -> None:
        points = Points.of(units.vectors, units.sketches, _CPU)
        # [units, labels] what the logits lack of `CERTAIN` on the right side, or NaN where that is not known
        self.errors = np.sign(units.copy_shifts) * (np.abs(units.copy_shifts) - SETTLED + CERTAIN).clip(0, 2 * CERTAIN)
        self.among = kernel(points, points, anchored=bool(anchors))[0]  # [units, units]
        self.across = kernel(anchors.points, points, anchored=True)[0] if anchors else torch.zeros(0, len(units))
        self._shares = anchors.inverse @ self.across if anchors else self.across  # [anchors, units]
        self._matrix = self.among - self.across.T @ self._shares + _NOISE * torch.eye(len(units))
        # [anchors, units] how far a unit's weight would move each anchor, if that one anchor did not hold its place
        self.influence = self._shares / anchors.inverse.diagonal()[:, None] if anchors else self.across

    def unit_weights(self, chosen: np.ndarray) -> Tensor:
        """[units, labels], and zero for a unit that is not chosen, or that did not judge the label."""
        weights, judged = torch.zeros(self.errors.shape), ~np.isnan(self.errors) & chosen[:, None]
        alike: dict[bytes, list[int]] = {}
        for label in np.flatnonzero((judged & (self.errors != 0)).any(0)).tolist():
            alike.setdefault(judged[:, label].tobytes(), []).append(label)
        for labels in alike.values():
            rows = torch.from_numpy(np.flatnonzero(judged[:, labels[0]]))
            errors = torch.from_numpy(self.errors[rows.numpy()][:, labels])
            factor = torch.linalg.cholesky(self._matrix[rows][:, rows])
            weights[rows[:, None], torch.tensor(labels)] = torch.cholesky_solve(errors, factor)
        return weights

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        """[anchors + chosen units, labels]"""
        own = self.unit_weights(chosen)
        return torch.cat([-self._shares @ own, own[torch.from_numpy(chosen)]]).numpy()

    def worth(self, chosen: np.ndarray) -> np.ndarray:
        """[units] how much the other chosen ones would miss each."""
        rows, worth = torch.from_numpy(np.flatnonzero(chosen)), np.zeros(len(chosen))
        diagonal = torch.cholesky_inverse(torch.linalg.cholesky(self._matrix[rows][:, rows])).diagonal()
        worth[chosen] = (self.unit_weights(chosen)[rows].square().sum(1) / diagonal).numpy()
        return worth
