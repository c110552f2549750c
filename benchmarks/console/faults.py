"""Twenty moderators work while posts arrive, and the console, the database and the broker are killed in turn."""

import itertools
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from benchmarks.console.bench import Bench
from harness.brokers import until

HEADINGS = ["kills", "cases", "decided with no broker", "lost", "decided twice", "with no feedback", "repeated records"]
_CASES = 600
_VICTIMS = ("console", "database", "broker", "database", "console")


def _moderate(client: httpx.Client, done: threading.Event, answered: list[str]) -> None:
    """Notes each post for which the console said 200. A decision that got no answer is sent again."""
    case = None
    while not done.wait(random.uniform(0.2, 1.5)):
        with suppress(httpx.TransportError):
            if not case and (claim := client.post("/api/claim")).status_code == 200:
                case = claim.json()
            if case:
                status = client.post(f"/api/cases/{case['case']}/decision", json={"action": "block"}).status_code
                assert status in (200, 503), status
                if status == 200:
                    answered.append(case["id"])
                    case = None


def measure(bench: Bench) -> list[object]:
    team, kafka, draw = bench.team, bench.kafka, random.Random(0)
    pairs = list(bench.traffic(_CASES, review=1, block=0, partitions=4))
    victims = [name for name in _VICTIMS if bench.postgres or name != "database"]
    console, done, answered = team.process(fresh=True).ready(), threading.Event(), list[str]()
    shares, offline = iter(pairs), 0
    with ThreadPoolExecutor(20) as pool:
        crowd = [pool.submit(_moderate, team.moderator(f"m{number}"), done, answered) for number in range(20)]
        try:
            for victim in victims:
                producer = kafka.producer()
                bench.send(producer, list(itertools.islice(shares, _CASES // len(victims))))
                time.sleep(draw.uniform(0, 2))
                if victim == "console":
                    console.process.kill()
                    console.process.wait(30)
                    console = team.process(fresh=True).ready()
                elif victim == "broker":
                    kafka.stop(crash=True)
                    before = len(answered)
                    time.sleep(3)
                    offline += len(answered) - before
                    kafka.start()
                elif bench.postgres:
                    bench.postgres.kill()
                    bench.postgres.start()
            with suppress(AssertionError):  # what is missing is counted below
                until(lambda: len(answered) >= _CASES, 400)
                until(lambda: console.metric("textsift_console_unsent_records") == 0, 120)
        finally:
            done.set()
        for moderator in crowd:
            moderator.result()
    records = [json.loads(record.value()) for record in kafka.read(team.decisions)]
    decided = Counter({record["decision"]: record["id"] for record in records}.values())
    taught, told = {piece["post"] for piece in kafka.verdicts(team.site.feedback)}, Counter(answered)
    ids = [pair.id for pair in pairs]
    return [
        len(victims),
        len(ids),
        offline,
        sum(not decided[id] for id in ids),
        sum(decided[id] > 1 or told[id] > 1 for id in ids),
        sum(id not in taught for id in ids),
        len(records) - decided.total(),
    ]
