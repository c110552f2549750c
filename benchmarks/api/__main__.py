"""Measures the HTTP API of one worker with the starters, into docs/http.md.

python -m benchmarks.api CORPORA
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.api.callers import at_rate, in_turn
from benchmarks.corpora import read
from benchmarks.memory import resident_megabytes
from benchmarks.speed.race import Race
from benchmarks.tables import publish, show
from harness.brokers import ApacheKafka, Broker, free_port
from harness.workers import Worker

CORPORA = ("goemotions-en", "gab-en", "sms-en", "tweets-en", "cold-zh", "sms-zh", "toutiao-zh")
CALLERS = 32
OVERLOAD, OVERLOAD_CALLERS = 10, 950  # more callers than the queue holds calls, and fewer than `api.max_connections`
FEEDBACK_KEY = "benchmark"


def posts_of(corpora: Path, count: int) -> list[str]:
    texts = [row["text"] for corpus in CORPORA for row in read(corpora, corpus, "train", count)]
    distinct = list(dict.fromkeys(text for text in texts if len(text.encode()) <= 480))
    return random.Random(0).sample(distinct, count)


def start(stack: ExitStack, kafka: Broker, folder: Path, device: str) -> tuple[Race, Worker]:
    race = Race(kafka, folder, partitions=2)
    return race, stack.enter_context(race.running("textsift", device))


def milliseconds(seconds: Sequence[float]) -> list[int]:
    return [round(1000 * value) for value in np.percentile(seconds, [50, 99])]


def speed(plain: Race, race: Race, port: int, posts: Sequence[str], rounds: int) -> None:
    """`plain` is a second worker, with no API and so with full windows. Each is idle while the other is timed."""
    plain.time(posts[:200])
    in_turn(port, posts[:200], CALLERS)
    lone = in_turn(port, posts[:300], pause=lambda: 0.01)
    kafka, http, together = [], [], []
    for _ in range(rounds):  # in turns, so that a machine whose speed drifts favours neither
        kafka.append(len(posts) / plain.time(posts)[0])
        started = time.perf_counter()
        together += in_turn(port, posts, CALLERS)
        http.append(len(posts) / (time.perf_counter() - started))
    with ThreadPoolExecutor(1) as pool:
        backlog, pauses = pool.submit(race.time, [*posts] * 4), random.Random(0)
        texts = itertools.takewhile(lambda _: not backlog.done(), itertools.cycle(posts))
        behind = in_turn(port, texts, 4, lambda: pauses.uniform(0, 0.2))
    stream = round(4 * len(posts) / backlog.result()[0])
    rows = [
        ("a backlog on Kafka, with the API off", "", "", round(median(kafka))),
        ("one caller", *milliseconds(lone), ""),
        (f"{CALLERS} callers", *milliseconds(together), round(median(http))),
        ("4 callers beside a backlog on Kafka", *milliseconds(behind), f"{stream:,} on Kafka"),
    ]
    publish("http.md", "speed", ["", "p50, ms", "p99, ms", "verdicts/s"], rows)
    print(f"{CALLERS} callers get {median(http) / median(kafka):.0%} of Kafka's throughput\n")


def overload(race: Race, worker: Worker, port: int, posts: Sequence[str], seconds: int) -> None:
    started = time.perf_counter()
    in_turn(port, posts, CALLERS)
    capacity = len(posts) / (time.perf_counter() - started)
    memory: list[float] = []
    unhealthy = 0

    def sample() -> None:
        memory.append(resident_megabytes(race.pid))

    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(
            at_rate, port, itertools.cycle(posts), OVERLOAD * capacity, seconds, OVERLOAD_CALLERS, sample
        )
        while not flood.done():
            unhealthy += worker.get("/healthz")[0] != 200
            time.sleep(1)
    calls = flood.result()
    statuses = Counter(call.status for call in calls)
    if unhealthy or statuses.keys() != {200, 429}:
        raise SystemExit(f"the statuses were {dict(statuses)}, and {unhealthy} probes of /healthz failed")
    waits = {status: milliseconds([call.seconds for call in calls if call.status == status]) for status in statuses}
    rows = [
        (f"capacity, with {CALLERS} callers", f"{capacity:,.0f} calls/s"),
        (f"sent, for {seconds} s", f"{len(calls) / seconds:,.0f} calls/s"),
        *(
            (name, f"{statuses[status] / seconds:,.0f} calls/s, in a median of {waits[status][0]:,} ms")
            for name, status in (("answered", 200), ("refused with 429", 429))
        ),
        ("the most memory in each quarter", ", ".join(f"{q.max():,.0f}" for q in np.array_split(memory, 4)) + " MB"),
        ("one caller afterwards", f"a median of {milliseconds(in_turn(port, posts[:100]))[0]} ms"),
    ]
    show("overload", ["", ""], rows)


def generated_requests(port: int, examples: int) -> None:
    """Valid and invalid ones, made from the OpenAPI description. It fails on any 5xx."""
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"http://127.0.0.1:{port}/openapi.json"),
        *("--seed", "1", "--max-examples", str(examples), "--checks", "not_a_server_error"),
        *("--header", f"Authorization: Bearer {FEEDBACK_KEY}", "--generation-database", "none"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, check=True)


def main() -> None:
    parts = ["speed", "overload", "schemathesis"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--posts", type=int, default=1500, help="in each turn")
    parser.add_argument("--rounds", type=int, default=3, help="turns for Kafka and for HTTP; the median counts")
    parser.add_argument("--seconds", type=int, default=60, help="of overload")
    parser.add_argument("--examples", type=int, default=200, help="that schemathesis makes for each route")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    posts, port = posts_of(arguments.corpora, arguments.posts), free_port()
    os.environ["TEXTSIFT_WORKER__CACHED_RESULTS"] = "0"  # so that every part can use the same posts
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((kafka := ApacheKafka(folder / "kafka").start()).stop, crash=True)
        plain = start(stack, kafka, folder, arguments.device)[0] if "speed" in arguments.only else None
        (keys := folder / "keys").write_text(FEEDBACK_KEY)
        os.environ.update(TEXTSIFT_API__PORT=str(port), TEXTSIFT_API__FEEDBACK_KEYS_FILE=str(keys))
        race, worker = start(stack, kafka, folder, arguments.device)
        if plain:
            speed(plain, race, port, posts, arguments.rounds)
        if "overload" in arguments.only:
            overload(race, worker, port, posts, arguments.seconds)
        if "schemathesis" in arguments.only:
            generated_requests(port, arguments.examples)


if __name__ == "__main__":
    main()
