"""Emoji as words. The encoder has never seen most of them, but it knows their names."""

import unicodedata

import regex

from textsift.models.text.substitution import Text

_MOST_NAMED = 40  # different emoji in one text, so that names cannot make it many times longer
_PICTURE = regex.compile(r"(?V1)([\p{Extended_Pictographic}--[\x00-\u25ff]])\ufe0f?\p{EMod}?(?:\1\ufe0f?\p{EMod}?)*")
# In a name, "black" and "white" mean filled and outlined.
_IDLE_WORDS = frozenset("with of and the sign symbol mark heavy black white reversed extended".split())
_LONE_INDICATOR = regex.compile(r"(?<!\p{Regional_Indicator})\p{Regional_Indicator}(?!\p{Regional_Indicator})")


def read_letters(text: Text) -> None:
    """Two regional indicators make a flag, but one alone is shown as a letter."""
    text.sub(_LONE_INDICATOR, lambda match: chr(ord(match[0]) - 0x1F1E6 + ord("a")))


def add_names(text: Text) -> None:
    """Puts its Unicode name after the first of each emoji, and shortens a run of one emoji to one."""
    named: set[str] = set()

    def with_name(match: "regex.Match[str]") -> str:
        picture = match[1]
        if picture in named or len(named) == _MOST_NAMED:
            return picture
        named.add(picture)
        words = [word for word in unicodedata.name(picture, "").lower().split() if word not in _IDLE_WORDS]
        return " ".join([picture, *words, ""])

    text.sub(_PICTURE, with_name)
