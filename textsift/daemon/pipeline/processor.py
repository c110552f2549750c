"""Gives every record of a window its outcome: a verdict, a dead letter or a skip."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from textsift.config.settings import Route
from textsift.daemon.monitoring import metrics
from textsift.daemon.pipeline.rejections import Rejections
from textsift.judge.decide import Context, Judged
from textsift.judge.shadows import compare
from textsift.judge.step import Answers, Judge, queued
from textsift.messages.dead_letters import Rejected, TryLater, dead_letter
from textsift.messages.formats.decoders import PLAIN_DECODERS, Decoder
from textsift.messages.json_text import to_json
from textsift.messages.posts import Post, Skipped, read_record
from textsift.messages.records import Outgoing, Partition, Record
from textsift.messages.verdicts import Verdict, verdict_records
from textsift.serving.inference import InferenceQueue
from textsift.serving.registry import ModelRegistry, Served

_LANE = "stream"


@dataclass(slots=True)
class Outcome:
    """What became of one input record, and the records to write for it."""

    record: Record
    messages: Sequence[Outgoing] = ()
    verdict: Verdict | None = None
    reason: str | None = None  # of a dead letter
    skip: str | None = None  # the reason for skipping it


@dataclass(frozen=True)
class Begun:
    """A window that is decoded, and whose posts are with the models."""

    records: list[Record]
    decoded: list[Post | Outcome]  # for each record
    later: list[tuple[Record, TryLater]]  # the first record of each partition that must be read again
    served: Served
    judge: Judge
    answers: Future[Answers]
    seconds: float  # that it has taken so far


class WindowProcessor:
    """Decodes a window's records, has the posts judged, and encodes what is to be written.

    processor = WindowProcessor(registry, queue, [Route()], "dead-letters", limits)
    begun = processor.begin([Record(Partition("posts", 0), 0, None, b'{"text": "hello"}')])
    (outcome,) = processor.finish(begun)
    """

    def __init__(
        self,
        registry: ModelRegistry,
        queue: InferenceQueue,
        routes: Sequence[Route],
        dead_letters: str,
        limits: Mapping[str, int],
        decoders: Mapping[str, Decoder] = PLAIN_DECODERS,
        context: Context | None = None,
    ) -> None:
        """`dead_letters` is that topic's name, and `limits` has the largest record that each topic takes."""
        self._registry, self._queue = registry, queue
        self._routes = {route.input: route for route in routes}
        self._rejections = Rejections(routes)
        self._dead_letters, self._limits = dead_letters, limits
        self._decoders, self._context = decoders, context

    def has_room(self, begun: int) -> bool:
        """For one more window besides so many. Models with several threads should find the next one waiting."""
        threads = self._queue.threads
        return threads > 1 and begun <= threads and not self._queue.full(_LANE, None)

    def begin(self, records: Sequence[Record]) -> Begun:
        """It leaves out a partition's records from the first that cannot be decoded yet."""
        started, served = time.perf_counter(), self._registry.served
        taken: list[Record] = []
        decoded: list[Post | Outcome] = []
        later: dict[Partition, tuple[Record, TryLater]] = {}
        for record in records:
            if not later or record.partition not in later:
                try:
                    decoded.append(self._decode(record, served))
                    taken.append(record)
                except TryLater as until:
                    later[record.partition] = record, until
        judge = Judge(queued(served.engine, self._queue, _LANE), served.models.policy, self._context)
        answers = judge.classify([post for post in decoded if isinstance(post, Post)])
        return Begun(taken, decoded, list(later.values()), served, judge, answers, time.perf_counter() - started)

    def finish(self, begun: Begun) -> list[Outcome]:
        """An outcome for each record, in order. Blocks while the models work."""
        answers = begun.answers.result()
        started = time.perf_counter()
        posts = {place: post for place, post in enumerate(begun.decoded) if isinstance(post, Post)}
        judged = dict(zip(posts, begun.judge.decide(list(posts.values()), answers), strict=True))
        outcomes = [
            each if isinstance(each, Outcome) else self._outcome(begun.records[place], judged[place])
            for place, each in enumerate(begun.decoded)
        ]
        self._rejections.note((o.record.partition.topic, o.reason) for o in outcomes if o.messages)
        metrics.STAGE_SECONDS.labels("messages").observe(begun.seconds + time.perf_counter() - started)
        if begun.served.models.shadows:
            self._run_shadows(begun.served, judged, outcomes)
        return outcomes

    def _decode(self, record: Record, served: Served) -> Post | Outcome:
        route = self._routes[record.partition.topic]
        try:
            return read_record(record, self._decoders[route.format], route, list(served.engine.bundles))
        except Skipped as skip:
            return Outcome(record, skip=skip.reason)
        except Rejected as rejection:
            return self._reject(record, rejection)

    def _outcome(self, record: Record, judged: Judged | Rejected) -> Outcome:
        if isinstance(judged, Rejected):
            return self._reject(record, judged)
        messages = list(verdict_records(record, judged.post, judged.verdict, judged.post.route))
        for message in messages:
            if message.size > (limit := self._limits[message.topic]):
                detail = f"{message.size} bytes; {message.topic} takes {limit}"
                return self._reject(record, Rejected("verdict_too_large", detail))
        return Outcome(record, messages, judged.verdict)

    def _reject(self, record: Record, rejection: Rejected) -> Outcome:
        letter = dead_letter(record, rejection, self._dead_letters, self._limits[self._dead_letters])
        return Outcome(record, [letter], reason=rejection.reason)

    def _run_shadows(self, served: Served, judged: Mapping[int, Judged | Rejected], outcomes: list[Outcome]) -> None:
        """Adds each disagreement to its post's outcome, so that it is written with the verdict."""
        written = {
            place: each for place, each in judged.items() if isinstance(each, Judged) and outcomes[place].verdict
        }
        places = list(written)
        for name, shadow in served.models.shadows.items():
            comparisons, topic = compare(shadow, self._queue, list(written.values())), shadow.settings.output
            counts = Counter(comparison.outcome for comparison in comparisons.values())
            for result in ("agree", "disagree", "failed"):
                metrics.SHADOW.labels(name, result).inc(counts[result])
            for index, comparison in comparisons.items():
                if topic and comparison.disagreement:
                    place = places[index]
                    outcomes[place] = self._with_disagreement(outcomes[place], topic, comparison.disagreement)

    def _with_disagreement(self, outcome: Outcome, topic: str, disagreement: dict[str, Any]) -> Outcome:
        """One that is too large for its topic is only counted, since a shadow must never cost a verdict."""
        record = outcome.record
        source = {"topic": record.partition.topic, "partition": record.partition.partition, "offset": record.offset}
        message = Outgoing(
            topic, record.key, to_json(disagreement | {"source": source}), (), record.partition.partition
        )
        fits = message.size <= self._limits.get(topic, self._limits[self._dead_letters])
        return replace(outcome, messages=[*outcome.messages, message]) if fits else outcome
