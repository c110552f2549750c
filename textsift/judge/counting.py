"""Decides posts in the light of their authors and waves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textsift.context.tracker import Tracker
from textsift.decision.policy import Policy
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import Post
from textsift.messages.verdicts import Verdict
from textsift.models.results import Classification


@dataclass(frozen=True)
class Counting:
    """Each post is first decided alone, and only that flag is counted, so that context cannot feed on itself.

    judge = Judge(direct(engine), policy, Counting(Tracker(settings.context, store)))
    """

    tracker: Tracker
    watch: Callable[[Sequence[Verdict]], None] = lambda verdicts: None

    def decide(self, policy: Policy, posts: Sequence[Post], classifications: Sequence[Classification]) -> list[Verdict]:
        """May wait for the store."""
        subjects = list(map(Subject, posts))
        verdicts = list(map(policy.decide, classifications, subjects))
        for i, context in enumerate(self.tracker.observe(subjects, [verdict.flagged for verdict in verdicts])):
            if context and policy.heeds(context):
                verdicts[i] = policy.decide(classifications[i], subjects[i], context)
            verdicts[i].context = context
        self.watch(verdicts)
        return verdicts


@dataclass(frozen=True)
class Counted:
    """For posts that are judged a second time, in the order of these verdicts. It counts nothing."""

    verdicts: Sequence[Verdict]

    def decide(self, policy: Policy, posts: Sequence[Post], classifications: Sequence[Classification]) -> list[Verdict]:
        return list(map(policy.decide, classifications, posts, [verdict.context for verdict in self.verdicts]))
