"""Reads the dead letters, and sends their originals again."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from textsift.admin.bookmark import Bookmark
from textsift.admin.forgotten_letters import ForgottenLetters
from textsift.errors import UsageError
from textsift.kafka import Cluster, Consumer, Producer, Refused, TooLarge
from textsift.kafka.reading import read_to_end
from textsift.messages.records import Outgoing, Partition, Record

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
        self._forgotten = ForgottenLetters(cluster)

    def _chosen(self, records: list[Record]) -> list[Letter]:
        return [
            letter
            for letter in map(Letter, records)
            if letter.record not in self._forgotten
            and self._reason in (None, letter.note("reason"))
            and self._topic in (None, letter.note("source").split(":")[0])
        ]

    def __iter__(self) -> Iterator[Letter]:
        with closing(Consumer(self._cluster)) as consumer:
            for records in read_to_end(consumer, self._name):
                yield from self._chosen(records)

    def replay(self, again: bool, dry_run: bool) -> tuple[Counter[str], int]:
        """Returns how many went to each topic, and how many could not be sent. The log names each of those."""
        name = f"replay.{self._reason or ''}.{self._topic or ''}"
        sent: Counter[str] = Counter()
        unsent = 0
        with (
            closing(Consumer(self._cluster, group_id=f"{self._cluster.settings.group}.{name}")) as consumer,
            closing(Producer(self._cluster)) as producer,
        ):
            bounds, bookmark = consumer.bounds(consumer.partitions(self._name)), Bookmark(self._cluster, consumer, name)
            if not dry_run:
                bookmark.prepare()
            for polled in read_to_end(consumer, self._name, {} if again else bookmark.offsets):
                # A post that fails again comes back here, and must wait for the next replay.
                records = [record for record in polled if record.offset < bounds[record.partition][1]]
                letters = self._chosen(records)
                messages = [(letter, message) for letter in letters if (message := self._original(letter))]
                written = [message for _, message in messages] if dry_run else list(self._send(messages))
                unsent += len(letters) - len(written)
                sent.update(message.topic for message in written)
                if records and not dry_run:
                    bookmark.move({record.partition: record.offset + 1 for record in records}, producer)
        return sent, unsent

    def _send(self, messages: Sequence[tuple[Letter, Outgoing]]) -> Iterator[Outgoing]:
        """In order. A large one goes alone and compressed, as it may have come, so that it cannot block the rest."""
        topics = {message.topic for _, message in messages}
        limit = min(self._cluster.size_limits(topics).values()) if topics else 0
        for large, pairs in groupby(messages, lambda pair: pair[1].size > limit // 2):
            run = list(pairs)
            if not large and self._write([message for _, message in run], limit=limit) is None:
                yield from (message for _, message in run)
                continue
            for letter, message in run:  # after a refusal, this may repeat some of the run
                if refusal := self._write([message], compression_type="gzip", max_request_size=2 * message.size):
                    log.warning("the dead letter at %s is passed over: %s", letter.record.place, refusal)
                else:
                    yield message

    def _write(self, messages: Sequence[Outgoing], **options: Any) -> Refused | TooLarge | None:
        try:
            with closing(Producer(self._cluster, **options)) as producer:
                producer.write(messages, patience=60)
        except (Refused, TooLarge) as refusal:
            return refusal
        return None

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
        with closing(Consumer(self._cluster)) as consumer:
            for records in read_to_end(consumer, partition.topic, {partition: offset}, only=partition):
                if records:
                    return records[0] if records[0].offset == offset else None
        return None
