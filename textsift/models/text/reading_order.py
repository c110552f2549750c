"""Puts letters in the order in which a reader takes them, and parts the words that only their capitals part."""

import re

import regex

from textsift.models.text.spelling import is_english
from textsift.models.text.substitution import Reordered, Text

# A right-to-left override lasts to its end mark or to the end of the line. A left-to-right one may stand inside it.
_KEPT_IN_ORDER = "\u202d[^\u202c\u202d\u202e\n]*\u202c"
_OVERRIDDEN = regex.compile(f"\u202e((?:{_KEPT_IN_ORDER}|[^\u202c\n])+)")
_UNIT = regex.compile(rf"{_KEPT_IN_ORDER}|\X")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LETTERS = regex.compile(r"[a-z]+")

# What "upside-down text" generators write for each character.
_TURNED = {
    "a": "ɐ∀Ɐ", "b": "qᗺ𐐒ꓭ", "c": "ɔƆↃ", "d": "pᗡ◖ꓷ", "e": "ǝəƎ", "f": "ɟℲ", "g": "ƃɓᵷ⅁פ", "h": "ɥH", "i": "ᴉıI",
    "j": "ɾſ", "k": "ʞꞰ⋊ꓘ", "l": "lןꞁʃ˥⅂Ꞁ", "m": "ɯWꟽ", "n": "uNᴎ", "o": "oO", "p": "dԀꓒ", "q": "bΌꝹ", "r": "ɹᴚꓤ",
    "s": "sS", "t": "ʇ⊥┴Ʇꓕ", "u": "n∩Ոꓵ", "v": "ʌΛɅ", "w": "ʍM", "x": "xX", "y": "ʎ⅄", "z": "zZ",
    ".": "˙", ",": "'‘", "'": ",", "?": "¿", "!": "¡",
}  # fmt: skip
_UPRIGHT = str.maketrans({turned: letter for letter, forms in _TURNED.items() for turned in forms})
_ALPHABET = "".join(_TURNED.values())
TURNED_LETTER = re.compile("[ɐ∀ⱯɔƆǝƎɟℲƃᵷ⅁ɥᴉʞɯɹᴚʇ⊥┴ʌʍʎ⅄˥ꓤꓕ]")  # those that give such text away
_TURNED_WORD = rf"(?<![\p{{L}}\d@])[{regex.escape(_ALPHABET)}]++(?![\p{{L}}\d])"
_TURNED_RUN = regex.compile(rf"{_TURNED_WORD}(?:[^\p{{L}}\n@]{{1,12}}?{_TURNED_WORD})*+")
_SURELY_TURNED = 3  # so many turned letters need no English word to prove them

# A link, an address or a mention keeps its capitals together.
_CAMEL_CASE = regex.compile(r"(?<![A-Za-z0-9@/.=_-])[A-Za-z][A-Za-z0-9]{3,200}+(?![@/]|\.[A-Za-z])")
_CAMEL_PART = regex.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SNAKE_TAG = regex.compile(r"#[A-Za-z0-9]+(?:_[A-Za-z0-9]+)+")


def _english_letters(text: str) -> int:
    return sum(map(len, filter(is_english, _LETTERS.findall(text.lower()))))


def undo_overrides(text: Text) -> None:
    """Some platforms drop the override and show the text as it was typed, so where that could be read, it stays too."""

    def shown(match: "regex.Match[str]") -> str:
        typed, reverse = match[1], "".join(reversed(_UNIT.findall(match[1])))
        gain = _english_letters(reverse) - _english_letters(typed)
        if gain < 0 or _RIGHT_TO_LEFT.search(typed):
            return match[0]
        # Without English words to judge by, either order may be the message.
        return Reordered(reverse if gain else f"{reverse}\n{typed}")

    text.sub(_OVERRIDDEN, shown)


def turn_upright(text: Text) -> None:
    """Turns "ʎlƃn os" into "so ugly". Most generators reverse the order too, but not all."""

    def upright(run: "regex.Match[str]") -> str:
        if not (signs := len(TURNED_LETTER.findall(run[0]))):
            return run[0]
        letters = run[0].translate(_UPRIGHT)
        best = max(letters[::-1], letters, key=_english_letters)
        return Reordered(best) if signs >= _SURELY_TURNED or 2 * _english_letters(best) > len(best) else run[0]

    text.sub(_TURNED_RUN, upright)


def _parted(match: "regex.Match[str]") -> str:
    word = match[0]
    if word[1:].islower() or word.isupper() or is_english(word.lower()):
        return word
    parts = _CAMEL_PART.findall(word)
    # "sTuPiD", "stUP1d" and "xK9fQ" have no words for parts.
    shortest = 3 if len(parts) <= len(word) / 3 else 4  # of a part that need not be in the vocabulary
    words = sum(len(part) for part in parts if len(part) >= shortest or is_english(part.lower()))
    return " ".join(parts) if words >= 0.75 * len(word) else word


def part_camel_case(text: Text) -> None:
    """Turns "#FreeGiftToday" into "#Free Gift Today", and leaves "YouTube"."""
    text.sub(_CAMEL_CASE, _parted)


def part_snake_tags(text: Text) -> None:
    text.sub(_SNAKE_TAG, lambda tag: tag[0].replace("_", " "))
