"""A topic model that goes on learning after its training: new classes, a guard's score, and a state to store."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from textsift.models.batch import Batch, Floats
from textsift.models.labelled.judgement import Judgement, index_of
from textsift.models.online import Arrays
from textsift.models.topic.model import TopicModel
from textsift.models.topic.network import Network
from textsift.models.topic.ran import Ran

# After tens of thousands of training rows the filter would hardly heed one more, so its covariance starts this
# share of the way back to the prior.
FRESH_UNCERTAINTY = 0.008
# What the training rows count as, for each class, in weighing rare labels up and frequent ones down.
FRESH_COUNT = 12.0


class TopicLearner:
    """The `OnlineLearner` of a topic model: its own network takes one more step for each example."""

    def __init__(self, base: TopicModel, memory: int, most_units: int | None = None) -> None:
        """Starts from the base's network, which stays as it is."""
        self.base = base
        self.labels = list(base.labels)
        network, hyperparameters = base.network(), base.hyperparameters(memory)
        hyperparameters = replace(hyperparameters, most_units=most_units or hyperparameters.most_units)
        novelty = replace(base.novelty(), seen=int(base.counts.sum()))
        if not network.units:
            self.ran = Ran(network, novelty, hyperparameters, np.zeros(len(self.labels)))
            return
        counts, covariance = (part.cpu().numpy().copy() for part in (base.counts, base.covariance))
        self.ran = Ran(network, novelty, hyperparameters, counts * FRESH_COUNT / counts.mean(), covariance)
        self.ran.fade(FRESH_UNCERTAINTY)

    @staticmethod
    def features(base: TopicModel, batch: Batch) -> Floats:
        return base.features(batch).cpu().numpy()

    @staticmethod
    def served(base: TopicModel, labels: Sequence[str], arrays: Mapping[str, NDArray[Any]]) -> TopicModel:
        model = base.twin()
        model.adopt(labels, _network_of(arrays))
        return model

    @property
    def units(self) -> int:
        return self.ran.network.units

    def learn(self, features: Floats, judgement: Judgement) -> bool:
        """Returns whether the model had the label right before it learned."""
        (label,) = judgement.labels
        known = index_of(label, self.labels)
        if known is None:
            self.labels.append(label)
            self.ran.add_class()
        return self.ran.learn(features, len(self.labels) - 1 if known is None else known) == known

    def guard_score(self) -> float | None:
        """The mean probability given to the right label of the base's held-out examples.

        Accuracy would hardly notice random labels. Only the base's classes compete: a new one may rightly take some.
        """
        base = self.base
        if not len(base.guard_classes):
            return None
        outputs = self.ran.network.respond(base.guard_features.cpu().numpy()).outputs[:, : len(base.labels)]
        chances = softmax(outputs * float(base.scale[0]), axis=1)[np.arange(len(outputs)), base.guard_classes.cpu()]
        return float(np.nan_to_num(chances).mean())

    def export(self) -> TopicModel:
        model = self.base.twin()
        model.adopt_learner(self.labels, self.ran)
        return model

    def serving_arrays(self) -> Arrays:
        return copy.deepcopy(vars(self.ran.network))

    def checkpoint_arrays(self) -> Arrays:
        novelty = self.ran.novelty
        return {
            "covariance": self.ran.filter.covariance.copy(),
            "counts": self.ran.counts.copy(),
            "seen": np.array([novelty.seen]),
            "errors": np.array(novelty.errors, np.float64),
        }

    def restore(self, labels: Sequence[str], arrays: Mapping[str, NDArray[Any]]) -> None:
        """From copies of both kinds of arrays."""
        self.labels = list(labels)
        novelty = replace(self.ran.novelty, seen=int(arrays["seen"][0]), errors=arrays["errors"].tolist())
        self.ran = Ran(
            _network_of(arrays), novelty, self.ran.hyperparameters, arrays["counts"].copy(), arrays["covariance"].copy()
        )


def _network_of(arrays: Mapping[str, NDArray[Any]]) -> Network:
    return Network(arrays["centres"].copy(), arrays["widths"].copy(), arrays["weights"].copy())
