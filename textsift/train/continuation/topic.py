"""Continues a topic network: a specialist's answers as more features, new units, and new weights by least squares.

The specialist comes before the network, and not after it, so that online learning can still change every answer.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from textsift.models.batch import Batch, Floats
from textsift.models.continued.specialist import UNKNOWN_LOGIT, Specialist, gated_features
from textsift.models.labelled.anchors import Anchors, quantised
from textsift.models.text.ngrams import Ints
from textsift.models.topic.kalman import OutputFilter
from textsift.models.topic.model import TopicModel, TopicOptions
from textsift.models.topic.network import Doubles, Network
from textsift.train.continuation.specialist import calibrated_logits, fit_specialist
from textsift.train.continuation.steps import Continuation
from textsift.train.dataset import Dataset
from textsift.train.recipes.topic import features_of

_NEW_UNITS = 256
_MOST_UNITS = 1024
_GUARD_EXAMPLES = 1000
_NEW_GUARD_EXAMPLES = 300
# In units' widths: how far an open gate moves a text from the parent's units. The farthest silences them.
_GATE_LENGTHS = (0.0, 0.8, 1.6)
_ANSWER_LENGTH = 0.8  # likewise, of the specialist's probabilities
# Of a new row's target. The rest is the mixture's answer: from the truth alone, the network would learn to repeat the
# mistakes that the specialist happens to make on the rows left out.
_TRUTH_SHARE = 0.25
_OLD_WEIGHT = 0.3  # of a rehearsed post or an anchor, beside a new row's 1
_VARIANCE = 10.0  # of the prior on the change in the outputs
_JITTER = 1e-3


@dataclass(frozen=True)
class _Rows:
    """The new rows, the rehearsed posts, and then the anchors: the parent's centres and guard examples."""

    features: Floats  # the parent's
    gated: Floats  # the specialist's
    targets: Doubles
    weights: Doubles
    classes: Ints  # of the new rows


@dataclass(frozen=True)
class _Solution:
    error: float  # on the new rows, when each is left out
    lengths: Floats  # of the specialist's features
    features: Floats
    network: Network
    covariance: Doubles


def _as_vectors(parent: TopicModel, anchors: Floats) -> Anchors | None:
    """The anchors as the gate reads them. Their texts are lost, so they have no sketches."""
    if not parent.options.vector:
        return None
    centre, spread, nothing = parent.centre.cpu().numpy(), parent.spread.cpu().numpy(), anchors[:, :0]
    blank = nothing.astype(np.int8)
    return Anchors(centre, spread, quantised(anchors[:, : len(centre)]), blank, nothing, blank)


def _rows(parent: TopicModel, options: TopicOptions, dataset: Dataset, rehearsal: Batch) -> tuple[Specialist, _Rows]:
    classes, added = dataset.classes.numpy(), len(dataset.labels) - len(parent.labels)
    logits = F.pad(calibrated_logits(parent, dataset, rehearsal), (0, added), value=UNKNOWN_LOGIT)
    anchors = torch.cat([parent.centres, parent.guard_features.view(-1, parent.centres.shape[1])]).cpu().numpy()
    fitted = fit_specialist(parent, dataset, rehearsal, logits, anchors=_as_vectors(parent, anchors))
    features = np.vstack([features_of(parent, dataset.batch), features_of(parent, rehearsal), anchors])
    specialist, padding = fitted.specialist, ((0, len(anchors)), (0, 0))
    alone = fitted.own - specialist.blend[0].cpu() * specialist.evidence(logits)  # as the network's inputs will be
    gated = np.pad(gated_features(alone, fitted.gate).numpy(), padding)
    targets = np.pad(parent.network().respond(features).outputs, ((0, 0), (0, added))) * (1 - gated[:, :1])
    targets[:, specialist.columns] += np.pad((fitted.gate * fitted.own.softmax(1)).numpy(), padding)
    targets[: len(classes)] += _TRUTH_SHARE * (np.eye(len(dataset.labels))[classes] - targets[: len(classes)])
    counts = np.bincount(classes)
    weights = dataset.weights.numpy() * np.minimum(counts[counts > 0].mean() / counts[classes], 100) ** options.balance
    weights = np.pad(weights, (0, len(features) - len(classes)), constant_values=_OLD_WEIGHT)
    return specialist, _Rows(features, gated, targets, weights, classes)


def _centres(features: Floats, classes: Ints) -> Floats:
    """Rows to put new units on: of each class in turn, so that a rare one is not left out."""
    order = torch.randperm(len(classes)).numpy()
    turns = np.zeros(len(classes))
    for label in np.unique(classes):
        turns[classes[order] == label] = np.arange((classes == label).sum())
    return np.unique(features[order[np.argsort(turns, kind="stable")[:_NEW_UNITS]]], axis=0)


def _solve(parent: TopicModel, rows: _Rows, noise: float, gate_length: float) -> _Solution:
    old, count = parent.network(), len(rows.classes)
    width = parent.hyperparameters().width or float(np.median(old.widths))
    lengths = np.array([gate_length] + [_ANSWER_LENGTH] * (rows.gated.shape[1] - 1), np.float32) * width
    features = np.hstack([rows.features, rows.gated * lengths])
    centres = _centres(features[:count], rows.classes)
    network = Network(
        np.vstack([np.pad(old.centres, ((0, 0), (0, len(lengths)))), centres]),
        np.append(old.widths, [width] * len(centres)),
        np.pad(old.weights, ((0, len(centres)), (0, rows.targets.shape[1] - len(parent.labels)))),
    )
    response = network.respond(features)
    # The prior of the change is the sparse Gaussian process of `OutputFilter`, and this is its steps taken at once.
    overlap = np.eye(1 + network.units)
    overlap[1:, 1:] = np.exp(-network.squares(network.centres) / width**2)
    weighed = response.basis.T * rows.weights / noise
    precision = (overlap + _JITTER * np.eye(len(overlap))) / _VARIANCE + weighed @ response.basis
    covariance = np.linalg.inv(precision).astype(np.float64, copy=False)
    network.weights += covariance @ (weighed @ (rows.targets - response.outputs))
    basis = response.basis[:count]
    leverage = (basis @ covariance * weighed.T[:count]).sum(1, keepdims=True)
    errors = (rows.targets[:count] - basis @ network.weights) / (1 - leverage)
    return _Solution(float(rows.weights[:count] @ (errors**2).sum(1)), lengths, features, network, covariance)


def fit(parent: TopicModel, options: TopicOptions, dataset: Dataset, rehearsal: Batch) -> TopicModel:
    specialist, rows = _rows(parent, options, dataset, rehearsal)
    best = min((_solve(parent, rows, options.noise, length) for length in _GATE_LENGTHS), key=lambda s: s.error)
    network, classes, added = best.network, rows.classes, len(dataset.labels) - len(parent.labels)
    model = TopicModel(options, parent.labels, parent.vocabulary, dataset.width)
    model.restore({name: tensor.cpu().clone() for name, tensor in parent.state_dict().items()})
    specialist.lengths = torch.from_numpy(best.lengths)
    model.specialists.append(specialist)
    kalman = OutputFilter(network, model.hyperparameters().width, 1.0, best.covariance)
    while network.units > max(options.most_units, _MOST_UNITS):
        kalman.merge_least_useful()

    changes = {"most_units": max(options.most_units, network.units), "specialists": model.specialists.options}
    model.options = options.model_copy(update=changes)
    model.adopt(dataset.labels, network)
    model.covariance = torch.from_numpy(kalman.covariance.copy())
    counts = np.bincount(classes, minlength=len(dataset.labels))
    model.counts = torch.from_numpy(np.pad(parent.counts.cpu().numpy(), (0, added)) + counts)
    guard = torch.randperm(len(classes))[:_NEW_GUARD_EXAMPLES]
    inherited = torch.from_numpy(best.features[len(classes) + len(rehearsal) + parent.units :])
    model.guard_features = torch.cat([torch.from_numpy(best.features)[guard], inherited])[:_GUARD_EXAMPLES]
    model.guard_classes = torch.cat([dataset.classes[guard], parent.guard_classes.cpu().long()])[:_GUARD_EXAMPLES]
    return model


CONTINUATION = Continuation(fit, adjustable=("most_units", "noise", "balance"))
