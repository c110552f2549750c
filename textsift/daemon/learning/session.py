"""One model's learning on one base bundle: what is the same for every kind of model.

It knows nothing of Kafka. `changes` says what to store, and the constructor takes up what was stored.
"""

import hashlib
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from textsift.config.settings import LearningSettings
from textsift.daemon.learning.saved_states import SavedStates
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Feedback
from textsift.messages.records import Offsets
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.kinds import KINDS
from textsift.models.labelled.judgement import index_of
from textsift.models.online import learner_class
from textsift.state.archive import SKIPPED, UNDONE, Archive, Entry, Position
from textsift.state.learning_models import checked_labels
from textsift.state.snapshots import CHECKPOINT, PROGRESS, Progress, Skip, Snapshot, serving_key

log = logging.getLogger(__name__)

_MOST_SKIPS = 1000
_ACCURACY_SPAN = 500


class Session(ABC):
    """Wraps an `OnlineLearner`, so that it holds just those entries of the archive that stand.

    session = NetworkSession("topic", bundle, LearningSettings(), archive, stored={}, start=Progress())
    session.learn(entry, features)
    changes = session.changes()  # for the state topic
    """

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
        """`stored` holds this model's keys for this base. If there are none, it begins with `start`."""
        self.name, self.base, self._settings, self._archive, self._clock = name, base.version, settings, archive, clock
        self._kind, self._serving = KINDS[base.model.kind], serving_key(base.model.kind)
        most_units = settings.max_corrections if self._kind.takes_corrections else settings.max_units
        self.online = learner_class(base.model.kind)(base.model, settings.memory, most_units)
        self.progress = start
        self.replaying = False  # it has gone back, and `changes` must not be stored until it has caught up
        self.events: Counter[str] = Counter()  # since the caller last cleared it
        self._untaught = self._whole()
        self._earlier_ids = np.zeros(0, np.int64)  # digests of those that a release with no archive has seen
        self._changed = False
        self._taken_up = PROGRESS in stored and self._take_up(stored)
        self._saved = SavedStates(self.progress, stored, self._taken_up, clock)
        self.progress.kind, self.progress.start = base.model.kind, dict(self._untaught.offsets)
        self.progress.base_labels = self._untaught.labels

    def _take_up(self, stored: Mapping[str, bytes]) -> bool:
        """Returns whether it could. Some keys may be missing, if the state topic was trimmed or `forget` took them."""
        last = Progress.model_validate_json(stored[PROGRESS])
        if self._serving in stored and CHECKPOINT in stored:
            serving, checkpoint = Snapshot.from_bytes(stored[self._serving]), Snapshot.from_bytes(stored[CHECKPOINT])
            self.online.restore(serving.labels, serving.arrays | checkpoint.arrays)
            self._earlier_ids = checkpoint.arrays["ids"]
        elif last.updates or last.epoch:
            log.warning("the state topic has no snapshot of %s any more; learning its feedback again", self.name)
            self.progress.epoch, self._changed = last.epoch + 1, True
            if self.progress.same_topic(last.topic_id):
                self.progress.skipped, self.progress.outcomes = last.skipped, last.outcomes
            return False
        self.progress = last
        return True

    def _whole(self) -> Snapshot:
        p, online = self.progress, self.online
        arrays = online.serving_arrays() | online.checkpoint_arrays()
        return Snapshot(
            base=self.base, epoch=p.epoch, updates=p.updates, labels=online.labels, offsets=p.offsets, arrays=arrays
        )

    def store_again(self) -> None:
        """Puts every key among the next `changes`."""
        self._changed |= bool(self.progress.updates or self.progress.epoch)
        self._saved.store_again()

    def read_from_the_start(self) -> None:
        """Keeps what was learned, and forgets the positions, which were those of another archive."""
        self.progress.forget_offsets()
        for state in (self._untaught, *self._saved.states.values()):
            state.offsets = {}
        self.store_again()

    def wants(self, entry: Entry) -> bool:
        """Whether it is for this model, stands, is new to it, and still has its text."""
        return self._stands(entry) and not entry.before(self.progress.offsets) and bool(entry.feedback.text)

    def _stands(self, entry: Entry) -> bool:
        return entry.feedback.model == self.name and not entry.outcome

    def _has_read(self, entry: Entry) -> bool:
        """What came before its start is part of an exported bundle."""
        return entry.before(self.progress.offsets) and not entry.before(self.progress.start)

    def _learned(self) -> list[Entry]:
        return [entry for entry in self._archive if self._stands(entry) and self._has_read(entry)]

    def pass_to(self, positions: Offsets) -> None:
        for partition, offset in positions.items():
            self.progress.offsets[partition] = max(offset, self.progress.offsets.get(partition, 0))

    def saw_earlier(self, feedback: Feedback) -> bool:
        digest = hashlib.blake2b(ascii(feedback.id).encode(), digest_size=8).digest()
        return feedback.id is not None and int.from_bytes(digest, signed=True) in self._earlier_ids

    def checked(self, feedback: Feedback) -> tuple[str, ...]:
        """The labels that apply. Raises `Rejected` if the model cannot take them."""
        known = self.online.labels
        given = checked_labels(feedback, self._kind, known)
        new = {label.casefold() for label in given if index_of(label, known) is None}
        if new and len(known) + len(new) > self._settings.max_classes:
            message = f"{self.name} has {len(known)}, and learning.max_classes is {self._settings.max_classes}"
            raise Rejected("too_many_classes", message)
        return given

    def learn(self, entry: Entry, features: Floats) -> None:
        """Scores the example and then learns it. Raises `Rejected` as `checked` does."""
        p, judgement = self.progress, entry.judgement(self.checked(entry.feedback))
        if self._saved.due():
            self._save()
        right = self.online.learn(features, judgement)
        p.updates, self._changed = p.updates + 1, True
        self.pass_to({entry.position[0]: entry.position[1] + 1})
        if not self.replaying:
            p.accuracy = (p.accuracy or 0.0) + (right - (p.accuracy or 0.0)) / min(p.updates, _ACCURACY_SPAN)
            self.events["right" if right else "wrong"] += 1

    def caught_up(self) -> None:
        """Call it once it has been given every entry that it `wants`."""
        self.replaying = False

    def unlearn_withdrawn(self) -> None:
        """Drops what was withdrawn since it last looked, also under another bundle. It may then be `replaying`."""
        p = self.progress
        if p.revision == self._archive.revision:
            return
        own = [entry for entry in self._archive.withdrawn_after(p.revision) if entry.feedback.model == self.name]
        p.revision = self._archive.revision
        if own:
            self._unlearn([entry for entry in own if self._has_read(entry) and not p.skip_of(*entry.position)])

    def undo(self, id: str, positions: Sequence[Position]) -> None:
        """Takes back the feedback at those positions, which may be waiting still."""
        p, archived = self.progress, self._archive.entries
        entries = [archived[at] for at in positions if at in archived and self._stands(archived[at])]
        if not p.note_command(id, self._can_undo(entries)):
            return
        if entries:
            log.warning("undoing %d pieces of feedback for %s", len(entries), self.name)
            self.events.update(undo=1, undone=len(entries))
        self._archive.withdraw(entries, UNDONE)
        self.unlearn_withdrawn()
        for partition, offset in sorted(positions, key=lambda at: at not in archived):  # the waiting must not be lost
            if not p.skip_of(partition, offset):
                first, end = {partition: offset}, {partition: offset + 1}
                p.skipped = [*p.skipped, Skip(cause="undo", time=self._clock(), first=first, end=end)][-_MOST_SKIPS:]

    def _skip(self, entries: Sequence[Entry], until: Offsets, cause: str) -> Skip:
        """Withdraws the last entries that it learned, and all that waits before `until`."""
        p, first = self.progress, dict(self.progress.offsets)
        end = first | {n: max(offset, first.get(n, 0)) for n, offset in until.items()}
        first |= dict(entry.position for entry in reversed(entries))
        skip = Skip(cause=cause, time=self._clock(), first=first, end=end)
        self._archive.withdraw(entries, SKIPPED, cause)
        p.skipped = [*(earlier for earlier in p.skipped if not skip.includes(earlier)), skip][-_MOST_SKIPS:]
        self.events[cause] += 1
        return skip

    def _snapshots(self) -> dict[str, Snapshot | None]:
        """The present state, as the key that workers serve and the one that only a learner needs."""
        whole, served = self._whole(), self.online.serving_arrays()
        rest = {name: array for name, array in whole.arrays.items() if name not in served} | {"ids": self._earlier_ids}
        parts = {self._serving: served, CHECKPOINT: rest}
        return {key: whole.model_copy(update={"arrays": arrays}) for key, arrays in parts.items()}

    def changes(self) -> dict[str, bytes | None]:
        """The keys to write, or with None to delete, since the last call. The guard has passed the state in them."""
        snapshots = self._guarded()
        snapshots |= self._saved.changes() | (self._snapshots() if self._changed else {})
        p, self._changed = self.progress, False
        p.labels, p.units, p.guard_score = self.online.labels, self.online.units, self.online.guard_score()
        contents = {name: snapshot.to_bytes() if snapshot else None for name, snapshot in snapshots.items()}
        return contents | {PROGRESS: p.model_dump_json().encode()}

    def forget(self, names: Sequence[str | float]) -> None:
        """Entries were forgotten. `names` are those of further corrections to drop, which no entry stands for."""
        self.unlearn_withdrawn()

    @abstractmethod
    def roll_back(self, id: str, to: int, until: Offsets) -> None:
        """Goes back to `to` updates, if it can, and skips all later feedback as far as `until`."""

    @abstractmethod
    def _save(self) -> None:
        """Notes the present state as one to go back to."""

    @abstractmethod
    def _can_undo(self, entries: Sequence[Entry]) -> bool: ...

    @abstractmethod
    def _unlearn(self, learned: Sequence[Entry]) -> None:
        """Some of its entries were withdrawn, and it had learned these of them."""

    @abstractmethod
    def _guarded(self) -> dict[str, Snapshot | None]:
        """Lets the guard see what has changed. Returns any snapshots of its own."""
