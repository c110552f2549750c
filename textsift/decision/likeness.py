"""What corrections of other posts may do to a post's action, under any policy."""

from dataclasses import replace

from textsift.messages.verdicts import Cause, LimitCause
from textsift.models.results import Classification, is_grave

Causes = list[tuple[int, Cause]]  # each with the severity of its action

_ALLOW, _REVIEW = 0, 1


def without_likeness(classification: Classification) -> Classification:
    firm = {model: likeness.firm_scores for model, likeness in classification.likeness.items()}
    return replace(classification, scores=classification.scores | firm)


def within_limits(classification: Classification, causes: Causes, firm: Causes) -> Causes:
    """Its `causes`, but for what likeness may not do. The `firm` ones are those that it has `without_likeness`.

    It may raise `allow` to `review`, and lower an action by one step. It never lowers what `self_harm` or `violence`
    calls for, nor a post with a link host or a telephone number that no cleared post has had.
    """
    moved = classification.likeness
    was, now = (max((severity for severity, _ in some), default=_ALLOW) for some in (firm, causes))
    grave = [severity for severity, cause in firm if is_grave(str(cause.get("label")))]
    floor = max([was - any(likeness.may_lower for likeness in moved.values()), *grave])
    ceiling = max(was, _REVIEW)
    if floor <= now <= ceiling:
        return causes
    limit, kept = (ceiling, causes) if now > ceiling else (floor, firm)
    return [*((min(severity, limit), cause) for severity, cause in kept), (limit, LimitCause(limit="likeness"))]
