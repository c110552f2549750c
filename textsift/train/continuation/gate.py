"""Fits the gate that tells texts like the new rows from those on which the parent must go on answering."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from textsift.models.batch import Batch
from textsift.models.continued.specialist import Gate, similarity
from textsift.models.labelled.anchors import Anchors, quantised
from textsift.train.continuation.ridge import kernel_ridge
from textsift.train.featurizer import slices

_MOST_ROWS = 1500  # of the new rows, as landmarks
_RIDGE = 0.1
_ODDS = (1.0, 3.0, 10.0, 30.0, 100.0)  # that a text is of the new rows' kind, before it is read
_USUAL_ODDS = 3.0  # where there is no error to choose them by
_TOLERANCE = 0.005  # what the gate may add to the error on the new rows, for the sake of what the parent knew


def fit_gate(
    rows: Batch, rehearsal: Batch, anchors: Anchors | None, width: int, error: Callable[[Tensor], float] | None
) -> tuple[Gate, Tensor]:
    """The gate, and [rows and then posts, 1] its value for each when that is left out.

    `error` takes such values for the rows. The gate opens no wider than it must to bring that near its least.
    """
    gate = Gate(0, width, sketched=not anchors or anchors.sketches.size > 0)
    if width and anchors:
        gate.centre, gate.spread = torch.tensor(anchors.centre), torch.tensor(anchors.spread)
    elif width:
        gate.centre, gate.spread = rehearsal.vectors.mean(0), rehearsal.vectors.std(0, correction=0).clamp(1e-3)
    gate.to(rows.vectors.device if width else "cpu")
    new, old = (torch.cat([gate.points(part).cpu() for part in slices(batch)]) for batch in (rows, rehearsal))
    if anchors:
        parts = (anchors.vectors[:, :width], anchors.sketches)
        old = torch.cat([old, torch.cat([F.normalize(torch.tensor(part).float()) for part in parts], 1)])
    chosen = torch.randperm(len(new))[:_MOST_ROWS]
    stored = torch.from_numpy(quantised(torch.cat([new[chosen], old]).numpy()))
    landmarks, is_new = F.normalize(stored.float()), torch.arange(len(stored)) < len(chosen)
    duals, unseen = kernel_ridge(similarity(landmarks, landmarks), is_new[:, None].float(), _RIDGE)
    posts = unseen[~is_new][: len(rehearsal)]
    # An old text that is as typical of the new rows as most of them are is one on which they overrule the parent.
    kept = is_new | (unseen[:, 0] < unseen[is_new].median())
    if not kept.all() and (kept & ~is_new).any():
        stored, landmarks, is_new = stored[kept], landmarks[kept], is_new[kept]
        duals, unseen = kernel_ridge(similarity(landmarks, landmarks), is_new[:, None].float(), _RIDGE)
    margins = torch.cat([similarity(part, landmarks) @ duals for part in new.split(1024)])
    margins = torch.cat([margins.index_copy(0, chosen, unseen[is_new]), posts])

    def line(odds: float) -> tuple[float, float]:
        weights = torch.where(is_new, odds / len(chosen), 1 / (len(stored) - len(chosen))) * len(landmarks) / (1 + odds)
        found = LogisticRegression(C=100).fit(unseen.numpy(), is_new.numpy(), weights.numpy())
        return max(float(found.coef_[0, 0]), 0.0), float(found.intercept_[0])

    lines = [line(odds) for odds in (_ODDS if error else [_USUAL_ODDS])]
    errors = [error((margins[: len(new)] * a + b).sigmoid()) if error else 0.0 for a, b in lines]
    slope, bias = next(pair for pair, found in zip(lines, errors, strict=True) if found <= min(errors) + _TOLERANCE)
    gate.landmarks, gate.weights, gate.bias = stored, duals[:, 0] * slope, torch.tensor([bias])
    return gate.cpu(), (margins * slope + bias).sigmoid()
