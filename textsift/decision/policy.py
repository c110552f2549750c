"""Decides a post's action."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial

from textsift.config.settings import Action, Settings
from textsift.decision.conditions import Facts, condition
from textsift.decision.escalation import Escalation
from textsift.decision.likeness import Causes, within_limits, without_likeness
from textsift.decision.rules.rule import Rule
from textsift.decision.rules.subject import Subject
from textsift.decision.self_harm import sign_in
from textsift.decision.thresholds import Threshold, thresholds_for
from textsift.errors import UsageError
from textsift.messages.context import Context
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

    def __init__(
        self, thresholds: Sequence[Threshold], rules: Sequence[Rule] = (), escalation: Escalation | None = None
    ) -> None:
        self.thresholds, self.rules, self.escalation = thresholds, rules, escalation or Escalation()
        whens = [entry.when for entry in thresholds] + [rule.when for rule in rules]
        self._conditional = any(whens)
        self._reads_context = any({"author", "wave"} & {*condition(when).variables} for when in whens if when)
        self._always = [threshold for threshold in thresholds if not threshold.when]
        lines = {repr(astuple(threshold)[: None if threshold.when else -1]) for threshold in thresholds}
        lines |= {rule.digest for rule in rules}
        self.digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:8]
        self._lowest: dict[str, float] = {}  # by model: no score below it reaches anything
        for threshold in thresholds:
            given = (least for least in (threshold.review, threshold.block) if least is not None)
            self._lowest[threshold.model] = min([self._lowest.get(threshold.model, 1.0), *given])

    @classmethod
    def load(cls, settings: Settings, manifests: Mapping[str, Manifest]) -> "Policy":
        """Reads the rules' list files, and checks the conditions. Raises `UsageError`."""
        owners = [(f"the rule {rule.name}", rule.when) for rule in settings.rules]
        for owner, when in owners + [(f"policy[{i}]", entry.when) for i, entry in enumerate(settings.policy or [])]:
            try:
                if when:
                    condition(when).check_scores(settings.models, manifests)
            except ValueError as error:
                raise UsageError(f"{owner}: its `when` is wrong: {error}") from None
        thresholds, rules = thresholds_for(settings.thresholds, manifests), list(map(Rule.load, settings.rules))
        return cls(thresholds, rules, Escalation(settings.context.author_flags, settings.context.borderline))

    def check_may_replace(self, running: "Policy") -> None:
        """A list that has lost all its bytes is most likely being written, so a reload must not take it."""
        filled = {rule.name for rule in running.rules if rule.size}
        if emptied := [rule.name for rule in self.rules if rule.blank and rule.name in filled]:
            raise UsageError(f"the list of the rule {emptied[0]} is empty; if that is meant, leave a `# comment` in it")
        filled = {rule.name for rule in running.rules if rule.exceptions}
        if emptied := [rule.name for rule in self.rules if rule.blank_exceptions and rule.name in filled]:
            raise UsageError(f"the rule {emptied[0]} has an empty `except_file`; if that is meant, leave a `# comment`")

    def heeds(self, context: Context) -> bool:
        """Whether that context could change a verdict."""
        return self._reads_context or self.escalation.concerns(context)

    def decide(
        self, classification: Classification, post: Post | Subject | None = None, context: Context | None = None
    ) -> Verdict:
        """Without the post, no rule or condition is tested and no phrase is looked for."""
        subject = Subject(post) if isinstance(post, Post) else post
        causes, facts = self._causes(classification, subject, context)
        firm = causes
        if classification.likeness:  # a rule's condition may read the scores too
            firm, _ = self._causes(without_likeness(classification), subject, context)
            causes = within_limits(classification, causes, firm)
        if context and subject:
            near = partial(self._near, classification, facts)
            causes = self.escalation.applied(context, causes, firm, classification, subject, near)
        if len(causes) > 1:
            causes.sort(key=lambda cause: -cause[0])
        results = classification.results
        if subject and subject.post.parts:
            results = _located(results, subject.post)
        action = ACTIONS[causes[0][0] if causes else ALLOW]
        because, failed = [cause for _, cause in causes], facts.failed if facts else ()
        return Verdict(action, classification.truncated, results, because, self.digest, failed, context)

    def _causes(
        self, classification: Classification, subject: Subject | None, context: Context | None
    ) -> tuple[Causes, Facts | None]:
        facts = Facts(subject, classification, context) if subject and self._conditional else None
        causes = list(self._matched(subject, facts)) if subject and self.rules else []
        if all(severity != ALLOW for severity, _ in causes):
            causes += self._reached(classification, subject, self._in_force(facts))
        return causes, facts

    def _near(self, classification: Classification, facts: Facts | None, share: float) -> ScoreCause | None:
        """A score that reaches that share of a threshold."""
        thresholds = self._in_force(facts)
        for model, lowest in self._lowest.items():
            for label, score in classification.scores.get(model, {}).items():
                if score < share * lowest:
                    break
                for _, reached, entry in _steps(thresholds, model, label, score / share):
                    least = entry.review or reached
                    return ScoreCause(model=model, label=label, score=round(float(score), 4), threshold=least)
        return None

    def _in_force(self, facts: Facts | None) -> Sequence[Threshold]:
        if not facts:
            return self._always
        return [t for t in self.thresholds if not t.when or facts.holds(t.when, f"{t.model}/{t.label}")]

    def _matched(self, subject: Subject, facts: Facts | None) -> Iterator[tuple[int, Cause]]:
        """A match that cuts through words may call for a review, but may neither block nor allow."""
        for rule in self.rules:
            if (rule.when and facts and not facts.holds(rule.when, rule.name)) or not (match := rule.test(subject)):
                continue
            if not match.cuts_words:
                yield ACTIONS.index(rule.action), RuleCause(rule=rule.name, match=match.entry)
            elif rule.action != "allow":
                yield REVIEW, RuleCause(rule=rule.name, match=match.entry, cuts_words=True)

    def _reached(
        self, classification: Classification, subject: Subject | None, thresholds: Sequence[Threshold]
    ) -> list[tuple[int, Cause]]:
        """Each label that reaches a threshold, with the severity of the action that it calls for."""
        reached: list[tuple[int, Cause]] = []
        ceiling = BLOCK
        for model, lowest in self._lowest.items():
            for label, score in classification.scores.get(model, {}).items():
                if score < lowest:
                    break
                if steps := list(_steps(thresholds, model, label, score)):
                    severity, least, entry = max(steps, key=lambda step: (step[0], -step[1]))
                    cause = ScoreCause(model=model, label=label, score=round(float(score), 4), threshold=least)
                    if entry.when:
                        cause["when"] = entry.when
                    if any(each.never_block for _, _, each in steps):
                        cause["never_block"], ceiling = True, REVIEW
                    reached.append((severity, cause))
        blocks = ceiling == BLOCK and any(severity == BLOCK for severity, _ in reached)
        if blocks and (sign := sign_in(classification, subject)):
            reached, ceiling = [*reached, (REVIEW, sign)], REVIEW
        if classification.truncated:
            reached.append((REVIEW, {"limit": "truncated"}))
        return reached if ceiling == BLOCK else [(REVIEW, cause) for _, cause in reached]


def _steps(
    thresholds: Sequence[Threshold], model: str, label: str, score: float
) -> Iterator[tuple[int, float, Threshold]]:
    """For each entry that a score reaches: the severity, the threshold, and the entry."""
    covering = [entry for entry in thresholds if entry.model == model and entry.covers(label)]
    for entry in [entry for entry in covering if entry.when] or covering:
        if entry.block is not None and score >= entry.block:
            yield BLOCK, entry.block, entry
        elif entry.review is not None and score >= entry.review:
            yield REVIEW, entry.review, entry


def _located(results: dict[str, Result], post: Post) -> dict[str, Result]:
    """With the reasons pointing into the post's fields. The cache shares results, so these are copies."""
    located = dict(results)
    for name, result in results.items():
        if "reasons" in result:
            reasons = {label: list(map(post.located, found)) for label, found in result["reasons"].items()}
            located[name] = {**result, "reasons": reasons}
    return located
