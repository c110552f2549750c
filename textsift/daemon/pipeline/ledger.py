"""Which records are waiting, which are being worked on, and which offsets may be committed. Pure bookkeeping."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, count
from typing import NamedTuple

from textsift.messages.dead_letters import TryLater
from textsift.messages.records import Partition, Record

_BYTES_A_TOKEN = 4
_OVERHEAD = 400  # what a record costs in memory besides its bytes


@dataclass(frozen=True, eq=False)
class Window:
    records: list[Record]
    ends: dict[Partition, int]  # the offsets to commit after it
    leases: Mapping[Partition, int]
    size: int


class Postponed(NamedTuple):
    """A partition is to be read again from `offset`, once the record there can be decoded."""

    offset: int
    until: TryLater


def _budgeted(record: Record) -> int:
    return len(record.value or b"") + 1


class Ledger:
    """Windows are taken and finished first in, first out.

    The worker holds each partition under a lease. Losing the partition, or rewinding it, ends the lease, and with it
    the right to publish or commit anything that was read under it.
    """

    def __init__(self) -> None:
        self.size = 0  # bytes that are waiting or in an open window
        self.acknowledged: dict[Partition, int] = {}  # every record before this offset has its outcome in Kafka
        self._leases: dict[Partition, int] = {}
        self._first: dict[Partition, int] = {}  # the offset at which each lease began
        self._numbers = count()
        self._waiting: deque[Record] = deque()
        self._open: deque[Window] = deque()
        self._read: dict[Partition, int] = {}  # the offset after all that was added
        self._passed: dict[Partition, int] = {}  # moves with no record, for the next window to carry
        self.postponed: dict[Partition, Postponed] = {}

    @property
    def waiting(self) -> bool:
        return bool(self._waiting or self._passed)

    @property
    def open_windows(self) -> int:
        return len(self._open)

    def first_unfinished(self, partition: Partition, otherwise: int) -> int:
        return self.acknowledged.get(partition, self._first.get(partition, otherwise))

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.partition in self.postponed:
                continue
            self._lease(record.partition, record.offset)
            self._waiting.append(record)
            self._read[record.partition] = record.offset + 1
            self.size += record.size + _OVERHEAD

    def pass_to(self, partition: Partition, position: int) -> None:
        """Notes that the consumer moved on with no record, as over a transaction's marker, so that lag can reach 0."""
        if (
            not self._waiting
            and partition not in self.postponed
            and position > self._read.setdefault(partition, position)
        ):
            self._lease(partition, position)
            self._read[partition] = self._passed[partition] = position

    def _lease(self, partition: Partition, offset: int) -> None:
        if partition not in self._leases:
            self._first[partition] = offset
            self._leases[partition] = next(self._numbers)

    def fills(self, tokens: int) -> bool:
        """Whether enough is waiting for a whole window of that budget."""
        return any(size >= tokens * _BYTES_A_TOKEN for size in accumulate(map(_budgeted, self._waiting)))

    def take(self, tokens: int) -> Window:
        """The next window: all that is waiting, as far as it fits the budget. A larger record goes alone."""
        records: list[Record] = []
        ends, self._passed = self._passed, {}
        room, size = tokens * _BYTES_A_TOKEN, 0
        while self._waiting and ((room := room - _budgeted(self._waiting[0])) >= 0 or not records):
            records.append(record := self._waiting.popleft())
            ends[record.partition] = record.offset + 1
            size += record.size + _OVERHEAD
        window = Window(records, ends, {partition: self._leases[partition] for partition in ends}, size)
        self._open.append(window)
        return window

    def postpone(self, window: Window, partition: Partition, postponed: Postponed) -> None:
        """Ends the newest window early for one partition, and forgets that partition's later records.

        It takes none of them until the caller has gone back to the offset, and removed it from `postponed`.
        """
        if partition in self.live_ends(window):
            window.ends[partition] = self._read[partition] = postponed.offset
            self.postponed[partition] = postponed
            self._passed.pop(partition, None)
            self._drop_waiting({partition})

    def live_ends(self, window: Window) -> dict[Partition, int]:
        """The window's ends, for the partitions that are still held under the same lease."""
        return {p: end for p, end in window.ends.items() if self._leases.get(p) == window.leases[p]}

    def finish(self, window: Window) -> None:
        """Every outcome of the window's live partitions is acknowledged."""
        if self._open.popleft() is not window:
            raise RuntimeError("windows must finish in the order they were taken")
        self.acknowledged.update(self.live_ends(window))
        self.size -= window.size

    def release(self, partitions: Collection[Partition] | None = None) -> None:
        """Ends the leases of these partitions, or of all. Their unfinished records must be read again."""
        gone = set(self._leases | self._read if partitions is None else partitions)
        for table in (self._leases, self._first, self._read, self._passed, self.acknowledged, self.postponed):
            for partition in gone:
                table.pop(partition, None)
        self._drop_waiting(gone)

    def _drop_waiting(self, gone: Collection[Partition]) -> None:
        self.size -= sum(record.size + _OVERHEAD for record in self._waiting if record.partition in gone)
        self._waiting = deque(record for record in self._waiting if record.partition not in gone)
