"""Continues a spam network: its weights stay as they are, and it gets a specialist."""

import torch

from textsift.models.batch import Batch
from textsift.models.continued.specialist import UNKNOWN_LOGIT
from textsift.models.spam.model import SpamModel
from textsift.models.spam.options import SpamOptions
from textsift.train.continuation.specialist import calibrated_logits, fit_specialist
from textsift.train.continuation.steps import Continuation, copy_into_corner
from textsift.train.dataset import Dataset
from textsift.train.featurizer import slices
from textsift.train.lexicon import all_bags


def _grown(parent: SpamModel, options: SpamOptions, dataset: Dataset) -> SpamModel:
    """A copy of the parent with the new labels, which it never gives."""
    model = SpamModel(
        options.model_copy(update={"width": parent.dense.out_features}), dataset.labels, [], dataset.width
    )
    inherited, known = parent.state_dict(), len(parent.labels)
    for name, tensor in model.to(dataset.device).requires_grad_(False).state_dict().items():
        copy_into_corner(tensor.zero_(), inherited[name])
    weight, bias = model.upper[-1].parameters()
    weight[known:], bias[known:] = weight[:known].mean(0), bias[:known].mean()
    model.scale[known:], model.shift[known:] = parent.scale.mean(), UNKNOWN_LOGIT
    return model


def fit(parent: SpamModel, options: SpamOptions, dataset: Dataset, rehearsal: Batch) -> SpamModel:
    model = _grown(parent, options, dataset)
    logits = calibrated_logits(model, dataset, rehearsal)
    model.specialists.append(fit_specialist(parent, dataset, rehearsal, logits).specialist)
    if model.max_pools:  # a sentence has no vector, so the parts of long texts get a specialist of n-grams alone
        parts = [part for batch in (dataset.batch, rehearsal) for part in slices(batch)]
        logits = torch.cat([model(model.inputs(part), all_bags(model, part.texts)) for part in parts])
        logits = (logits * model.scale + model.shift).cpu()
        model.part_specialists.append(fit_specialist(parent, dataset, rehearsal, logits, vector=False).specialist)
    added = {"specialists": model.specialists.options, "part_specialists": model.part_specialists.options}
    model.options = model.options.model_copy(update=added)
    return model


CONTINUATION = Continuation(fit, adjustable=("doubt",))
