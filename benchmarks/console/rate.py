"""5,000 verdicts a second, of which 3% become cases. Each post is fetched by its source."""

import time

from sqlalchemy import func, select

from benchmarks.console.bench import Bench
from benchmarks.memory import resident_megabytes
from harness.brokers import until
from textsift.console.storage.tables import positions

HEADINGS = [
    "sent a second",
    "stored a second",
    "behind at the end, s",
    "cases",
    "CPU, s",
    "CPU a verdict, µs",
    "peak MB",
]
PARTITIONS, RATE, SECONDS, TICKS = 4, 5000, 20, 10


def measure(bench: Bench) -> list[object]:
    team, each = bench.team, RATE // TICKS
    pairs = list(bench.traffic(RATE * SECONDS, review=0.028, block=0.01, partitions=PARTITIONS))
    console, producer = team.process(fresh=True, console={"audit_share": 0.002}).ready(), bench.kafka.producer()
    time.sleep(3)

    def stored() -> int:
        with team.database.reading() as db:
            return int(db.scalar(select(func.sum(positions.c.offset))) or 0)

    cpu, began = bench.cpu(console.process.pid), time.monotonic()
    for tick in range(SECONDS * TICKS):
        bench.send(producer, pairs[tick * each : (tick + 1) * each])
        time.sleep(max(began + (tick + 1) / TICKS - time.monotonic(), 0))
    sent = time.monotonic()
    until(lambda: stored() == len(pairs), 600, "the console to catch up")
    ended, cpu = time.monotonic(), bench.cpu(console.process.pid) - cpu
    return [
        round(len(pairs) / (sent - began)),
        round(len(pairs) / (ended - began)),
        f"{ended - sent:.1f}",
        round(console.metric("textsift_console_waiting_cases")),
        f"{cpu:.1f}",
        round(1e6 * cpu / len(pairs)),
        round(resident_megabytes(console.process.pid, peak=True)),
    ]
