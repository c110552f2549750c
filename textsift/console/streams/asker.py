"""Asks the workers for the deciding words of the cases that come next, since the console runs no model."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from textsift.console.cases import marks
from textsift.console.desk import Desk
from textsift.decision.inquiry import Inquiry
from textsift.errors import Halt, UsageError
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.cluster import TopicPlan
from textsift.messages.records import Outgoing

log = logging.getLogger(__name__)

_PLAN = TopicPlan(1, preferred={"retention.ms": "3600000"})
_LOOK_SECONDS = 0.3
_AGAIN_SECONDS = 60  # until a question with no answer is asked again
_REFUSED_SECONDS = 600
_PATIENCE_SECONDS = 10


class Asker:
    """For one thread. Nothing depends on an answer: a case without one has fewer marks."""

    def __init__(self, cluster: Cluster, desk: Desk, pause: Callable[[float], object]) -> None:
        self._cluster, self._desk, self._pause, self._topic = cluster, desk, pause, desk.settings.reasons
        self._asked: dict[int, float] = {}  # by post
        self._clients: tuple[Consumer, Producer] | None = None
        self._stack = ExitStack()

    def step(self) -> None:
        try:
            consumer, producer = self._clients = self._clients or self._connect()
            self._ask(producer)
            records = consumer.poll(_LOOK_SECONDS)
        except (UsageError, Halt) as error:
            log.warning("cases lack the models' deciding words until %s can be used: %s", self._topic, error)
            self.close()
            self._pause(_REFUSED_SECONDS)
            return
        read = (Inquiry.read(record, self._cluster.settings.group) for record in records)
        if answers := [inquiry for inquiry in read if inquiry and inquiry.spans is not None]:
            with self._desk.database.writing() as db:
                for answer in answers:
                    marks.store(db, answer)
        elif records:  # its own questions
            self._pause(_LOOK_SECONDS / 3)

    def _connect(self) -> tuple[Consumer, Producer]:
        self._cluster.ensure_topics({self._topic: _PLAN})
        consumer = self._stack.enter_context(closing(Consumer(self._cluster)))
        consumer.assign({p: end for p, (_, end) in consumer.bounds(consumer.partitions(self._topic)).items()})
        return consumer, self._stack.enter_context(closing(Producer(self._cluster)))

    def _ask(self, producer: Producer) -> None:
        now, opened = time.monotonic(), self._desk.unmarked
        self._asked = {id: at for id, at in self._asked.items() if now - at < _AGAIN_SECONDS}
        with self._desk.database.reading() as db:
            wanted = [opened.popleft() for _ in range(len(opened))] + marks.upcoming(db, self._desk.now())
            new = dict.fromkeys((id for id in wanted if id not in self._asked), now)
            questions = marks.questions(db, new, self._cluster.settings.group) if new else []
        if questions:
            records = [Outgoing(self._topic, None, question.model_dump_json().encode()) for question in questions]
            producer.write(records, patience=_PATIENCE_SECONDS)
        self._asked |= new

    def close(self) -> None:
        self._clients = None
        self._stack.close()
