"""Decides a post's action."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

from textsift.config.settings import Action, Settings
from textsift.decision.rules.rule import Rule, Subject
from textsift.decision.self_harm import sign_in
from textsift.decision.thresholds import Threshold, thresholds_for
from textsift.errors import UsageError
from textsift.messages.posts import Post
from textsift.messages.verdicts import Cause, RuleCause, ScoreCause, Verdict
from textsift.models.manifest import Manifest
from textsift.models.results import Classification, Result

ACTIONS: tuple[Action, ...] = ("allow", "review", "block")  # an action's index is its severity
ALLOW, REVIEW, BLOCK = range(3)


class Policy:
    """The most severe action that any rule or any score calls for wins. An `allow` rule sets the scores aside.

    >>> policy = Policy([Threshold("spam", "spam", review=0.5, block=0.95)])
    >>> verdict = policy.decide(Classification(False, {}, {"spam": {"spam": 0.7, "ham": 0.3}}))
    >>> verdict.action, verdict.because
    ('review', [{'model': 'spam', 'label': 'spam', 'score': 0.7, 'threshold': 0.5}])
    """

    def __init__(self, thresholds: Sequence[Threshold], rules: Sequence[Rule] = ()) -> None:
        self.thresholds, self.rules = thresholds, rules
        lines = {repr(astuple(threshold)) for threshold in thresholds} | {rule.digest for rule in rules}
        self.digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:8]
        self._lowest: dict[str, float] = {}  # by model: no score below it reaches anything
        for threshold in thresholds:
            given = (least for least in (threshold.review, threshold.block) if least is not None)
            self._lowest[threshold.model] = min([self._lowest.get(threshold.model, 1.0), *given])

    @classmethod
    def load(cls, settings: Settings, manifests: Mapping[str, Manifest]) -> "Policy":
        """Reads the rules' list files. Raises `UsageError`."""
        return cls(thresholds_for(settings.thresholds, manifests), [Rule.load(rule) for rule in settings.rules])

    def check_may_replace(self, running: "Policy") -> None:
        """A list that has lost all its bytes is most likely being written, so a reload must not take it."""
        filled = {rule.name for rule in running.rules if rule.size}
        if emptied := [rule.name for rule in self.rules if rule.blank and rule.name in filled]:
            raise UsageError(f"the list of the rule {emptied[0]} is empty; if that is meant, leave a `# comment` in it")
        filled = {rule.name for rule in running.rules if rule.exceptions}
        if emptied := [rule.name for rule in self.rules if rule.blank_exceptions and rule.name in filled]:
            raise UsageError(f"the rule {emptied[0]} has an empty `except_file`; if that is meant, leave a `# comment`")

    def decide(self, classification: Classification, post: Post | None = None) -> Verdict:
        """Without the post, no rule is tested and no phrase is looked for."""
        subject = Subject(post) if post else None
        causes = list(self._matched(subject)) if subject and self.rules else []
        if all(severity != ALLOW for severity, _ in causes):
            causes += self._reached(classification, subject)
        if len(causes) > 1:
            causes.sort(key=lambda cause: -cause[0])
        results = _located(classification.results, post) if post and post.parts else classification.results
        action = ACTIONS[causes[0][0] if causes else ALLOW]
        return Verdict(action, classification.truncated, results, [cause for _, cause in causes], self.digest)

    def _matched(self, subject: Subject) -> Iterator[tuple[int, Cause]]:
        """A match that cuts through words may call for a review, but may neither block nor allow."""
        for rule in self.rules:
            if (match := rule.test(subject)) is None:
                continue
            if not match.cuts_words:
                yield ACTIONS.index(rule.action), RuleCause(rule=rule.name, match=match.entry)
            elif rule.action != "allow":
                yield REVIEW, RuleCause(rule=rule.name, match=match.entry, cuts_words=True)

    def _reached(self, classification: Classification, subject: Subject | None) -> list[tuple[int, Cause]]:
        """Each label that reaches a threshold, with the severity of the action that it calls for."""
        reached: list[tuple[int, Cause]] = []
        ceiling = BLOCK
        for model, lowest in self._lowest.items():
            for label, score in classification.scores.get(model, {}).items():
                if score < lowest:
                    break
                if steps := list(self._steps(model, label, score)):
                    severity, least, _ = max(steps, key=lambda step: (step[0], -step[1]))
                    cause = ScoreCause(model=model, label=label, score=round(float(score), 4), threshold=least)
                    if any(never_block for _, _, never_block in steps):
                        cause["never_block"], ceiling = True, REVIEW
                    reached.append((severity, cause))
        blocks = ceiling == BLOCK and any(severity == BLOCK for severity, _ in reached)
        if blocks and (sign := sign_in(classification, subject)):
            reached, ceiling = [*reached, (REVIEW, sign)], REVIEW
        if classification.truncated:
            reached.append((REVIEW, {"limit": "truncated"}))
        return reached if ceiling == BLOCK else [(REVIEW, cause) for _, cause in reached]

    def _steps(self, model: str, label: str, score: float) -> Iterator[tuple[int, float, bool]]:
        """For each entry that a score reaches: the severity, the threshold, and the entry's `never_block`."""
        for threshold in self.thresholds:
            if threshold.model == model and threshold.covers(label):
                if threshold.block is not None and score >= threshold.block:
                    yield BLOCK, threshold.block, threshold.never_block
                elif threshold.review is not None and score >= threshold.review:
                    yield REVIEW, threshold.review, threshold.never_block


def _located(results: dict[str, Result], post: Post) -> dict[str, Result]:
    """With the reasons pointing into the post's fields. The cache shares results, so these are copies."""
    located = dict(results)
    for name, result in results.items():
        if "reasons" in result:
            reasons = {label: list(map(post.located, found)) for label, found in result["reasons"].items()}
            located[name] = {**result, "reasons": reasons}
    return located
