"""Shows strangers' text as text."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from markupsafe import Markup

from textsift.console.cases import verdicts
from textsift.decision.inquiry import Spans
from textsift.models.text.reading_order import undo_overrides
from textsift.models.text.substitution import Text

_SEARCHED = 40_000  # characters, as many as the rules read
_STEERING = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(value: Any) -> Any:
    """Every value on every page passes through this, and is then escaped as HTML.

    >>> inert("gift\\u202egpj.exe"), inert(None)
    ('gift⟨U+202E⟩gpj.exe', '')
    """
    if isinstance(value, Markup):
        return value
    return "" if value is None else _STEERING.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", str(value))


def as_displayed(text: str) -> str | None:
    """How a text with a right-to-left override reads where that is obeyed. None for any other text."""
    if "\u202e" not in text:
        return None
    undo_overrides(shown := Text(text))
    return re.sub("[\u202a-\u202e]", "", shown.text)


def _spans(text: str, verdict: verdicts.Verdict, labels: Collection[str]) -> Iterator[tuple[int, int]]:
    """A reason may point into markup, and a rule gives no place at all. Those words are looked for."""
    words = [str(cause.get("match") or "") for cause in verdicts.rules(verdict) + verdicts.signs(verdict)]
    for result in verdict["results"].values():
        for reason in (r for label, found in result.get("reasons", {}).items() if label in labels for r in found):
            if text[reason["start"] : reason["end"]] == reason["text"]:
                yield reason["start"], reason["end"]
            else:
                words.append(reason["text"])
    for word in (word for word in words if word.strip("*")):
        inner = re.escape(word.strip("*"))
        start, end = ("[a-z0-9]*" if edge == "*" else "" for edge in (word[0], word[-1]))
        whole = list(re.finditer(f"(?i)(?<![a-z0-9]){start}{inner}{end}(?![a-z0-9])", text[:_SEARCHED]))
        yield from (found.span() for found in whole or re.finditer(f"(?i){inner}", text[:_SEARCHED]))


def marked(
    text: str, verdict: verdicts.Verdict, labels: Collection[str], found: Spans | None = None
) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it spoke for one of the labels, or matched a rule.

    `found` is what a worker answered, for a verdict without reasons.

    >>> marked("Buy Pills now", {"because": [{"rule": "drugs", "match": "pill*"}], "results": {}}, [])
    [('Buy ', False), ('Pills', True), (' now', False)]
    """
    pieces, done = [], 0
    answered = [(start, end) for label in labels for start, end in (found or {}).get(label, ())]
    for start, end in sorted([*answered, *_spans(text, verdict, labels)]):
        if end > done:
            pieces += [(text[done:start], False), (text[max(start, done) : end], True)]
            done = end
    return [(piece, mark) for piece, mark in [*pieces, (text[done:], False)] if piece]
