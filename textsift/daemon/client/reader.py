"""A consumer of partitions that its caller names."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition, errors

from textsift.daemon.client.cluster import PATIENCE_MS, Cluster
from textsift.daemon.client.errors import Unavailable, translated
from textsift.daemon.client.unpacking import UnpackingLimit
from textsift.daemon.records import Partition, Record

log = logging.getLogger(__name__)


def _looked_up(ask: Callable[[list[Any], int], Any], partitions: list[Any], milliseconds: int) -> dict[Any, int]:
    with translated("read offsets"):
        try:
            return ask(partitions, milliseconds)
        except KeyError as error:  # the client leaves such a partition out of its answer, and then looks for it there
            raise Unavailable("cannot read offsets: {}:{} has no leader".format(*error.args[0])) from None


class Reader:
    """Reads committed records from partitions that the caller names. For one thread."""

    def __init__(self, cluster: Cluster, **fixed: Any) -> None:
        self._consumer = cluster.connect(
            "consumer", enable_auto_commit=False, auto_offset_reset="none", isolation_level="read_committed", **fixed
        )
        self._limit = UnpackingLimit(self._consumer)
        self.missed = 0  # offsets that retention deleted before they were read, until the caller clears it

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def partitions(self, topic: str) -> list[Partition]:
        with translated(f"describe {topic}"):
            if not (numbers := self._consumer.partitions_for_topic(topic)):
                raise Unavailable(f"the topic {topic} does not exist")
        return [Partition(topic, number) for number in sorted(numbers)]

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        """The first retained offset, and the end of what is committed."""
        asked = [TopicPartition(*partition) for partition in partitions]
        firsts, ends = (
            _looked_up(ask, asked, 5 * PATIENCE_MS)
            for ask in (self._consumer.beginning_offsets, self._consumer.end_offsets)
        )
        return {Partition(*partition): (firsts[partition], ends[partition]) for partition in asked}

    def poll(self, seconds: float, most: int = 2000, room: int = 8_000_000) -> list[Record]:
        """May block for `seconds`. It stops at `most` records, or with the one that brings their bytes to `room`."""
        self._limit.room = max(room, 1)
        with translated("read from Kafka"):
            try:
                polled = self._consumer.poll(seconds * 1000, most)
            except errors.NoOffsetForPartitionError as error:
                self._consumer.seek_to_beginning(*error.args[0])
                return []
            except errors.OffsetOutOfRangeError as error:
                self._skip_deleted(error.args[0])
                return []
        return [
            Record(ours, r.offset, r.key, r.value, [(name, value or b"") for name, value in r.headers], r.timestamp)
            for partition, records in polled.items()
            for ours in [Partition(*partition)]
            for r in records
        ]

    def _skip_deleted(self, wanted: Mapping[Any, int]) -> None:
        for partition, first in _looked_up(self._consumer.beginning_offsets, list(wanted), PATIENCE_MS).items():
            self.missed += max(first - wanted[partition], 0)
            log.warning("%s:%d has no offset %d any more; reading from %d", *partition, wanted[partition], first)
            self._consumer.seek(partition, first)

    def positions(self) -> dict[Partition, tuple[int, int | None]]:
        """For the partitions that have one, the next offset to be read and the last known end. Never blocks."""
        states = dict(self._consumer._subscription.assignment)
        return {Partition(*p): (position.offset, s.highwater) for p, s in states.items() if (position := s.position)}

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, where it has any. While a transaction is changing one, Kafka is `Unavailable`."""
        asked = [TopicPartition(*partition) for partition in partitions]
        with translated("read the committed offsets"):
            found = self._consumer._coordinator.fetch_committed_offsets(asked, timeout_ms=PATIENCE_MS)
        return {Partition(*partition): at.offset for partition, at in found.items()}

    def commit(self, offsets: Mapping[Partition, int], seconds: float) -> None:
        """Blocks for at most `seconds`."""
        with translated("commit offsets"):
            self._consumer.commit(as_commit(offsets), timeout_ms=seconds * 1000)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=PATIENCE_MS)


def as_commit(offsets: Mapping[Partition, int]) -> dict[Any, Any]:
    return {TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
