"""The one normalisation that training and serving share. It undoes the disguises that senders use.

    >>> normalise("ＦＲＥＥ c.a.s.h &amp; 發*票 at https://x.example/1, call 555")
    'free cash & 发票 at http, call 000'
    >>> normalise("Y0u 4r3 s-t.u_p*i.d"), normalise("Y0u 4r3 s-t.u_p*i.d", version=1)
    ('you are stupid', 'y0u 0r0 s-t.u_p*i.d')

Every step is a substitution, so the same steps can also track where each character came from. Few posts need any
one step, so each costly step stands behind one of the quick tests in `screens.py`.
"""

import html
import re
import unicodedata
from dataclasses import dataclass
from functools import partial

import regex

from textsift.models.text import emoji, formatting, reading_order, screens, sound_alikes, spelling
from textsift.models.text.letters import Table, decorative_twins, latin_twins, plain
from textsift.models.text.substitution import Span as Span
from textsift.models.text.substitution import Text, TracedText

# A bundle records the version that it was trained with. A change that alters results needs a new one beside these.
VERSIONS = (1, 2, 3)
VERSION = VERSIONS[-1]

_PLAIN = Table(plain)
_PLAIN_WITH_DIGITS = Table(partial(plain, keep_digits=True))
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
# A host with no scheme. Endings that are also words, as in "done.it", count only before a path.
_BARE_LINK = regex.compile(
    r"(?<![a-z0-9.-])(?:[a-z0-9][a-z0-9-]{0,62}\.){1,5}"
    r"(?:(?:com|net|org|edu|gov|info|biz|xyz|vip|icu|io|ly|cc|cn|uk|ru|tk|example)(?![a-z0-9])"
    r"|[a-z]{2,6}(?=/[a-z0-9]))"
    r"(?:[/?][!#-;=?-~]*[a-z0-9/#=_-])?"
)
_MENTION = regex.compile(r"(?<![a-z0-9_])@[a-z0-9_]{2,}")
# More letters than a handle or an ending has are words that were run together, and must not vanish with the mention.
_RUN_ON = re.compile(r"(?:@|['’](?:[stmd]|re|ve|ll))(?=[a-z]{16})(?:(?<!@)|(?=[a-z]{21}))")
# Three or more lone letters with one and the same separator between them. Spaces need four, as in "u r a star".
_SPELT_OUT = regex.compile(
    r"(?<![a-z0-9])"
    r"(?:\p{L}([^\p{L}\p{M}\d \n])\p{L}\1\p{L}|[a-z]( )[a-z] [a-z] [a-z]|\p{Han}( )\p{Han} \p{Han} \p{Han})"
    r"(?![a-z0-9])"
)
# The same with any marks as separators, as in "s-t.u_p*i.d". Three lone letters show it, and then two are enough.
_MARK = r"[^\p{L}\p{M}\d\s'’\[\]]"
_MIXED_SPELT_OUT = regex.compile(rf"(?<![\p{{L}}\d'’])\p{{L}}(?:{_MARK}{{1,2}}[\p{{L}}\d]){{2}}(?![\p{{L}}\d])")
_LONE_CHARACTERS = regex.compile(
    rf"(?<![\p{{L}}\d])[\p{{L}}\d](?:(?:{_MARK}{{1,2}}|[*_.-]['’][*_.-])[\p{{L}}\d](?![\p{{L}}\d]))++[*_]?"
)
_SEPARATOR = regex.compile(_MARK)
_DIGIT = re.compile(r"[1-9]")
_BETWEEN_HAN = regex.compile(r"(?<=\p{Han})[ *_|/\\^~+=.·•`'-]{1,3}(?<!\.\.)(?=\p{Han})")
_REPEATS = re.compile(r"([^0 \n])\1\1\1+")
_ZEROS = "0" * 16  # the longest run that is kept
_TOO_MANY_ZEROS = re.compile(f"{_ZEROS}0+")
_BLANKS = re.compile(r"[ \n](?:[ \n]+|\Z|(?<=\A[ \n]))")  # `plain` leaves no other white space


def _unescape(match: "regex.Match[str]") -> str:
    return (
        "\n" if match[0][0] == "<" else html.unescape(match[0].replace("&amp;", "&", 1) if match[0] != "&amp;" else "&")
    )


def _unmask_lookalikes(text: Text) -> None:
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


def _unmask_decorative(text: Text) -> None:
    """The letters of "fancy text" generators. They are letters of real scripts, so only mixed words give them away."""
    foreign, twins = set(_FOREIGN_LETTER.findall(text.text)), decorative_twins()
    if not foreign & twins.keys():
        return

    def is_disguised(word: str) -> bool:
        scripts = {unicodedata.name(char, "").partition(" ")[0] for char in word}
        # Phonetic letters are Latin too, but no language that the models know writes with them.
        mixed = len(scripts) > 1 or any("ɐ" <= char <= "ʯ" and char != "ə" for char in word)
        return mixed and all(char.isascii() or char in twins for char in word)

    disguised = {word for word in _WORD.findall(text.text) if not word.isascii() and is_disguised(word)}
    every = len(disguised) > 1 and foreign <= twins.keys()
    if disguised:
        text.sub(_WORD, lambda w: "".join(twins.get(c, c) for c in w[0]) if every or w[0] in disguised else w[0])


def _join_spelt_out(text: Text) -> None:
    """Where a text spells a word out with some separator, take that separator from between all lone characters."""
    separators = {"".join(groups) for groups in _SPELT_OUT.findall(text.text)}
    for separator in sorted(separators)[:4]:
        sep = regex.escape(separator)
        run = regex.compile(rf"(?<![a-z0-9])[^{sep}\n](?:{sep}[^{sep}\n])+(?![a-z0-9])")
        text.sub(run, lambda match: match[0][::2])


def _as_shown(text: Text) -> None:
    """What a reader sees of the text. It comes first, since it needs the capitals and the control characters."""
    if "\u202e" in text.text:
        reading_order.undo_overrides(text)
    formatting.remove(text)
    if not text.text.isascii() and reading_order.TURNED_LETTER.search(text.text):
        reading_order.turn_upright(text)
    if screens.CAMEL_CASE.search(text.text):
        reading_order.part_camel_case(text)
    if "#" in text.text and "_" in text.text:
        reading_order.part_snake_tags(text)


def _plain_letters(text: Text, version: int) -> bool:
    """Returns whether any character may be left that is not ASCII, Chinese or common punctuation."""
    if "&" in text.text or "<" in text.text:
        text.sub(_MARKUP, _unescape)
    if version > 2:
        _as_shown(text)
    if version > 1 and screens.INDICATOR.search(text.text):
        emoji.read_letters(text)
    if version == 1 or screens.NOT_PRINTABLE_ASCII.search(text.text):
        text.translate(_PLAIN if version == 1 else _PLAIN_WITH_DIGITS)
    unusual = bool(screens.UNUSUAL.search(text.text))
    if unusual:
        if "\u200d" in text.text or "\u200c" in text.text or "\ufe0f" in text.text:
            text.sub(_IDLE_JOINERS, "")
        # One accent may belong to its letter. The rest are piled on, or strike it through.
        text.sub(_ACCENTED, lambda match: unicodedata.normalize("NFC", match[0][:3])[0])
        if version > 1:
            _unmask_decorative(text)
        _unmask_lookalikes(text)
    text.lower()
    return unusual


def plain_letters(text: str) -> str:
    """The first steps alone: the text as a reader sees it, in small plain letters. Links and digits stay."""
    state = Text(text)
    _plain_letters(state, VERSION)
    return state.text


def _apply(text: Text, version: int) -> None:
    unusual = _plain_letters(text, version)
    wide = not text.text.isascii()
    if screens.SPELT_OUT.search(text.text):
        if version > 1 and _MIXED_SPELT_OUT.search(text.text):
            text.sub(_LINK, "http")  # before its own marks are taken for separators
            text.sub(_LONE_CHARACTERS, lambda match: _SEPARATOR.sub("", match[0]))
        _join_spelt_out(text)
    if "http" in text.text or "www." in text.text:
        text.sub(_LINK, "http")
    if version > 1:
        if screens.BARE_LINK.search(text.text):
            text.sub(_BARE_LINK, "http")
        if screens.LEET.search(text.text):
            spelling.read_leet(text)
        text.sub(_DIGIT, "0")
    if version > 2:
        text.sub(_RUN_ON, lambda match: match[0] + " ")
    if "@" in text.text:
        text.sub(_MENTION, "@user")
    if version > 1:
        spelling.mend_words(text, only_ascii_letters=not unusual)
        if wide and unusual:
            emoji.add_names(text)
    text.sub(_BLANKS, _blank)
    if wide and screens.BETWEEN_HAN.search(text.text):
        text.sub(_BETWEEN_HAN, "")
    if version > 1:
        sound_alikes.restore(text)
    text.sub(_REPEATS, _three)
    if _ZEROS in text.text:
        text.sub(_TOO_MANY_ZEROS, _ZEROS)


def _three(match: re.Match[str]) -> str:
    return match[0][:3]


def _blank(match: re.Match[str]) -> str:
    if match.start() == 0 or match.end() == len(match.string):
        return ""
    return "\n" if "\n" in match[0] else " "


def normalise(text: str, version: int = VERSION) -> str:
    state = Text(text)
    _apply(state, version)
    return state.text


@dataclass(frozen=True)
class Trace:
    """A normalised text, and the way back from it to the original."""

    text: str
    origins: list[Span]

    def original_span(self, span: Span) -> Span:
        return self.origins[span[0]][0], self.origins[span[1] - 1][1]


def trace(text: str, version: int = VERSION) -> Trace:
    state = TracedText(text)
    _apply(state, version)
    return Trace(state.text, state.origins)
