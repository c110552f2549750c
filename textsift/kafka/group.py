"""A consumer in a group."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from textsift.kafka.cluster import Cluster
from textsift.kafka.consumer import Consumer
from textsift.kafka.errors import translated
from textsift.kafka.provenance import Provenance
from textsift.messages.records import Partition


class Generation(NamedTuple):
    """What a transaction shows to prove that its partitions were this member's, and which topics they were of."""

    group: Any
    provenance: Provenance


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may only take notes."""

    def __init__(self, assignor: Any) -> None:
        self._assignor = assignor
        self.changes: deque[tuple[str, list[Partition]]] = deque()

    def _note(self, change: str, partitions: Iterable[Any]) -> None:
        self.changes.append((change, sorted(Partition(*partition) for partition in partitions)))

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._note("assigned", assigned)

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._note("revoked", revoked)

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        self._assignor.member_assignment = None  # or it goes on claiming them
        self._note("lost", lost)


class GroupConsumer(Consumer):
    """Reads the partitions that its consumer group gives it."""

    def __init__(self, cluster: Cluster, group: str, topics: Collection[str], **fixed: Any) -> None:
        assignor = CooperativeStickyAssignor()
        super().__init__(cluster, group_id=group, partition_assignment_strategy=[assignor], **fixed)
        self._listener = _Listener(assignor)
        self._consumer.subscribe(list(topics), listener=self._listener)
        self._coordinator = self._consumer._coordinator

    @property
    def rejoining(self) -> bool:
        if self._coordinator.rejoining:  # or the client forgets a join that new metadata began, and hangs in it
            self._coordinator.request_rejoin()
        return bool(self._coordinator.need_rejoin())

    def rejoin(self, seconds: float) -> None:
        """Works on joining the group. Between calls the answer may be missed and the join repeated, so wait long."""
        with translated("join the consumer group"):
            self._coordinator.poll(seconds * 1000)

    def changes(self) -> Iterator[tuple[str, list[Partition]]]:
        """What was `assigned`, `revoked` or `lost` since the last call, in order."""
        while self._listener.changes:
            yield self._listener.changes.popleft()

    def assignment(self) -> set[Partition]:
        return {Partition(*partition) for partition in self._consumer.assignment()}

    def has_only_a_part(self) -> bool:
        known = self._consumer._cluster.partitions_for_topic
        return len(self.assignment()) < sum(len(known(topic) or ()) for topic in self._consumer.subscription())

    def generation(self) -> Generation:
        return Generation(self._consumer.group_metadata(), self._provenance.copy())

    def missing_topics(self, refresh: bool) -> list[str]:
        metadata = self._consumer._cluster
        missing = [topic for topic in self._consumer.subscription() if not metadata.partitions_for_topic(topic)]
        if missing and refresh:
            metadata.request_update()
        return sorted(missing)

    @property
    def connected(self) -> bool:
        return not self._coordinator.coordinator_unknown()

    def hold(self, paused: bool, also: Collection[Partition] = ()) -> None:
        """Pauses every partition, or resumes all but those in `also`. Polling must go on, to stay in the group."""
        wanted = {partition for partition in self._consumer.assignment() if paused or partition in also}
        self._consumer.pause(*wanted - self._consumer.paused())
        self._consumer.resume(*self._consumer.paused() - wanted)

    def seek(self, partition: Partition, offset: int) -> None:
        """Does nothing for a partition that the group has taken away."""
        if partition in self._consumer.assignment():
            self._consumer.seek(TopicPartition(*partition), offset)

    def rewind(self) -> None:
        """Goes back to the group's committed offsets."""
        assigned = self.assignment()
        committed = self._commits(assigned)
        for partition in assigned:
            if partition in committed:
                self._consumer._subscription.seek(TopicPartition(*partition), committed[partition])
            else:
                self._consumer.seek_to_beginning(TopicPartition(*partition))
