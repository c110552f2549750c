"""Ridge regressions that also say what each row's margin would have been, had it been left out."""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from torch import Tensor

from textsift.models.batch import Floats

_MOST_ROWS = 4000  # for the exact solution, whose cost is cubic
_FOLDS = 5


def kernel_ridge(kernel: Tensor, targets: Tensor, ridges: Tensor | float) -> tuple[Tensor, Tensor]:
    """[rows, targets] the weight of each row, and its margin when it is left out. Overwrites the kernel."""
    kernel.diagonal().add_(ridges)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    duals = inverse @ targets
    return duals, targets - duals / inverse.diagonal()[:, None]


def _solve(features: csr_array | Floats, targets: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    if len(targets) <= _MOST_ROWS:
        kernel = features @ features.T
        kernel = kernel if isinstance(kernel, np.ndarray) else kernel.toarray()
        duals, margins = kernel_ridge(torch.from_numpy(kernel), targets, ridge / weights)
        return torch.from_numpy(features.T @ duals.numpy()), margins

    def fitted(rows: np.ndarray) -> Floats:
        found = Ridge(ridge, fit_intercept=False, tol=1e-3)
        found.fit(features[rows], targets[rows].numpy(), weights[rows].numpy())
        return np.asarray(np.atleast_2d(found.coef_).T, np.float32)

    margins, folds = torch.zeros_like(targets), torch.randperm(len(targets)).numpy() % _FOLDS
    for fold in range(_FOLDS):
        rows = np.flatnonzero(folds == fold)
        margins[rows] = torch.from_numpy(features[rows] @ fitted(np.flatnonzero(folds != fold)))
    return torch.from_numpy(fitted(np.arange(len(targets)))), margins


def regress(
    features: csr_array | Floats, targets: Tensor, judged: Tensor, weights: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """[features, labels] weights and [rows, labels] left-out margins. A label learns from the rows that judge it."""
    table, margins = torch.zeros(features.shape[1], targets.shape[1]), torch.zeros_like(targets)
    if not features.shape[1]:
        return table, margins
    patterns, pattern_of = judged.T.unique(dim=0, return_inverse=True)
    for i, pattern in enumerate(patterns):
        rows, labels = pattern.nonzero()[:, 0], pattern_of == i
        table[:, labels], unseen = _solve(features[rows.numpy()], targets[rows][:, labels], weights[rows], ridge)
        margins[:, labels] = torch.from_numpy(features @ table[:, labels].numpy()).index_copy(0, rows, unseen)
    return table, margins
