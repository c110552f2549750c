"""The threads that run ONNX Runtime's batches for all of a process's callers, the oldest work first.

Python's part of the work has one core. Callers that shared the threads equally would all reach that part together, and
leave the other cores idle. This way a younger caller's batches fill the gaps that an older one leaves.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from queue import PriorityQueue

from torch import Tensor

Job = Callable[[], Tensor]

_began: ContextVar[float | None] = ContextVar("began", default=None)


@contextmanager
def one_piece_of_work() -> Iterator[None]:
    """The jobs that are given within it count as given at its start."""
    token = _began.set(time.monotonic())
    try:
        yield
    finally:
        _began.reset(token)


class Pool:
    """
    >>> import torch
    >>> pool_of(2).run([lambda: torch.tensor(1), lambda: torch.tensor(2)])
    [tensor(1), tensor(2)]
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._numbers = threads, count()
        self._waiting: PriorityQueue[tuple[float, int, Job, Future[Tensor]]] = PriorityQueue()
        for _ in range(threads if threads > 1 else 0):
            threading.Thread(target=self._serve, name="encoder", daemon=True).start()

    @property
    def sharers(self) -> int:
        """Among how many threads new work is worth dividing. While others' jobs wait, that would only cost time."""
        return self._threads if self._waiting.empty() else 1

    def run(self, jobs: Sequence[Job]) -> list[Tensor]:
        """A lone job runs at once in the caller's thread, so that a short call never waits for a backlog."""
        if len(jobs) < 2 or self._threads == 1:
            return [job() for job in jobs]
        began, futures = _began.get() or time.monotonic(), [Future[Tensor]() for _ in jobs]
        for job, future in zip(jobs, futures, strict=True):
            self._waiting.put((began, next(self._numbers), job, future))
        wait(futures)
        return [future.result() for future in futures]

    def _serve(self) -> None:
        while True:
            self._finish(*self._waiting.get()[2:])

    @staticmethod
    def _finish(job: Job, future: Future[Tensor]) -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)


def pool_of(threads: int) -> Pool:
    """The process's own, since a fork has none of its parent's threads."""
    return _pool_of(threads, os.getpid())


@cache
def _pool_of(threads: int, process: int) -> Pool:
    return Pool(threads)
