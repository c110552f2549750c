"""What the console reads from a verdict: its labels, its scores and how urgent it is."""

from collections.abc import Mapping
from typing import Any

from textsift.console.storage.columns import as_name
from textsift.decision.self_harm import is_sign
from textsift.models.results import is_grave

Verdict = Mapping[str, Any]

_STEPS = 10_000  # scores have four decimals
_UNSCORED = 0.5  # for a post that only a rule, a phrase, a limit or its context flagged


def flagged_labels(verdict: Verdict) -> list[str]:
    """Those whose score led to the action."""
    labels = (cause.get("label") for cause in verdict.get("because", ()) if not is_sign(cause))
    return list(dict.fromkeys(as_name(label) for label in labels if isinstance(label, str)))


def signs(verdict: Verdict) -> list[Mapping[str, Any]]:
    """Of self-harm, which kept the post from being blocked."""
    return list(filter(is_sign, verdict.get("because", ())))


def rules(verdict: Verdict) -> list[Mapping[str, Any]]:
    return [cause for cause in verdict.get("because", ()) if "rule" in cause]


def rank(verdict: Verdict, score: float | None = None) -> int:
    """Self-harm and threats come first, and then the highest score, or the `score` that stands in for it.

    >>> threat, spam = ({"because": [{"label": l, "score": s}]} for l, s in [("violence", 0.3), ("spam", 0.9)])
    >>> rank(threat), rank(spam)
    (-3001, 1000)
    """
    causes = verdict.get("because", ())
    grave = [cause for cause in causes if is_sign(cause) or is_grave(str(cause.get("label")))]
    if score is None:
        scores = (cause.get("score") for cause in grave or causes)
        score = max((given for given in scores if isinstance(given, int | float)), default=_UNSCORED)
    return round((1 - min(1, max(0, score))) * _STEPS) - (_STEPS + 1) * bool(grave)


def is_urgent(case_rank: int) -> bool:
    return case_rank < 0


def without_quotes(verdict: Verdict) -> dict[str, Any]:
    """With nothing that came from the post's text or its fields."""
    kept = {name: verdict[name] for name in ("schema", "id", "source", "action", "policy") if name in verdict}
    plain = ("rule", "model", "label", "score", "threshold", "never_block", "limit", "context", "sign")
    return kept | {
        "because": [{name: cause[name] for name in plain if name in cause} for cause in verdict.get("because", ())],
        "results": {
            model: {name: result[name] for name in ("labels", "scores", "model")}
            for model, result in verdict["results"].items()
        },
    }
