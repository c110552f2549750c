"""Why a record can be rejected, and the dead letter that it then becomes."""

import threading
from collections.abc import Callable, Sequence

from textsift.messages.json_text import MAX_DEPTH
from textsift.messages.records import Outgoing, Record

MAX_RECORD_BYTES = 2_000_000

# Every reason, and so every value of the metrics' `reason` label.
REASONS = {
    "record_too_large": f"The value is over {MAX_RECORD_BYTES:,} bytes, or as Avro or Protobuf holds too many values.",
    "invalid_utf8": "The value is not UTF-8.",
    "invalid_json": "The value is not JSON, or is cut off.",
    "json_too_deep": f"The JSON is nested more than {MAX_DEPTH} deep.",
    "not_an_object": "The JSON or Avro is an array, a string or a number.",
    "wrong_format": "The value does not have the route's `format`.",
    "unknown_schema": "The registry has no schema with the record's id, or that schema cannot be parsed.",
    "corrupt_record": "The Avro or Protobuf does not fit its schema, or is cut off.",
    "encrypted": "The schema's rules encrypt the record, its text, or a field that the route's `only` tests.",
    "missing_text": "The text field is absent or null, or in feedback blank.",
    "invalid_text": "The text is not a string.",
    "invalid_id": "The id is neither a string nor a number.",
    "invalid_models": "The route's `models_field` is not a list of strings.",
    "unknown_model": "A model is named that the route, or for feedback the worker, does not have.",
    "model_cannot_learn": "Feedback names a spam or label model, and `learning.corrections` is off.",
    "invalid_label": "Feedback has no label, an unprintable one, one over 100 characters, or one a spam model lacks.",
    "invalid_wave": "Feedback on a wave does not have a wave's id.",
    "invalid_action": "Feedback on a wave has no `action` of `allow`, `review` or `block`.",
    "too_many_classes": "Feedback has a new label, and its model has `learning.max_classes` already.",
    "model_failed": "This text, and not those around it, made a model fail.",
    "verdict_too_large": "With the post's key, headers and id, the verdict is over its topic's size limit.",
}


class Rejected(Exception):
    """This record can never be handled, and goes to the dead letters. The detail never quotes a post's text.

    >>> Rejected("missing_text", "no text at `body`").reason
    'missing_text'
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        assert reason in REASONS
        self.reason, self.detail = reason, detail


class TryLater(Exception):
    """This record cannot be read yet, through no fault of its own. Its partition waits until `ready` is set."""

    def __init__(self, ready: threading.Event, cause: Callable[[], str]) -> None:
        super().__init__()
        self.ready, self.cause = ready, cause


def dead_letter(record: Record, rejection: Rejected, topic: str, limit: int) -> Outgoing:
    """The record with its reason, in at most `limit` bytes: its headers go first, then the end of its key and value."""

    def letter(key: bytes | None, value: bytes, headers: Sequence[tuple[str, bytes]], cut: bool) -> Outgoing:
        notes = {"reason": rejection.reason, "detail": rejection.detail[:300], "source": record.place}
        notes |= {"shortened": "true"} if cut else {}
        ours = [(f"textsift.{name}", note.encode(errors="replace")) for name, note in notes.items()]
        return Outgoing(topic, key, value, [*headers, *ours], record.partition.partition)

    value = record.value or b""
    theirs = [header for header in record.headers if not header[0].startswith("textsift.")]
    if (whole := letter(record.key, value, theirs, cut=False)).size <= limit:
        return whole
    room = max(limit - letter(None, b"", [], cut=True).size, 0)
    key = record.key and record.key[: max(room // 2, room - len(value))]
    return letter(key, value[: room - len(key or b"")], [], cut=True)


def met_a_limit(message: Outgoing) -> bool:
    """Whether it is a dead letter that a higher size limit would have spared, or left whole."""
    marks = ("textsift.reason", b"verdict_too_large"), ("textsift.shortened", b"true")
    return any(mark in message.headers for mark in marks)
