"""Reads the dead letters, and sends their originals again."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from textsift.daemon.client import Cluster, Reader, Writer
from textsift.daemon.reading import read_to_end
from textsift.daemon.records import Outgoing, Partition, Record
from textsift.errors import UsageError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Letter:
    record: Record

    def note(self, name: str) -> str:
        return dict(self.record.headers).get(f"textsift.{name}", b"").decode(errors="replace")

    @property
    def source(self) -> tuple[Partition, int] | None:
        topic, *numbers = self.note("source").split(":")
        if len(numbers) != 2 or not all(number.isdecimal() for number in numbers):
            return None
        return Partition(topic, int(numbers[0])), int(numbers[1])


class DeadLetters:
    def __init__(self, cluster: Cluster, reason: str | None, topic: str | None) -> None:
        """Only those with this reason and from this topic, where these are given."""
        self._cluster, self._reason, self._topic = cluster, reason, topic
        self._name, self._topics = cluster.settings.dead_letters, cluster.topics()
        if self._name not in self._topics:
            raise UsageError(f"there is no topic {self._name}: no worker has run yet, or it has another --config")

    def _chosen(self, records: list[Record]) -> list[Letter]:
        return [
            letter
            for letter in map(Letter, records)
            if self._reason in (None, letter.note("reason"))
            and self._topic in (None, letter.note("source").split(":")[0])
        ]

    def __iter__(self) -> Iterator[Letter]:
        with closing(Reader(self._cluster)) as reader:
            for records in read_to_end(reader, self._name):
                yield from self._chosen(records)

    def replay(self, again: bool, dry_run: bool) -> tuple[Counter[str], int]:
        """Returns how many went to each topic, and how many originals are no longer to be had."""
        group = f"{self._cluster.settings.group}.replay.{self._reason or ''}.{self._topic or ''}"
        sent: Counter[str] = Counter()
        gone = 0
        with closing(Reader(self._cluster, group_id=group)) as reader, closing(Writer(self._cluster)) as writer:
            bounds = reader.bounds(reader.partitions(self._name))
            for polled in read_to_end(reader, self._name, {} if again else reader.committed(bounds)):
                # A post that fails again comes back here, and must wait for the next replay.
                records = [record for record in polled if record.offset < bounds[record.partition][1]]
                originals = [self._original(letter) for letter in self._chosen(records)]
                messages = [message for message in originals if message]
                gone += len(originals) - len(messages)
                sent.update(message.topic for message in messages)
                if records and not dry_run:
                    writer.write(messages, patience=60)
                    reader.commit({record.partition: record.offset + 1 for record in records}, 30)
        return sent, gone

    def _original(self, letter: Letter) -> Outgoing | None:
        source, record = letter.source, None
        if source and source[0].topic in self._topics:
            record = self._fetch(*source) if letter.note("shortened") else letter.record
        if not (source and record):
            log.warning("the original of the dead letter at %s is gone", letter.record.place)
            return None
        headers = [header for header in record.headers if not header[0].startswith("textsift.")]
        return Outgoing(source[0].topic, record.key, record.value, headers, source[0].partition)

    def _fetch(self, partition: Partition, offset: int) -> Record | None:
        with closing(Reader(self._cluster)) as reader:
            for records in read_to_end(reader, partition.topic, {partition: offset}, only=partition):
                if records:
                    return records[0] if records[0].offset == offset else None
        return None
