"""The real worker on the embedded broker, and a client to talk to it: what the demo runs."""

import itertools
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from textsift.config.loading import load_settings
from textsift.config.settings import HttpSettings, KafkaSettings, Route, Settings
from textsift.daemon.monitoring.health import Health
from textsift.daemon.service import serve
from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.embedded import CLIENT_OPTIONS, embedded_broker
from textsift.messages.json_text import to_json
from textsift.messages.records import Outgoing


class Sandbox:
    def __init__(self, settings: Settings, health: Health) -> None:
        self.settings, self._ids = settings, itertools.count(1)
        self._route, self._feedback, self._health = settings.routes[0], settings.kafka.feedback, health
        cluster = Cluster(settings.kafka)
        self._producer, self._consumer = Producer(cluster), Consumer(cluster)
        self._consumer.assign(dict.fromkeys(self._consumer.partitions(self._route.output), 0))

    def classify(self, texts: Sequence[str], by_a_crowd: bool = False) -> list[dict[str, Any]]:
        """Sends posts through Kafka, and waits for their verdicts. A crowd has another author for each."""
        authors = (f"user{number}" if by_a_crowd else None for number in range(len(texts)))
        posts = [to_json({"id": next(self._ids), "text": text, "author": next(authors)}) for text in texts]
        self._producer.write([Outgoing(self._route.input, None, post) for post in posts])
        verdicts: list[dict[str, Any]] = []
        while len(verdicts) < len(texts):
            if problem := self._health.why_unhealthy():
                raise self._health.failure or TextsiftError(problem)
            verdicts += [json.loads(record.value or b"") for record in self._consumer.poll(0.1)]
        return sorted(verdicts, key=lambda verdict: verdict["id"])

    def teach(self, model: str, texts: Sequence[str], label: str) -> None:
        """Sends feedback for a model, and waits until the worker serves what it learned."""

        def version() -> str:
            return str(self.classify([""])[0]["results"][model]["model"])

        before = version()
        feedback = [to_json({"model": model, "text": text, "label": label}) for text in texts]
        self._producer.write([Outgoing(self._feedback, None, value) for value in feedback])
        deadline = time.monotonic() + 60
        while (now := version()) == before or 0 < _updates(now) - _updates(before) < len(texts):
            if time.monotonic() > deadline:
                raise TextsiftError("the worker did not learn from the feedback")
            time.sleep(0.2)

    def close(self) -> None:
        self._producer.close()
        self._consumer.close()


def _updates(version: str) -> int:
    return int(version.partition("+")[2] or 0)


@contextmanager
def sandbox(device: str | None, encoder: str | None) -> Iterator[Sandbox]:
    # Of the user's variables only the worker's count: the others may be meant for a real deployment.
    worker = load_settings(None, {"worker.device": device, "worker.encoder": encoder}).worker
    settings = Settings.model_construct(worker=worker, http=HttpSettings(port=0), routes=[Route(explain=True)])
    kafka = settings.kafka
    topics = [settings.routes[0].input, *settings.outputs, kafka.dead_letters, kafka.feedback, kafka.state]
    topics += [settings.console.decisions, settings.console.appeals, settings.console.reasons, settings.context.waves]
    with ExitStack() as stack:
        bootstrap = stack.enter_context(embedded_broker(topics))
        settings = settings.model_copy(update={"kafka": KafkaSettings(bootstrap=bootstrap, options=CLIENT_OPTIONS)})
        health = Health(settings.worker.stall_seconds)
        stack.callback(health.spawn("worker", lambda: serve(settings, health)).join, 10)
        stack.callback(health.stopping.set)
        box = Sandbox(settings, health)
        stack.callback(box.close)
        yield box
