"""The CPU time and the memory that context takes. Valkey's own CPU time counts too."""

import gc
import multiprocessing
import random
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.valkey import Valkey
from textsift.config.settings import ContextSettings, Route
from textsift.context.tracker import Tracker
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import Post, read_post
from textsift.messages.records import Partition, Record

BATCH = 100  # about the posts in a full window on a CPU
ROUTE = Route(time_field="at")


def tracker_at(url: str) -> Tracker:
    settings = ContextSettings(url=url, timeout_seconds=60)
    return Tracker.open(settings, uuid.uuid4().hex[:8])


def post_at(offset: int, fields: dict[str, object], models: Sequence[str] = ()) -> Post:
    post = read_post(fields, ROUTE, models, offset)
    post.record = Record(Partition("posts", 0), offset)
    return post


@contextmanager
def running_valkey() -> Iterator[Valkey]:
    server = Valkey().start()
    try:
        yield server
    finally:
        server.stop()


def server_seconds(server: Valkey) -> float:
    used = server.client.info("cpu")
    return float(used["used_cpu_user"] + used["used_cpu_sys"])


def microseconds(
    works: Sequence[Callable[[], Iterable[object]]], posts: int, server: Valkey, runs: int = 5
) -> list[float]:
    """For each post, in each work's quickest run. They take turns, and their results are let go, as in a worker."""

    def once(work: Callable[[], Iterable[object]]) -> float:
        started = server_seconds(server) + time.process_time()
        deque(work(), maxlen=0)
        return time.process_time() + server_seconds(server) - started

    rounds = [list(map(once, works)) for _ in range(runs)]
    return [min(seconds) / posts * 1e6 for seconds in zip(*rounds, strict=True)]


def _crowd(texts: Sequence[str], authors: int) -> Iterator[list[Subject]]:
    """One post by each, within an hour. Each is the halves of two texts, so that few are copies."""
    chance = random.Random(0)
    for start in range(0, authors, 500):
        posts = []
        for i in range(start, start + 500):
            first, second = chance.sample(texts, 2)
            text = first[: len(first) // 2] + second[len(second) // 2 :]
            posts.append(post_at(i, {"text": text, "author": f"user{i}", "at": 1.7e9 + 3500 * i / authors}))
        yield list(map(Subject, posts))


def _resident(process: int | str, field: str) -> float:
    """In megabytes. `getrusage` would not do, as a new process starts with its parent's peak."""
    return int(Path(f"/proc/{process}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def _fill(texts: Sequence[str], authors: int, url: str) -> float:
    """Returns by how many megabytes the process's peak has grown."""
    gc.set_threshold(20_000)  # as in a worker
    tracker, before = tracker_at(url), _resident("self", "VmRSS")
    for subjects in _crowd(texts, authors):
        tracker.observe(subjects, [i % 20 == 0 for i in range(len(subjects))])
    (first,) = tracker.observe([Subject(post_at(-1, {"text": "", "author": "user0", "at": 1.7e9 + 3500}))], [False])
    assert first and first.message["author"]["posts"] == 2, "the first author has gone"
    return _resident("self", "VmHWM") - before


def megabytes(texts: Sequence[str], authors: int, server: Valkey | None = None) -> float:
    """By how much the peak resident memory of a new process grows, or the whole peak of a new server's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        own = pool.submit(_fill, texts, authors, server.url if server else "").result()
    return _resident(server.process.pid, "VmHWM") if server else own
