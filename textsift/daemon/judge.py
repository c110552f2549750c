"""Gives every record of a window its outcome: a verdict, a dead letter or a skip."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from textsift.config.settings import Route
from textsift.daemon import metrics
from textsift.daemon.health import described
from textsift.daemon.messages import Post, Rejected, dead_letter, decode_post
from textsift.daemon.records import Outgoing, Record
from textsift.errors import TextsiftError
from textsift.models.engine import Engine, Request
from textsift.models.verdict import Judgement, to_json

log = logging.getLogger(__name__)

_HARMLESS = "A short text that every model can read. 一句普通的话。"


@dataclass(frozen=True, slots=True)
class Outcome:
    record: Record
    messages: Sequence[Outgoing] = ()
    judgement: Judgement | None = None
    reason: str | None = None  # of a dead letter


def try_out(engine: Engine) -> None:
    """Runs every model once. It warms them up, and raises if they cannot work."""
    engine.classify([Request(_HARMLESS, list(engine.bundles))])


class Judge:
    def __init__(self, engine: Engine, routes: Sequence[Route], dead_letters: str, limits: Mapping[str, int]) -> None:
        self.engine = engine
        self._routes = {route.input: route for route in routes}
        self._dead_letters = dead_letters
        self._limits = limits  # the largest record of each topic

    def judge(self, records: Sequence[Record]) -> list[Outcome]:
        started = time.perf_counter()
        decoded = [self._decode(record) for record in records]
        requests = [
            Request(post.text, post.models, self._routes[record.partition.topic].explain)
            for record, post in zip(records, decoded, strict=True)
            if isinstance(post, Post)
        ]
        judged = iter(self._classify(requests) if requests else [])
        outcomes = [
            self._answer(record, post, next(judged)) if isinstance(post, Post) else post
            for record, post in zip(records, decoded, strict=True)
        ]
        stages = self.engine.seconds
        stages["messages"] = time.perf_counter() - started - sum(stages.values())
        for stage, seconds in stages.items():
            metrics.STAGE_SECONDS.labels(stage).observe(seconds)
        stages.clear()
        return outcomes

    def _decode(self, record: Record) -> Post | Outcome:
        if record.value is None:
            return Outcome(record)
        route = self._routes[record.partition.topic]
        try:
            return decode_post(record, route, route.models or list(self.engine.bundles))
        except Rejected as rejection:
            return self._reject(record, rejection)

    def _reject(self, record: Record, rejection: Rejected) -> Outcome:
        letter = dead_letter(record, rejection, self._dead_letters, self._limits[self._dead_letters])
        return Outcome(record, [letter], reason=rejection.reason)

    def _classify(self, requests: Sequence[Request]) -> Sequence[Judgement | Rejected]:
        """If the batch fails while the models still work, halves it until the text at fault stands alone."""
        try:
            return self.engine.classify(requests)
        except Exception as error:
            cause, memory = described(error), isinstance(error, torch.OutOfMemoryError | MemoryError)
        if memory and (self.engine.shrink_batches() or len(requests) > 1):
            log.warning("out of memory; going on with batches of half the size")
            half = (len(requests) + 1) // 2
            return [*self._classify(requests[:half]), *(self._classify(requests[half:]) if requests[half:] else [])]
        try:
            try_out(self.engine)
        except Exception as error:
            raise TextsiftError(f"the models fail on every text, so the device may be dead: {error}") from error
        if memory:  # with the smallest batches, that is the machine's fault and not the text's
            raise TextsiftError("out of memory even with the smallest batches")
        if len(requests) > 1:
            half = len(requests) // 2
            return [*self._classify(requests[:half]), *self._classify(requests[half:])]
        try:  # once more, so that a passing fault does not condemn a good text
            return self.engine.classify(requests)
        except Exception:
            log.warning("one text made a model fail: %s", cause)
            return [Rejected("model_failed", cause)]

    def _answer(self, record: Record, post: Post, judgement: Judgement | Rejected) -> Outcome:
        if isinstance(judgement, Rejected):
            return self._reject(record, judgement)
        topic, partition = record.partition
        verdict = judgement.verdict(post.id, {"topic": topic, "partition": partition, "offset": record.offset})
        message = Outgoing(self._routes[topic].output, record.key, to_json(verdict), record.headers, partition)
        if message.size > (limit := self._limits[message.topic]):
            return self._reject(
                record, Rejected("verdict_too_large", f"{message.size} bytes; {message.topic} takes {limit}")
            )
        return Outcome(record, [message], judgement)
