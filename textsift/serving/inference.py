"""The one queue in front of the models, and the threads that work it off."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from textsift.errors import TextsiftError
from textsift.messages.dead_letters import Rejected
from textsift.models.batch import Floats
from textsift.models.encoder.onnx.pool import one_piece_of_work
from textsift.models.engine import Engine, Request, Usage
from textsift.models.results import Classification
from textsift.serving.isolation import isolating
from textsift.serving.shares import FairShares
from textsift.serving.threads import threads_for

_OVERHEAD = 20  # what a text counts for besides its characters
LARGE_BATCH = 4096  # characters, from which a batch is worth running beside another of its lane
_GATHER_SHARE = 0.25  # of a batch's time, the most that is spent waiting for its callers to come back


class QueueFull(TextsiftError):
    """The lane holds all that it may, and this caller has its share. Try again when some of it is done."""


@dataclass
class _Job:
    engine: Engine
    work: Callable[[Sequence[Any]], Sequence[Any]]  # gives an answer for each item
    slices: deque[tuple[Sequence[Any], int]]  # the items yet to run, at most a batch in each slice, with their size
    weight: int  # what it counts for against its lane's capacity
    caller: Hashable
    answers: list[Any] = field(default_factory=list)
    future: Future[list[Any]] = field(default_factory=Future)


class InferenceQueue:
    """Each kind of caller has a lane, and the lanes take turns, so that a backlog in one delays another by one batch.

    Sizes are in characters. A lane's waiting jobs run as one batch, as far as they fit `batch_size`. A job that is
    larger runs one batch at a time, and goes to the back of its lane after each, so that it holds up nobody for long.
    Where a lane's jobs name their callers, those take turns too, and each has a fair share of the lane's capacity.
    With several `threads`, a lane has a further batch under way only if that is a large one, since small batches are
    cheaper together.
    A text that breaks a model gets a `Rejected` in place of its answer. A future fails only if the device does, and
    cancelling one drops the work that has not begun.

        with InferenceQueue(batch_size=16_000, capacity=64_000).running() as queue:
            (classification,) = queue.classify("stream", engine, [Request("hello", ["spam"])]).result()
    """

    def __init__(
        self,
        batch_size: int,
        capacity: int,
        report: Callable[[str, Usage], None] = lambda lane, usage: None,
        clock: Callable[[], float] = time.monotonic,
        threads: int = 1,
    ) -> None:
        """`capacity` bounds each lane, where a job counts for one batch at most. `report` gets the timings."""
        self._batch_size, self._report, self._clock = batch_size, report, clock
        self.threads = threads
        self._changed = threading.Condition()
        self._running = Counter[str]()  # by lane, the batches that are under way
        self._lanes: dict[str, deque[_Job]] = {}  # those with jobs, the next to have its turn first
        # By lane, the weight of the jobs that are not finished.
        self._shares: dict[str, FairShares] = defaultdict(lambda: FairShares(capacity))
        self._closed = False
        self.batches = 0  # that have been run

    def classify(
        self, lane: str, engine: Engine, requests: Sequence[Request], caller: Hashable = None
    ) -> Future[list[Classification | Rejected]]:
        return self.submit(lane, engine, engine.classify, requests, [request.text for request in requests], caller)

    def features(self, lane: str, engine: Engine, name: str, texts: Sequence[str]) -> Future[list[Floats | Rejected]]:
        return self.submit(lane, engine, lambda some: list(engine.features(name, some)), texts, texts)

    def load(self, lane: str) -> float:
        """The share of the lane's capacity that is taken. From 1 on, it refuses a caller that has its share."""
        with self._changed:
            return self._shares[lane].load

    def has_other_work(self, lane: str) -> bool:
        with self._changed:
            return any(other != lane for other in self._lanes)

    def full(self, lane: str, caller: Hashable) -> bool:
        """Whether it would refuse even the smallest job of this caller."""
        with self._changed:
            return not self._shares[lane].admits(caller, _OVERHEAD)

    def submit(
        self,
        lane: str,
        engine: Engine,
        work: Callable[[Sequence[Any]], Sequence[Any]],
        items: Sequence[Any],
        texts: Sequence[str],
        caller: Hashable = None,
    ) -> Future[list[Any]]:
        """`work` runs in one of the queue's threads, and gives an answer for each item. `texts` are the items'."""
        slices = deque(_sliced(items, texts, self._batch_size))
        job = _Job(engine, work, slices, min(sum(size for _, size in slices), self._batch_size), caller)
        if not items:
            job.future.set_result([])
            return job.future
        with self._changed:
            if self._closed:
                raise TextsiftError("the worker is stopping")
            if not self._shares[lane].admits(caller, job.weight):
                raise QueueFull("too many texts are waiting for the models")
            self._shares[lane].add(caller, job.weight)
            self._lanes.setdefault(lane, deque()).append(job)
            self._changed.notify_all()
        return job.future

    def step(self) -> bool:
        """Waits for a job, and runs one batch. Returns False once the queue is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready() or (self._closed and not self._lanes))
            if not self._lanes:
                return False
            lane = min(self._ready(), key=self._running.__getitem__)
            jobs = self._take(self._lanes[lane])
            self._running[lane] += 1
        wanted = [job for job in jobs if not job.future.cancelled()]
        started = self._clock()
        error = self._run(lane, wanted) if wanted else None
        seconds = self._clock() - started
        finished: deque[_Job] = deque()
        with self._changed:  # only now, so that a lane that filled meanwhile goes first
            self.batches += 1
            waiting = self._lanes.pop(lane, deque())
            for job in jobs:
                (finished if error or not job.slices or job.future.cancelled() else waiting).append(job)
            for job in finished:
                self._shares[lane].add(job.caller, -job.weight)
            if waiting or self._running[lane] > 1:
                served = {job.caller for job in jobs}
                self._lanes[lane] = deque(sorted(waiting, key=lambda job: job.caller in served))
            callers = len(waiting) + len(finished)
        for job in finished:
            if not job.future.set_running_or_notify_cancel():
                continue
            if error:
                job.future.set_exception(error)
            else:
                job.future.set_result(job.answers)
        if callers > 1:
            self._gather(lane, callers, seconds * _GATHER_SHARE)
        with self._changed:
            self._running[lane] -= 1
            if not self._running[lane] and not self._lanes.get(lane):
                self._lanes.pop(lane, None)
            self._changed.notify_all()
        return True

    def _ready(self) -> list[str]:
        """The lanes whose next batch may begin, in their turn."""
        return [lane for lane, jobs in self._lanes.items() if jobs and (not self._running[lane] or self._large(jobs))]

    def _large(self, jobs: Iterable[_Job]) -> bool:
        """Whether their next slices are enough for one of several threads."""
        return self.threads > 1 and sum(job.slices[0][1] for job in jobs) >= LARGE_BATCH

    def _gather(self, lane: str, callers: int, seconds: float) -> None:
        """Gives those who have just been answered a moment to call again, if no other lane has work.

        Otherwise a pool of callers splits into two halves that take turns, in batches of half the size.
        """

        def gathered() -> bool:
            jobs = self._lanes.get(lane, ())
            full = len(jobs) >= callers or self._large(jobs) or self._shares[lane].total >= self._batch_size
            return full or self._closed or any(other != lane for other in self._lanes)

        with self._changed:
            self._changed.wait_for(gathered, seconds)

    def _take(self, waiting: deque[_Job]) -> list[_Job]:
        jobs = [waiting.popleft()]
        room = self._batch_size - jobs[0].slices[0][1]
        while waiting and waiting[0].work == jobs[0].work and not self._large(jobs):
            if (room := room - waiting[0].slices[0][1]) < 0:
                break
            jobs.append(waiting.popleft())
        return jobs

    def _run(self, lane: str, jobs: Sequence[_Job]) -> Exception | None:
        """Runs the next slice of each job. Returns the error, if the device failed."""
        engine, (slices, sizes) = jobs[0].engine, zip(*(job.slices.popleft() for job in jobs), strict=True)
        try:
            with threads_for(engine, sum(sizes)), one_piece_of_work():
                answers = iter(isolating(engine, jobs[0].work, [item for items in slices for item in items]))
            self._report(lane, engine.take_usage())
        except Exception as error:
            return error
        for job, items in zip(jobs, slices, strict=True):
            job.answers += islice(answers, len(items))
        return None

    @contextmanager
    def running(self) -> Iterator["InferenceQueue"]:
        """Calls `step` from threads of its own."""

        def repeat() -> None:
            while self.step():
                pass

        threads = [threading.Thread(target=repeat, name="inference", daemon=True) for _ in range(self.threads)]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()
            for thread in threads:
                thread.join(1 / len(threads))  # torch aborts the process if Python ends under it


def _sliced(items: Sequence[Any], texts: Sequence[str], most: int) -> Iterator[tuple[Sequence[Any], int]]:
    """Runs of items whose texts come to `most` characters or fewer, or else of one item, each with its size."""
    start = total = 0
    for index, text in enumerate(texts):
        size = len(text) + _OVERHEAD
        if total and total + size > most:
            yield items[start:index], total
            start, total = index, 0
        total += size
    yield items[start:], total
