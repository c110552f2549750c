"""Fetches posts from their input topics, by the `source` in their verdicts."""

import time
from collections import defaultdict
from collections.abc import Collection

from textsift.kafka import Cluster, Consumer, Unavailable
from textsift.messages.records import Partition, Record

Place = tuple[Partition, int]

_PATIENCE_SECONDS = 30
_MOST_BYTES = 16_000_000
_GAP = 2000  # offsets, beyond which it is cheaper to jump than to read on


class TooMuch(Exception):
    """Ask for fewer posts at a time."""


class Sources:
    """For one thread."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # The broker must not hold a fetch at the log's end, since the next jump has to wait for its answer.
        self._consumer = Consumer(cluster, fetch_max_wait_ms=10)
        self._topics: dict[str, int] = {}

    def fetch(self, places: Collection[Place]) -> dict[Place, Record]:
        """Leaves out those that Kafka no longer has. Raises `Unavailable` rather than leave out any other."""
        wanted, found, size = self._retained(places), dict[Place, Record](), 0
        moved = time.monotonic()
        while wanted:
            self._aim({partition: offsets[-1] for partition, offsets in wanted.items()})
            for record in self._consumer.poll(
                0.05, most=sum(offsets[0] - offsets[-1] + 1 for offsets in wanted.values())
            ):
                if (place := (record.partition, record.offset)) in places and place not in found:
                    found[place], size = record, size + record.size
            if size > _MOST_BYTES and len(places) > 1:
                raise TooMuch
            for partition, (position, _) in self._consumer.positions().items():
                while wanted.get(partition) and wanted[partition][-1] < position:
                    wanted[partition].pop()
                    moved = time.monotonic()
            wanted = {partition: offsets for partition, offsets in wanted.items() if offsets}
            if time.monotonic() - moved > _PATIENCE_SECONDS:
                raise Unavailable("cannot fetch the posts of verdicts: the broker sends nothing")
        return found

    def _retained(self, places: Collection[Place]) -> dict[Partition, list[int]]:
        """Each partition's offsets, highest first."""
        asked = defaultdict(list)
        for partition, offset in places:
            asked[partition].append(offset)
        if any(number >= self._topics.get(topic, 0) for topic, number in asked):
            self._topics = self._cluster.topics()
        present = [partition for partition in asked if partition.partition < self._topics.get(partition.topic, 0)]
        bounds = self._consumer.bounds(present) if present else {}
        kept = {
            p: sorted((o for o in asked[p] if first <= o < end), reverse=True) for p, (first, end) in bounds.items()
        }
        return {partition: offsets for partition, offsets in kept.items() if offsets}

    def _aim(self, nexts: dict[Partition, int]) -> None:
        """A seek drops what the client has fetched ahead, so there is none while it is on its way."""
        positions = {partition: position for partition, (position, _) in self._consumer.positions().items()}
        if positions.keys() != nexts.keys() or any(not 0 <= nexts[p] - positions[p] <= _GAP for p in nexts):
            self._consumer.assign(nexts)

    def close(self) -> None:
        self._consumer.close()
