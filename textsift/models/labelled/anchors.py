"""Some of a bundle's training rows, as vectors and never as text. Corrections leave the model as it is near them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Anchors:
    """They stand in for the confirmations that moderators do not send, and they are the guard's examples.

    anchors = loader.open("starter:spam").model.anchors
    len(anchors)  # 1000
    """

    centre: NDArray[np.float32]  # [width] of the encoder's vectors; the width is 0 for a model with no encoder
    spread: NDArray[np.float32]  # [width]
    vectors: NDArray[np.int8]  # [anchors, width] standardised, and then `quantised`
    sketches: NDArray[np.int8]  # [anchors, sketch width]
    scores: NDArray[np.float32]  # [anchors, labels] that the model gives each
    truth: NDArray[np.int8]  # [anchors, labels] 1 where the label applies, 0 where not, and -1 where that is unknown

    def __len__(self) -> int:
        return len(self.sketches)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Anchors":
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})


def quantised(vectors: NDArray[np.float32]) -> NDArray[np.int8]:
    """Each row's direction, in a byte for each number. Only cosines are ever taken of it."""
    largest = np.abs(vectors).max(-1, keepdims=True, initial=1e-9)
    return np.asarray((vectors * (127 / largest)).round(), np.int8)
