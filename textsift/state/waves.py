"""What the state topic tells every worker of context: the decisions on waves, and authors to forget."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from textsift.messages.context import WaveDecision
from textsift.messages.records import Outgoing, Record
from textsift.state.archive import Entry
from textsift.state.chunks import StateKey

DECISIONS = StateKey("", "", "waves")

_LIST = TypeAdapter(list[WaveDecision])


def stored_decisions(entries: Iterable[Entry], since: float) -> bytes | None:
    """Those of the feedback that stands and came after that time, oldest first. The archive is their only source."""
    decisions = [
        WaveDecision(wave, action, entry.name, sent)
        for entry in entries
        if (wave := entry.feedback.wave) and (action := entry.feedback.action) and not entry.outcome
        if (sent := min(entry.time, entry.stored) if entry.time > 0 else entry.stored) > since
    ]
    return _LIST.dump_json(decisions) if decisions else None


def read_decisions(content: bytes | None) -> list[WaveDecision]:
    return _LIST.validate_json(content or b"[]")


def forgetting(topic: str, group: str, author: int) -> list[Outgoing]:
    """A signal to the workers that run now, and no state. Its tombstone follows at once, so that it does not stay."""
    return [Outgoing(topic, _key(group), value) for value in (str(author).encode(), None)]


def authors_to_forget(records: Iterable[Record], group: str) -> list[int]:
    key = _key(group)
    return [int(record.value) for record in records if record.key == key and record.value and record.value.isdigit()]


def _key(group: str) -> bytes:
    return f"{group} forgets".encode()
