"""The one normalisation that training and serving share. It undoes the disguises that senders use.

    >>> normalise("ＦＲＥＥ c.a.s.h &amp; 發*票 at https://x.example/1, call 555")
    'free cash & 发票 at http, call 000'

Every step is a substitution, so the same steps can also track where each character came from.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import regex

from textsift.models.text.letters import Table, latin_twins, plain

# A bundle records this. A change to the steps that alters results needs a new version beside this one.
VERSION = 1

Span = tuple[int, int]
Replacement = str | Callable[["regex.Match[str]"], str]

_PLAIN = Table(plain)
_LOWER = Table(str.lower)
_MARKUP = regex.compile(r"&(?:amp;)?(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});|<br ?/?>")
# Joiners shape Arabic and Indic letters and build emoji; a selector makes an emoji of the symbol before it.
_IDLE_JOINERS = regex.compile(
    r"(?V1)(?<![[\p{L}\p{M}]--[\p{Latin}\p{Han}\p{Cyrillic}\p{Greek}\p{Common}\p{Inherited}]]|\p{Arabic}\p{M})"
    r"(?:\u200c|\u200d(?!\p{Extended_Pictographic})|(?<![\p{Extended_Pictographic}\p{EMod}\ufe0f])\u200d)"
    r"|(?<=[\u200c\u200d])[\u200c\u200d]|(?<!\p{Extended_Pictographic})\ufe0f"
)
_ACCENTED = regex.compile(r"(?s).[\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2]+")
_FOREIGN_LETTER = regex.compile(r"(?V1)[\p{L}--[\p{ASCII}\p{Han}]]")
_WORD = regex.compile(r"(?V1)[\p{L}--\p{Han}]+")
_ASCII_LETTER = re.compile(r"[a-zA-Z]")
_LINK = regex.compile(r"(?:https?://|\bwww\.)[!#-;=?-~]*[a-z0-9/#=_-]")
_MENTION = regex.compile(r"(?<![a-z0-9_])@[a-z0-9_]{2,}")
# Three or more lone letters with one and the same separator between them. Spaces need four, as in "u r a star".
_SPELT_OUT = regex.compile(
    r"(?<![a-z0])(?:\p{L}([^\p{L}\p{M}\d \n])\p{L}\1\p{L}|[a-z]( )[a-z] [a-z] [a-z]|\p{Han}( )\p{Han} \p{Han} \p{Han})"
    r"(?![a-z0])"
)
_BETWEEN_HAN = regex.compile(r"(?<=\p{Han})[ *_|/\\^~+=.·•`'-]{1,3}(?<!\.\.)(?=\p{Han})")
_REPEATS = regex.compile(r"([^0\s])\1{3,}|(0)0{16,}")
_BLANKS = regex.compile(r"\s{2,}|\A\s|\s\Z")


class _Text:
    """A text on its way through the steps."""

    def __init__(self, text: str) -> None:
        self.text = text

    def translate(self, table: Table) -> None:
        self.text = self.text.translate(table)

    def sub(self, pattern: "regex.Pattern[str]", replacement: Replacement) -> None:
        self.text = pattern.sub(replacement, self.text)


class _TracedText(_Text):
    """The same, remembering for each character the span of the original that it came from."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.origins = [(i, i + 1) for i in range(len(text))]

    def translate(self, table: Table) -> None:
        self.origins = [span for char, span in zip(self.text, self.origins, strict=True) for _ in table[ord(char)]]
        super().translate(table)

    def sub(self, pattern: "regex.Pattern[str]", replacement: Replacement) -> None:
        origins: list[Span] = []
        done = 0
        for match in pattern.finditer(self.text):
            start, end = match.span()
            new = replacement if isinstance(replacement, str) else replacement(match)
            origins += self.origins[done:start] + _spread(match[0], new, self.origins[start:end])
            done = end
        self.origins = origins + self.origins[done:]
        super().sub(pattern, replacement)


def _spread(old: str, new: str, origins: list[Span]) -> list[Span]:
    """Origins for the characters of `new`, which replaces `old`."""
    if len(new) == len(old):
        return origins
    if new == old[::2]:  # separators taken out
        return origins[::2]
    return [(origins[0][0], origins[-1][1])] * len(new)


def _unescape(match: "regex.Match[str]") -> str:
    return (
        "\n" if match[0][0] == "<" else html.unescape(match[0].replace("&amp;", "&", 1) if match[0] != "&amp;" else "&")
    )


def _unmask_lookalikes(text: _Text) -> None:
    """Turn look-alikes into Latin letters, except in words that really are in another script."""
    foreign = set(_FOREIGN_LETTER.findall(text.text))
    twins = latin_twins()
    if not foreign & twins.keys():
        return
    # A text with a letter such as ж is written in that script, so only its mixed words are disguises.
    only_mixed = any(char not in twins and not unicodedata.name(char, "").startswith("LATIN") for char in foreign)

    def unmask(word: "regex.Match[str]") -> str:
        if only_mixed and not _ASCII_LETTER.search(word[0]):
            return word[0]
        return "".join(twins.get(char, char) for char in word[0])

    text.sub(_WORD, unmask)


def _join_spelt_out(text: _Text) -> None:
    """Where a text spells a word out with some separator, take that separator from between all lone characters."""
    separators = {"".join(groups) for groups in _SPELT_OUT.findall(text.text)}
    for separator in sorted(separators)[:4]:
        sep = regex.escape(separator)
        run = regex.compile(rf"(?<![a-z0])[^{sep}\n](?:{sep}[^{sep}\n])+(?![a-z0])")
        text.sub(run, lambda match: match[0][::2])


def _apply(text: _Text) -> None:
    if "&" in text.text or "<" in text.text:
        text.sub(_MARKUP, _unescape)
    text.translate(_PLAIN)
    if wide := not text.text.isascii():
        if "\u200d" in text.text or "\u200c" in text.text or "\ufe0f" in text.text:
            text.sub(_IDLE_JOINERS, "")
        # One accent may belong to its letter. The rest are piled on, or strike it through.
        text.sub(_ACCENTED, lambda match: unicodedata.normalize("NFC", match[0][:3])[0])
        _unmask_lookalikes(text)
    text.translate(_LOWER)
    _join_spelt_out(text)
    if "http" in text.text or "www." in text.text:
        text.sub(_LINK, "http")
    if "@" in text.text:
        text.sub(_MENTION, "@user")
    text.sub(_BLANKS, _blank)
    if wide:
        text.sub(_BETWEEN_HAN, "")
    text.sub(_REPEATS, lambda match: match[1] * 3 if match[1] else "0" * 16)


def _blank(match: "regex.Match[str]") -> str:
    if match.start() == 0 or match.end() == len(match.string):
        return ""
    return "\n" if "\n" in match[0] else " "


def normalise(text: str) -> str:
    state = _Text(text)
    _apply(state)
    return state.text


@dataclass(frozen=True)
class Trace:
    """A normalised text, and the way back from it to the original."""

    text: str
    origins: list[Span]

    def original_span(self, span: Span) -> Span:
        return self.origins[span[0]][0], self.origins[span[1] - 1][1]


def trace(text: str) -> Trace:
    state = _TracedText(text)
    _apply(state)
    return Trace(state.text, state.origins)
