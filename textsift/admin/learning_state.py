"""Where a group's online learning stands, as the state topic tells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from textsift.messages.feedback import WAVES
from textsift.models.kinds import KINDS, ModelKind
from textsift.state.archive import CURSOR, Archive, Cursor, Position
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
