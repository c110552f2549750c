"""What a post's author and wave do to its action. They never lower a rule's, nor raise what a rule allowed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from textsift.decision.likeness import Causes
from textsift.decision.rules.subject import Subject
from textsift.decision.self_harm import sign_in
from textsift.messages.context import Context, Decided
from textsift.messages.verdicts import AuthorCause, Cause, ScoreCause, WaveCause
from textsift.models.labelled.marks import marks_of
from textsift.models.results import Classification, is_grave

Near = Callable[[float], ScoreCause | None]  # finds a score that reaches that share of its threshold

_ALLOW, _REVIEW, _BLOCK = range(3)
_NAMES = ("handle", "word", "styled")  # a shared name explains why posts look like spam, but not an insult beside it


@dataclass(frozen=True)
class Escalation:
    """With no rule or moderator behind it, context only ever raises `allow` to `review`."""

    author_flags: int = 3
    borderline: float = 0.5

    def concerns(self, context: Context) -> bool:
        return context.suspect or context.decided is not None or self._is_repeat(context)

    def applied(
        self, context: Context, causes: Causes, firm: Causes, found: Classification, subject: Subject, near: Near
    ) -> Causes:
        """The post's causes in its context. The `firm` ones owe nothing to corrections of like posts.

        What a moderator said of the very post holds against all this.
        """
        allowed = _severity(causes) == _ALLOW
        if allowed and (found.ruled or any("rule" in cause for _, cause in causes)):
            return causes
        if decided := context.decided:
            wave, action, feedback, _ = decided.decision
            cause = WaveCause(context="wave", id=wave, action=action, feedback=feedback)
            if action != "allow":
                return _flagged(cause, causes, found, subject)
            if not found.ruled and _has_no_other_contact(subject, decided):
                return [(_ALLOW, cause), *min(_lowered(firm, decided), causes, key=_severity)]
        return [*self._raised(context, near), *causes] if allowed else causes

    def _raised(self, context: Context, near: Near) -> Iterator[tuple[int, Cause]]:
        if self._is_repeat(context) and (score := near(self.borderline)):
            yield _REVIEW, AuthorCause(context="author", **context.message["author"], near=score)
        if context.suspect:
            wave = context.message["wave"]
            yield _REVIEW, WaveCause(context="wave", id=wave["id"], posts=wave["posts"], flagged=wave["flagged"])

    def _is_repeat(self, context: Context) -> bool:
        author = context.message.get("author")
        return author is not None and 0 < self.author_flags <= author["flagged"]


def _severity(causes: Causes) -> int:
    return max((severity for severity, _ in causes), default=_ALLOW)


def _flagged(cause: WaveCause, causes: Causes, found: Classification, subject: Subject) -> Causes:
    """A moderator has not read this post, so it is not blocked if a score would not be either."""
    if cause["action"] == "review" or any("never_block" in other for _, other in causes):
        return [*causes, (_REVIEW, cause)]
    if sign := sign_in(found, subject):
        return [*causes, (_REVIEW, cause), (_REVIEW, sign)]
    return [(_BLOCK, cause), *causes]


def _has_no_other_contact(subject: Subject, decided: Decided) -> bool:
    return marks_of(subject.post.text, subject.post.links).contacts <= marks_of(decided.indicator).contacts


def _lowered(causes: Causes, decided: Decided) -> Causes:
    """Each score's by one step, within the limits on likeness."""

    def stays(cause: Cause) -> bool:
        label = str(cause.get("label", ""))
        beyond = decided.kind in _NAMES and label != "spam"
        return not label or is_grave(label) or "never_block" in cause or beyond

    return [(severity if stays(cause) else severity - 1, cause) for severity, cause in causes]
