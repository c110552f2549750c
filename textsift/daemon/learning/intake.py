"""Reads the feedback topic from where the archive ends, also when that topic is made again, truncated or trimmed."""

import logging
from collections.abc import Collection

from textsift.daemon.learning.session import Session
from textsift.daemon.monitoring import metrics
from textsift.kafka import Consumer
from textsift.messages.records import Offsets, Partition, Record
from textsift.state.archive import Archive
from textsift.state.snapshots import Progress

log = logging.getLogger(__name__)

BATCH = 128


class Intake:
    """Moves two marks: the archive's cursor, and the group's progress, which says what has been dead-lettered.

    They differ only while the archive takes in feedback that an earlier release has read, or that it has lost.
    """

    def __init__(self, consumer: Consumer, topic: str, archive: Archive, group: Progress) -> None:
        self._consumer, self._topic, self._cursor, self._group = consumer, topic, archive.cursor, group
        self._partitions: list[Partition] = []
        self.ends: Offsets = {}
        consumer.partitions(topic)  # so that it knows the topic's id
        cursor = archive.cursor
        cursor.topic_id = cursor.topic_id or group.topic_id or consumer.topic_id(topic)
        cursor.origin = cursor.origin or cursor.topic_id
        if cursor.entries > len(archive.entries):
            log.warning("the state topic has lost feedback; copying again what the feedback topic has of it")
            cursor.offsets = {}

    @property
    def lost(self) -> bool:
        """Whether it must find its place before it reads on."""
        return bool(self._consumer.missed or self._consumer.resets)

    def poll(self) -> list[Record]:
        """May block."""
        return self._consumer.poll(0.1, BATCH)

    def is_new(self, record: Record) -> bool:
        """Whether no learner of this group has read it before."""
        return record.offset >= self._group.offsets.get(record.partition.partition, 0)

    def pass_to(self, partition: int, offset: int) -> None:
        for offsets in (self._cursor.offsets, self._group.offsets):
            offsets[partition] = max(offset, offsets.get(partition, 0))

    def pass_polled(self) -> None:
        """Call it when all that was polled is handled. Transactions leave offsets that are no record."""
        positions = self._consumer.positions()
        metrics.FEEDBACK_LAG.set(sum(max((end or 0) - position, 0) for position, end in positions.values()))
        self.ends |= {p.partition: end for p, (_, end) in positions.items() if end is not None}
        for partition, (position, _) in positions.items():
            self.pass_to(partition.partition, position)

    def find_place(self, sessions: Collection[Session]) -> bool:
        """Returns whether anything had changed."""
        partitions, cursor = self._consumer.partitions(self._topic), self._cursor
        if partitions == self._partitions and not self.lost:
            return False
        topic_id = self._consumer.topic_id(self._topic) or cursor.topic_id
        if cursor.topic_id not in (None, topic_id):
            log.warning("the feedback topic was made again; the models keep what they learned, and read on")
            for number in list(cursor.offsets | self._group.offsets):
                self._go_back(number, 0, sessions)
        else:
            for _, (_, number), offset in self._consumer.resets:
                self._go_back(number, offset, sessions)
        cursor.topic_id = self._group.topic_id = topic_id
        for (_, number), (first, end) in self._consumer.bounds(partitions).items():
            self.ends[number] = end
            if (read := self._group.offsets.get(number, 0)) > end:
                log.warning("feedback partition %d ends before offset %d, so it was made anew", number, read)
                self._go_back(number, first, sessions)
            self._pass_deleted(number, first, sessions)
        self._consumer.assign({partition: cursor.offsets[partition.partition] for partition in partitions})
        self._consumer.resets.clear()
        self._partitions, self._consumer.missed = partitions, 0
        return True

    def _go_back(self, partition: int, offset: int, sessions: Collection[Session]) -> None:
        """The offsets from there on are used anew, so they get positions beyond any that was ever noted."""
        cursor, group = self._cursor, self._group
        if (read := group.offsets.get(partition, 0)) <= offset:
            return
        noted = [marks for s in sessions for marks in (s.progress.offsets, *(skip.end for skip in s.progress.skipped))]
        reached = max([cursor.position(partition, read)[1], *(marks.get(partition, 0) for marks in noted)])
        cursor.shifts[partition] = reached - offset
        cursor.offsets[partition] = group.offsets[partition] = offset
        group.sole_until[partition] = min(group.sole_until.get(partition, 0), offset)

    def _pass_deleted(self, partition: int, first: int, sessions: Collection[Session]) -> None:
        cursor = self._cursor
        copied = cursor.offsets.get(partition, 0)
        cursor.missed += max(first - copied, 0)
        for session in sessions:
            reached = max(cursor.position(partition, copied)[1], session.progress.offsets.get(partition, 0))
            if (missed := cursor.position(partition, first)[1] - reached) > 0:
                message = "retention deleted %d offsets of feedback partition %d before %s learned them"
                log.warning(message, missed, partition, session.name)
                session.progress.missed += missed
                session.events["missed"] += missed
        self.pass_to(partition, first)
