"""Corrections as the layer sees them: a row of numbers for each, and never a text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textsift.models.corrections import sketch
from textsift.models.labelled.anchors import Anchors
from textsift.models.online import Arrays

ALL = "all_"  # in a checkpoint, before the names of the arrays of all the units, served or not
UNKNOWN_ENTRY = 0  # of a unit from before bundle format 4, until its feedback is found


@dataclass(frozen=True)
class Units:
    """Oldest first.

    >>> len(Units.none(None, labels=2))
    0
    """

    vectors: np.ndarray  # [units, width] int8
    sketches: np.ndarray  # [units, sketch width] int8
    copy_shifts: np.ndarray  # [units, labels] how far a near copy's logits move, or NaN for a label that was not judged
    entry_keys: np.ndarray  # [units] the key of each one's feedback
    ids: list[str | float]  # and its name in a result

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def none(cls, anchors: Anchors | None, labels: int) -> "Units":
        vectors, sketches = (np.zeros((0, n), np.int8) for n in (len(anchors.centre) if anchors else 0, sketch.WIDTH))
        return cls(vectors, sketches, np.zeros((0, labels), np.float32), np.zeros(0, np.int64), [])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Units":
        ids = json.loads(arrays[f"{prefix}feedback_ids"].tobytes())
        entry_keys = arrays.get(f"{prefix}pieces", np.full(len(ids), UNKNOWN_ENTRY, np.int64))
        vectors, sketches, shifts = (arrays[prefix + name] for name in ("vectors", "sketches", "copy_shifts"))
        return cls(vectors, sketches, shifts, entry_keys, ids)

    @classmethod
    def stored_in(cls, arrays: Mapping[str, np.ndarray]) -> list["Units"]:
        """Those of a snapshot's keys: all the units if they are there, and then the served ones if they are."""
        return [cls.from_arrays(arrays, prefix) for prefix in (ALL, "") if f"{prefix}sketches" in arrays]

    def arrays(self, prefix: str = "") -> Arrays:
        ids = np.frombuffer(json.dumps(self.ids).encode(), np.uint8)
        named = {name: getattr(self, name) for name in ("vectors", "sketches", "copy_shifts")}
        others = {"pieces": self.entry_keys, "feedback_ids": ids}
        return {prefix + name: array for name, array in (named | others).items()}

    def take(self, rows: np.ndarray) -> "Units":
        """By their numbers, or by a flag for each."""
        ids = [self.ids[row] for row in np.arange(len(self))[rows]]
        return Units(self.vectors[rows], self.sketches[rows], self.copy_shifts[rows], self.entry_keys[rows], ids)

    @classmethod
    def joined(cls, parts: Sequence["Units"], labels: int) -> "Units":
        """A part that is older than some of the labels has not judged them."""
        shifts = [
            np.pad(part.copy_shifts, ((0, 0), (0, labels - part.copy_shifts.shape[1])), constant_values=np.nan)
            for part in parts
        ]
        return cls(
            np.vstack([part.vectors for part in parts]),
            np.vstack([part.sketches for part in parts]),
            np.vstack(shifts),
            np.concatenate([part.entry_keys for part in parts]),
            [id for part in parts for id in part.ids],
        )

    def latest(self) -> np.ndarray:
        """[units] whether no later one has the same wording."""
        last = {row.tobytes(): number for number, row in enumerate(self.sketches)}
        return np.isin(np.arange(len(self)), list(last.values()))
