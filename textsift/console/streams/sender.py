"""Empties the outbox into Kafka. A record is deleted only once it is acknowledged, so a crash may repeat it."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Row

from textsift.console import metrics
from textsift.console.cases import outbox
from textsift.console.storage.database import Database
from textsift.kafka import Cluster, Producer, Refused, TooLarge
from textsift.messages.records import Outgoing

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2
_PATIENCE_SECONDS = 10
_POSTPONED_SECONDS = 300
_BATCH = 200


class Sender:
    """Sends one topic's records, so that trouble with one topic does not hold up the other. For one thread."""

    def __init__(
        self,
        cluster: Cluster,
        database: Database,
        topic: str,
        kind: outbox.Kind,
        pause: Callable[[float], object],
    ) -> None:
        self._cluster, self._database, self._topic, self._kind, self._pause = cluster, database, topic, kind, pause
        self._producer: Producer | None = None

    def step(self) -> None:
        with self._database.reading() as db:
            rows = outbox.due(db, self._kind, self._database.clock(), _BATCH)
        if rows:
            self._send(rows)
        else:
            self._pause(_IDLE_SECONDS)

    def _send(self, rows: Sequence[Row[Any]]) -> None:
        """A record that the topic refuses is put off, and those behind it go on."""
        if not self._producer:
            self._producer = Producer(self._cluster, limit=self._cluster.size_limits([self._topic])[self._topic])
        try:
            self._producer.write(
                [Outgoing(self._topic, row.key, row.value) for row in rows], patience=_PATIENCE_SECONDS
            )
        except (Refused, TooLarge) as error:
            self._producer = None
            if len(rows) > 1:
                self._send(rows[: len(rows) // 2])
                self._send(rows[len(rows) // 2 :])
                return
            log.error("%s; that record of %s is sent again in %d s", error, self._topic, _POSTPONED_SECONDS)
            with self._database.writing() as db:
                outbox.postpone(db, rows[0], self._database.clock() + _POSTPONED_SECONDS)
            return
        with self._database.writing() as db:
            outbox.sent(db, rows)
        metrics.SENT.labels(self._kind).inc(len(rows))

    def close(self) -> None:
        if self._producer:
            self._producer.close()
