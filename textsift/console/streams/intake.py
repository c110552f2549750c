"""Reads verdicts, waves and appeals into the database.

Its offsets are stored in the transaction that stores what it read, so a crash neither loses nor repeats anything.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from sqlalchemy import Connection

from textsift.config.settings import Settings
from textsift.console import metrics
from textsift.console.cases import arrivals, waves
from textsift.console.messages import AppealMessage
from textsift.console.storage.columns import as_name
from textsift.console.storage.database import Database
from textsift.console.storage.tables import positions, put
from textsift.console.streams.selection import Selection
from textsift.console.streams.sightings import Sighting
from textsift.errors import Halt, UsageError
from textsift.kafka import Cluster, Consumer, Unavailable
from textsift.kafka.cluster import TopicPlan
from textsift.kafka.sources import Sources, TooMuch
from textsift.messages.dead_letters import Rejected, TryLater
from textsift.messages.formats.decoders import decoders_for
from textsift.messages.formats.plain import decode_json
from textsift.messages.paths import as_text
from textsift.messages.records import Partition, Record
from textsift.messages.validation import validated

log = logging.getLogger(__name__)

_BATCH = 1000  # records in one transaction, for which moderators may have to wait
_GATHER_SECONDS = 0.2  # between batches that are not full
_LOOK_SECONDS = 3  # between looks for new topics and partitions
_LONGEST_NOTE = 10_000

Position = tuple[int, str | None]  # the next offset, and the topic's id


class Intake:
    """For one thread. After a failure, make a new one, which starts from what is stored."""

    def __init__(self, settings: Settings, cluster: Cluster, database: Database, pause: Callable[[float], object]):
        self._cluster, self._database, self._pause = cluster, database, pause
        self._appeals, self._waves = settings.console.appeals, settings.context.waves
        self._topics = {self._appeals, self._waves, *(route.output for route in settings.routes)}
        try:
            cluster.ensure_topics({self._appeals: TopicPlan()})
        except (UsageError, Halt) as error:
            log.warning("no appeal can come until their topic exists: %s", error)
        with ExitStack() as stack:
            self._consumer = stack.enter_context(closing(Consumer(cluster)))
            self._sources = stack.enter_context(closing(Sources(cluster)))
            decoders = stack.enter_context(decoders_for(settings.routes, settings.registry))
            self.close = stack.pop_all().close
        self._selection = Selection(settings.routes, decoders, settings.console.audit_share)
        self._assigned: set[Partition] = set()
        self._stored: dict[Partition, Position] = {}
        self._looked = -math.inf

    def step(self) -> None:
        """Blocks for a moment when there is little to read."""
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._look()
        records = self._consumer.poll(_GATHER_SECONDS, _BATCH) if self._assigned else []
        while 0 < len(records) < _BATCH and sum(record.size for record in records) < 4_000_000:
            if not (more := self._consumer.poll(0.01, _BATCH - len(records))):
                break
            records += more
        if records:
            self._take(records)
        ends = self._consumer.positions().values()
        metrics.LAG.set(lag := sum(max(end - position, 0) for position, end in ends if end))
        metrics.MISSED.inc(self._consumer.missed)
        self._consumer.missed = 0
        if not self._assigned or (records and lag < _BATCH):
            self._pause(_GATHER_SECONDS)

    def _look(self) -> None:
        """It is also what notices a broker that is away."""
        sizes, self._looked = self._cluster.topics(), time.monotonic()
        present = {Partition(topic, number) for topic in self._topics for number in range(sizes.get(topic, 0))}
        if present != self._assigned:
            self._assigned = present
            self._resume()

    def _resume(self) -> None:
        with self._database.reading() as db:
            self._stored = _positions(db)
        starts = {}
        for topic in {partition.topic for partition in self._assigned}:
            self._consumer.partitions(topic)  # which fetches its id
        for partition, (first, _) in self._consumer.bounds(self._assigned).items():
            offset, topic_id = self._stored.get(partition, (first, None))
            remade = topic_id and topic_id != (self._consumer.topic_id(partition.topic) or topic_id)
            starts[partition] = first if remade else offset
        self._consumer.assign(starts)

    def _take(self, records: Sequence[Record]) -> bool:
        """False if another console has stored some of them. This one then goes on from where that one stands."""
        verdicts = [r for r in records if r.partition.topic not in (self._appeals, self._waves) and r.value is not None]
        sightings = [sighting for record in verdicts if (sighting := Sighting.of(record))]
        try:
            posts = self._sources.fetch({sighting.source for sighting in sightings if sighting.source})
        except TooMuch:
            return self._take(records[: len(records) // 2]) and self._take(records[len(records) // 2 :])
        for sighting in sightings:
            sighting.post = posts.get(sighting.source) if sighting.source else None
        now = self._database.clock()
        try:
            chosen = self._selection.choose(sightings, now)
        except TryLater as waiting:
            raise Unavailable(f"cannot read a post: {waiting.cause()}") from None
        reached = {r.partition: (r.offset + 1, self._consumer.topic_id(r.partition.topic)) for r in records}
        with self._database.writing() as db:
            if ours := _positions(db) == self._stored:
                chosen.store(db, now)
                unreadable = sum(not self._store_other(db, record, now) for record in records)
                arrivals.open_appeals(db, now)
                for (topic, number), (offset, id) in reached.items():
                    put(db, positions, {"topic": topic, "partition": number, "offset": offset, "topic_id": id})
        if not ours:
            self._resume()
            return False
        self._stored |= reached
        if unreadable := unreadable + chosen.unreadable + len(verdicts) - len(sightings):
            log.warning("passed over %d records up to %s that are no verdict or appeal", unreadable, records[-1].place)
        metrics.RECORDS.labels("read").inc(len(records) - unreadable)
        metrics.RECORDS.labels("unreadable").inc(unreadable)
        return True

    def _store_other(self, db: Connection, record: Record, now: float) -> bool:
        """Stores an appeal or the news of a wave. False if the record should be one, and is not."""
        if record.value is None or record.partition.topic not in (self._appeals, self._waves):
            return True
        with suppress(Rejected):
            fields = decode_json(record)
            if record.partition.topic == self._waves:
                if news := waves.WaveNews.read(fields):
                    waves.note(db, news, now)
                return news is not None
            if (appeal := validated(AppealMessage, fields)).id is not None:
                arrivals.store_appeal(db, as_name(as_text(appeal.id)), (appeal.note or "")[:_LONGEST_NOTE], now)
                return True
        return False


def _positions(db: Connection) -> dict[Partition, Position]:
    return {Partition(row.topic, row.partition): (row.offset, row.topic_id) for row in db.execute(positions.select())}
