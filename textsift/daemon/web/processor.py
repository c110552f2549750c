"""Gives a call's posts their verdicts, from the models, queue and policy that the stream uses."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from textsift.config.settings import Route
from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health
from textsift.daemon.web.bodies import refusal
from textsift.daemon.web.errors import ApiError, queue_full
from textsift.daemon.web.guard import CALLER, Caller
from textsift.decision.policy import ACTIONS
from textsift.errors import TextsiftError
from textsift.judge.decide import Context, Judged
from textsift.judge.step import Judge, queued
from textsift.messages.dead_letters import Rejected
from textsift.messages.posts import Post, read_post
from textsift.models.manifest import Manifest
from textsift.models.results import Classification
from textsift.serving.inference import InferenceQueue, QueueFull
from textsift.serving.registry import ModelRegistry, Served

LANE = "api"


class CallProcessor:
    """Reads, classifies and decides a call's posts. Take `served` once, so that all of them meet the same models.

    served = processor.served
    (judged,) = await processor.judge(served, [processor.read(served, {"text": "hello"})])
    """

    def __init__(
        self,
        registry: ModelRegistry,
        queue: InferenceQueue,
        health: Health,
        route: Route,
        context: Context | None = None,
        remote: bool = False,
    ) -> None:
        """A context that is `remote` is waited for in another thread, so that the other calls go on."""
        self._registry, self._queue, self._health, self._route = registry, queue, health, route
        self._context, self._remote = context, remote
        for action in ACTIONS:
            metrics.API_VERDICTS.labels(action)

    @property
    def served(self) -> Served:
        return self._registry.served

    def manifests(self, served: Served) -> dict[str, Manifest]:
        """By name, those of the models that read a post unless it chooses fewer."""
        return {name: served.models.bases[name].manifest for name in self._route.models or served.models.bases}

    def full(self, caller: Caller) -> bool:
        return self._queue.full(LANE, caller)

    def read(self, served: Served, fields: Mapping[str, Any], number: int = 1, place: str | None = None) -> Post:
        """`number` stands in for a missing id, and `place` is where the request has the post, for an error."""
        try:
            post = read_post(fields, self._route, list(self.manifests(served)), number)
        except Rejected as rejection:
            raise refusal(rejection, place) from None
        if fields.get("id") is not None:
            post.retry_id = repr(post.id)
        return post

    async def judge(
        self, served: Served, posts: Sequence[Post], place: str | None = None, explain: bool = False
    ) -> list[Judged]:
        for post in posts:
            post.explain = explain
        classifications = await self.classify(served, posts, place)
        if self._remote:
            return await asyncio.to_thread(self.decide, served, posts, classifications)
        return self.decide(served, posts, classifications)

    async def classify(self, served: Served, posts: Sequence[Post], place: str | None = None) -> list[Classification]:
        """Waits for the models. A text that breaks one fails its own call, and none of those batched with it."""
        try:
            future = self._judge(served).classify(posts)
        except QueueFull:
            raise queue_full() from None
        except TextsiftError as error:
            raise ApiError(503, "stopping", str(error)) from None
        try:
            answers = await asyncio.wrap_future(future)
        except TextsiftError as error:  # the device is dead, which ends the worker as it would on the stream
            self._health.fail(error)
            raise ApiError(503, "stopping", "the models have failed, and the worker is stopping") from None
        for index, answer in enumerate(answers):
            if isinstance(answer, Rejected):
                failure = Rejected(answer.reason, f"the text made a model fail: {answer.detail}")
                raise refusal(failure, place and f"{place}[{index}]")
        return [answer for answer in answers if not isinstance(answer, Rejected)]

    def decide(self, served: Served, posts: Sequence[Post], classifications: Sequence[Classification]) -> list[Judged]:
        judged = [each for each in self._judge(served).decide(posts, classifications) if isinstance(each, Judged)]
        for action, count in Counter(each.verdict.action for each in judged).items():
            metrics.API_VERDICTS.labels(action).inc(count)
        for name in (name for each in judged for name in each.verdict.failed):
            metrics.CONDITION_FAILURES.labels(name).inc()
        return judged

    def _judge(self, served: Served) -> Judge:
        return Judge(queued(served.engine, self._queue, LANE, CALLER.get()), served.models.policy, self._context)
