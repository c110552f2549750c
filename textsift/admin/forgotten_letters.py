"""The dead letters that were forgotten. Their topic cannot lose one record, so they are passed over."""

from collections.abc import Iterable
from contextlib import closing

from pydantic import BaseModel

from textsift.config.settings import RetentionSettings
from textsift.daemon.topics import state_plan
from textsift.kafka import Cluster, Consumer, Producer
from textsift.messages.records import Partition, Record
from textsift.state.chunks import StateKey, in_chunks, keyed
from textsift.state.reading import read_state

_PREFIX = "forgotten-letter."


class _Stored(BaseModel):
    topic_id: str | None


class ForgottenLetters:
    """Each has a key of its own, so that two runs at once lose nothing."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, kafka = cluster, cluster.settings
        with closing(Consumer(cluster)) as consumer:
            consumer.partitions(kafka.dead_letters)
            self._note = _Stored(topic_id=consumer.topic_id(kafka.dead_letters)).model_dump_json().encode()
        readable = (
            "READ" in cluster.rights([kafka.state]).get(kafka.state, ["READ"]) and kafka.state in cluster.topics()
        )
        self._stored = read_state(cluster, lambda key: key.name.startswith(_PREFIX)).whole if readable else {}

    def __contains__(self, record: Record) -> bool:
        return self._stored.get(_key(record.partition, record.offset)) == self._note

    def add(self, letters: Iterable[tuple[Partition, int]]) -> None:
        kafka, (value,) = self._cluster.settings, in_chunks(self._note)
        self._cluster.ensure_topics({kafka.state: state_plan(RetentionSettings())})
        with closing(Producer(self._cluster)) as producer:
            producer.write([keyed(kafka.state, kafka.group, _key(*at), 0, value) for at in letters], patience=60)


def _key(partition: Partition, offset: int) -> StateKey:
    return StateKey("", "", f"{_PREFIX}{partition.partition}.{offset}")
