"""A network of Gaussian units: y = b + Σ wⱼ · exp(−‖x − cⱼ‖² / σⱼ²)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import sger

from textsift.models.batch import Floats

Doubles = NDArray[np.float64]

_NARROWEST = 1e-3


@dataclass(frozen=True)
class Response:
    """What the network makes of one input."""

    squares: Doubles  # [units] squared distance to each centre
    basis: Doubles  # [1 + units] a 1 for the bias, then each unit's activation
    outputs: Doubles  # [classes]

    @property
    def nearest(self) -> float:
        return float(np.sqrt(self.squares.min(initial=np.inf)))


@dataclass
class Network:
    centres: Floats  # [units, inputs]
    widths: Doubles  # [units]
    weights: Doubles  # [1 + units, classes]; row 0 is the bias

    @classmethod
    def empty(cls, inputs: int, classes: int = 0) -> "Network":
        return cls(np.zeros((0, inputs), np.float32), np.zeros(0), np.zeros((1, classes)))

    @property
    def units(self) -> int:
        return len(self.centres)

    def squares(self, x: Floats) -> Doubles:
        """[..., inputs] to [..., units] squared distances."""
        own = np.einsum("ij,ij->i", self.centres, self.centres)
        return np.maximum((x * x).sum(-1, keepdims=True) - 2 * (x @ self.centres.T) + own, 0).astype(np.float64)

    def respond(self, x: Floats) -> Response:
        """For one input, or with a leading dimension on everything for many."""
        squares = self.squares(x)
        basis = np.concatenate([np.ones((*x.shape[:-1], 1)), np.exp(-squares / self.widths**2)], -1)
        return Response(squares, basis, basis @ self.weights)

    def add_unit(self, centre: Floats, width: float, weights: Doubles) -> None:
        self.centres = np.vstack([self.centres, centre])
        self.widths = np.append(self.widths, width)
        self.weights = np.vstack([self.weights, weights])

    def remove_unit(self, unit: int) -> None:
        self.centres = np.delete(self.centres, unit, 0)
        self.widths = np.delete(self.widths, unit)
        self.weights = np.delete(self.weights, 1 + unit, 0)

    def add_class(self) -> None:
        self.weights = np.pad(self.weights, ((0, 0), (0, 1)))

    def slopes(self, response: Response) -> tuple[Doubles, Doubles]:
        """How each activation changes: by `first * (x - c)` with its centre, and by `second` with its width."""
        first = 2 * response.basis[1:] / self.widths**2
        return first, first * response.squares / self.widths

    def step_weights(self, response: Response, error: Doubles, rate: float) -> None:
        """An LMS step, normalised so that it stays stable however many units are active."""
        self.weights += np.outer(response.basis, rate * error / (response.basis @ response.basis))

    def step_units(self, x: Floats, response: Response, error: Doubles, rate: float) -> None:
        """The same on centres and widths. The nearest centre takes all of its step, and the farthest none."""
        if self.units < 2:
            return
        distances = np.sqrt(response.squares)
        similarity = (distances.max() - distances) / (np.ptp(distances) + 1e-12)
        by_centre, by_width = self.slopes(response)
        reach = (self.weights[1:] ** 2).sum(1) @ (by_centre**2 * response.squares + by_width**2)
        blame = rate * (self.weights[1:] @ error) / (1 + reach)
        pull = np.clip(similarity * blame * by_centre, -0.5, 0.5).astype(np.float32)
        self.centres *= (1 - pull)[:, None]
        self.centres = sger(1.0, x, pull, a=self.centres.T, overwrite_a=True).T
        self.resize(blame * by_width)

    def resize(self, change: Doubles) -> None:
        self.widths = np.maximum(self.widths + np.clip(change, -self.widths / 2, self.widths / 2), _NARROWEST)
