"""What became of each piece of feedback. The archive has most of it, and the feedback topic the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from textsift.admin.learning_state import LearningState, LearningStatus
from textsift.messages.feedback import NAMES, Feedback
from textsift.messages.records import Record
from textsift.models.labelled.judgement import index_of
from textsift.state.archive import Entry
from textsift.state.entries import entry_of, noted_outcome

LEARNED, HELD, WAITING = "learned", "held", "waiting"  # the outcomes of an entry that stands


@dataclass(frozen=True)
class Piece:
    """One piece of feedback, and its outcome.

    (piece,) = admin.history()
    piece.id, piece.outcome, piece.cause  # ('f1', 'skipped', 'guard')
    """

    entry: Entry
    outcome: str
    cause: str = ""  # the dead letter's reason if it was refused; `guard` or `rollback` if it was skipped

    @property
    def feedback(self) -> Feedback:
        return self.entry.feedback

    @property
    def id(self) -> str:
        """Its own, or else its place."""
        return self.entry.place if self.feedback.id is None else str(self.feedback.id)

    @property
    def model(self) -> str:
        return self.feedback.model

    @property
    def labels(self) -> list[str]:
        return [str(self.feedback.label)] if self.feedback.labels is None else list(self.feedback.labels)

    def described(self) -> dict[str, Any]:
        """For `feedback list --json`."""
        entry, feedback = self.entry, self.feedback
        return {
            "id": entry.place if feedback.id is None else feedback.id,
            "place": entry.place,
            "time": entry.time,
            "model": self.model or None,
            "outcome": self.outcome,
            "cause": self.cause or None,
            "labels": self.labels,
            "unknown": list(feedback.unknown),
            **{name: getattr(feedback, name) for name in NAMES},
            **({"wave": feedback.wave, "action": feedback.action} if feedback.wave else {}),
            "text": feedback.text,
        }


def entries_for(records: Iterable[Record], state: LearningState) -> Iterator[Entry]:
    """Those of the archive, or else as the learner will make them. A command has none, nor has an empty record."""
    group = state.group
    for record in (record for record in records if record.value is not None):
        partition = record.partition.partition
        if archived := state.archive.entries.get(state.cursor.position(partition, record.offset)):
            yield archived
            continue
        implied = state.implied or (group.sole_model if record.offset < group.sole_until.get(partition, 0) else None)
        if isinstance(entry := entry_of(record, state.cursor, implied, html=False), Entry):
            yield entry


def pieces_of(entries: Iterable[Entry], state: LearningState) -> Iterator[Piece]:
    held = {key for status in state.learning.values() for key in status.progress.held}
    for entry in entries:
        status, read = state.statuses.get(entry.feedback.model), state.has_read(entry.position, entry.feedback.model)
        if entry.outcome and (entry.number or read):
            yield Piece(entry, entry.outcome, entry.cause)
        elif not entry.number and status and (noted := noted_outcome(entry.position, [status.progress])):
            yield Piece(entry, *noted)
        else:
            yield Piece(entry, WAITING if not read else HELD if entry.key in held else LEARNED)


def training_rows(pieces: Iterable[Piece], status: LearningStatus) -> list[dict[str, Any]]:
    """What a model learned, in the training format and in its own spelling. Of one text, the last piece counts."""
    known, many = status.progress.labels, status.kind.multi_label

    def spelt(labels: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(label if (i := index_of(label, known)) is None else known[i] for label in labels))

    rows = {}
    for piece in pieces:
        if piece.feedback.text and piece.model == status.model and piece.outcome == LEARNED:
            labels = spelt(piece.feedback.given(many))
            unknown = [label for label in spelt(piece.feedback.unknown) if label not in labels]
            judged = {"labels": labels} | ({"unknown": unknown} if unknown else {}) if many else {"label": labels[0]}
            text = piece.entry.text
            rows[" ".join(text.casefold().split())] = {"id": piece.described()["id"], "text": text} | judged
    return list(rows.values())
