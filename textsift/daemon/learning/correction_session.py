"""The learning of a spam or label model. Its layer is a set of corrections, so it can lose any one of them alone."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from textsift.config.settings import LearningSettings
from textsift.daemon.learning.session import Session
from textsift.decision.thresholds import Threshold
from textsift.messages.dead_letters import Rejected
from textsift.messages.records import Offsets
from textsift.models.bundle import Bundle
from textsift.models.corrections.guard import Guard
from textsift.models.corrections.learner import CorrectionLearner
from textsift.state.archive import REFUSED, REPEATED, Archive, Entry
from textsift.state.snapshots import GOOD, Progress, Snapshot

log = logging.getLogger(__name__)


class CorrectionSession(Session):
    """Before each snapshot it takes the rulings from the archive, and lets the guard judge all the units anew."""

    online: CorrectionLearner

    def __init__(
        self,
        name: str,
        base: Bundle,
        settings: LearningSettings,
        archive: Archive,
        stored: Mapping[str, bytes],
        start: Progress,
        clock: Callable[[], float] = time.time,
        policy: Sequence[Threshold] = (),
    ) -> None:
        """The guard goes by the actions of `policy`, or from 0.5 if that has none for this model."""
        super().__init__(name, base, settings, archive, stored, start, clock)
        entries = [entry for entry in policy if entry.model == name] or [Threshold(name, review=0.5)]
        self._thresholds = {
            label: min(found)
            for label in base.model.labels
            if (found := [least for e in entries if e.covers(label) for least in (e.review, e.block) if least])
        }
        self._settled: int | None = None  # the archive's edits for this model, when it last settled
        self._served = self._version(), self._content()
        self._stale = [GOOD] * (GOOD in stored)  # keys that only a release with no archive used
        self.progress.guard_base = 1.0 if base.model.anchors else None

    def _version(self) -> tuple[int, int]:
        return self.progress.epoch, self.progress.updates

    def _content(self) -> tuple[bytes, ...]:
        """The weights follow from this."""
        arrays = self.online.serving_arrays()
        return tuple(arrays[name].tobytes() for name in ("pieces", "feedback_ids", "rulings"))

    def _own(self) -> list[Entry]:
        return [entry for entry in self._archive if entry.feedback.model == self.name]

    def _guarded(self) -> dict[str, Snapshot | None]:
        """Feedback that it does not learn now changes it too: that of an exported bundle, or from before an upgrade."""
        edits = self._archive.edits[self.name]
        if self._changed or edits != self._settled:
            self._settle(self._own())
            version, content = self._served
            self._changed |= self._content() != content
            if self._content() != content and self._version() == version:
                self.progress.epoch += 1
            self._served, self._settled = (self._version(), self._content()), edits
        stale, self._stale = (self._stale, []) if self._changed else ([], self._stale)
        return dict.fromkeys(stale)

    def _settle(self, entries: Sequence[Entry]) -> None:
        online, p, archived = self.online, self.progress, {entry.key for entry in entries}
        online.judgements = [each for each in online.judgements if each.entry_key not in archived]
        online.identify({e.name: e.key for e in reversed(entries) if e.outcome not in (REPEATED, REFUSED)})
        online.unlearn({entry.key for entry in entries if entry.outcome})
        for entry in filter(self._stands, entries):
            with suppress(Rejected):  # a label that an earlier bundle had
                online.rule(entry.judgement(self.checked(entry.feedback)))
        online.drop_unused_labels()
        moderators = {e.key: str(e.feedback.moderator) for e in entries if e.feedback.moderator is not None}
        online.settle(
            Guard(self._thresholds, self._settings.guard_margin if self._settings.guard else None, moderators)
        )
        held = online.held.entry_keys.tolist()
        if new := set(held) - set(p.held):
            log.warning("the guard holds back %d more corrections of %s from like posts", len(new), self.name)
        p.held, p.held_by = held, dict(Counter(moderators.get(entry_key, "") for entry_key in held).most_common())

    def _save(self) -> None:
        self._saved.save(None)

    def _can_undo(self, entries: Sequence[Entry]) -> bool:
        return True

    def _unlearn(self, learned: Sequence[Entry]) -> None:
        """The units go when it next settles."""
        if learned:
            p, first = self.progress, min(entry.number for entry in learned)
            updates = max(p.updates - len(learned), 0)
            untouched = updates - sum(entry.number > first for entry in self._learned())
            self._saved.drop(lambda saved: saved > untouched)
            p.epoch, p.updates, self._changed = p.epoch + 1, updates, True

    def forget(self, names: Sequence[str | float]) -> None:
        """The states that an earlier release saved may hold any of it, and so they go."""
        super().forget(names)
        self.online.unlearn((), names)
        self._saved.drop(set(self._saved.states).__contains__)
        self._changed |= bool(names or self._stale)

    def roll_back(self, id: str, to: int, until: Offsets) -> None:
        """Where the archive lacks some of the feedback, only the bundle or an earlier release's saved state will do."""
        p, learned = self.progress, self._learned()
        state = self._saved.states.get(to) if to else self._untaught
        if not p.note_command(id, to <= p.updates and (state is not None or p.updates - to <= len(learned))):
            return
        if state:
            self.online.restore(state.labels, state.arrays)
        later = (
            [e for e in learned if not e.before(state.offsets)] if state else learned[len(learned) - p.updates + to :]
        )
        skip = self._skip(later, until, "rollback")
        self._saved.drop(lambda saved: saved > to)
        p.epoch, p.updates, self._changed = p.epoch + 1, to, True
        log.warning("rolled %s back to %d updates; skipped %s", self.name, to, skip)
