"""Apache Kafka from scripts/kafka, and a second client, confluent-kafka, to see the wire with."""

import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, OffsetSpec

ROOT = Path(__file__).parents[1]

T = TypeVar("T")


# Each process of a parallel test run has a thousand ports of its own, since a port is free for a moment before use.
# They lie below the range that outgoing connections take theirs from, so that a restarted server finds its own free.
_RUN = int(os.environ.setdefault("HARNESS_RUN", str(os.getpid())))  # the id of a run's first process
_FIRST_PORT = 10_000 + (_RUN + 1 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw-1")[2:])) % 22 * 1000
_PORTS = (_FIRST_PORT + number % 1000 for number in itertools.count(random.SystemRandom().randrange(1000)))


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    return next(port for port in _PORTS if is_free(port))


def until(condition: Callable[[], T | None], seconds: float = 60, what: str = "the condition") -> T:
    """Waits for a true value. The time is a bound against hanging, not a claim about speed."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(min(0.05 + waited / 10, 0.25))  # asking takes the cores from the work that it waits for
    return value


class Broker:
    """A running broker, as a second client sees it."""

    real = False

    def __init__(self, bootstrap: str, options: dict[str, Any] | None = None) -> None:
        self.bootstrap = bootstrap
        self.options = options or {}  # that the worker needs for it
        self._config: dict[str, Any] = {"bootstrap.servers": bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 500}

    def create(self, topic: str, partitions: int = 2, **config: object) -> None:
        if not self.real:
            Producer(self._config).list_topics(topic, timeout=10)
            return
        admin = self.admin()
        settings = {key.replace("_", "."): str(value) for key, value in config.items()}
        admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result(30)
        self._partitions(admin, topic)

    def delete(self, topic: str) -> None:
        admin = self.admin()
        admin.delete_topics([topic])[topic].result(30)

    def configure(self, topic: str, **config: object) -> None:
        admin, resource = self.admin(), ConfigResource("topic", topic)
        for key, value in config.items():
            entry = ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            resource.add_incremental_config(entry)
        admin.incremental_alter_configs([resource])[resource].result(30)

    def commit(self, group: str, offset: TopicPartition) -> None:
        consumer = self._consumer(group)
        consumer.commit(offsets=[offset], asynchronous=False)
        consumer.close()

    def admin(self) -> AdminClient:
        return AdminClient(self._config | {"allow.auto.create.topics": False})

    def producer(self, **config: Any) -> Producer:
        settings = {key.replace("_", "."): value for key, value in config.items()}
        return Producer(self._config | {"message.max.bytes": 4_000_000, "enable.idempotence": self.real} | settings)

    def send(self, topic: str, records: Iterable[Any], **config: Any) -> None:
        """A record is a value, or the arguments of `produce` with the value under `value`. Objects go as JSON."""
        producer = self.producer(**config)
        errors: list[object] = []
        for record in records:
            arguments: dict[str, Any] = (
                dict(record) if isinstance(record, dict) and "value" in record else {"value": record}
            )
            if isinstance(arguments["value"], dict):
                arguments["value"] = json.dumps(arguments["value"])
            producer.produce(topic, on_delivery=lambda error, _: errors.append(error), **arguments)
        assert producer.flush(60) == 0
        assert not any(errors)

    def _consumer(self, group: str | None = None) -> Consumer:
        config = {"group.id": group or uuid.uuid4().hex, "enable.auto.commit": False, "enable.partition.eof": True}
        return Consumer(self._config | config | {"fetch.wait.max.ms": 20, "auto.offset.reset": "earliest"})

    def _partitions(self, client: Any, topic: str) -> list[int]:
        """Waits for the topic. It asks about no other, since a shared broker comes to hold hundreds."""
        return until(lambda: list(client.list_topics(topic, timeout=30).topics[topic].partitions), what=topic)

    def read(self, topic: str, count: int = 0, seconds: float = 90) -> list[Any]:
        """All that is committed to the topic, once that is at least `count` records."""
        consumer = self._consumer()
        messages: list[Message] = []
        ended: set[int | None] = set()
        partitions = self._partitions(consumer, topic)
        consumer.assign([TopicPartition(topic, number, -2) for number in partitions])
        deadline = time.monotonic() + seconds
        while len(messages) < count or len(ended) < len(partitions):
            assert time.monotonic() < deadline, f"{topic} has {len(messages)} records, not {count}"
            for message in consumer.consume(1000, 0.02):
                if not (error := message.error()):
                    messages.append(message)
                    ended.discard(message.partition())
                elif error.name() == "_PARTITION_EOF":
                    ended.add(message.partition())
        consumer.close()
        return messages

    def verdicts(self, topic: str, count: int = 0) -> list[Any]:
        return [json.loads(message.value().decode()) for message in self.read(topic, count)]

    def ends(self, topic: str, isolation: str) -> dict[int, int]:
        admin = self.admin()
        asked = {TopicPartition(topic, n): OffsetSpec.latest() for n in self._partitions(admin, topic)}
        answers = admin.list_offsets(asked, isolation_level=IsolationLevel[isolation.upper()])
        return {partition.partition: future.result(30).offset for partition, future in answers.items()}

    def lag(self, group: str, topic: str) -> int:
        consumer = self._consumer(group)
        partitions = [TopicPartition(topic, n) for n in self._partitions(consumer, topic)]

        def answer() -> list[TopicPartition] | None:
            with suppress(KafkaException):  # a broker that has just started has no coordinator yet
                return consumer.committed(partitions, 30)
            return None

        committed = until(answer, what="the group's offsets")
        bounds = [consumer.get_watermark_offsets(partition, 30) for partition in committed]
        consumer.close()
        return sum(end - max(p.offset, first) for p, (first, end) in zip(committed, bounds, strict=True))


class ApacheKafka(Broker):
    real = True

    def __init__(
        self, folder: Path, settings: Iterable[str] = (), port: int | None = None, arguments: Sequence[str] = ()
    ) -> None:
        port = port or free_port()
        super().__init__(f"127.0.0.1:{port}")
        self._command = [
            sys.executable,
            str(ROOT / "scripts/kafka"),
            "--port",
            str(port),
            "--dir",
            str(folder),
            *arguments,
        ]
        self._command += [f"--set={setting}" for setting in settings]
        self._port = port

    def start(self) -> Self:
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True, process_group=0)
        assert self._process.stdout and self._process.stdout.readline() == f"bootstrap: {self.bootstrap}\n"
        return self

    def stop(self, crash: bool = False) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL if crash else signal.SIGTERM)
        self._process.communicate(timeout=60)
        until(lambda: is_free(self._port), what="the broker to end")  # Java outlives its killed parent by a moment
