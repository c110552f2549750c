"""One model's learning on one base bundle: what it has counted, the guard, and the states it can go back to.

It knows nothing of Kafka. `changes` says what to store, and the constructor takes up what was stored.
"""

import hashlib
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from textsift.config.settings import LearningSettings
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Feedback
from textsift.messages.records import Offsets
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.kinds import KINDS
from textsift.models.online import Judgement, index_of
from textsift.state.learning_models import checked_labels
from textsift.state.outcomes import REPEATED
from textsift.state.snapshots import (
    CHECKPOINT,
    GOOD,
    PROGRESS,
    Progress,
    Saved,
    Skip,
    Snapshot,
    saved,
    serving_slot,
)

log = logging.getLogger(__name__)

REMEMBERED_IDS = 100_000
MOST_SAVED = 8
_MOST_SKIPS = 1000
_GUARD_EVERY = 50  # updates; and before every snapshot
_SAVE_EVERY = 1000  # updates; and before feedback that follows a pause
_PAUSE_SECONDS = 1.0
_ACCURACY_SPAN = 500
_MOST_COMMANDS = 100
_LONGEST_ID = 200  # characters; a result names feedback with a longer id, or with none, by its place


@dataclass
class Replay:
    """A session has gone back to a saved state, and must be given its feedback again as far as `until`."""

    until: Offsets
    updates: int | None = None  # for a rollback: the number at which it stops learning
    ids: set[int] = field(default_factory=set)


class LearningSession:
    """Wraps an `OnlineLearner` with all that makes learning safe to repeat, resume and undo.

    session = LearningSession("topic", bundle, LearningSettings(), stored={}, start=Progress())
    session.learn(Feedback("f1", "topic", text, "pets"), features, partition=0, offset=0)
    slots = session.changes()  # for the state topic
    """

    def __init__(
        self,
        name: str,
        base: Bundle,
        settings: LearningSettings,
        stored: Mapping[str, bytes],
        start: Progress,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`stored` holds this model's slots for this base. If there are none, it begins with `start`."""
        self.name, self.base, self._settings, self._clock = name, base.version, settings, clock
        self._kind, self._serving = KINDS[base.model.kind], serving_slot(base.model.kind)
        most_units = settings.max_corrections if self._kind.takes_corrections else settings.max_units
        self.online = self._kind.learner_class()(base.model, settings.memory, most_units)
        self.progress = start
        self.replay: Replay | None = None
        self.events: Counter[str] = Counter()  # since the caller last cleared it
        self._untaught = self._whole()
        self._base_score = self.online.guard_score()
        self._ids: OrderedDict[int, None] = OrderedDict()
        self._saved: dict[int, Snapshot] = {}
        self._good = self._untaught
        self._pending: dict[str, Snapshot | None] = {}
        self._changed = False
        self._adopted: list[Skip] = []  # made while another bundle served, so this one may hold what they cover
        if PROGRESS in stored:
            self._take_up(stored)
        self.progress.kind, self.progress.start = base.model.kind, dict(self._untaught.offsets)
        self.progress.base_labels = self._untaught.labels
        self._written_good = self._good if GOOD in stored else None
        self._unchecked = 0
        self._last_update = -np.inf

    def _take_up(self, stored: Mapping[str, bytes]) -> None:
        """Some slots may be missing, if the state topic was trimmed or made again."""
        start, last = self.progress, Progress.model_validate_json(stored[PROGRESS])
        if start.same_topic(last.topic_id):  # what was found bad while another bundle served is bad for this one too
            self._adopted = [skip for skip in start.skipped if skip not in last.skipped]
            last.skipped += self._adopted
        if self._serving in stored and CHECKPOINT in stored:
            serving, checkpoint = Snapshot.from_bytes(stored[self._serving]), Snapshot.from_bytes(stored[CHECKPOINT])
            self.online.restore(serving.labels, serving.arrays | checkpoint.arrays)
            self._ids = OrderedDict.fromkeys(checkpoint.arrays["ids"].tolist())
        elif last.updates:
            log.warning("the state topic has lost the snapshot of %s; learning its feedback again", self.name)
            start.epoch, self._changed = last.epoch + 1, True
            self._pending = {saved(s.updates): None for s in last.saved}
            return
        self.progress = last
        last.saved = [s for s in last.saved if saved(s.updates) in stored]
        self._saved = {s.updates: Snapshot.from_bytes(stored[saved(s.updates)]) for s in last.saved}
        self._good = Snapshot.from_bytes(stored[GOOD]) if GOOD in stored else self._whole()

    def store_again(self) -> None:
        """Puts every slot among the next `changes`."""
        self._changed |= bool(self.progress.updates or self.progress.epoch)
        self._pending |= {saved(updates): state for updates, state in self._saved.items()}
        self._written_good = None

    def read_from_the_start(self) -> None:
        """Keeps what was learned, and forgets the offsets, which were those of another feedback topic."""
        self.progress.forget_offsets()
        self.progress.replay_from = self.progress.updates
        if self.progress.updates and self.progress.updates not in self._saved:
            self._save()
        for state in (self._untaught, self._good, *self._saved.values()):
            state.offsets = {}
        self.store_again()

    def _whole(self) -> Snapshot:
        p, online = self.progress, self.online
        arrays = online.serving_arrays() | online.checkpoint_arrays()
        return Snapshot(
            base=self.base, epoch=p.epoch, updates=p.updates, labels=online.labels, offsets=p.offsets, arrays=arrays
        )

    def wants(self, partition: int, offset: int) -> bool:
        """Whether the record at that place is new to it, and was not skipped."""
        p = self.progress
        if offset < p.offsets.get(partition, 0) or p.skip_of(partition, offset):
            return False
        if replay := self.replay:
            learned_before = offset < replay.until.get(partition, 0) and not p.outcomes.of(partition, offset)
            return learned_before and p.updates != replay.updates
        return True

    def pass_to(self, partition: int, position: int) -> None:
        self.progress.offsets[partition] = max(position, self.progress.offsets.get(partition, 0))

    def learn(self, feedback: Feedback, features: Floats, partition: int, offset: int, topic: str = "") -> None:
        """Scores the example and then learns it, unless its id is a repeat. Raises `Rejected` for a wrong label."""
        p, key = self.progress, None
        if feedback.id is not None:
            key = int.from_bytes(hashlib.blake2b(ascii(feedback.id).encode(), digest_size=8).digest(), signed=True)
            if key in (self.replay.ids if self.replay else self._ids):
                self.note(partition, offset, REPEATED)
                return
        judgement = self._judgement(feedback, f"{topic}:{partition}:{offset}")
        self._save_if_due()
        right = self.online.learn(features, judgement)
        p.updates += 1
        if self.replay:
            self.replay.ids |= {key} if key is not None else set()
        else:
            self._count(key, right)
            p.outcomes.note(partition, offset, None)
        self.pass_to(partition, offset + 1)
        self._changed, self._last_update = True, self._clock()
        self._unchecked += 1
        if self._unchecked >= _GUARD_EVERY:
            self._guard()

    def note(self, partition: int, offset: int, outcome: str) -> None:
        """The feedback at that place was not learned: it was `REPEATED`, or refused for that reason."""
        if not self.replay:
            self.progress.outcomes.note(partition, offset, outcome)
            self.events[REPEATED if outcome == REPEATED else "refused"] += 1

    def _judgement(self, feedback: Feedback, place: str) -> Judgement:
        known = self.online.labels
        given = checked_labels(feedback, self._kind, known)
        new = {label.casefold() for label in given if index_of(label, known) is None}
        if new and len(known) + len(new) > self._settings.max_classes:
            message = f"{self.name} has {len(known)}, and learning.max_classes is {self._settings.max_classes}"
            raise Rejected("too_many_classes", message)
        id = feedback.id
        if id is None or len(str(id)) > _LONGEST_ID:
            id = place
        return Judgement(given, feedback.unknown, id if isinstance(id, int | float) else str(id))

    def _count(self, key: int | None, right: bool) -> None:
        if key is not None:
            self._ids[key] = None
            if len(self._ids) > REMEMBERED_IDS:
                self._ids.popitem(last=False)
        p = self.progress
        p.accuracy = (p.accuracy or 0.0) + (right - (p.accuracy or 0.0)) / min(p.updates, _ACCURACY_SPAN)
        self.events["right" if right else "wrong"] += 1

    def _save_if_due(self) -> None:
        p = self.progress
        since = p.updates - (p.saved[-1].updates if p.saved else 0)
        if since >= (1 if self._clock() - self._last_update >= _PAUSE_SECONDS else _SAVE_EVERY):
            self._save()

    def _save(self) -> None:
        p = self.progress
        self._saved[p.updates] = self._pending[saved(p.updates)] = self._whole()
        p.saved.append(Saved(updates=p.updates, time=self._clock()))
        if len(p.saved) > MOST_SAVED:
            self._forget(least_missed([s.updates for s in p.saved]))

    def _forget(self, updates: int) -> None:
        del self._saved[updates]
        self._pending[saved(updates)] = None
        self.progress.saved = [s for s in self.progress.saved if s.updates != updates]

    def _guard(self) -> None:
        """A state is good within a third of the margin, so that going back leaves room to learn on."""
        self._unchecked = 0
        if self._base_score is None:  # nothing can tell harm, and `feedback status` says so
            return
        fall, margin = self._base_score - (self.online.guard_score() or 0.0), self._settings.guard_margin
        if self._settings.guard and fall > margin and not self.replay:
            skip = self._go_back(self._good, self.progress.offsets, "guard")
            log.warning("the guard tripped for %s: its held-out score fell by %.3f; skipped %s", self.name, fall, skip)
        elif fall <= margin / 3:
            self._good = self._whole()

    def _go_back(self, state: Snapshot, until: Offsets, cause: str) -> Skip:
        skip = self._skip_from(state.offsets, until, cause)
        self._restore(state)
        return skip

    def _skip_from(self, first: Offsets, until: Offsets, cause: str) -> Skip:
        p, first = self.progress, dict(first)
        for partition, end in until.items():
            self.pass_to(partition, end)
        skip = Skip(cause=cause, time=self._clock(), first=first, end=p.offsets)
        # A range that begins no earlier than this one lies inside it.
        earlier = [
            s
            for s in p.skipped
            if not all(
                s.first.get(n, 0) >= skip.first.get(n, 0) and end <= skip.end.get(n, 0) for n, end in s.end.items()
            )
        ]
        p.skipped = [*earlier, skip][-_MOST_SKIPS:]
        self.events[cause] += 1
        return skip

    def _restore(self, state: Snapshot) -> None:
        p = self.progress
        self.online.restore(state.labels, state.arrays)
        p.epoch, p.updates, p.replay_from = p.epoch + 1, state.updates, min(p.replay_from, state.updates)
        for updates in [updates for updates in self._saved if updates > state.updates]:
            self._forget(updates)
        self._good, self._changed, self._unchecked = self._whole(), True, 0

    def roll_back(self, id: str, to: int, until: Offsets, retained: Offsets | None = None) -> None:
        """Goes back to `to` updates. If no state was saved just there, it starts a `replay` from the one before.

        `retained` has the first offsets that the feedback topic still holds.
        """
        state = self._last_state(lambda state: state.updates <= to)
        if state.updates == to:
            self._note_command(id, True)
            skip = self._go_back(state, until, "rollback")
            log.warning("rolled %s back to %d updates; skipped %s", self.name, to, skip)
        elif self._note_command(id, to <= self.progress.updates and self._can_replay(state, retained or {})):
            for partition, end in until.items():
                self.pass_to(partition, end)
            self._start_replay(state, to)

    def undo(self, id: str, places: Sequence[tuple[int, int]], retained: Offsets) -> None:
        """Takes back the feedback at those places, by starting a `replay` from before them that leaves them out."""
        p = self.progress
        held = [(n, offset) for n, offset in places if self._may_hold(n, offset)]
        state = self._last_state(lambda state: all(state.offsets.get(n, 0) <= offset for n, offset in held))
        exported = any(p.since.get(n, 0) <= at < p.start.get(n, 0) and not p.skip_of(n, at) for n, at in places)
        if not self._note_command(id, not exported and (not held or self._can_replay(state, retained))):
            return
        p.skipped += [
            Skip(cause="undo", time=self._clock(), first={n: offset}, end={n: offset + 1})
            for n, offset in places
            if not p.skip_of(n, offset)
        ]
        del p.skipped[:-_MOST_SKIPS]
        if held:
            log.warning("undoing %d pieces of feedback for %s", len(held), self.name)
            self.events["undo"] += 1
            self.events["undone"] += len(held)
            self._start_replay(state, None)

    def _may_hold(self, partition: int, offset: int) -> bool:
        p = self.progress
        skip = p.skip_of(partition, offset)
        read = p.start.get(partition, 0) <= offset < p.offsets.get(partition, 0)
        return read and not p.outcomes.of(partition, offset) and (skip is None or skip in self._adopted)

    def _can_replay(self, state: Snapshot, retained: Offsets) -> bool:
        """Whether a topic that begins at those offsets still has all the feedback that came after a state."""
        kept = all(first <= state.offsets.get(partition, 0) for partition, first in retained.items())
        return kept and state.updates >= self.progress.replay_from

    def _last_state(self, fits: Callable[[Snapshot], bool]) -> Snapshot:
        """The latest saved state that fits, or else the base bundle's."""
        return max(filter(fits, self._saved.values()), key=lambda state: state.updates, default=self._untaught)

    def _note_command(self, id: str, possible: bool) -> bool:
        self.progress.commands = dict(list(self.progress.commands.items())[1 - _MOST_COMMANDS :]) | {id: possible}
        return possible

    def _start_replay(self, state: Snapshot, updates: int | None) -> None:
        self.replay = Replay(dict(self.progress.offsets), updates)
        self.progress.offsets = dict(state.offsets)
        self._restore(state)

    def end_replay(self) -> None:
        """Call it once the feedback has been given again. Until then, `changes` must not be stored."""
        assert self.replay
        replay, self.replay = self.replay, None
        self._unchecked += 1  # the guard cannot trip during a replay, so it must see the result
        if replay.updates is not None:
            skip = self._skip_from(self.progress.offsets, replay.until, "rollback")
            log.warning("rolled %s back to %d updates; skipped %s", self.name, self.progress.updates, skip)
        for partition, end in replay.until.items():
            self.pass_to(partition, end)

    def changes(self) -> dict[str, bytes | None]:
        """The slots to write, or with None to delete, since the last call. The guard has passed the state in them."""
        if self._unchecked:
            self._guard()
        slots, self._pending = self._pending, {}
        p = self.progress
        if self._changed:
            whole, network = self._whole(), self.online.serving_arrays()
            rest = {k: a for k, a in whole.arrays.items() if k not in network} | {
                "ids": np.fromiter(self._ids, np.int64)
            }
            slots[self._serving], slots[CHECKPOINT] = (whole.model_copy(update={"arrays": a}) for a in (network, rest))
            good = None if self._good.updates == p.updates else self._good
            if good is not self._written_good:
                slots[GOOD] = self._written_good = good
        self._changed = False
        p.labels, p.units = self.online.labels, self.online.units
        p.guard_base, p.guard_score = self._base_score, self.online.guard_score()
        contents = {name: snapshot.to_bytes() if snapshot else None for name, snapshot in slots.items()}
        return contents | {PROGRESS: p.model_dump_json().encode()}


def least_missed(updates: Sequence[int]) -> int:
    """Of saved states, oldest first, the one whose loss leaves the smallest gap for its age. Never the newest.

    >>> least_missed([100, 800, 810, 990, 1000])
    800
    """
    gaps = zip([0, *updates], updates, updates[1:], strict=False)
    return min(gaps, key=lambda gap: (gap[2] - gap[0]) / (updates[-1] - gap[0]))[1]
