"""A text that is changed by substitutions, and can remember where each of its characters came from."""

import re
from collections.abc import Callable
from typing import Any

import regex

from textsift.models.text.letters import Table

Span = tuple[int, int]
Replacement = str | Callable[[Any], str]  # a function is given the match

_LOWER = Table(str.lower)


class Reordered(str):
    """A replacement whose characters have changed places, so that each comes from all of what it replaces."""


class Text:
    """A text on its way through the steps."""

    def __init__(self, text: str) -> None:
        self.text = text

    def translate(self, table: Table) -> None:
        self.text = self.text.translate(table)

    def lower(self) -> None:
        """Each character by itself. `str.lower` differs only in that it reads a sigma by its place in the word."""
        self.text = self.text.replace("Σ", "σ").lower()

    def sub(self, pattern: "regex.Pattern[str] | re.Pattern[str]", replacement: Replacement) -> None:
        self.text = pattern.sub(replacement, self.text)


class TracedText(Text):
    """The same, remembering for each character the span of the original that it came from."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.origins = [(i, i + 1) for i in range(len(text))]

    def translate(self, table: Table) -> None:
        self.origins = [span for char, span in zip(self.text, self.origins, strict=True) for _ in table[ord(char)]]
        super().translate(table)

    def lower(self) -> None:
        self.translate(_LOWER)

    def sub(self, pattern: "regex.Pattern[str] | re.Pattern[str]", replacement: Replacement) -> None:
        origins: list[Span] = []
        done = 0

        def replace(match: "regex.Match[str]") -> str:
            nonlocal done
            start, end = match.span()
            new = replacement if isinstance(replacement, str) else replacement(match)
            origins.extend(self.origins[done:start] + _spread(match[0], new, self.origins[start:end]))
            done = end
            return new

        super().sub(pattern, replace)
        self.origins = origins + self.origins[done:]


def _spread(old: str, new: str, origins: list[Span]) -> list[Span]:
    """Origins for the characters of `new`, which replaces `old`."""
    if not isinstance(new, Reordered):
        if len(new) == len(old):
            return origins
        if new == old[::2]:  # separators taken out
            return origins[::2]
        if new.strip() and (kept := _respaced(old, new, origins)):
            return kept
    return [(origins[0][0], origins[-1][1])] * len(new)


def _respaced(old: str, new: str, origins: list[Span]) -> list[Span] | None:
    """The same where only spaces differ. A space has the origin of the character before it."""
    if old.replace(" ", "") != new.replace(" ", ""):
        return None
    remaining = (origin for char, origin in zip(old, origins, strict=True) if char != " ")
    result: list[Span] = []
    for char in new:
        result.append(next(remaining) if char != " " else result[-1] if result else origins[0])
    return result
