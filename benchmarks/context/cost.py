"""The CPU time and the memory that context takes. Valkey's own CPU time counts too."""

import gc
import multiprocessing
import random
import resource
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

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


def microseconds(work: Callable[[], object], posts: int, server: Valkey | None = None, runs: int = 5) -> float:
    """For each post, in the quickest run."""

    def used() -> float:
        theirs = server.client.info("cpu") if server else {}
        return time.process_time() + theirs.get("used_cpu_user", 0) + theirs.get("used_cpu_sys", 0)

    def once() -> float:
        started = used()
        work()
        return used() - started

    return min(once() for _ in range(runs)) / posts * 1e6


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


def _fill(texts: Sequence[str], authors: int) -> float:
    """Returns by how many megabytes the process's peak has grown."""
    gc.set_threshold(20_000)  # as in a worker
    tracker, before = tracker_at(""), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for subjects in _crowd(texts, authors):
        tracker.observe(subjects, [i % 20 == 0 for i in range(len(subjects))])
    (first,) = tracker.observe([Subject(post_at(-1, {"text": "", "author": "user0", "at": 1.7e9 + 3500}))], [False])
    assert first and first.message["author"]["posts"] == 2, "the first author has gone"
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000


def megabytes(texts: Sequence[str], authors: int) -> float:
    """In the memory of a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_fill, texts, authors).result()
