"""Kafka's records as plain values, so that only one package knows the client."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from typing_extensions import TypedDict

Headers = Sequence[tuple[str, bytes]]
Offsets = dict[int, int]  # for each partition of one topic, the next offset to read

_FRAMING = 128  # bytes that Kafka puts around a lone record, rounded up


class Partition(NamedTuple):
    topic: str
    partition: int


class Source(TypedDict):
    """Where the post stands in Kafka."""

    topic: str
    partition: int
    offset: int


def source_of(place: str) -> Source:
    """From a record's `place`."""
    topic, partition, offset = place.split(":")
    return Source(topic=topic, partition=int(partition), offset=int(offset))


def wire_size(key: bytes | None, value: bytes | None, headers: Headers) -> int:
    """At least what a record counts for against a topic's size limit."""
    size = _FRAMING + len(key or b"") + len(value or b"")
    return size + sum(len(name.encode()) + len(content) + 10 for name, content in headers) if headers else size


# These are made for every post, and a frozen dataclass takes four times as long to make. Never change one.
@dataclass(slots=True)
class Record:
    partition: Partition
    offset: int
    key: bytes | None = None
    value: bytes | None = None
    headers: Headers = ()
    timestamp: int = -1  # in milliseconds

    @property
    def place(self) -> str:
        return f"{self.partition.topic}:{self.partition.partition}:{self.offset}"

    @property
    def size(self) -> int:
        return wire_size(self.key, self.value, self.headers)


@dataclass(slots=True)
class Outgoing:
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    lane: int = 0  # records with no key that share a lane stay in order

    @property
    def size(self) -> int:
        return wire_size(self.key, self.value, self.headers)
