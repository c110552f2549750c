"""How far a replay of the dead letters got. It is kept in the state topic, since a group's offsets expire in a week."""

import logging

from pydantic import BaseModel

from textsift.config.settings import RetentionSettings
from textsift.daemon.topics import state_plan
from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Consumer, Producer
from textsift.messages.records import Partition
from textsift.state.chunks import StateKey, in_chunks, keyed
from textsift.state.reading import read_state

log = logging.getLogger(__name__)

_RIGHTS = frozenset({"READ", "WRITE"})
_FORGETFUL = "%s; this replay is remembered only until its group's offsets expire"


class _Stored(BaseModel):
    topic_id: str | None = None
    offsets: dict[int, int] = {}


class Bookmark:
    """The reader's group holds the offsets too, for a user who has no right to the state topic."""

    def __init__(self, cluster: Cluster, consumer: Consumer, name: str) -> None:
        self._cluster, self._consumer, self._key = cluster, consumer, StateKey("", "", name)
        kafka = cluster.settings
        self._allowed = _RIGHTS.issubset(cluster.rights([kafka.state]).get(kafka.state, _RIGHTS))
        self._has_topic = self._allowed and kafka.state in cluster.topics()
        partitions = consumer.partitions(kafka.dead_letters)
        self._topic_id = consumer.topic_id(kafka.dead_letters)
        whole = read_state(cluster, self._key.__eq__).whole if self._has_topic else {}
        stored = _Stored.model_validate_json(whole.get(self._key, b"{}"))
        kept, committed = stored.offsets if stored.topic_id == self._topic_id else {}, consumer.committed(partitions)
        self.offsets = {p: max(kept.get(p.partition, 0), committed.get(p, 0)) for p in partitions}

    def prepare(self) -> None:
        """Call it before `move`. It creates the state topic, if that is missing and may be created."""
        if not self._allowed:
            log.warning(_FORGETFUL, "this user may not read and write the state topic")
        elif not self._has_topic:
            try:
                self._cluster.ensure_topics({self._cluster.settings.state: state_plan(RetentionSettings())})
                self._has_topic = True
            except TextsiftError as error:
                log.warning(_FORGETFUL, error)

    def move(self, offsets: dict[Partition, int], producer: Producer) -> None:
        self.offsets |= {partition: max(offset, self.offsets[partition]) for partition, offset in offsets.items()}
        self._consumer.commit(self.offsets, 30)
        if self._has_topic:
            kafka = self._cluster.settings
            stored = _Stored(topic_id=self._topic_id, offsets={p.partition: end for p, end in self.offsets.items()})
            chunks = enumerate(in_chunks(stored.model_dump_json().encode()))
            producer.write([keyed(kafka.state, kafka.group, self._key, *chunk) for chunk in chunks], patience=60)
