"""What the deciding words cost a worker with the starters, while twenty moderators take ten seconds a case."""

import itertools
import time

import httpx
from sqlalchemy import select

from benchmarks.console.bench import Bench
from benchmarks.console.rate import PARTITIONS
from harness.brokers import until
from textsift.console.cases import queue
from textsift.console.storage.tables import posts

HEADINGS = [
    "the worker is",
    "posts a second",
    "cases opened",
    "marked by then",
    "ms a marked case",
    "share of its time",
]
_SECONDS, _PACE, _BACKLOG, _EVERY_POST = 30, 0.5, 40_000, [{"model": "spam", "label": "spam", "review": 0}]


def measure(bench: Bench) -> list[list[object]]:
    team, producer = bench.team, bench.kafka.producer()
    traffic = bench.traffic(100 + _BACKLOG, review=1, block=0, partitions=PARTITIONS)
    console, held = team.process(fresh=True).ready(), dict[httpx.Client, int]()
    turns = itertools.cycle([team.moderator(f"m{number}") for number in range(20)])
    until(lambda: team.site.reasons in bench.kafka.admin().list_topics(timeout=10).topics)
    worker = team.site.process(policy=_EVERY_POST).ready()

    def totals() -> tuple[float, float, int]:
        with team.database.reading() as db:
            answered = len(db.execute(select(posts.c.id).where(posts.c.spans.is_not(None))).all())
        spent = worker.metric("textsift_stage_seconds_sum", stage="explain")
        return worker.metric("textsift_verdicts_total"), spent, answered

    def phase(name: str, count: int) -> list[object]:
        judged = worker.metric("textsift_verdicts_total")
        for _, pair in zip(range(count), traffic, strict=False):
            producer.produce(team.site.posts, pair.post, pair.id, pair.partition)
        assert producer.flush(60) == 0
        until(lambda: worker.metric("textsift_verdicts_total") >= judged + 100 and totals()[2], 120)
        before, began, marked = totals(), time.monotonic(), []
        while time.monotonic() - began < _SECONDS:
            if case := held.get(client := next(turns)):
                client.post(f"/api/cases/{case}/decision", json={"action": "block", "labels": []}).raise_for_status()
            case = held[client] = client.post("/api/claim").raise_for_status().json()["case"]
            with team.database.reading() as db:
                marked.append(queue.posts_of(db, case, 1)[0].spans is not None)
            time.sleep(_PACE)
        seconds = time.monotonic() - began
        verdicts, spent, answered = (b - a for a, b in zip(before, totals(), strict=True))
        share = f"{spent / seconds:.1%}"
        return [name, round(verdicts / seconds), len(marked), sum(marked), round(1000 * spent / answered), share]

    rows = [phase("idle", 100), phase("behind", _BACKLOG)]
    console.stop()
    return rows
