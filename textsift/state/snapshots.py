"""What the state topic's keys hold. All that changes together is written in one transaction."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from safetensors.numpy import load, save

from textsift.messages.records import Offsets
from textsift.models.kinds import KINDS
from textsift.models.online import Arrays
from textsift.state.chunks import StateKey
from textsift.state.outcomes import Outcomes

SERVING = "serving"  # Snapshot: the units and their weights, which is all that a worker needs
# The same for a correction layer. Earlier releases never read it; they would take `SERVING` for a topic network.
CORRECTIONS = "corrections"
CHECKPOINT = "checkpoint"  # Snapshot: what else the next learner needs
GOOD = "good"  # Snapshot, whole: the last that the guard found good, when the present one is not
PROGRESS = "progress"  # Progress
# Progress of the group as a whole. Bad feedback is dead-lettered once, however often a new bundle replays it.
GROUP_PROGRESS = StateKey("", "", PROGRESS)

_MOST_COMMANDS = 100


def serving_key(kind: str | None) -> str:
    """The key that workers serve a model of that kind from. None is the first release's, a topic model."""
    return CORRECTIONS if kind and KINDS[kind].takes_corrections else SERVING


def saved(updates: int) -> str:
    """The key of a whole Snapshot to roll back to."""
    return f"saved-{updates}"


def is_saved(name: str) -> bool:
    return name.startswith("saved-")


def version_of(base: str, epoch: int, updates: int) -> str:
    return f"{base}.{epoch}+{updates}" if epoch or updates else base


class Snapshot(BaseModel, arbitrary_types_allowed=True):
    """Stored as one line of JSON, then the arrays as safetensors."""

    base: str  # the version of the bundle that it was learned on
    epoch: int  # rises whenever the state goes back, so that no version is used twice
    updates: int
    labels: list[str]
    offsets: Offsets
    arrays: Arrays = Field(default={}, exclude=True)

    @property
    def version(self) -> str:
        return version_of(self.base, self.epoch, self.updates)

    def to_bytes(self) -> bytes:
        return (
            self.model_dump_json().encode() + b"\n" + save({k: np.ascontiguousarray(a) for k, a in self.arrays.items()})
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        line, _, arrays = content.partition(b"\n")
        return cls.model_validate_json(line).model_copy(update={"arrays": load(arrays)})


class Saved(BaseModel):
    updates: int
    time: float


class Skip(BaseModel):
    """A stretch of a model's feedback that was taken back. The archive marks each entry, also one that comes later."""

    cause: str  # guard, rollback or undo
    time: float
    first: Offsets
    end: Offsets

    def covers(self, partition: int, offset: int) -> bool:
        return self.first.get(partition, 0) <= offset < self.end.get(partition, 0)

    def includes(self, other: "Skip") -> bool:
        return all(
            other.first.get(n, 0) >= self.first.get(n, 0) and end <= self.end.get(n, 0) for n, end in other.end.items()
        )

    def __str__(self) -> str:
        spans = ((p, self.first.get(p, 0), end) for p, end in sorted(self.end.items()))
        return (
            ", ".join(f"partition {p} offsets {first} to {end - 1}" for p, first, end in spans if end > first)
            or "nothing"
        )


class Progress(BaseModel):
    """How far one model has learned on one base bundle, or how far the group as a whole has read the feedback.

    A model's offsets are positions in the archive, and the group's are the feedback topic's own.
    """

    kind: str | None = None  # of the model; the first release did not note it, and knew only topic models
    epoch: int = 0
    updates: int = 0
    offsets: Offsets = {}
    since: Offsets = {}  # earlier feedback came before this model took any, and went to the dead letters
    start: Offsets = {}  # where this bundle began to read: at `since`, or after the feedback that was exported into it
    revision: int = 0  # of the archive, when it last unlearned what was withdrawn
    topic_id: str | None = None  # the archive's origin, or for the group the feedback topic's, if the broker told it
    labels: list[str] = []
    base_labels: list[str] = []  # those of them that the bundle has
    units: int = 0
    accuracy: float | None = None  # on recent feedback, before learning it
    guard_score: float | None = None
    guard_base: float | None = None
    held: list[int] = []  # the keys of the corrections that the guard keeps from like posts
    held_by: dict[str, int] = {}  # their number for each moderator, the largest first
    missed: int = 0  # feedback offsets that retention had deleted
    saved: list[Saved] = []
    skipped: list[Skip] = []
    outcomes: Outcomes = Outcomes()
    commands: dict[str, bool] = {}  # the last few commands by id, and whether each could be done
    # Of the group alone: the last model that was the only topic model, and so took feedback that named none.
    sole_model: str | None = None
    sole_until: Offsets = {}
    learning: dict[str, bool] = {}  # of the group alone: the last learner's models, and whether each learns

    def note_command(self, id: str, possible: bool) -> bool:
        self.commands = dict(list(self.commands.items())[1 - _MOST_COMMANDS :]) | {id: possible}
        return possible

    def forget_offsets(self) -> None:
        """They were positions in another archive."""
        self.offsets, self.since, self.start, self.skipped, self.outcomes = {}, {}, {}, [], Outcomes()
        self.revision = 0

    def skip_of(self, partition: int, offset: int) -> Skip | None:
        return next((skip for skip in self.skipped if skip.covers(partition, offset)), None)

    def undone(self, partition: int, offset: int) -> bool:
        return any(skip.cause == "undo" and skip.covers(partition, offset) for skip in self.skipped)

    def same_topic(self, topic_id: str | None) -> bool:
        """Where either id is not known, the name has to do."""
        return self.topic_id is None or topic_id in (None, self.topic_id)
