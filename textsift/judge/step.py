"""Posts go in and verdicts come out: first the models with their corrections, then context, rules and thresholds."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from textsift.decision.policy import Policy
from textsift.judge.decide import Context, Judged, decide
from textsift.messages.dead_letters import Rejected
from textsift.messages.posts import Post
from textsift.models.engine import Engine, Request
from textsift.models.results import Classification
from textsift.serving.inference import InferenceQueue
from textsift.serving.isolation import isolating

Answers = list[Classification | Rejected]  # a text that breaks a model is rejected, and the others are not
Models = Callable[[Sequence[Request]], Future[Answers]]


def queued(engine: Engine, queue: InferenceQueue, lane: str, caller: Hashable = None) -> Models:
    """Models that a worker's callers share, and so must wait for."""
    return partial(queue.classify, lane, engine, caller=caller)


def direct(engine: Engine) -> Models:
    """Models that run at once, in the caller's thread."""

    def run(requests: Sequence[Request]) -> Future[Answers]:
        future = Future[Answers]()
        future.set_result(list(isolating(engine, engine.classify, requests)))
        return future

    return run


@dataclass(frozen=True)
class Judge:
    """The stream, HTTP calls, `Classifier`, `check`, shadows and `policy` all get their verdicts here.

    judge = Judge(direct(engine), policy)
    (judged,) = judge.judge([Post("p1", "WIN a free prize", ["spam"], {})])
    judged.verdict.action
    """

    models: Models
    policy: Policy
    context: Context | None = None

    def judge(self, posts: Sequence[Post]) -> list[Judged | Rejected]:
        """Blocks while the models work. A caller that must not block takes the two halves in turn."""
        return self.decide(posts, self.classify(posts).result())

    def classify(self, posts: Sequence[Post]) -> Future[Answers]:
        return self.models([Request(post.text, post.models, post.explain, post.links) for post in posts])

    def decide(self, posts: Sequence[Post], answers: Sequence[Classification | Rejected]) -> list[Judged | Rejected]:
        """An outcome for each post, in order. A rejected post never reaches the context."""
        read = [post for post, answer in zip(posts, answers, strict=True) if isinstance(answer, Classification)]
        classifications = [answer for answer in answers if isinstance(answer, Classification)]
        judged = iter(decide(self.policy, read, classifications, self.context))
        return [answer if isinstance(answer, Rejected) else next(judged) for answer in answers]
