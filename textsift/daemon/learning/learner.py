"""The elected learner: it copies feedback to the archive, teaches the models, and has the result written."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from textsift.config.settings import LearningSettings, Settings
from textsift.daemon.learning.clerk import Clerk
from textsift.daemon.learning.intake import BATCH, Intake
from textsift.daemon.learning.session import Session
from textsift.daemon.learning.sessions import resumed_session, stored_progresses
from textsift.daemon.learning.writer import StateWriter
from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Consumer
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Command
from textsift.messages.records import Offsets, Record
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.encoder.encoder import plan_batches
from textsift.models.engine import Engine
from textsift.serving.inference import InferenceQueue
from textsift.serving.loading import ModelSet
from textsift.state import retention
from textsift.state.archive import Archive, Entry, Position, is_archived
from textsift.state.learning_models import learning_models
from textsift.state.reading import StateWatch, read_state
from textsift.state.snapshots import GROUP_PROGRESS, PROGRESS, Progress

log = logging.getLogger(__name__)

_BATCH_CHARACTERS = 16_000
_PARTITIONS_SECONDS = 5.0  # between looks for new partitions
_LONGEST_BEAT = 3600.0  # seconds between looks for texts that have expired
_REST = 2  # times as long as a snapshot took to make, before the next: a full layer must not keep a core busy


def learning_bases(bases: Mapping[str, Bundle], settings: LearningSettings) -> dict[str, Bundle]:
    return {name: bases[name] for name in learning_models(settings, {n: base.manifest for n, base in bases.items()})}


class Learner:
    """After any failure, drop it: what it learned but did not write is learned again from the checkpoint."""

    def __init__(
        self, cluster: Cluster, settings: Settings, models: ModelSet, queue: InferenceQueue, stack: ExitStack
    ) -> None:
        learning = learning_bases(models.bases, settings.learning)
        self._cluster, self._settings, self._queue, self._engine = cluster, settings, queue, Engine(learning)
        self._writer = StateWriter(cluster, stack)
        self._state_watch = stack.enter_context(closing(StateWatch(cluster)))
        ours = {(name, base.version) for name, base in learning.items()}
        state = read_state(cluster, lambda key: key.name == PROGRESS or key[:2] in ours or is_archived(key))
        self._writer.sizes, self._archive = state.sizes, Archive(state.whole)
        self._group = Progress.model_validate_json(state.whole.get(GROUP_PROGRESS, b"{}"))
        consumer = stack.enter_context(closing(Consumer(cluster)))
        self._intake = Intake(consumer, cluster.settings.feedback, self._archive, self._group)
        self._sessions = {
            name: resumed_session(name, base, settings, models.policy.thresholds, self._archive, state.whole)
            for name, base in learning.items()
        }
        idle = {key: p for key, p in stored_progresses(state.whole).items() if key[:2] not in ours}
        self._clerk = Clerk(settings, models.bases, self._archive, self._group, self._sessions, idle, self._writer)
        self._unfinished: Iterator[bool] | None = None  # work that a replay holds up
        self._stored: Offsets = dict(self._archive.cursor.offsets)  # how far the state topic knows the feedback
        self._dirty = True
        self.advanced = False  # whether it has stored new progress, or found that there is none to make
        self._write_due = self._partitions_due = self._beat_due = 0.0
        log.info(
            "this worker is the learner: %s",
            ", ".join(f"{c.name} at {c.progress.updates} updates" for c in self._sessions.values()),
        )

    def step(self) -> None:
        """Learns what has arrived, and writes a snapshot if one is due. May block."""
        self._unfinished = self._unfinished or self._work()
        if not next(self._unfinished, False):
            self._unfinished = None
        due = self._dirty and time.monotonic() >= self._write_due
        if due and not any(session.replaying for session in self._sessions.values()):
            self._write()

    def _work(self) -> Iterator[bool]:
        """One poll's worth. It yields between the batches of a replay, so that the worker can stay in the election."""
        if time.monotonic() >= self._partitions_due or self._intake.lost:
            self._partitions_due = time.monotonic() + _PARTITIONS_SECONDS
            self._rewrite_lost_state()
            if self._intake.find_place(self._sessions.values()):
                self._dirty = True
                yield from self._catch_up(everyone=True)
        if time.monotonic() >= self._beat_due:
            self._expire()
        records = self._intake.poll()
        if self._intake.lost:  # the next step finds its place again
            return
        yield from self._learn(records)
        self._intake.pass_polled()
        yield from self._catch_up()

    def _learn(self, records: Sequence[Record]) -> Iterator[bool]:
        items = [self._clerk.read(record) for record in records]
        features = self._features([item for item in items if isinstance(item, Entry)])
        for record, item in zip(records, items, strict=True):
            new = self._intake.is_new(record)
            if isinstance(item, Command):
                self._clerk.obey(item, new)
            elif item:
                self._clerk.enter(record, item, new, features.get(item.position))
                self._teach(item, features)
            self._intake.pass_to(record.partition.partition, record.offset + 1)
            self._dirty = True
            yield from self._catch_up()

    def _teach(self, entry: Entry, features: Mapping[Position, Floats | Rejected]) -> None:
        session, found = self._sessions.get(entry.feedback.model), features.get(entry.position)
        if session and session.wants(entry):
            found = self._features([entry])[entry.position] if found is None else found
            if not isinstance(found, Rejected):
                with suppress(Rejected):  # an earlier bundle had the label, or room for it
                    session.learn(entry, found)

    def _catch_up(self, everyone: bool = False) -> Iterator[bool]:
        """Brings the sessions to the archive's end. Unless `everyone` may be behind, only those that went back are."""
        cursor = self._archive.cursor
        copied = cursor.positions(cursor.offsets)
        for session in self._sessions.values():
            session.unlearn_withdrawn()
            if everyone or session.replaying:
                yield from self._replay(session, copied)
            session.pass_to(copied)

    def _replay(self, session: Session, copied: Offsets) -> Iterator[bool]:
        wanted = [entry for entry in self._archive if entry.before(copied) and session.wants(entry)]
        for first in range(0, len(wanted), BATCH):
            features = self._features(batch := wanted[first : first + BATCH])
            for entry in batch:
                self._teach(entry, features)
            self._dirty = True
            yield True
        session.caught_up()

    def _features(self, entries: Sequence[Entry]) -> dict[Position, Floats | Rejected]:
        """For those that a session wants. In groups of bounded length, as a poll may bring many long texts."""
        features: dict[Position, Floats | Rejected] = {}
        for name, session in self._sessions.items():
            wanted = list(filter(session.wants, entries))
            texts = [entry.text for entry in wanted]
            for rows in plan_batches([len(text) for text in texts], _BATCH_CHARACTERS):
                found = self._queue.features("learner", self._engine, name, [texts[row] for row in rows]).result()
                features.update(zip((wanted[row].position for row in rows), found, strict=True))
        return features

    def _rewrite_lost_state(self) -> None:
        if self._state_watch.lost_records():
            log.warning("the state topic was trimmed or made again; writing the feedback and the snapshots anew")
            self._archive.store_again()
            self._clerk.store_again()
            for session in self._sessions.values():
                session.store_again()
            self._dirty = True

    def _expire(self) -> None:
        """It also causes a write, which lets the broker close and compact the state topic's last segment."""
        kept, kafka = self._settings.retention, self._cluster.settings
        self._beat_due, self._dirty = time.monotonic() + min(retention.beat(kept), _LONGEST_BEAT), True
        if not kept.text_days or not self._archive.expire(time.time() - kept.text_days * 86_400):
            return
        limits = {kafka.state: retention.state_limits(kept)}
        if not self._backlog():  # or retention could take feedback that is not copied yet
            limits[kafka.feedback] = retention.log_limits(kept)
        for topic, own in limits.items():
            try:
                retention.enforce(self._cluster, topic, own)
            except TextsiftError as error:
                log.warning(
                    "expired texts stay in the files of %s until it has %s: %s", topic, retention.spelt(own), error
                )

    def _backlog(self) -> int:
        """The feedback that a successor would have to read."""
        return sum(max(end - self._stored.get(number, 0), 0) for number, end in self._intake.ends.items())

    def _write(self) -> None:
        started, copied = time.monotonic(), dict(self._archive.cursor.offsets)
        changes = {session: session.changes() for session in self._sessions.values()}  # a guard may withdraw entries
        rest = _REST * (time.monotonic() - started)
        self._clerk.note_models()
        own = self._archive.changes() | self._clerk.changed_decisions()
        self._writer.write(own | {GROUP_PROGRESS: self._group.model_dump_json().encode()}, changes)
        self.advanced |= self._stored != copied or not self._backlog()
        self._dirty, self._stored = False, copied
        self._write_due = time.monotonic() + max(self._settings.learning.snapshot_seconds, rest)
