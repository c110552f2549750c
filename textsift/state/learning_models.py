"""Which of a worker's models learn, and which feedback they take. It imports nothing heavy."""

from collections.abc import Mapping, Sequence

from textsift.config.settings import LearningSettings
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import WAVES, Feedback, decode_feedback
from textsift.messages.records import Record
from textsift.models.kinds import KINDS, ModelKind
from textsift.models.labelled.judgement import index_of
from textsift.models.manifest import Manifest

UNLEARNED = (
    "%s reads no Kafka, so its verdicts leave out what the workers have learned from feedback; "
    "%s, or give it the bundles that `textsift feedback export` writes"
)


def learning_models(settings: LearningSettings, manifests: Mapping[str, Manifest]) -> list[str]:
    """Their names. Unless the settings say otherwise, spam and label models learn only beside a topic model.

    A deployment without one therefore needs no feedback topic, and no right to it, until it asks for corrections.
    """
    kinds = {name: KINDS[manifest.kind] for name, manifest in manifests.items() if KINDS[manifest.kind].learner}
    beside_topics = not all(kind.takes_corrections for kind in kinds.values())
    corrections = beside_topics if settings.corrections is None else settings.corrections
    return [name for name, kind in kinds.items() if settings.enabled and (corrections or not kind.takes_corrections)]


def implied_model(kinds: Mapping[str, str | None]) -> str | None:
    """The model that feedback or a command means when it names none: the topic model, if there is just one.

    `kinds` has the kind of each learning model, or None where the first release wrote its progress.

    >>> implied_model({"spam": "spam", "themes": "topic"})
    'themes'
    """
    names = [name for name, kind in kinds.items() if kind is None or not KINDS[kind].takes_corrections]
    return names[0] if len(names) == 1 else None


def checked_labels(feedback: Feedback, kind: ModelKind, known: Sequence[str]) -> tuple[str, ...]:
    """The labels that apply. Raises `Rejected` unless a model of that kind, with those labels, can take them."""
    given = feedback.given(kind.multi_label)
    if not kind.adds_labels and any(index_of(label, known) is None for label in given):
        raise Rejected("invalid_label", f"{feedback.model} has only the labels {', '.join(known)}")
    return given


def checked_feedback(record: Record, learning: Sequence[str], manifests: Mapping[str, Manifest]) -> Feedback:
    """Reads a record that has no command's header as the learner would. `learning` names the models that learn."""
    implied = implied_model({name: manifests[name].kind for name in learning})
    feedback = decode_feedback(record, learning, manifests.keys() - set(learning), implied)
    assert isinstance(feedback, Feedback)
    if feedback.model != WAVES:
        checked_labels(feedback, KINDS[manifests[feedback.model].kind], manifests[feedback.model].labels)
    return feedback
