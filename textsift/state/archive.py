"""Every piece of feedback, each under its own key. This, and not the feedback topic, is what the models learn from.

The feedback topic has no keys, so it cannot lose one record, and it cannot say that one was undone. A key can do both.
"""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from textsift.messages.feedback import Feedback
from textsift.messages.json_text import from_json, to_json
from textsift.messages.markup import read_html
from textsift.messages.records import Offsets
from textsift.models.labelled.judgement import Judgement
from textsift.models.labelled.marks import Marks
from textsift.state.chunks import StateKey

CURSOR = StateKey("", "", "archive")
# An entry with none of these outcomes stands.
REPEATED, REFUSED, UNDONE, SKIPPED, FORGOTTEN = "repeated", "refused", "undone", "skipped", "forgotten"

Position = tuple[int, int]  # a partition of the feedback topic, and an offset that `Cursor.position` has shifted

_PREFIX = "feedback."
_LONGEST_ID = 200  # characters; a result names feedback with a longer id, or with none, by its place


class Cursor(BaseModel):
    """How far the feedback topic is copied.

    A topic that is made again, or truncated, uses its offsets twice. Positions never do, as the shifts then grow.

    >>> Cursor(shifts={0: 40}).position(0, 2)
    (0, 42)
    """

    origin: str | None = None  # the id of the first topic, which stands for these positions as a whole
    topic_id: str | None = None  # of the present one
    offsets: Offsets = {}
    shifts: Offsets = {}
    entries: int = 0  # so that a loss shows
    missed: int = 0  # offsets that retention deleted before they were copied

    def position(self, partition: int, offset: int) -> Position:
        return partition, offset + self.shifts.get(partition, 0)

    def positions(self, offsets: Offsets) -> Offsets:
        return dict(self.position(*pair) for pair in offsets.items())


@dataclass(slots=True)
class Entry:
    """One record of the feedback topic. If it cannot be read, its `feedback` has no model, and it as the text."""

    position: Position
    place: str  # as the topic had it
    key: int  # by which a correction layer knows it, wherever that is served
    time: float  # of the record
    feedback: Feedback
    marks: tuple[Marks, ...] = ()  # if there are two, the first is for the text as HTML
    outcome: str | None = None
    cause: str = ""  # the dead letter's reason if it was refused; `guard` or `rollback` if it was skipped
    number: int = 0  # in the order of copying
    stored: float = 0.0  # when it was copied, and so from when its text's days count
    revision: int = 0  # of the archive, if the entry stood and was then withdrawn

    @property
    def state_key(self) -> StateKey:
        return StateKey("", "", f"{_PREFIX}{self.position[0]}.{self.position[1]}")

    @property
    def name(self) -> str | float:
        """In a result's `correction`."""
        id = self.feedback.id
        if id is None or len(str(id)) > _LONGEST_ID:
            return self.place
        return id if isinstance(id, int | float) else str(id)

    @property
    def text(self) -> str:
        """As the models read it. Empty once it has expired or is forgotten."""
        return read_html(self.feedback.text).text if len(self.marks) > 1 else self.feedback.text

    def judgement(self, labels: tuple[str, ...]) -> Judgement:
        return Judgement(labels, self.feedback.unknown, self.name, self.key, self.marks)

    def before(self, offsets: Offsets) -> bool:
        return self.position[1] < offsets.get(self.position[0], 0)

    def to_bytes(self) -> bytes:
        own, given = (
            {field.name: getattr(part, field.name) for field in fields(part)} for part in (self, self.feedback)
        )
        marks = [[each.fingerprint, sorted(each.contacts), each.worded] for each in self.marks]
        return to_json(own | {"feedback": given, "marks": marks})

    @staticmethod
    def id_in(content: bytes) -> str:
        """Its feedback's id, for a reader who passes over most entries."""
        return str(from_json(content.decode())["feedback"]["id"])

    @classmethod
    def from_bytes(cls, content: bytes) -> "Entry":
        stored = from_json(content.decode())
        given: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored["feedback"].items()}
        marks = tuple(Marks(fingerprint, frozenset(found), worded) for fingerprint, found, worded in stored["marks"])
        return cls(**stored | {"position": tuple(stored["position"]), "feedback": Feedback(**given), "marks": marks})


def is_archived(key: StateKey) -> bool:
    return key == CURSOR or (not key.model and key.name.startswith(_PREFIX))


class Archive:
    """One group's entries, in memory. It knows nothing of Kafka: `changes` says what to store.

    archive = Archive(read_state(cluster, is_archived).whole)
    [entry.feedback.text for entry in archive if not entry.outcome]
    """

    def __init__(self, stored: Mapping[StateKey, bytes]) -> None:
        self.cursor = Cursor.model_validate_json(stored.get(CURSOR, b"{}"))
        entries = [Entry.from_bytes(content) for key, content in stored.items() if is_archived(key) and key != CURSOR]
        self.entries = {entry.position: entry for entry in entries}
        self._ids = {_id_of(entry.feedback) for entry in entries if entry.outcome != REFUSED}
        self._withdrawn = sorted((entry for entry in entries if entry.revision), key=lambda entry: entry.revision)
        self._number = max((entry.number for entry in entries), default=0)
        self._changed: dict[Position, Entry] = {}
        self.edits: Counter[str] = Counter()  # by model, so that its session can tell when to look again

    def __iter__(self) -> Iterator[Entry]:
        """As they came, and each partition's by its offsets."""
        by_partition = groupby(sorted(self.entries), lambda position: position[0])
        lanes = [[self.entries[position] for position in positions] for _, positions in by_partition]
        return iter(heapq.merge(*lanes, key=lambda entry: entry.number))

    @property
    def revision(self) -> int:
        """Rises with each entry that is withdrawn."""
        return self._withdrawn[-1].revision if self._withdrawn else 0

    def withdrawn_after(self, revision: int) -> list[Entry]:
        return self._withdrawn[bisect_right(self._withdrawn, revision, key=lambda entry: entry.revision) :]

    def repeats(self, feedback: Feedback) -> bool:
        """Whether its model has had that id, even if that piece was taken back."""
        return feedback.id is not None and _id_of(feedback) in self._ids

    def add(self, entry: Entry, now: float) -> None:
        self._number += 1
        entry.number, entry.stored = self._number, now
        self.entries[entry.position] = entry
        self._note(entry)
        if entry.outcome != REFUSED:
            self._ids.add(_id_of(entry.feedback))

    def _note(self, entry: Entry) -> None:
        self._changed[entry.position] = entry
        self.edits[entry.feedback.model] += 1

    def withdraw(self, entries: Iterable[Entry], outcome: str, cause: str = "") -> None:
        """No model learns those that stood again, and one that has learned them must unlearn them."""
        for entry in entries:
            if not entry.outcome:
                entry.outcome, entry.cause, entry.revision = outcome, cause, self.revision + 1
                self._withdrawn.append(entry)
                self._note(entry)

    def forget(self, entry: Entry) -> None:
        """Leaves only its id, so that the same piece does nothing if it is sent again."""
        self.withdraw([entry], FORGOTTEN)
        entry.feedback, entry.marks = Feedback(entry.feedback.id, entry.feedback.model, "", labels=()), ()
        entry.outcome, entry.cause = FORGOTTEN, ""
        self._note(entry)

    def expire(self, before: float) -> int:
        """Drops the texts that were stored before that time, and returns their number. The marks and labels stay."""
        old = [entry for entry in self.entries.values() if entry.stored < before and entry.feedback.text]
        for entry in old:
            entry.feedback = replace(entry.feedback, text="", links=None)
            self._changed[entry.position] = entry
        return len(old)

    def store_again(self) -> None:
        self._changed = dict(self.entries)

    def changes(self) -> dict[StateKey, bytes | None]:
        """The keys to write, since the last call."""
        changed, self._changed, self.cursor.entries = self._changed, {}, len(self.entries)
        contents: dict[StateKey, bytes | None] = {entry.state_key: entry.to_bytes() for entry in changed.values()}
        return contents | {CURSOR: self.cursor.model_dump_json().encode()}


def _id_of(feedback: Feedback) -> tuple[str, str]:
    return feedback.model, ascii(feedback.id)
