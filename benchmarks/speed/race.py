"""Runs one contender between two topics, and times it from outside with a second client."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from confluent_kafka import Consumer, TopicPartition

from benchmarks.memory import resident_megabytes
from harness.processes import Patch
from harness.workers import Site
from textsift.config.settings import STARTERS

_AUTHORS = 5000  # so that context has its work to do


class Race:
    def __init__(self, kafka: Any, folder: Path, partitions: int) -> None:
        self.site, self._producer, self._sent = Site(kafka, STARTERS, folder), kafka.producer(linger_ms=1), 0
        for topic in (self.site.posts, self.site.verdicts):
            kafka.create(topic, partitions)
        self._partitions = partitions
        self._consumer = Consumer(
            {"bootstrap.servers": kafka.bootstrap, "group.id": "timer", "enable.auto.commit": False}
        )
        self._consumer.assign([TopicPartition(self.site.verdicts, number, 0) for number in range(partitions)])
        self.pid = 0
        self.ready_seconds = 0.0

    @contextmanager
    def running(
        self, contender: str | Path, device: str, workers: int = 1, patch: Patch | None = None
    ) -> Iterator[Any]:
        """A path is a checkout of another version, which Python imports because it starts there."""
        site, started = self.site, time.monotonic()
        if contender not in ("plain", "peer"):
            flags, cwd = (
                ["--device", device, "--workers", str(workers)],
                None if contender == "textsift" else Path(contender),
            )
            process = site.process(flags, fresh=not patch, patch=patch, cwd=cwd).ready().process
        else:
            places = [site.broker.bootstrap, site.group, site.posts, site.verdicts]
            process = subprocess.Popen([sys.executable, "-m", "benchmarks.speed.baselines", contender, *places, device])
        self.pid = process.pid
        try:
            for _ in range(3):  # until the group has settled and every process is warm
                self.time([f"warming up {'a' * i}" for i in range(4 * self._partitions)])
                self.ready_seconds = self.ready_seconds or time.monotonic() - started
            yield site.workers[-1] if site.workers else None
        finally:
            process.terminate()
            process.wait(30)
            self._consumer.close()

    def warm_up_broker(self) -> None:
        """Java compiles the broker's code as it runs, on cores that the first contender would otherwise share."""
        for i in range(1500):
            for _ in range(10):
                self._producer.produce(self.site.verdicts, b"x" * 500, partition=i % self._partitions)
            self._producer.flush()
            self._consumer.consume(100, 0)
        self._consumer.close()

    def peak_megabytes(self) -> int:
        """Of the largest process."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return round(max(resident_megabytes(pid, peak=True) for pid in [str(self.pid), *children]))

    def time(self, texts: Sequence[str], rate: float | None = None) -> tuple[float, Any]:
        """Sends all at once, or at a rate. Returns the seconds to the last verdict, and each post's own wait.

        It fails unless every post got its verdict and the offsets were committed.
        """
        first, started = self._sent, time.perf_counter()
        self._sent += len(texts)
        due = started + np.arange(len(texts)) / (rate or np.inf)

        def send() -> None:
            for i, text in enumerate(texts):
                if (early := due[i] - time.perf_counter()) > 0:
                    time.sleep(early)
                self._producer.produce(
                    self.site.posts,
                    orjson.dumps({"id": first + i, "text": text, "author": f"user{(first + i) % _AUTHORS}"}),
                    partition=i % self._partitions,
                )
                if i % 50_000 == 49_999:
                    self._producer.flush()
            self._producer.flush()

        threading.Thread(target=send, daemon=True).start()
        arrivals: dict[int, float] = {}
        while len(arrivals) < len(texts):
            if time.perf_counter() > due[-1] + 600:
                raise SystemExit(f"only {len(arrivals)} of {len(texts)} posts got a verdict")
            first_message = self._consumer.poll(1)
            for message in [first_message, *self._consumer.consume(1000, 0)] if first_message else ():
                verdict = orjson.loads(message.value() or b"")
                if verdict["id"] >= first and len(verdict["results"]) == len(STARTERS):
                    arrivals.setdefault(verdict["id"] - first, time.perf_counter())
        self.site.caught_up()
        return max(arrivals.values()) - started, np.array([arrivals[i] for i in range(len(texts))]) - due
