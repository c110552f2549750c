"""Gives every record of a window its outcome: a verdict, a dead letter or a skip."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textsift.config.settings import Route
from textsift.daemon.monitoring import metrics
from textsift.daemon.pipeline.rejections import Rejections
from textsift.messages.dead_letters import Rejected, TryLater, dead_letter
from textsift.messages.formats.decoders import PLAIN_DECODERS, Decoder
from textsift.messages.json_text import to_json
from textsift.messages.posts import Post, Skipped, read_post
from textsift.messages.records import Outgoing, Partition, Record
from textsift.messages.verdicts import Verdict, verdict_records
from textsift.models.engine import Request
from textsift.models.results import Classification
from textsift.serving.inference import InferenceQueue
from textsift.serving.registry import ModelRegistry, Served


@dataclass(slots=True)
class Outcome:
    """What became of one input record, and the records to write for it."""

    record: Record
    messages: Sequence[Outgoing] = ()
    verdict: Verdict | None = None
    reason: str | None = None  # of a dead letter
    skip: str | None = None  # the reason for skipping it
    later: TryLater | None = None  # it has no outcome yet, and must be read again


class WindowProcessor:
    """Decodes a window's records, has the models classify them, decides, and encodes what is to be written.

    processor = WindowProcessor(registry, queue, [Route()], "dead-letters", limits)
    (outcome,) = processor.process([Record(Partition("posts", 0), 0, None, b'{"text": "hello"}')])
    """

    def __init__(
        self,
        registry: ModelRegistry,
        queue: InferenceQueue,
        routes: Sequence[Route],
        dead_letters: str,
        limits: Mapping[str, int],
        decoders: Mapping[str, Decoder] = PLAIN_DECODERS,
    ) -> None:
        """`dead_letters` is that topic's name, and `limits` has the largest record that each topic takes."""
        self._registry, self._queue = registry, queue
        self._routes = {route.input: route for route in routes}
        self._rejections = Rejections(routes)
        self._dead_letters, self._limits = dead_letters, limits
        self._decoders = decoders

    def process(self, records: Sequence[Record]) -> list[Outcome]:
        """An outcome for each record, in order, but none after a partition's first that is for `later`.

        Blocks while the models work.
        """
        started, served = time.perf_counter(), self._registry.served
        records, decoded = self._decode_all(records, served)
        requests = [self._request(r, post) for r, post in zip(records, decoded, strict=True) if isinstance(post, Post)]
        submitted = time.perf_counter()
        classifications = self._queue.classify("stream", served.engine, requests).result()
        waited, each = time.perf_counter() - submitted, iter(classifications)
        outcomes = [
            self._decide(record, post, next(each), served) if isinstance(post, Post) else post
            for record, post in zip(records, decoded, strict=True)
        ]
        self._rejections.note((o.record.partition.topic, o.reason) for o in outcomes if o.messages)
        metrics.STAGE_SECONDS.labels("messages").observe(time.perf_counter() - started - waited)
        if served.models.shadows:
            posts = [(place, post) for place, post in enumerate(decoded) if isinstance(post, Post)]
            self._run_shadows(served, posts, classifications, outcomes)
        return outcomes

    def _decode_all(self, records: Sequence[Record], served: Served) -> tuple[list[Record], list[Post | Outcome]]:
        taken, decoded = [], []
        postponed: set[Partition] = set()
        for record in records:
            if not postponed or record.partition not in postponed:
                taken.append(record)
                try:
                    decoded.append(self._decode(record, served))
                except TryLater as later:
                    decoded.append(Outcome(record, later=later))
                    postponed.add(record.partition)
        return taken, decoded

    def _decode(self, record: Record, served: Served) -> Post | Outcome:
        if record.value is None:
            return Outcome(record, skip="tombstone")
        route = self._routes[record.partition.topic]
        try:
            fields = self._decoders[route.format](record)
            return read_post(fields, route, route.models or list(served.engine.bundles), record.place)
        except Skipped as skip:
            return Outcome(record, skip=skip.reason)
        except Rejected as rejection:
            return self._reject(record, rejection)

    def _request(self, record: Record, post: Post) -> Request:
        route = self._routes[record.partition.topic]
        return Request(post.text, post.models, route.explain, post.links)

    def _decide(self, record: Record, post: Post, classification: Classification | Rejected, served: Served) -> Outcome:
        if isinstance(classification, Rejected):
            return self._reject(record, classification)
        verdict = served.models.policy.decide(classification, post)
        messages = list(verdict_records(record, post, verdict, self._routes[record.partition.topic]))
        for message in messages:
            if message.size > (limit := self._limits[message.topic]):
                detail = f"{message.size} bytes; {message.topic} takes {limit}"
                return self._reject(record, Rejected("verdict_too_large", detail))
        return Outcome(record, messages, verdict)

    def _reject(self, record: Record, rejection: Rejected) -> Outcome:
        letter = dead_letter(record, rejection, self._dead_letters, self._limits[self._dead_letters])
        return Outcome(record, [letter], reason=rejection.reason)

    def _run_shadows(
        self,
        served: Served,
        posts: Sequence[tuple[int, Post]],
        classifications: Sequence[Classification | Rejected],
        outcomes: list[Outcome],
    ) -> None:
        """Adds each disagreement to its post's outcome, so that it is written with the verdict."""
        judged = {
            place: (post, classification, verdict)
            for (place, post), classification in zip(posts, classifications, strict=True)
            if isinstance(classification, Classification) and (verdict := outcomes[place].verdict)
        }
        places = list(judged)
        for name, shadow in served.models.shadows.items():
            comparisons = shadow.compare(self._queue, list(judged.values()))
            counts = Counter(comparison.outcome for comparison in comparisons.values())
            for result in ("agree", "disagree", "failed"):
                metrics.SHADOW.labels(name, result).inc(counts[result])
            for index, comparison in comparisons.items():
                if shadow.output and comparison.disagreement:
                    place = places[index]
                    outcomes[place] = self._with_disagreement(outcomes[place], shadow.output, comparison.disagreement)

    def _with_disagreement(self, outcome: Outcome, topic: str, disagreement: dict[str, Any]) -> Outcome:
        """One that is too large for its topic is only counted, since a shadow must never cost a verdict."""
        record = outcome.record
        source = {"topic": record.partition.topic, "partition": record.partition.partition, "offset": record.offset}
        message = Outgoing(
            topic, record.key, to_json(disagreement | {"source": source}), (), record.partition.partition
        )
        fits = message.size <= self._limits.get(topic, self._limits[self._dead_letters])
        return replace(outcome, messages=[*outcome.messages, message]) if fits else outcome
