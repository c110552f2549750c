"""The rules' normal form of a text. The models' own would not do, as it makes all links and all digits alike."""

import re
import unicodedata

from textsift.models.text import screens
from textsift.models.text.letters import Table, plain
from textsift.models.text.normalise import plain_letters

# The scripts that put no spaces between words, as the inside of a character class: Thai and Lao, Burmese, Khmer,
# kana and Han.
UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af"
)

_ACCENTS = re.compile("[\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff]")
_COMBINING = re.compile("[\u0300-\u036f\u0488\u0489\u1100-\u11ff\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\u3099\u309a]")
# Letters of the alphabets that look-alikes come from, and letters drawn as emoji.
_MAYBE_DISGUISED = re.compile("[\u00c0-\u1fff\u2c00-\u2dff\ua4d0-\uabff\U00010000-\U0001d7ff\U0001f170-\U0001f1ff]")
_MAYBE_FORMATTED = re.compile(f"{screens.FORMATTING.pattern}|{screens.CAMEL_CASE.pattern}|\u202e")


def _folded(character: str) -> str:
    if character in "\u200c\u200d\ufe0f":
        return ""
    if character in "™℠":  # they would become letters of the word before them
        return " "
    return "'" if character == "’" else plain(character, keep_digits=True).casefold()


_FOLDED = Table(_folded)


def fold(text: str) -> str:
    """Undoes width, style, case, invisible characters, traditional script and piled-on accents.

    >>> fold("ＦＲ\\u200bＥＥ 發票 1488")
    'free 发票 1488'
    """
    if text.isascii() and text.isprintable():
        return text.lower()
    text = text.translate(_FOLDED)
    return _ACCENTS.sub("", unicodedata.normalize("NFC", text)) if _COMBINING.search(text) else text


def readings(text: str) -> list[str]:
    """The folded text and, if that differs, the same as a reader sees it, with no look-alike letters or accents.

    Both are searched, since Cyrillic letters may spell a Russian term as well as disguise an English one.

    >>> readings("Ѕcаm")
    ['ѕcаm', 'scam']
    """
    folded = fold(text)
    if _MAYBE_FORMATTED.search(text) or (not text.isascii() and _MAYBE_DISGUISED.search(text)):
        bare = fold(_ACCENTS.sub("", unicodedata.normalize("NFD", plain_letters(text))))
        return [folded] if bare == folded else [folded, bare]
    return [folded]
