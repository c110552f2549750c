"""Answers the console's questions on the words behind a verdict, so that only the cases at hand cost that time."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice

from textsift.config.settings import Settings
from textsift.daemon.monitoring import metrics
from textsift.decision.inquiry import Inquiry, Spans
from textsift.errors import TextsiftError, described
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.sources import Place, Sources, TooMuch
from textsift.messages.dead_letters import Rejected, TryLater
from textsift.messages.formats.decoders import Decoder, decoders_for
from textsift.messages.posts import Skipped, read_record
from textsift.messages.records import Outgoing, Record
from textsift.models.engine import Engine
from textsift.serving.explaining import Labelled, deciding_words
from textsift.serving.inference import InferenceQueue
from textsift.serving.registry import ModelRegistry

log = logging.getLogger(__name__)

LANE = "reasons"
_BUSY_SHARE = 0.018  # of its time, the most that a worker gives to this while posts wait
_BATCH = 8
_MOST_OPEN = 500  # questions; beyond that the oldest are dropped, and the console asks again
_LONGEST_REST = 30.0  # seconds between two looks for the topic
_PATIENCE_SECONDS = 5.0


class Explainer:
    """Answers for the partitions that `stream` reads. The console makes the topic, whose faults stop no worker."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        registry: ModelRegistry,
        queue: InferenceQueue,
        stream: Consumer,
        stopping: threading.Event,
    ) -> None:
        self._settings, self._cluster, self._registry, self._queue = settings, cluster, registry, queue
        self._stream, self._stopping, self._topic = stream, stopping, settings.console.reasons
        self._routes = {route.input: route for route in settings.routes}
        self._model_seconds = 0.0

    def run(self) -> None:
        """Until the worker stops. It blocks, so give it a thread."""
        rest, told = 0.5, ""
        while not self._stopping.wait(rest):
            rest = min(2 * rest, _LONGEST_REST)
            present = False
            try:
                if present := self._topic in self._cluster.topics():
                    self._serve()
            except Exception as error:
                cause = str(error) if isinstance(error, TextsiftError) else described(error)
                if present and cause != told and not self._stopping.is_set():
                    log.warning("the console gets no deciding words for now: %s", told := cause)

    def _serve(self) -> None:
        with ExitStack() as stack:
            consumer = stack.enter_context(closing(Consumer(self._cluster)))
            sources = stack.enter_context(closing(Sources(self._cluster)))
            producer = stack.enter_context(closing(Producer(self._cluster)))
            decoders = stack.enter_context(decoders_for(self._settings.routes, self._settings.registry))
            bounds = consumer.bounds(consumer.partitions(self._topic))
            consumer.assign({partition: max(first, end - _MOST_OPEN) for partition, (first, end) in bounds.items()})
            unanswered: dict[Place, Inquiry] = {}
            batch: list[Inquiry] = []
            while not self._stopping.is_set():
                began, self._model_seconds = time.thread_time(), 0.0
                self._note(consumer.poll(0 if batch else 0.5), unanswered)
                own = self._stream.positions()
                newest = reversed(unanswered.values())  # the case of an old question may be decided by now
                if batch := list(islice((question for question in newest if question.place[0] in own), _BATCH)):
                    answers = self._answers(batch, sources, decoders)
                    producer.write(answers, patience=_PATIENCE_SECONDS)
                    for question in batch:
                        del unanswered[question.place]
                    spent = time.thread_time() - began + self._model_seconds
                    metrics.STAGE_SECONDS.labels("explain").observe(spent)
                    self._give_way(spent / _BUSY_SHARE)

    def _note(self, records: Sequence[Record], unanswered: dict[Place, Inquiry]) -> None:
        for inquiry in filter(None, (Inquiry.read(record, self._settings.kafka.group) for record in records)):
            if inquiry.spans is None:
                unanswered[inquiry.place] = inquiry
            else:
                unanswered.pop(inquiry.place, None)
        for place in list(unanswered)[:-_MOST_OPEN]:
            del unanswered[place]

    def _answers(
        self, questions: Sequence[Inquiry], sources: Sources, decoders: Mapping[str, Decoder]
    ) -> list[Outgoing]:
        """A post that is gone, or whose bundle is no longer served, gets an answer with no words."""
        try:
            records = sources.fetch({question.place for question in questions})
        except TooMuch:
            return [answer for question in questions for answer in self._answers([question], sources, decoders)]
        engine, posts = self._registry.served.engine, {}
        for question in (question for question in questions if question.place in records):
            route = self._routes[question.topic]
            with suppress(Rejected, Skipped, TryLater):
                text = read_record(records[question.place], decoders[route.format], route, list(engine.bundles)).text
                if len(text) == question.length:
                    posts[question.place] = Labelled(text, _served_labels(question, engine))

        def work(some: Sequence[Labelled]) -> list[Spans]:
            began = time.perf_counter()
            try:
                return deciding_words(engine, some)
            finally:
                self._model_seconds += time.perf_counter() - began

        future = self._queue.submit(LANE, engine, work, list(posts.values()), [post.text for post in posts.values()])
        found = {place: spans for place, spans in zip(posts, future.result(), strict=True) if isinstance(spans, dict)}
        answers = (question.model_copy(update={"spans": found.get(question.place, {})}) for question in questions)
        return [Outgoing(self._topic, None, answer.model_dump_json().encode()) for answer in answers]

    def _give_way(self, seconds: float) -> None:
        """Rests so long, or until no post waits."""
        until = time.monotonic() + seconds
        while time.monotonic() < until and self._posts_wait() and not self._stopping.wait(0.1):
            pass

    def _posts_wait(self) -> bool:
        unread = any(position < (end or 0) - 1 for position, end in self._stream.positions().values())
        return unread or self._queue.has_other_work(LANE)


def _served_labels(question: Inquiry, engine: Engine) -> dict[str, list[str]]:
    """Those of the models whose bundle gave the verdict, whatever they have learned since."""
    bases = {name: bundle.version.partition(".")[0] for name, bundle in engine.bundles.items()}
    asked = question.models.items()
    return {name: of.labels for name, of in asked if bases.get(name) == of.version.partition(".")[0]}
