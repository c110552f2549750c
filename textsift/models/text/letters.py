"""What single characters stand for, from Unicode's data and OpenCC's."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

import opencc
import regex
from confusable_homoglyphs.confusables import confusables_data

CHINESE = re.compile("[\u4e00-\u9fff]")  # the usual characters

# Joiners and variation selectors are invisible too, but only their neighbours tell whether they mean anything.
_INVISIBLE = regex.compile(r"(?V1)[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}]--[\u200c\u200d\ufe0f]]")
_HAN = regex.compile(r"\p{Han}")
_STYLED = regex.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|(?:NEGATIVE (?:CIRCLED|SQUARED)|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER)"
    r" ([A-Z])"
)
# Unicode's small capitals lack Q, which text generators replace with this letter.
_SMALL_Q = "ǫ"
_ORNAMENTED = regex.compile(r"LATIN (?:SMALL|CAPITAL) LETTER (?:SCRIPT |DOTLESS |OPEN )?([A-Z])(?: WITH .*)?")
# What "fancy text" generators write for each letter, beyond Unicode's own list of look-alikes.
_DECORATIVE = {
    "a": "αάΛΔДдคᗩᎪᏗɑɐ", "b": "вБбЬьъβϐცᗷᏰɮßɓ", "c": "ςϲↄᑕᑢᏟᏨɕ", "d": "δԃԂժ๔ᗪᎠᎴɗ", "e": "єЄεέΣξэЭҽӘәҿᗴᏋɘɛ",
    "f": "ϝғҒբᖴᎦʄ", "g": "ɠցԌوᎶᏩɢ", "h": "нђЂћԋհիɦɧᕼᏂ", "i": "ιίїเᎥɨɩ", "j": "נןյᒍᏠʝ", "k": "кκӄҡҜќᏦ",
    "l": "ʅӀլԼᒪᏝɭ", "m": "мӎʍɱ๓ᗰᎷ", "n": "ηήπиИпПղռոภกŋᑎᏁ", "o": "σόθΘΩФфөӨօ๏ᎧᏫ", "p": "ρթքקᑭᎮþ",
    "q": "ϙզգᑫᎤ", "r": "яЯгГɾɼɹʀᖇᏒ", "s": "ѕՏֆรʂᔕᏕ", "t": "тτͲͳƚԵՇɬᏖ", "u": "υύμцЦմยʊᑌᏬ", "v": "νѵשʋᐯᏉ",
    "w": "ωώшШщЩաฬɯῳᗯᏇ", "x": "χҳӼӾאጀ", "y": "γуУүყץվʏᎩ", "z": "ζչʐʑᘔፚ",
}  # fmt: skip
_TO_SIMPLIFIED = opencc.OpenCC("t2s")


class Table(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, point: int) -> str:
        result = self._rule(chr(point))
        if len(self) < 100_000:  # senders choose the keys
            self[point] = result
        return result


def plain(char: str, keep_digits: bool = False) -> str:
    """The ordinary form of a character: '' if it is invisible, and '0' for any digit unless they are kept."""
    if char in "\n\r\x85\u2028\u2029":
        return "\n"
    if char.isspace() or char in "\0\u2800":
        return " "
    if _INVISIBLE.match(char):
        return ""
    if styled := _STYLED.fullmatch(unicodedata.name(char, "")):
        return styled[1].lower()
    if char == _SMALL_Q:
        return "q"
    compatible = unicodedata.normalize("NFKC", char)
    if len(compatible) > 4:  # a ligature of a whole phrase, which would let a text grow eighteenfold
        return char
    return "".join(str(unicodedata.digit(c) * keep_digits) if c.isdigit() else _simplified(c) for c in compatible)


def _simplified(char: str) -> str:
    return str(_TO_SIMPLIFIED.convert(char)) if _HAN.match(char) else char


@cache
def latin_twins() -> dict[str, str]:
    """Letters outside ASCII that can pass for an ASCII letter, and the letter for each."""
    twins = {}
    for char, others in confusables_data.items():
        if len(char) != 1 or char.isascii() or not char.isalpha() or _HAN.match(char):
            continue
        for other in others:
            twin = "".join(map(plain, other["c"]))
            if len(twin) == 1 and twin.isascii() and twin.isalpha():
                # Unicode files every capital that looks like I under l.
                twins[char] = "i" if twin == "l" and char.isupper() else twin.lower()
                break
    return twins


@cache
def decorative_twins() -> dict[str, str]:
    """The same with looser likenesses, and with every Latin letter that has a hook, a stroke or an accent."""
    names = {chr(point): unicodedata.name(chr(point), "") for point in (*range(0xC0, 0x2B0), *range(0x1D00, 0x1F00))}
    ornamented = {char: match[1].lower() for char, name in names.items() if (match := _ORNAMENTED.fullmatch(name))}
    return latin_twins() | ornamented | {char: letter for letter, chars in _DECORATIVE.items() for char in chars}
