"""Reads the state topic to its end, and notices when it loses records."""

from collections.abc import Callable
from contextlib import closing

from textsift.kafka import Cluster, Consumer
from textsift.kafka.reading import read_to_end
from textsift.state.chunks import Assembly, StateKey
from textsift.state.snapshots import GROUP_PROGRESS, Progress


def read_state(cluster: Cluster, wanted: Callable[[StateKey], bool]) -> Assembly:
    assembly = Assembly(cluster.settings.group, wanted)
    with closing(Consumer(cluster)) as consumer:
        for records in read_to_end(consumer, cluster.settings.state):
            assembly.add(records)
    return assembly


def unread_feedback(cluster: Cluster) -> int:
    """How many offsets of the feedback topic lie past the progress that the state topic holds."""
    stored = read_state(cluster, GROUP_PROGRESS.__eq__).whole if cluster.settings.state in cluster.topics() else {}
    read = Progress.model_validate_json(stored.get(GROUP_PROGRESS, b"{}")).offsets
    with closing(Consumer(cluster)) as consumer:
        bounds = consumer.bounds(consumer.partitions(cluster.settings.feedback))
    return sum(max(end - max(first, read.get(p.partition, 0)), 0) for p, (first, end) in bounds.items())


class StateWatch:
    """Compaction keeps each key's newest record. Retention does not, and nor does deleting the topic."""

    def __init__(self, cluster: Cluster) -> None:
        self._consumer, self._topic = Consumer(cluster), cluster.settings.state
        self._id: str | None = None
        self._safe_from = self._end = -1  # no record that is still needed lies before the first of these

    def lost_records(self) -> bool:
        """Since the last call. If so, the caller must write every key again."""
        partition = self._consumer.partitions(self._topic)[0]
        (first, end), id = self._consumer.bounds([partition])[partition], self._consumer.topic_id(self._topic)
        lost = self._end >= 0 and (first > self._safe_from or end < self._end or id != self._id)
        if lost or self._end < 0:
            self._safe_from = end if lost else first
        self._id, self._end = id, end
        return lost

    def close(self) -> None:
        self._consumer.close()
