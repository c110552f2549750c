"""What a campaign keeps when it rewords every post: a link's host, a handle, a telephone number or an odd word."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from textsift.context.han_names import NO_RUNS, Runs, runs_of
from textsift.context.hosts import Place, may_link, places_linked, plain_places
from textsift.decision.rules.folding import fold
from textsift.decision.rules.subject import Subject
from textsift.models.text.letters import Table, decorative_twins
from textsift.models.text.spelling import vocabulary

# How surely posts that share one belong together. A post is in the wave that has most authors by this weight.
WEIGHTS = {"host": 16, "page": 16, "phone": 16, "styled": 12, "site": 6, "copies": 5, "handle": 4, "word": 4}

_MOST = 8  # indicators of one post
_READ = 600  # characters at each end of a long text
_LONGEST = 40  # characters of a word or a handle
_LEAST_KNOWN = 0.4  # the share of English words below which a text is in another language, where every word is odd

_NOT_ASCII = re.compile("[^\0-\x7f][^\0-\x7f]*+")
_LATIN = re.compile("[a-z0-9_]")
_LINK = re.compile(r"(?:https?://|www\.)[!-~]*+|(?<![a-z0-9.-])[a-z0-9-]++\.[a-z0-9.-]++(?<=[a-z]{2})/[!-~]*+")
_HANDLE = re.compile(r"@(?<![a-z0-9_]@)([a-z0-9_](?:[a-z0-9_]|[.@-](?=[a-z0-9]))++|[\w-]{2,20}+(?!\w))")
_NUMERALS = "〇零一幺二三四五六七八九壹贰叁肆伍陆柒捌玖"
_DIGITS = str.maketrans(_NUMERALS, "001123456789123456789")
_NUMBER = re.compile(rf"[0-9{_NUMERALS}](?:[ ()._*/~·‐-―-]{{0,3}}+[0-9{_NUMERALS}]){{6,}}+")
_NO_PHONE = re.compile(
    r"(?:19|20)\d\d([-/.])\d\d?\1\d.*|\d\d?([-/.])\d\d?\2(?:19|20)\d\d.*|\d+(?:\.\d{1,3}){3}|\d{3,5}0000"
)
_SPELT_OUT = re.compile(r"[ ._*·-](?<=[a-z].)(?<![a-z]{2}.)(?:[a-z0-9][ ._*·-]){2,}[a-z0-9](?![a-z0-9])")
_SINGLES = frozenset(ascii_lowercase + "0123456789")
_STYLED = re.compile("[ʀ-ʟᴀ-ᴢⒶ-ⓩ\U0001d400-\U0001d7ff\U0001f130-\U0001f189\U0001f1e6-\U0001f1ff][^\\s\\0-\x7f]{3,}")
_NO_NAME = re.compile(r"\d++[a-z]{0,4}|(..)\1+.?|.*?(.)\2\2.*")  # an amount, or a drawn-out word or laugh
_LEET = bytes.maketrans(b"0134578l", b"oieastbi")
_SIGNS_TO_SPACES = bytes(byte if chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))
_ASCII_SIGNS = bytes(byte for byte in range(128) if not chr(byte).isalpha())


def _skeleton(character: str) -> str:
    if "\U0001f1e6" <= character <= "\U0001f1ff":  # the letters that flags are made of
        return chr(ord(character) - 0x1F1E6 + ord("a"))
    twins = decorative_twins()
    return "".join(twins.get(letter, letter) for letter in fold(twins.get(character, character)))


_SKELETON = Table(_skeleton)
_WORDING = Table(lambda character: character * (unicodedata.category(character) in ("Ll", "Lo", "Lu", "Mc", "So")))


class Indicator(NamedTuple):
    kind: str
    shown: str


@dataclass(slots=True)
class Traits:
    """
    >>> from textsift.messages.posts import Post
    >>> (traits,) = traits_of([Subject(Post("p1", "Try 𝐙𝐨𝐫𝐛𝐥𝐞𝐱 now, @sam: 555-010-4477!", [], {}))])
    >>> [tuple(indicator) for indicator in traits.indicators.values()], traits.wording
    ([('phone', '5550104477'), ('styled', 'zorblex'), ('handle', '@sam')], 'tryzorblexnow')
    """

    indicators: dict[str, Indicator]  # by the form in which all its spellings are the same, surest first
    wording: str  # what near copies have in common: its letters and emoji, without links and handles
    runs: Runs = NO_RUNS  # in the wording, that may be part of a Chinese name


def traits_of(subjects: Sequence[Subject]) -> list[Traits]:
    traits = list(map(_traits, subjects))
    wide = [each for each in traits if not each.wording.isascii()]
    for each, runs in zip(wide, runs_of([each.wording for each in wide], WEIGHTS["word"]), strict=True):
        each.runs = runs
    return traits


def skeleton(text: str) -> str:
    """Without case, styles, look-alikes and invisible characters."""
    if text.isascii():
        return text.lower()
    if _beyond_ascii(text) > len(text) / 4:
        return text.translate(_SKELETON)
    return _NOT_ASCII.sub(lambda run: run[0].translate(_SKELETON), text).lower()


def _beyond_ascii(text: str) -> int:
    return 0 if text.isascii() else len(text) - len(text.encode("ascii", "ignore"))


def wording_of(text: str) -> str:
    """The letters and emoji of a skeleton."""
    letters = text.encode(errors="replace").translate(None, _ASCII_SIGNS).decode()
    return letters if letters.isascii() else letters.translate(_WORDING)


def _traits(subject: Subject) -> Traits:
    whole = subject.post.text
    written = whole if len(whole) <= 2 * _READ else f"{whole[:_READ]} {whole[-_READ:]}"
    text = skeleton(written)
    found: dict[str, Indicator] = {}
    names: list[str] = []
    if (hidden := written is not whole or bool(subject.post.parts)) or may_link(text):
        places = None if hidden else plain_places(text, written)
        names = _add_links(found, places_linked(subject) if places is None else places)
        text = _LINK.sub(" ", text) if "/" in text or "www." in text else text
    for number in _NUMBER.findall(text):
        _add_phone(found, number)
    if _beyond_ascii(written) > 3 and (styled := _STYLED.findall(written)):
        for word in _words(" ".join(styled).translate(_SKELETON)):
            if len(word) > 3:
                found.setdefault(_form(word[:_LONGEST]), Indicator("styled", word[:_LONGEST]))
    if "@" in text:
        for handle in _HANDLE.findall(text):
            found.setdefault(_form(handle[:_LONGEST]), Indicator("handle", f"@{handle[:_LONGEST]}"))
        text = _HANDLE.sub(" ", text)
    for word in _odd_words(text, names) if names or _LATIN.search(text) else ():
        found.setdefault(_form(word), Indicator("word", word))
    return Traits(found if len(found) <= _MOST else dict(list(found.items())[:_MOST]), wording_of(text))


def _add_links(found: dict[str, Indicator], places: Iterable[Place]) -> list[str]:
    """Returns the sites' names, which a campaign may keep under another ending, or write with no link."""
    names = []
    for place, site in places:
        found[place] = Indicator("host" if site else "page", place)
        if site:
            found.setdefault(site, Indicator("site", site))
            names.append(site.partition(".")[0])
    return names


def _add_phone(found: dict[str, Indicator], number: str) -> None:
    """By its last digits, which are the same with and without a country's code."""
    digits = number if number.isdecimal() else "".join(filter(str.isdigit, number.translate(_DIGITS)))
    if len(digits) <= 15 and len(set(digits)) > 2 and not _NO_PHONE.fullmatch(number):
        found.setdefault(f"#{digits[-9:]}", Indicator("phone", digits))


def _form(name: str) -> str:
    """The same with digits for letters, and without underscores."""
    return name.encode().translate(_LEET, b"_").decode()


def _words(text: str) -> list[str]:
    """Those in Latin letters."""
    return text.encode("ascii", "replace").translate(_SIGNS_TO_SPACES).decode().split()


@cache
def _known() -> frozenset[str]:
    return vocabulary() | {"www", "http", "https"}


def _odd_words(text: str, names: list[str]) -> list[str]:
    """Those that are no English words, and have at least five characters or four with a digit. The longest first."""
    words = {*_words(text), *names}
    if (len(words & _SINGLES) > 2 or "_" in text) and _SPELT_OUT.search(text):
        words = {*_words(_SPELT_OUT.sub(lambda run: run[0][1::2], text)), *names}
    if not (unknown := words - _known()) or (len(words) > 4 and len(unknown) > (1 - _LEAST_KNOWN) * len(words)):
        return []
    odd = [word for word in unknown if 4 + word.isalpha() <= len(word) <= _LONGEST and not _NO_NAME.fullmatch(word)]
    return sorted(sorted(odd), key=len, reverse=True) if len(odd) > 1 else odd
