"""What tells one post from another where the models see no difference: its exact text, its hosts and its numbers.

Stored feedback, snapshots and bundles hold these digests, so nothing here may change without a new format. That is why
it shares no code with the rules. Finding a host or a number too many is safe: the post then keeps the bundle's action.
"""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_LETTER = rf"[\w--[{_UNSPACED}]]"
_INVISIBLE = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}[\p{Cc}--\s]]+")
# A space counts only where it parts two words, as in "the rapist".
_IDLE_SPACE = regex.compile(rf"(?V1)(?<!{_LETTER}) | (?!{_LETTER})")
_SPELT_DOT = regex.compile(r" ?[\[({](?:\.|dot|点)[\])}] ?|(?<=[a-z0-9])(?:。|点| dot | \. )(?=[a-z]{2})")
_HOST = regex.compile(
    r"(?V1):[/\\]{2,}+([[\w.@%:\-]--\p{Han}]++|[\w.@%:\-]++)"
    rf"|(?<![{_LETTER}.\-])((?:[{_LETTER}\-]++\.)+(?:[\p{{L}}--[{_UNSPACED}]]{{2}}[{_LETTER}\-]*+|\d++\.\d++\.\d++))"
)
_DIGITS = str.maketrans("〇零一幺二三四五六七八九壹贰叁肆伍陆柒捌玖", "001123456789123456789")
_DATE = regex.compile(r"(?<![\d-])20\d\d([-/.])[01]\d\1[0-3]\d(?![\d-])")
_NUMBER = regex.compile(
    r"\d(?:[ ()._*/~·\p{Pd}]{0,3}+\d){6,}+"
    r"|(?<=(?:call|dial|ring|text|txt|sms|拨打?|致电|电话|热线)\W{0,3})\d{3,6}+|(?<=\b(?:to|on) )\d{5,6}+"
)
_ADDRESSES = regex.compile(r"[a-z]{2,8}://[!-~]++|@\w++|(?<![\w.@-])[\w-]++(?:[.@][a-z0-9-]++)++(?:/[!-~]*+)?")
_WORDING = regex.compile(r"[\p{L}\p{So}]")


class Marks(NamedTuple):
    """
    >>> marks_of("Call  ５５５-0100!") == marks_of("call 555-0100 !")
    True
    >>> len(marks_of("see a.example or b.example").contacts), marks_of("@sam https://a.example/1").worded
    (2, False)
    """

    fingerprint: int  # equal for the same post
    contacts: frozenset[int]  # a digest of each link host and telephone number
    worded: bool  # whether it has anything but links, mentions and numbers


def marks_of(text: str, links: Sequence[str] = ()) -> Marks:
    """`links` are the targets of the links in the post's markup."""
    plain = folded(text)
    hidden = sorted(set(map(folded, links)) - set(plain.split())) if links else []
    contacts = {*_contacts(plain), *(contact for target in hidden for contact in _contacts(_absolute(target)))}
    whole = "\0".join([_IDLE_SPACE.sub("", plain), *hidden, *sorted(contacts)])
    return Marks(_digest(whole), frozenset(map(_digest, contacts)), bool(_WORDING.search(_ADDRESSES.sub("", plain))))


def folded(text: str) -> str:
    """Without its letter case, its width, its invisible characters and its runs of spaces."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).upper()
    return " ".join(text.casefold().split())


def _absolute(target: str) -> str:
    """A browser also leaves the page's host for `//host` and `https:host`."""
    return regex.sub(r"^(?:https?:[/\\]*|[/\\]{2,})", "://", unquote(target).replace(" ", ""))


def _contacts(plain: str) -> Iterator[str]:
    for linked, bare in _HOST.findall(_SPELT_DOT.sub(".", plain)):
        yield (linked or bare).strip(".:").removeprefix("www.")
    undated = _DATE.sub(" on a day ", plain if plain.isascii() else plain.translate(_DIGITS))
    for number in _NUMBER.findall(undated):
        yield "".join(str(int(character)) for character in number if character.isdecimal())


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
