"""From a record of the feedback topic to its entry in the archive."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Command, Feedback, decode_feedback, names_in
from textsift.messages.formats.plain import decode_json
from textsift.messages.markup import read_html
from textsift.messages.records import Record
from textsift.models.labelled.marks import Marks, marks_of
from textsift.state.archive import REFUSED, REPEATED, SKIPPED, UNDONE, Cursor, Entry, Position
from textsift.state.snapshots import Progress


class _AnyName(list[str]):
    """As the names of the models that learn, it lets feedback for any model be read."""

    def __contains__(self, name: object) -> bool:
        return True


def entry_of(record: Record, cursor: Cursor, implied: str | None, html: bool) -> Entry | Command:
    """`implied` is the model for feedback that names none, and `html` says whether any route reads markup."""
    position = cursor.position(record.partition.partition, record.offset)
    digest = hashlib.blake2b(repr((cursor.origin, position, record.timestamp)).encode(), digest_size=8).digest()
    head = position, record.place, int.from_bytes(digest, signed=True), record.timestamp / 1000
    try:
        feedback = decode_feedback(record, _AnyName(), (), implied)
    except Rejected as rejection:
        fields = {}
        with suppress(Rejected):
            fields = decode_json(record)
        unread = Feedback(None, "", (record.value or b"").decode(errors="replace"), labels=(), **names_in(fields))
        return Entry(*head, unread, (), REFUSED, rejection.reason)
    if isinstance(feedback, Command):
        return feedback
    return Entry(*head, feedback, readings(feedback, html) if feedback.text else ())


def readings(feedback: Feedback, html: bool) -> tuple[Marks, ...]:
    """Feedback names no route, so its text may be the post's markup, or else the post just as it is."""
    plain = marks_of(feedback.text, feedback.links or ())
    if not html or feedback.links is not None:
        return (plain,)
    visible = read_html(feedback.text)
    return tuple(dict.fromkeys([marks_of(visible.text, visible.links), plain]))


def noted_outcome(position: Position, progresses: Iterable[Progress]) -> tuple[str, str] | None:
    """The outcome and cause that a model's progress has for feedback which is not in the archive yet.

    That is feedback which a command took back while it waited, or which a release with no archive has read.
    """
    partition, offset = position
    for progress in progresses:
        if outcome := progress.outcomes.of(*position):
            return (REPEATED, "") if outcome == REPEATED else (REFUSED, outcome)
        if offset < progress.since.get(partition, 0):
            return REFUSED, "model_cannot_learn"
        if progress.undone(*position):
            return UNDONE, ""
        if skip := progress.skip_of(*position):
            return SKIPPED, skip.cause
    return None
