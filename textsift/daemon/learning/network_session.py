"""The learning of a model whose every step builds on the last, as a topic network's does.

To lose one entry, it goes back to a saved state from before it, and learns the later ones again.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence

from textsift.config.settings import LearningSettings
from textsift.daemon.learning.session import Session
from textsift.messages.records import Offsets
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.online import learner_class
from textsift.state.archive import Archive, Entry
from textsift.state.snapshots import GOOD, Progress, Snapshot

log = logging.getLogger(__name__)

_GUARD_EVERY = 50  # updates; and before every snapshot


class NetworkSession(Session):
    """Its guard scores the network on held-out examples, and goes back to the last good state if it is worse."""

    def __init__(
        self,
        name: str,
        base: Bundle,
        settings: LearningSettings,
        archive: Archive,
        stored: Mapping[str, bytes],
        start: Progress,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(name, base, settings, archive, stored, start, clock)
        untaught = learner_class(base.model.kind)(base.model, settings.memory, settings.max_units)
        self.progress.guard_base = untaught.guard_score()
        self.progress.saved = [state for state in self.progress.saved if state.updates in self._saved.states]
        self._written_good = Snapshot.from_bytes(stored[GOOD]) if GOOD in stored else None
        self._good = self._written_good if self._written_good and self._taken_up else self._whole()
        self._unchecked = 0

    def store_again(self) -> None:
        super().store_again()
        self._written_good = None

    def read_from_the_start(self) -> None:
        if self.progress.updates and self.progress.updates not in self._saved.states:
            self._save()
        self._good.offsets = {}
        super().read_from_the_start()

    def _save(self) -> None:
        self._saved.save(self._whole())

    def learn(self, entry: Entry, features: Floats) -> None:
        super().learn(entry, features)
        self._unchecked += 1
        if self._unchecked >= _GUARD_EVERY:
            self._guard()

    def caught_up(self) -> None:
        self._unchecked += self.replaying  # the guard cannot trip during a replay, so it must see the result
        super().caught_up()

    def _guard(self) -> None:
        """A state is good within a third of the margin, so that going back leaves room to learn on."""
        self._unchecked = 0
        if (untaught := self.progress.guard_base) is None:  # nothing can tell harm, and `feedback status` says so
            return
        fall, margin = untaught - (self.online.guard_score() or 0.0), self._settings.guard_margin
        if self._settings.guard and fall > margin and not self.replaying:
            skip = self._skip(self._since(self._good), {}, "guard")
            self._restore(self._good)
            log.warning("the guard tripped for %s: its held-out score fell by %.3f; skipped %s", self.name, fall, skip)
        elif fall <= margin / 3:
            self._good = self._whole()

    def _guarded(self) -> dict[str, Snapshot | None]:
        if self._unchecked:
            self._guard()
        good = None if self._good.updates == self.progress.updates else self._good
        changed, self._written_good = good is not self._written_good, good
        return {GOOD: good} if changed else {}

    def _since(self, state: Snapshot) -> list[Entry]:
        """The entries that it has learned after that state, as far as the archive has them."""
        return [entry for entry in self._learned() if not entry.before(state.offsets)]

    def _last_state(self, fits: Callable[[Snapshot], bool]) -> Snapshot:
        """The latest saved state that fits, or else the base bundle's."""
        return max(filter(fits, self._saved.states.values()), key=lambda state: state.updates, default=self._untaught)

    def _state_before(self, entries: Sequence[Entry]) -> Snapshot:
        return self._last_state(lambda state: not any(entry.before(state.offsets) for entry in entries))

    def _restore(self, state: Snapshot) -> None:
        p = self.progress
        self.online.restore(state.labels, state.arrays)
        p.epoch, p.updates = p.epoch + 1, state.updates
        self._saved.drop(lambda updates: updates > state.updates)
        self._good, self._changed, self._unchecked = self._whole(), True, 0

    def _replay_from(self, state: Snapshot) -> None:
        self.progress.offsets, self.replaying = dict(state.offsets), True
        self._restore(state)

    def _can_undo(self, entries: Sequence[Entry]) -> bool:
        """Not if they are part of the exported bundle, or if the archive lacks some of what came after them."""
        if any(entry.before(self.progress.start) for entry in entries):
            return False
        state = self._state_before(entries)
        return not entries or len(self._since(state)) >= self.progress.updates - state.updates

    def _unlearn(self, learned: Sequence[Entry]) -> None:
        if learned:
            self._replay_from(self._state_before(learned))

    def roll_back(self, id: str, to: int, until: Offsets) -> None:
        p, state = self.progress, self._last_state(lambda state: state.updates <= to)
        later, kept = self._since(state), to - state.updates
        whole = len(later) == p.updates - state.updates and all(entry.feedback.text for entry in later[:kept])
        if p.note_command(id, to <= p.updates and (whole or not kept)):
            skip = self._skip(later[kept:], until, "rollback")
            self._replay_from(state)
            log.warning("rolling %s back to %d updates; skipped %s", self.name, to, skip)
