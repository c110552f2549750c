"""Runs records through three workers and three brokers, under faults, feedback and reloads, and checks the books.

python -m benchmarks.faults.chaos [--delivery exactly_once] [--records 50000] [--faults 20] [--seed 0] [--hasty]

It starts its own Apache Kafka on loopback, and signals only the processes that it started.
"""

import argparse
import json
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.brokers import until
from harness.cluster import ThreeBrokers
from harness.processes import Patch
from harness.toys import SMALL, examples
from harness.workers import Site, WorkerProcess
from textsift.daemon.pipeline.publisher import Publisher
from textsift.models.bundle import BundleLoader
from textsift.models.device import choose_device
from textsift.train.training import TrainingConfig, train

FAULTS = ["kill -9", "SIGTERM", "SIGSTOP", "join", "broker kill", "leader change", "cut connections", "reload"]
FEEDBACK = examples("topic", 10)  # is sent before each fault
OPTIONS = {"session_timeout_ms": 3000, "transaction_timeout_ms": 5000, "max_poll_interval_ms": 20_000}


def commit_early() -> None:
    """Puts a bug into a worker: it goes on to commit before its writes are acknowledged. The checker must notice."""
    publish, later = Publisher.publish, ThreadPoolExecutor(1)

    def slowly(due: float, *arguments: Any) -> None:
        time.sleep(max(due - time.monotonic(), 0))
        publish(*arguments)

    Publisher.publish = lambda *given: later.submit(slowly, time.monotonic() + 2, *given)  # type: ignore[method-assign,assignment]


def tiny_topic_model(folder: Path) -> Path:
    """One with no encoder. It is quick, and delivery does not depend on the model."""
    config = TrainingConfig("topic", options=SMALL["topic"] | {"vector": False})
    train(config, examples("topic"), BundleLoader(choose_device("cpu"))).save(folder, ["made up"])
    return folder


def audit(posts: Sequence[Any], verdicts: Sequence[Any], letters: Sequence[Any]) -> dict[str, int]:
    """From what a second client read of the three topics, and nothing that the workers say of themselves."""
    expected: dict[tuple[int, ...], object] = {}
    for message in posts:
        if message.value() is not None:
            good = message.value().endswith(b"}")
            expected[message.partition(), message.offset()] = json.loads(message.value())["id"] if good else "dead"
    seen: Counter[tuple[int, ...]] = Counter()
    latest: dict[tuple[int, int], int] = {}
    wrong, disordered, versions = 0, 0, set()
    for message in verdicts:
        verdict = json.loads(message.value())
        source: tuple[int, ...] = verdict["source"]["partition"], verdict["source"]["offset"]
        wrong += expected.get(source) != verdict["id"]
        if verdict["id"] == "last":
            versions.add(verdict["results"]["topic"]["model"])
        if not seen[source]:
            lane = source[0], message.partition()
            disordered += source[1] < latest.get(lane, -1)
            latest[lane] = source[1]
        seen[source] += 1
    for message in letters:
        source = tuple(map(int, dict(message.headers())["textsift.source"].split(b":")[1:]))
        wrong += expected.get(source) != "dead"
        seen[source] += 1
    lost, repeated = len(expected.keys() - seen.keys()), seen.total() - len(seen)
    faults = {"lost": lost, "repeated": repeated, "wrong": wrong, "out of order": disordered}
    return {"records": len(posts), **faults, "model versions": len(versions)}


class Chaos:
    def __init__(self, kafka: ThreeBrokers, folder: Path, delivery: str, seed: int, patch: Patch | None = None) -> None:
        self.kafka, self.draw = kafka, random.Random(seed)
        self.site = Site(kafka, {"topic": tiny_topic_model(folder / "topic")}, folder)
        self._delivery, self._seed, self._sent = delivery, seed, 0
        self._patch = patch
        self._producer = kafka.producer(message_timeout_ms=0)
        self.workers: list[WorkerProcess] = []

    def join(self) -> None:
        changes: dict[str, Any] = {
            "kafka": {"bootstrap": self.kafka.relayed, "delivery": self._delivery},
            "options": OPTIONS,
            "worker": {"window_tokens": 1000},
            "learning": {"guard": False},
            "policy": [],
        }
        worker = self.site.process(patch=self._patch, **changes)
        self.workers.append(worker)

    def send(self, count: int, seconds: float) -> None:
        """One record in fifty is cut off, and one in a hundred is a tombstone."""
        for burst in range(20):
            for _ in range(count * (burst + 1) // 20 - count * burst // 20):
                id = self._sent = self._sent + 1
                value = json.dumps({"id": id, "text": f"the coach saw goal {id}"})[: -1 if id % 50 == 0 else None]
                self._producer.produce(self.site.posts, None if id % 100 == 1 else value, f"k{id % 97}")
            self._producer.poll(0)
            time.sleep(seconds / 20)

    def strike(self, fault: str) -> None:
        victim = self.draw.choice(self.workers)
        if fault in ("broker kill", "leader change"):
            self.kafka.wait_until_in_sync()
            node = self.draw.choice(self.kafka.nodes)
            node.stop(crash=fault == "broker kill")  # on SIGTERM it first hands its partitions over
            node.start()
            if fault == "leader change":
                self.kafka.wait_until_in_sync()
                self.kafka.elect_preferred_leaders()
        elif fault == "cut connections":
            for _ in range(10):
                self.draw.choice(self.kafka.relays).cut()
                time.sleep(0.2)
        elif fault == "reload":
            victim.configure(victim.values | {"policy": [{"model": "topic", "review": self.draw.random()}]})
            before = victim.metric("textsift_reloads_total", outcome="done")
            victim.process.send_signal(signal.SIGHUP)
            until(lambda: victim.metric("textsift_reloads_total", outcome="done") > before, what="the reload")
        elif fault == "SIGSTOP":
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(OPTIONS["session_timeout_ms"] / 1000 + self.draw.uniform(1, 3))
            victim.process.send_signal(signal.SIGCONT)
        elif fault == "join":
            self.join()
        else:
            self.workers.remove(victim)
            victim.process.send_signal(signal.SIGKILL if fault == "kill -9" else signal.SIGTERM)
            assert victim.process.wait(30) in (0, -signal.SIGKILL), victim.last_words()
            if len(self.workers) < 3:
                self.join()

    def run(self, records: int, faults: Sequence[str]) -> dict[str, int]:
        site = self.site
        self.kafka.create(site.posts, 6)
        try:
            for _ in range(3):
                self.join()
            for i, fault in enumerate(faults):
                for worker in self.workers:
                    worker.ready()
                # Posts flow before, during and after each fault.
                share = records * (i + 1) // len(faults) - records * i // len(faults)
                flow = threading.Thread(target=self.send, args=(share, 3))
                flow.start()
                for row in FEEDBACK:
                    self._producer.produce(site.feedback, json.dumps({"text": row.text, "label": row.labels[0]}))
                time.sleep(self.draw.uniform(1, 2))
                self.strike(fault)
                flow.join()
            assert self._producer.flush(120) == 0 and self._sent == records
            site.caught_up()
            assert all(worker.alive() for worker in self.workers), [w.last_words() for w in self.workers]
            self._await_one_version(len(FEEDBACK) * len(faults))
        finally:
            site.close()
        # An abandoned transaction holds readers back until it expires.
        until(lambda: self._settled(site.verdicts) and self._settled(site.dead_letters))
        return audit(*(self.kafka.read(topic) for topic in (site.posts, site.verdicts, site.dead_letters)))

    def _await_one_version(self, updates: int) -> None:
        """Each piece of feedback must count once, on every worker. Then each partition's next verdict shows it."""
        until(lambda: {w.metric("textsift_snapshot_updates") for w in self.workers} == {updates}, 120, "all updates")
        self.kafka.send(self.site.posts, [{"value": {"id": "last", "text": "goal"}, "partition": p} for p in range(6)])
        self.site.caught_up()

    def _settled(self, topic: str) -> bool:
        return self.kafka.ends(topic, "read_committed") == self.kafka.ends(topic, "read_uncommitted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delivery", choices=["at_least_once", "exactly_once"], default="at_least_once")
    parser.add_argument("--records", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hasty", action="store_true", help="commit before the acknowledgement: the check must fail")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    draw = random.Random(arguments.seed)
    faults = [fault for _ in range(arguments.faults) for fault in draw.sample(FAULTS, len(FAULTS))][: arguments.faults]
    with tempfile.TemporaryDirectory() as folder, ThreeBrokers(Path(folder)) as kafka:
        patch = commit_early if arguments.hasty else None
        chaos = Chaos(kafka, Path(folder), arguments.delivery, arguments.seed, patch)
        found = chaos.run(arguments.records, faults)
    print(json.dumps({"delivery": arguments.delivery, "faults": Counter(faults)} | found))
    repeated = arguments.delivery == "exactly_once" and found["repeated"]
    forked = found["model versions"] != 1
    raise SystemExit(int(bool(found["lost"] or found["wrong"] or found["out of order"] or repeated or forked)))


if __name__ == "__main__":
    main()
