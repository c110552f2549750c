"""The worker's three threads, around one ledger.

    read:     polls Kafka, follows rebalances, commits
    process:  takes windows and gives each record its outcome
    publish:  writes the outcomes and waits for their acknowledgement

Reading never waits for the other two, so slow models or a stalled output cannot get the worker evicted.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health
from textsift.daemon.monitoring.outages import Outages
from textsift.daemon.pipeline.ledger import Ledger, Postponed, Window
from textsift.daemon.pipeline.processor import Begun, Outcome, WindowProcessor
from textsift.daemon.pipeline.publisher import Publisher
from textsift.daemon.pipeline.recorder import MetricsRecorder
from textsift.kafka import GroupConsumer, Unavailable
from textsift.messages.records import Partition

log = logging.getLogger(__name__)

STOP_SECONDS = 6.0  # to finish the open windows; committing and leaving the group take the rest of ten
_OPEN_WINDOWS = 6
_POLL_SECONDS = 0.05
_COMMIT_SECONDS = 0.25
_TRICKLE = 32  # records in one poll
_GATHER_SECONDS = 0.03
_REPORT_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 8.0  # between writes that keep failing
_SETTLED_SECONDS = 30.0  # with no new failure, after which the write that failed is no longer this worker's to do


class Worker:
    """`run` repeats `read`, `process` and `publish`, each in its own thread. A test can call them in turn instead."""

    def __init__(
        self,
        consumer: GroupConsumer,
        processor: WindowProcessor,
        publisher: Publisher,
        recorder: MetricsRecorder,
        health: Health,
        window_tokens: int,
        buffer_bytes: int,
        clock: Callable[[], float] = time.monotonic,
        sharing: Callable[[], None] = lambda: None,
    ) -> None:
        """`sharing` is called when it is found to have only some of the input's partitions."""
        self._consumer, self._processor, self._publisher, self._recorder, self._health = (
            consumer,
            processor,
            publisher,
            recorder,
            health,
        )
        self._window_tokens, self._buffer_bytes, self._clock = window_tokens, buffer_bytes, clock
        self._sharing = sharing
        self._changed = threading.Condition()  # guards the next six
        self._ledger = Ledger()
        self._processed: deque[tuple[Window, list[Outcome]]] = deque()
        self._generation: Any = None  # of the group, as of the ledger's leases; None during a rebalance
        self._rewinding = False
        self._publishing = False
        self._closed = False
        self._begun: deque[tuple[Window, Begun]] = deque()  # the processing thread's own
        self._committed: dict[Partition, int] = {}
        self._lag_reported: set[Partition] = set()
        self._joined = False
        self._outages = Outages(health, clock)
        self._failures = 0  # of writes, in a row
        self._last_failure = ("", 0.0)  # its message and its time
        self._commit_due = self._report_due = 0.0

    def run(self) -> None:
        """Until the worker is told to stop, or fails."""
        self._health.spawn("process", self._repeated(self.process))
        self._health.spawn("publish", self._repeated(self.publish))
        try:
            self._health.guard("read", self._read_until_stopped)
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()
            self._consumer.close()
            self._publisher.close()

    def _read_until_stopped(self) -> None:
        while not self._health.stopping.is_set():
            self.read()
        self.drain()

    def _repeated(self, step: Callable[[], None]) -> Callable[[], None]:
        def repeat() -> None:
            while not self._closed:
                step()

        return repeat

    def read(self) -> None:
        """One turn of the reading thread."""
        try:
            self._commit(now=False)
            if self._consumer.rejoining:
                self._rejoin()
            elif self._rewinding:
                self._rewind()
            else:
                self._fetch()
        except Unavailable as error:
            log.warning("%s; trying again", error)
            self._health.stopping.wait(0.2)
        self._report()

    def _rejoin(self) -> None:
        with self._changed:
            # Whatever is finished and committed now, the partitions' next owner need not repeat.
            if self._generation is not None:
                self._generation = None
                self._changed.wait_for(lambda: not self._publishing, 0.5)
        self._commit(now=True)
        try:
            self._consumer.rejoin(1.0)
        finally:
            with self._changed:
                self._follow_group()

    def _follow_group(self) -> None:
        for change, partitions in self._consumer.changes():
            log.info("%s: %s", change, ", ".join(f"{topic}:{number}" for topic, number in partitions))
            metrics.REBALANCES.labels(change).inc()
            self._release(partitions)
            if change != "lost" and not self._health.stopping.is_set() and self._consumer.has_only_a_part():
                self._sharing()
        while self._consumer.resets:
            reset = self._consumer.resets.pop()
            metrics.INPUT_RESETS.labels(reset.cause).inc()
            if reset.cause == "remade":  # of a truncated log, what was read before the cut is not read again
                self._release([reset.partition])
        self._generation = None if self._consumer.rejoining else self._consumer.generation()
        self._joined |= self._generation is not None
        self._changed.notify_all()

    def _release(self, partitions: list[Partition]) -> None:
        self._ledger.release(partitions)
        for partition in partitions:
            self._committed.pop(partition, None)

    def _fetch(self) -> None:
        room = self._buffer_bytes - self._ledger.size
        self._consumer.hold(paused=room <= 0, also=self._resume_postponed())
        records = []
        try:
            # A poll ends as soon as records come. One that finds none still costs the models a millisecond or two.
            patient = self._ledger.waiting and room > 0
            records = self._consumer.poll(_COMMIT_SECONDS if patient else _POLL_SECONDS, room=room)
        finally:
            with self._changed:
                self._follow_group()  # first, as the records are from after any change
                self._ledger.add(records)
                for partition, (position, _) in self._consumer.positions().items():
                    self._ledger.pass_to(partition, position)
        if patient and 0 < len(records) < _TRICKLE:  # the models are busy, and a fetch for each post would slow them
            self._health.stopping.wait(_GATHER_SECONDS)

    def _resume_postponed(self) -> list[Partition]:
        """Goes back to each record that can now be decoded. Returns the partitions that must wait on."""
        with self._changed:
            ready = {p: offset for p, (offset, until) in self._ledger.postponed.items() if until.ready.is_set()}
        for partition, offset in ready.items():
            self._consumer.seek(partition, offset)
        with self._changed:
            for partition in ready:
                self._ledger.postponed.pop(partition, None)
            return list(self._ledger.postponed)

    def _rewind(self) -> None:
        self._consumer.hold(paused=True)
        self._consumer.poll(0)  # to stay in the group
        self._consumer.rewind()
        with self._changed:
            self._ledger.release()
            self._rewinding = False
            self._follow_group()

    def _commit(self, now: bool) -> None:
        """Offsets come only from the ledger's acknowledged ones. A transaction has committed its own already."""
        with self._changed:
            offsets = {p: end for p, end in self._ledger.acknowledged.items() if self._committed.get(p) != end}
        if offsets and not self._publisher.transactional and (now or self._clock() >= self._commit_due):
            try:
                self._consumer.commit(offsets, 1.0)
                self._committed.update(offsets)
            except Unavailable as error:  # the next commit covers these too
                log.debug("%s", error)
            self._commit_due = self._clock() + _COMMIT_SECONDS

    def _report(self) -> None:
        failure, failed_at = self._last_failure
        failing = self._failures > 1 and self._clock() - failed_at < _SETTLED_SECONDS
        if not self._ledger.size and not self._rewinding and not failing:  # a rewind empties the ledger too
            self._health.moved()
        due = self._clock() >= self._report_due
        missing = self._consumer.missing_topics(refresh=due)
        away = self._joined and not self._consumer.connected
        self._outages.note("input", f"the input topic {', '.join(missing)} does not exist" if missing else None)
        self._outages.note("broker", "the group's broker does not answer" if away else None)
        waits = list(self._ledger.postponed.values())
        self._outages.note("registry", waits[0].until.cause() if waits else None)
        self._outages.note("write", failure if failing else None)
        self._health.await_("group", None if self._joined else "not in the consumer group")
        self._health.await_("start", None)
        if not due:
            return
        self._report_due = self._clock() + _REPORT_SECONDS
        metrics.MISSED.inc(self._consumer.missed)
        self._consumer.missed = 0
        metrics.BUFFERED.set(self._ledger.size)
        positions = self._consumer.positions()
        for partition in self._lag_reported - positions.keys():
            metrics.LAG.labels(*partition).set(0)
        self._lag_reported = set(positions)
        with self._changed:
            for partition, (position, end) in positions.items():
                metrics.LAG.labels(*partition).set(
                    max((end or 0) - self._ledger.first_unfinished(partition, position), 0)
                )

    def drain(self) -> None:
        """Finishes the open windows. Records that were only waiting are left to the partitions' next owner."""
        deadline = self._clock() + STOP_SECONDS
        while self._ledger.open_windows and not self._health.failure and self._clock() < deadline:
            if self._generation is None:
                self.read()
            else:
                time.sleep(0.01)
        self._commit(now=True)

    def process(self) -> None:
        """One turn of the processing thread: it begins what windows it can, and finishes the oldest."""
        while window := self._next_window():
            begun = self._processor.begin(window.records)
            metrics.WINDOW_RECORDS.observe(len(window.records))
            self._begun.append((window, begun))
            with self._changed:
                for record, until in begun.later:
                    self._ledger.postpone(window, record.partition, Postponed(record.offset, until))
        if self._begun:
            window, begun = self._begun.popleft()
            outcomes = self._processor.finish(begun)
            with self._changed:
                self._processed.append((window, outcomes))
                self._changed.notify_all()

    def _next_window(self) -> Window | None:
        """Idle models get whatever is waiting, and never wait for a window to fill. Busy ones get only full windows."""

        def possible() -> bool:
            held = self._rewinding or self._health.stopping.is_set()
            return self._ledger.waiting and self._ledger.open_windows < _OPEN_WINDOWS and not held

        if self._begun and not self._processor.has_room(len(self._begun)):
            return None
        with self._changed:
            if self._begun:
                due = possible() and self._ledger.fills(self._window_tokens)
            else:
                due = self._changed.wait_for(possible, 0.2)
            return self._ledger.take(self._window_tokens) if due else None

    def publish(self) -> None:
        """One turn of the publishing thread. It may block for as long as a broker is away."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._processed and self._generation and not self._rewinding, 0.2):
                return
            # The leases and the generation are read together: if the group has moved on since, the commit is refused.
            windows, self._processed, generation = list(self._processed), deque(), self._generation
            lives = [self._ledger.live_ends(window) for window, _ in windows]
            self._publishing = True
        ends = {partition: end for live in lives for partition, end in live.items()}
        outcomes = [
            o for (_, some), live in zip(windows, lives, strict=True) for o in some if o.record.partition in live
        ]
        written = not ends or self._write(outcomes, ends, generation)
        with self._changed:
            if not written:
                self._ledger.release()
                self._rewinding = True
            for window, _ in windows:
                self._ledger.finish(window)
            self._publishing = False
            self._changed.notify_all()

    def _write(self, outcomes: list[Outcome], ends: dict[Partition, int], generation: Any) -> bool:
        try:
            with metrics.STAGE_SECONDS.labels("publish").time():
                self._publisher.publish(
                    [message for outcome in outcomes for message in outcome.messages], ends, generation
                )
        except Unavailable as error:
            if not self._failures or str(error) != self._last_failure[0]:
                log.warning("%s; going back to the committed offsets", error)
            self._last_failure = str(error), self._clock()
            self._failures += 1
            metrics.REWINDS.inc()
            if self._failures > 2:
                self._health.stopping.wait(min(0.25 * 2 ** min(self._failures - 3, 10), _LONGEST_PAUSE_SECONDS))
            self._recover()
            return False
        self._failures = 0
        self._recorder.count(outcomes)
        self._health.moved()
        return True

    def _recover(self) -> None:
        while not self._closed:
            try:
                self._publisher.recover()
                return
            except Unavailable as error:
                log.warning("%s; trying again", error)
                time.sleep(0.5)
