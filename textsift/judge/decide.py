"""The second half of the step: from scores to verdicts. It loads no model, so scores can be decided many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from textsift.decision.policy import Policy
from textsift.messages.posts import Post
from textsift.messages.verdicts import Verdict
from textsift.models.results import Classification


@dataclass(slots=True)
class Judged:
    """A post with its verdict, and with every score of the models, where the verdict lists only the best."""

    post: Post
    classification: Classification
    verdict: Verdict


class Context(Protocol):
    """Stands between the scores and the decision, with what is known beyond the post itself."""

    def decide(
        self, policy: Policy, posts: Sequence[Post], classifications: Sequence[Classification]
    ) -> Sequence[Verdict]:
        """A verdict for each post. It is called once for a batch, with the posts in the order that they came."""


def decide(
    policy: Policy, posts: Sequence[Post], classifications: Sequence[Classification], context: Context | None = None
) -> list[Judged]:
    """Without a context, each post is decided alone.

    >>> from textsift.decision.thresholds import Threshold
    >>> policy, scores = Policy([Threshold("m", "x", review=0.5)]), Classification(False, {}, {"m": {"x": 0.7}})
    >>> [judged.verdict.action for judged in decide(policy, [Post(1, "a", ["m"], {})], [scores])]
    ['review']
    """
    verdicts = context.decide(policy, posts, classifications) if context else map(policy.decide, classifications, posts)
    return [Judged(*each) for each in zip(posts, classifications, verdicts, strict=True)]
