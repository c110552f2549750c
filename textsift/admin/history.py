"""What became of each piece of feedback. It is worked out from the feedback topic and the learner's progress."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from textsift.admin.learning_state import LearningState, LearningStatus
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Command, Feedback, decode_feedback
from textsift.messages.records import Record
from textsift.models.online import index_of
from textsift.state.outcomes import REPEATED

LEARNED, WAITING, REFUSED, UNDONE, SKIPPED = "learned", "waiting", "refused", "undone", "skipped"
OUTCOMES = (LEARNED, WAITING, REPEATED, REFUSED, UNDONE, SKIPPED)


@dataclass(frozen=True)
class Piece:
    """One record of the feedback topic, and its outcome.

    (piece,) = admin.history()
    piece.id, piece.outcome, piece.cause  # ('f1', 'skipped', 'guard')
    """

    record: Record
    feedback: Feedback | None  # None if the record cannot be read as feedback
    outcome: str  # one of `OUTCOMES`
    cause: str = ""  # the dead letter's reason if it was refused; `guard` or `rollback` if it was skipped

    @property
    def id(self) -> str:
        """Its own, or else its place."""
        return self.record.place if self.feedback is None or self.feedback.id is None else str(self.feedback.id)

    @property
    def model(self) -> str:
        return self.feedback.model if self.feedback else ""

    @property
    def labels(self) -> list[str]:
        if not (feedback := self.feedback):
            return []
        return [str(feedback.label)] if feedback.labels is None else list(feedback.labels)

    def described(self) -> dict[str, Any]:
        """For `feedback list --json`."""
        record, feedback = self.record, self.feedback
        return {
            "id": record.place if feedback is None or feedback.id is None else feedback.id,
            "place": record.place,
            "time": record.timestamp / 1000,
            "model": self.model or None,
            "outcome": self.outcome,
            "cause": self.cause or None,
            "labels": self.labels,
            "unknown": list(feedback.unknown) if feedback else [],
            "text": feedback.text if feedback else (record.value or b"").decode(errors="replace"),
        }


class _AnyName(list[str]):
    """As the names of the models that learn, it lets feedback for any model be read."""

    def __contains__(self, name: object) -> bool:
        return True


def piece_of(record: Record, state: LearningState) -> Piece | None:
    """None for an operator's command, and for a record with no value."""
    if record.value is None:
        return None
    place, group = (record.partition.partition, record.offset), state.group
    implied = state.implied or (group.sole_model if place[1] < group.sole_until.get(place[0], 0) else None)
    try:
        feedback = decode_feedback(record, _AnyName(), (), implied)
    except Rejected as rejection:
        return Piece(record, None, *((REFUSED, rejection.reason) if state.has_read(*place, None) else (WAITING,)))
    if isinstance(feedback, Command):
        return None
    if not state.has_read(*place, feedback.model):
        status = state.statuses.get(feedback.model)
        return Piece(record, feedback, UNDONE if status and status.progress.undone(*place) else WAITING)
    return Piece(record, feedback, *_outcome(state, feedback.model, *place))


def _outcome(state: LearningState, model: str, partition: int, offset: int) -> tuple[str, str]:
    """Of feedback that the learner has read, with its cause."""
    progress = state.statuses[model].progress if model in state.statuses else None
    if not progress or not progress.since.get(partition, 0) <= offset < progress.offsets.get(partition, 0):
        return REFUSED, "model_cannot_learn" if model in state.group.learning else "unknown_model"
    if outcome := progress.outcomes.of(partition, offset):
        return (REPEATED, "") if outcome == REPEATED else (REFUSED, outcome)
    if progress.undone(partition, offset):
        return UNDONE, ""
    skip = progress.skip_of(partition, offset)
    return (SKIPPED, skip.cause) if skip else (LEARNED, "")


def training_rows(pieces: Iterable[Piece], status: LearningStatus) -> list[dict[str, Any]]:
    """What a model learned, in the training format and in its own spelling. Of one text, the last piece counts."""
    known, many = status.progress.labels, status.kind.multi_label

    def spelt(labels: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(label if (i := index_of(label, known)) is None else known[i] for label in labels))

    rows = {}
    for piece in pieces:
        if piece.feedback and piece.model == status.model and piece.outcome == LEARNED:
            labels = spelt(piece.feedback.given(many))
            unknown = [label for label in spelt(piece.feedback.unknown) if label not in labels]
            judged = {"labels": labels} | ({"unknown": unknown} if unknown else {}) if many else {"label": labels[0]}
            text = piece.feedback.text
            rows[" ".join(text.casefold().split())] = {"id": piece.described()["id"], "text": text} | judged
    return list(rows.values())
