"""Continues a label model: its decoder stays as it is, and it gets a specialist."""

import torch.nn.functional as F
from torch import Tensor

from textsift.data.examples import truth_of
from textsift.models.batch import Batch
from textsift.models.continued.specialist import UNKNOWN_LOGIT
from textsift.models.labels.model import LabelsModel
from textsift.models.labels.options import LabelsOptions
from textsift.train.calibration import thresholds_for_f1
from textsift.train.continuation.specialist import calibrated_logits, fit_specialist
from textsift.train.continuation.steps import Continuation, copy_into_corner
from textsift.train.dataset import Dataset

_STRAY_SHARE = 0.02  # of the rehearsed posts, that the floor may give an added label
_LEAST_FLOOR = 0.01


def _floor(dataset: Dataset, new: list[str], rehearsed: Tensor) -> float | None:
    """If every row has one of several new labels, so should every text like them.

    The floor is the score that sets such texts apart from nearly all the rehearsed posts.
    """
    if len(new) < 2 or not truth_of(dataset.examples, new)[0].any(1).all():
        return None
    return max(float(rehearsed.amax(1).quantile(1 - _STRAY_SHARE)), _LEAST_FLOOR)


def fit(parent: LabelsModel, options: LabelsOptions, dataset: Dataset, rehearsal: Batch) -> LabelsModel:
    known, count = len(parent.labels), len(dataset.batch)
    new = dataset.labels[known:]
    logits = F.pad(calibrated_logits(parent, dataset, rehearsal), (0, len(new)), value=UNKNOWN_LOGIT)
    fitted = fit_specialist(parent, dataset, rehearsal, logits)
    shape = fitted.specialist.options.model_copy(update={"floor": _floor(dataset, new, fitted.scores[count:, known:])})
    changes = {
        "specialists": (*options.specialists, shape),
        "decision": "thresholds",  # the search's best sequence knows nothing of a specialist
        "at_least_one": options.at_least_one and all(example.labels for example in dataset.examples),
    }
    model = LabelsModel(options.model_copy(update=changes), dataset.labels, parent.vocabulary, dataset.width)
    tensors = model.to(dataset.device).eval().requires_grad_(False).state_dict()
    for name, tensor in parent.state_dict().items():
        copy_into_corner(tensors[name], tensor)
    model.specialists.members[-1].load_state_dict(fitted.specialist.state_dict())
    if new:
        scores = fitted.scores[:count, known:].numpy()
        model.thresholds = thresholds_for_f1(new, scores, *truth_of(dataset.examples, new))
    return model


CONTINUATION = Continuation(fit, adjustable=("beam", "floor", "at_least_one"))
