"""Writes the waves topic. It is no part of a window's write, so a fault of this topic never holds up a verdict."""

import logging
import threading
from collections import deque
from contextlib import suppress

from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Producer
from textsift.kafka.cluster import TopicPlan
from textsift.messages.context import WaveMessage
from textsift.messages.json_text import to_json
from textsift.messages.records import Outgoing

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5.0
_LONGEST_REST = 60.0  # seconds between two tries
_MOST_WAITING = 10_000  # records; beyond that the oldest are dropped


class Announcer:
    """It connects at the first wave, so a worker whose posts have no authors needs no right to the topic.

    announcer = Announcer(cluster, "textsift.waves", TopicPlan())
    health.spawn("waves", announcer.run)
    """

    def __init__(self, cluster: Cluster, topic: str, plan: TopicPlan) -> None:
        self._cluster, self._topic, self._plan = cluster, topic, plan
        self._waiting: deque[Outgoing] = deque(maxlen=_MOST_WAITING)
        self._woken, self._closed = threading.Event(), threading.Event()
        self._producer: Producer | None = None
        with suppress(TextsiftError):
            cluster.ensure_topics({topic: plan})

    def announce(self, wave: WaveMessage) -> None:
        self._waiting.append(Outgoing(self._topic, wave["id"].encode(), to_json(wave)))
        self._woken.set()

    def run(self) -> None:
        """Until `close`. It blocks, so give it a thread."""
        batch: list[Outgoing] = []
        rest, last = 0.0, False
        while not last:
            if batch:
                self._closed.wait(rest)
            else:
                self._woken.wait()
            self._woken.clear()
            last = self._closed.is_set()
            batch = (batch + [self._waiting.popleft() for _ in range(len(self._waiting))])[-_MOST_WAITING:]
            try:
                self._write(batch)
                batch, rest = [], 0.0
            except TextsiftError as error:
                if not rest:
                    log.warning("waves are not announced until %s takes them: %s", self._topic, error)
                self._producer, rest = None, min(2 * rest + 1, _LONGEST_REST)  # the producer has closed itself
        if self._producer:
            self._producer.close()

    def close(self) -> None:
        self._closed.set()
        self._woken.set()

    def _write(self, batch: list[Outgoing]) -> None:
        if batch and not self._producer:
            self._cluster.ensure_topics({self._topic: self._plan})
            self._producer = Producer(self._cluster)
        if batch and self._producer:
            self._producer.write(batch, patience=_PATIENCE_SECONDS)
