"""The one protocol through which a model learns from feedback. It knows nothing of Kafka."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from textsift.models.kinds import KINDS
from textsift.models.labelled.judgement import Judgement

if TYPE_CHECKING:
    from textsift.models.batch import Batch, Floats
    from textsift.models.model import Model

Arrays = dict[str, np.ndarray]


class OnlineLearner(Protocol):
    """Learns on top of a base model, which stays as it is.

    Its state comes in two parts. Every worker needs the serving arrays. Only the next learner needs the checkpoint.
    """

    labels: list[str]  # the base's, and then those that feedback added

    def __init__(self, base: Any, memory: int, most_units: int | None) -> None:
        """`memory` is the number of examples after which old evidence has mostly faded."""

    @staticmethod
    def features(base: Any, batch: "Batch") -> "Floats":
        """[texts, inputs] what `learn` takes of each text."""

    @staticmethod
    def served(base: Any, labels: Sequence[str], arrays: Mapping[str, np.ndarray]) -> "Model":
        """The model that a worker serves, from `labels` and `serving_arrays`."""

    @property
    def units(self) -> int:
        """How many radial basis functions it holds: a topic network's centres, or stored corrections."""

    def learn(self, features: "Floats", judgement: Judgement) -> bool:
        """Returns whether the model had it right before it learned."""

    def guard_score(self) -> float | None:
        """How well it does on the base's own examples, from 0 to 1. None if the base has none."""

    def serving_arrays(self) -> Arrays: ...

    def checkpoint_arrays(self) -> Arrays: ...

    def restore(self, labels: Sequence[str], arrays: Mapping[str, np.ndarray]) -> None:
        """Goes back to a state, given both of its parts."""

    def export(self) -> "Model":
        """A model for a new bundle, which serves as this one does and can go on learning."""


def learner_class(kind: str) -> type[OnlineLearner]:
    name = KINDS[kind].learner
    assert name, "this kind does not learn online"
    return resolve_name(name)
