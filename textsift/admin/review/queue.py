"""The verdicts that are yet to be reviewed. The place is kept in the state topic, where it never expires."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from urllib.parse import quote

from pydantic import BaseModel

from textsift.admin.review.case import Case
from textsift.decision.review import Reviewed
from textsift.errors import UsageError
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.reading import read_to_end
from textsift.messages.records import Offsets, Partition, Record
from textsift.state.chunks import StateKey, in_chunks, keyed
from textsift.state.reading import read_state

WINDOW = 1000  # verdicts that are read ahead, and among which the least certain come first


class _Place(BaseModel):
    topic_id: str | None = None
    offsets: Offsets = {}  # all before these are done
    ahead: set[tuple[int, int]] = set()  # the partition and offset of each later one that is done


class ReviewQueue:
    """Gives each verdict until it is marked as done, in this run or in any later one under the same name.

    queue = ReviewQueue(cluster, "verdicts", "sam", {"spam": Reviewed(["ham", "spam"], many=False)})
    for case in queue.cases(uncertain_first=True):
        queue.done(case)
    """

    def __init__(self, cluster: Cluster, topic: str, name: str, models: Mapping[str, Reviewed]) -> None:
        if topic not in cluster.topics():
            raise UsageError(f"there is no topic {topic}")
        self._cluster, self._topic, self._models = cluster, topic, models
        self._key = StateKey("", "", f"review.{topic}:{quote(name, safe='')}")
        with closing(Consumer(cluster)) as consumer:
            bounds, topic_id = consumer.bounds(consumer.partitions(topic)), consumer.topic_id(topic)
        place = _Place.model_validate_json(read_state(cluster, self._key.__eq__).whole.get(self._key, b"{}"))
        fits = all(place.offsets.get(p.partition, 0) <= end for p, (_, end) in bounds.items())
        self._place = place if place.topic_id == topic_id and fits else _Place(topic_id=topic_id)
        self._open: set[tuple[int, int]] = set()  # read, and not done
        self._read = dict(self._place.offsets)
        self.passed_over = 0  # records that are no verdict with a text and a result to review

    def start_again(self) -> None:
        self._place, self._read = _Place(topic_id=self._place.topic_id), {}

    @property
    def waiting(self) -> int:
        """Among those that are read ahead."""
        return len(self._open)

    def cases(self, uncertain_first: bool = False) -> Iterator[Case]:
        """Until the topic has no more."""
        while window := self._window():
            yield from sorted(window, key=lambda case: case.certainty if uncertain_first else case.record.timestamp)

    def _window(self) -> list[Case]:
        window: list[Case] = []
        starts = {Partition(self._topic, number): offset for number, offset in self._read.items()}
        with closing(Consumer(self._cluster)) as consumer:
            for record in (record for records in read_to_end(consumer, self._topic, starts) for record in records):
                self._read[record.partition.partition] = record.offset + 1
                if _place_of(record) in self._place.ahead:
                    continue
                if (case := Case.of(record, self._models)) is None:
                    self.passed_over += 1
                    continue
                window.append(case)
                self._open.add(_place_of(record))
                if len(window) == WINDOW:
                    break
        return window

    def done(self, case: Case) -> None:
        """Call it after the feedback is sent, so that a failure shows the post again and loses nothing."""
        self._open.discard(_place_of(case.record))
        place, kafka = self._place, self._cluster.settings
        place.offsets = {n: min([at for m, at in self._open if m == n], default=end) for n, end in self._read.items()}
        place.ahead = {(n, at) for n, at in {*place.ahead, _place_of(case.record)} if at >= place.offsets.get(n, 0)}
        chunks = enumerate(in_chunks(place.model_dump_json().encode()))
        with closing(Producer(self._cluster)) as producer:
            producer.write([keyed(kafka.state, kafka.group, self._key, *chunk) for chunk in chunks], patience=60)


def _place_of(record: Record) -> tuple[int, int]:
    return record.partition.partition, record.offset
