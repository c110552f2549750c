"""The rules' normal form of a text. The models' own would not do, as it makes all links and all digits alike."""

import re
import unicodedata

from textsift.models.text import screens, spelling
from textsift.models.text.letters import Table, plain
from textsift.models.text.normalise import plain_letters
from textsift.models.text.substitution import Text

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
_COLOUR = re.compile(r"(?i)[&§][0-9a-fk-or]|\^\d|~[a-z]~")
_OVERRIDDEN = re.compile("\u202e([^\u202c\n]+)")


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


def without_codes(text: str) -> str:
    """As it is shown if all that may be a colour code is one, and every right-to-left override is obeyed.

    The models undo these only where that leaves English words, which a listed name need not be.

    >>> without_codes("zor&cblat and \\u202exuuq")
    'zorblat and quux'
    """
    return _OVERRIDDEN.sub(lambda run: run[1][::-1], _COLOUR.sub("", text))


def readings(text: str) -> list[str]:
    """The folded text and, where they differ, the ways in which a reader may see it, by the models' preparation.

    All are searched, since Cyrillic letters may spell a Russian term as well as disguise an English one.

    >>> readings("Ѕcаm")
    ['ѕcаm', 'scam']
    """
    found = [fold(text)]
    if _MAYBE_FORMATTED.search(text) or (not text.isascii() and _MAYBE_DISGUISED.search(text)):
        for shown in dict.fromkeys([text, without_codes(text)]):
            found.append(fold(_ACCENTS.sub("", unicodedata.normalize("NFD", plain_letters(shown)))))
    if screens.LEET.search(found[-1]):
        spelling.read_leet(deciphered := Text(found[-1]))
        found.append(deciphered.text)
    return list(dict.fromkeys(found))
