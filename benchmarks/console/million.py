"""The next case, while a million wait. A thousand come through Kafka, and the database copies those."""

import statistics
import time
from typing import Any

from sqlalchemy import Text, cast, literal, select

from benchmarks.console.bench import Bench
from harness.brokers import until
from textsift.console.storage.tables import cases, members, posts, waiting

HEADINGS = ["waiting", "claim: median ms", "longest", "decision: median ms", "longest", "CPU for both, ms"]
_FIRST, _DOUBLINGS = 1000, 10
_FILTERS = [{}, {"label": "hate"}, {"channel": "c7"}, {"label": "spam", "channel": "c3"}, {"label": "nothing"}]


def _double(bench: Bench, size: int) -> None:
    with bench.team.database.writing() as db:
        for table in (posts, cases, members, waiting):
            copy: dict[str, Any] = {column.name: column for column in table.c}
            copy |= {name: copy[name] + size for name in ("id", "case_id", "post_id") if name in copy}
            if table is posts:
                copy |= dict.fromkeys(("name", "place"), literal("copy") + cast(posts.c.id + size, Text))
            db.execute(table.insert().from_select(list(copy), select(*copy.values())))


def measure(bench: Bench) -> list[object]:
    team = bench.team
    console, client = team.process(fresh=True).ready(), team.moderator("ann")
    bench.send(bench.kafka.producer(), list(bench.traffic(_FIRST, review=1, block=0, partitions=1)))
    until(lambda: console.metric("textsift_console_waiting_cases") == _FIRST)
    console.stop()
    for doubling in range(_DOUBLINGS):
        _double(bench, _FIRST << doubling)
    console = team.process(fresh=True).ready()
    size = until(lambda: console.metric("textsift_console_waiting_cases"), 300)

    claims, decisions, cpu = [], [], bench.cpu(console.process.pid)
    for wanted in _FILTERS * 60:
        claims.append((claim := client.post("/api/claim", params=wanted)).elapsed.total_seconds() * 1000)
        if claim.raise_for_status().status_code == 200:
            decided = client.post(f"/api/cases/{claim.json()['case']}/decision", json={"action": "block"})
            decisions.append(decided.raise_for_status().elapsed.total_seconds() * 1000)
        time.sleep(0.02)
    cpu = bench.cpu(console.process.pid) - cpu
    times = [round(measure(taken)) for taken in (claims, decisions) for measure in (statistics.median, max)]
    return [round(size), *times, round(1000 * cpu / len(decisions))]
