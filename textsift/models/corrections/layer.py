"""How corrections change a frozen model's scores for like posts. All of it works on logits, label by label.

Each correction is a unit of a resource-allocating network, and acts in two ways:

- The units and the anchors together are a kernel regression on the model's errors. That is what generalises.
- A near copy of a corrected post is moved just as far as that post had to be, whatever the other units say.

A harmless post with a threat added is a near copy of it too. So a post that adds to a cleared one is never cleared, and
nor is a copy in other words that the frozen model finds much worse than the corrected post.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from textsift.models.corrections.units import Units
from textsift.models.labelled.anchors import Anchors
from textsift.models.online import Arrays

# A snapshot's weights fit these numbers, so none may change without a new format.
LEAST_SCORE = 1e-4  # of any label, as logits see it, and the frozen model's score for a label that it never had
CERTAIN = 4.0  # the regression treats logits beyond this as equally sure
# A corrected post itself is moved to this logit, or its negative, which passes any usual threshold with room to spare.
SETTLED = 7.0
_SHARPNESS = 3.0  # of the kernel on the encoder's vectors
_VECTOR_SHARE = 0.8  # of the kernel; the rest is the sketches' cosine
# A smaller shift than this is dropped, so that unrelated posts keep their scores exactly. From twice this, all counts.
_DEAD_ZONE = 0.4
# A near copy may differ in this many n-grams, which is about six words, within these bounds on the sketches' cosine.
_DIFFERING_NGRAMS = 120
_LEAST_COSINE, _MOST_COSINE = 0.6, 0.9
_COSINE_RAMP = 0.1  # below that, the pull fades out over this much
_VECTOR_COSINE, _VECTOR_RAMP = 0.6, 0.2  # it must also mean much the same, where the bundle can tell
_SAME_WORDING = 0.999  # the sketches' cosine for texts that differ only in case, links and mentions
_WORSE, _WORSE_RAMP = 3.0, 1.5  # a copy whose logit is this far above the corrected post's is not cleared at all
_SUSPECT = -1.0  # logits below this are all harmless alike
_CLEARED = -4.0  # a unit with a copy shift below this, for a harm, took that harm away
# A text adds to a post if it has this share of the post's n-grams, and if either most of what differs is new, or it has
# this many n-grams more, which is about two words. Another name in a form letter does neither.
_CONTAINED, _MOSTLY_NEW, _LONGER = 0.75, 0.7, 40


class Points(NamedTuple):
    """Texts as the kernel sees them, each part at unit length."""

    vectors: Tensor  # [texts, width], where the width is 0 if the layer does without the encoder
    sketches: Tensor  # [texts, sketch width]

    @classmethod
    def of(cls, vectors: np.ndarray | Tensor, sketches: np.ndarray, device: torch.device) -> "Points":
        parts = (torch.as_tensor(part).to(device, non_blocking=device.type == "cuda") for part in (vectors, sketches))
        return cls(*(normalize(part.float(), dim=1) for part in parts))


class Shifts(NamedTuple):
    """What the layer says of some texts."""

    smooth: Tensor  # [texts, labels] the regression's shift, past the dead zone
    nearest: Tensor  # [texts] the correction with the most similar wording
    pull: Tensor  # [texts] from 0, to 1 for a near copy of that correction
    reworded: Tensor  # [texts] 1 unless it has just the same wording as that correction
    extended: Tensor  # [texts] 1 if it is a cleared post with something added
    strongest: Tensor  # [texts] the correction that did most


def kernel(points: Points, units: Points, anchored: bool) -> tuple[Tensor, Tensor]:
    """[points, units] twice: the kernel, which is 1 for the same text, and the sketches' cosine."""
    wording = points.sketches @ units.sketches.T
    if not anchored:  # nothing would hold a wide kernel back, so it is narrow
        return wording.square(), wording
    if not units.vectors.shape[1]:
        return wording, wording
    meaning = (points.vectors * _SHARPNESS) @ units.vectors.T
    return meaning.sub_(_SHARPNESS).exp_().lerp_(wording, 1 - _VECTOR_SHARE), wording


class Layer:
    """The anchors, and after them the corrections that reach like posts, with their weights. It never changes.

    layer = Layer(model.anchors, snapshot.arrays, harms, model.device)
    shifts = layer.shifts(layer.standardised(batch.vectors), sketches(batch.texts))
    """

    def __init__(
        self, anchors: Anchors | None, arrays: Mapping[str, np.ndarray], harms: np.ndarray, device: torch.device
    ) -> None:
        """`harms` flags all labels but `ham`."""
        self.anchors, self.harms, self.device = anchors, harms, device
        self.first = len(anchors) if anchors else 0  # the row of the first correction
        self.units = units = Units.from_arrays(arrays)
        self.weights = torch.tensor(arrays["weights"], device=device)  # [anchors + corrections, labels]
        vectors, sketches = units.vectors.copy(), units.sketches.copy()
        if anchors:
            vectors, sketches = np.vstack([anchors.vectors, vectors]), np.vstack([anchors.sketches, sketches])
            self._centre, self._spread = (torch.tensor(a, device=device) for a in (anchors.centre, anchors.spread))
        self.points = Points.of(vectors, sketches, device)
        sizes = np.square(units.sketches, dtype=np.float32).sum(1).clip(1)  # of the sets of n-grams
        # The cosine from which another text counts as a near copy. Long texts share many n-grams by chance.
        self._reach = torch.tensor((1 - _DIFFERING_NGRAMS / sizes).clip(_LEAST_COSINE, _MOST_COSINE), device=device)
        self._sizes = torch.tensor(sizes, device=device)
        self._cleared = torch.tensor(((units.copy_shifts < _CLEARED) & harms).any(1), device=device)

    def arrays(self) -> Arrays:
        return self.units.arrays() | {"weights": self.weights.cpu().numpy()}

    def __len__(self) -> int:
        return len(self.units)

    @property
    def width(self) -> int:
        """That of the encoder's vectors, if it reads them. Without anchors it cannot centre them, and so does not."""
        return int(self.units.vectors.shape[1])

    def standardised(self, vectors: Tensor) -> Tensor:
        return (vectors.float() - self._centre) / self._spread if self.width else vectors[:, :0]

    def shifts(self, vectors: np.ndarray | Tensor, sketches: np.ndarray) -> Shifts:
        """For texts with those standardised vectors."""
        if not len(self):
            nothing = torch.zeros(len(sketches), device=self.device)
            return Shifts(nothing[:, None].expand(-1, len(self.harms)), *[nothing] * (len(Shifts._fields) - 1))
        points = Points.of(vectors, sketches, self.device)
        values, wording = kernel(points, self.points, bool(self.anchors))
        smooth, wording = past_dead_zone(values @ self.weights), wording[:, self.first :]
        cosines, nearest = wording.max(1)
        pull = _ramp(cosines, self._reach[nearest], _COSINE_RAMP)
        if self.width:
            meaning = (points.vectors * self.points.vectors[self.first + nearest]).sum(1)
            pull *= _ramp(meaning, _VECTOR_COSINE, _VECTOR_RAMP)
        label = smooth.abs().argmax(1, keepdim=True)
        parts = self.weights[self.first :].T.contiguous()[label[:, 0]].mul_(smooth.gather(1, label))
        strongest = torch.where(pull > 0, nearest, parts.mul_(values[:, self.first :]).max(1).indices)
        reworded = (cosines < _SAME_WORDING).float()
        return Shifts(smooth, nearest, pull, reworded, reworded * self._extends(sketches, wording), strongest)

    def _extends(self, sketches: np.ndarray, cosines: Tensor) -> Tensor:
        """[texts] whether each adds to a cleared post, by the n-grams that they have in common."""
        own = torch.from_numpy(np.square(sketches, dtype=np.float32).sum(1, keepdims=True))
        sizes = own.to(self.device, non_blocking=self.device.type == "cuda")
        common = cosines * sizes.sqrt() * self._sizes.sqrt()
        added, dropped = sizes - common, self._sizes - common
        adds = (added > _MOSTLY_NEW * (added + dropped)) | (added - dropped > _LONGER)
        return (adds & (common >= _CONTAINED * self._sizes) & self._cleared).any(1)

    def corrected(self, logits: np.ndarray, shifts: Sequence[np.ndarray]) -> np.ndarray:
        """[texts, labels] the frozen model's logits, after their `Shifts`."""
        if not len(self):
            return logits
        (smooth, nearest, pull, reworded, extended, _), harms = shifts, self.harms
        copy_shifts = self.units.copy_shifts[nearest.astype(int)]
        pulls, copy_shifts = pull[:, None] * ~np.isnan(copy_shifts), np.nan_to_num(copy_shifts)
        moves = (1 - pulls) * (shifted(logits, smooth) - logits) + pulls * copy_shifts
        theirs = (-SETTLED - copy_shifts).clip(_SUSPECT)  # the corrected post's logits, for the labels that it lost
        worse = np.where(harms & (copy_shifts < 0), logits - theirs, 0).max(1)
        doubt = np.maximum(pull * reworded * ((worse - _WORSE) / _WORSE_RAMP + 1).clip(0, 1), extended)
        return np.asarray(logits + moves * (1 - doubt[:, None] * ((moves < 0) == harms)))


def past_dead_zone(shifts: Tensor) -> Tensor:
    return shifts.sign() * torch.minimum(shifts.abs(), 2 * (shifts.abs() - _DEAD_ZONE)).clamp(min=0)


def shifted(logits: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """A shift against a label also uses up whatever lay beyond `CERTAIN`, so that a surer mistake is no harder to mend.

    >>> shifted(np.array([-9.0, -9.0, -1.0]), np.array([0.0, 5.0, 5.0]))
    array([-9.,  1.,  4.])
    """
    beyond = logits - logits.clip(-CERTAIN, CERTAIN)
    return np.asarray(logits + shifts - beyond * (-np.sign(beyond) * shifts / CERTAIN).clip(0, 1))


def _ramp(values: Tensor, full: Tensor | float, width: float) -> Tensor:
    return ((values - full) / width + 1).clamp(0, 1)
