"""Where a group's online learning stands, as the state topic tells it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from textsift.messages.feedback import WAVES
from textsift.messages.records import Partition, Record
from textsift.models.kinds import KINDS, ModelKind
from textsift.state.archive import CURSOR, Archive, Cursor, Entry, Position, is_archived
from textsift.state.chunks import Assembly, StateKey
from textsift.state.learning_models import implied_model
from textsift.state.snapshots import GROUP_PROGRESS, PROGRESS, Progress, version_of


@dataclass(frozen=True)
class LearningStatus:
    """Where one model's learning stands, for the base bundle that was learned on last.

    >>> LearningStatus("spam", "3f2a91c0", Progress(kind="spam", updates=12)).version
    '3f2a91c0.0+12'
    """

    model: str
    base: str
    progress: Progress

    @property
    def version(self) -> str:
        return version_of(self.base, self.progress.epoch, self.progress.updates)

    @property
    def kind(self) -> ModelKind:
        """Earlier releases did not note it, and only their topic models learned."""
        return KINDS[self.progress.kind or "topic"]


@dataclass(frozen=True)
class LearningState:
    """The progress of the group as a whole, and of each model that has ever learned.

    >>> statuses = {name: LearningStatus(name, "3f2a91c0", Progress(kind=name)) for name in ("spam", "topic")}
    >>> LearningState(Progress(), statuses).implied
    'topic'
    """

    group: Progress
    statuses: Mapping[str, LearningStatus]
    stored: Mapping[StateKey, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, state: Assembly) -> "LearningState":
        """`state` holds the `PROGRESS` keys and the archive's."""
        keys = [key for key in state.sizes if key.name == PROGRESS and key in state.whole and key != GROUP_PROGRESS]
        return cls(
            Progress.model_validate_json(state.whole.get(GROUP_PROGRESS, b"{}")),
            {s.model: LearningStatus(s.model, s.base, Progress.model_validate_json(state.whole[s])) for s in keys},
            dict(state.whole),
        )

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.stored)

    @cached_property
    def cursor(self) -> Cursor:
        return Cursor.model_validate_json(self.stored.get(CURSOR, b"{}"))

    @property
    def learning(self) -> dict[str, LearningStatus]:
        """The models that the last learner taught. Earlier releases did not note them, and then all count."""
        noted = self.group.learning
        return {name: status for name, status in self.statuses.items() if noted.get(name, not noted)}

    def takes(self, model: str) -> bool:
        """Whether feedback for that model has any effect, and so can be undone."""
        return model == WAVES or model in self.learning

    @property
    def implied(self) -> str | None:
        """The model that feedback or a command means when it names none."""
        if len(learning := self.learning) == 1:
            return next(iter(learning))
        return implied_model({name: status.progress.kind for name, status in learning.items()})

    def has_read(self, position: Position, model: str | None) -> bool:
        """A new bundle learns the archive again, so a model may be behind its group."""
        status = self.learning.get(model or "")
        read = status.progress.offsets if status else self.cursor.positions(self.group.offsets)
        return position[1] < read.get(position[0], 0)


class StateView:
    """Gathers a `LearningState` from the state topic's records.

    With `ids` it holds only the pieces of feedback that have those, so its memory does not grow with the archive.

    >>> StateView("textsift", ids={"f1"}).state().statuses
    {}
    """

    def __init__(self, group: str, ids: Collection[str] | None = None) -> None:
        self._ids = ids
        self._assembly = Assembly(group, self._wants)
        self.reached: dict[Partition, int] = {}  # from where to read on

    def _wants(self, key: StateKey) -> bool:
        return key.name == PROGRESS or key == CURSOR or (is_archived(key) and (self._ids is None or bool(self._ids)))

    def add(self, records: Sequence[Record]) -> bool:
        """Whether the state may have changed."""
        changed, ids = self._assembly.add(records), self._ids
        self.reached |= {record.partition: record.offset + 1 for record in records}
        if ids is not None:
            new = {key for key in changed if is_archived(key) and key != CURSOR}
            self._assembly.keep_only(lambda key, content: key not in new or Entry.id_in(content) in ids)
        return bool(changed)

    def state(self) -> LearningState:
        return LearningState.of(self._assembly)
