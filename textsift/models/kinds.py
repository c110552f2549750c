"""The table of model kinds. No other code asks which kind a model is; it asks this table what the kind can do.

The table imports nothing heavy, so that a manifest can be checked before torch is loaded.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelKind:
    """To add a kind, put one of these in `KINDS`, and its recipe in `textsift.train.recipes.RECIPES`.

    >>> KINDS["labels"].multi_label
    True
    """

    model: str  # its `Model`, as `module:name`
    learner: str | None = None  # its `OnlineLearner`, likewise, if it learns from feedback
    takes_corrections: bool = False  # whether that learner is a correction layer, which `learning.corrections` turns on
    multi_label: bool = False  # whether a text can have any number of its labels, or has just one
    finds_harm: bool = True  # whether it is a mistake to serve it with no thresholds
    open_labels: bool = False  # whether a threshold may name a label that it has yet to learn

    @property
    def adds_labels(self) -> bool:
        """Whether feedback may name a label that the model does not have yet."""
        return self.open_labels or self.multi_label


_CORRECTIONS = "textsift.models.corrections.learner:CorrectionLearner"

KINDS = {
    "spam": ModelKind("textsift.models.spam.model:SpamModel", _CORRECTIONS, takes_corrections=True),
    "labels": ModelKind(
        "textsift.models.labels.model:LabelsModel", _CORRECTIONS, takes_corrections=True, multi_label=True
    ),
    "topic": ModelKind(
        "textsift.models.topic.model:TopicModel",
        learner="textsift.models.topic.online:TopicLearner",
        finds_harm=False,
        open_labels=True,
    ),
}
