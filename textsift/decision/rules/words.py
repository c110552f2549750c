"""A folded text as words, which is how terms are compared with it."""

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from textsift.decision.rules.folding import UNSPACED

# Python's \w leaves out the vowel signs of Indic scripts, which are part of a word.
_SIGNS = "".join(c for c in map(chr, range(0x900, 0xE00)) if unicodedata.category(c).startswith("M"))
_LETTER = rf"(?:[^\W_{UNSPACED}]|[{_SIGNS}])"
# In a script with no spaces, each character counts as a word.
_SPACED_WORD = rf"[^\W_{UNSPACED}]+(?:[{_SIGNS}]+[^\W_{UNSPACED}]*)*"
_WORD = re.compile(rf"([{UNSPACED}]|{_SPACED_WORD})")
_WORDS = re.compile(rf"[{UNSPACED}]+|{_SPACED_WORD}")  # the same characters, in fewer pieces
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_ASCII_GAPS = bytes(code for code in range(128) if not _ASCII_WORD.match(chr(code)))
IS_LETTER, IS_UNSPACED = re.compile(_LETTER), re.compile(f"[{UNSPACED}]")


class Words:
    """A folded text, as its words and the gaps around them.

    >>> words = Words("a b-c 你好")
    >>> words.words, words.gaps, words.squeezed
    (['a', 'b', 'c', '你', '好'], ['', ' ', '-', ' ', '', ''], 'abc你好')
    """

    def __init__(self, text: str) -> None:
        self.text = text
        if text.isascii():
            self.squeezed = text.encode().translate(None, _ASCII_GAPS).decode()
        else:
            self.squeezed = "".join(_WORDS.findall(text))

    @cached_property
    def words(self) -> list[str]:
        return (_ASCII_WORD if self.text.isascii() else _WORD).findall(self.text)

    @cached_property
    def gaps(self) -> list[str]:
        """What stands before each word, and after the last."""
        return _WORD.split(self.text)[::2]

    @cached_property
    def edges(self) -> list[int]:
        """Where each word begins in `squeezed`, and where the last ends."""
        return list(accumulate(map(len, self.words), initial=0))

    def place(self, letter: int) -> int:
        """Where a character of `squeezed` stands in `text`."""
        return letter + self._gaps_before[bisect_right(self.edges, letter) - 1]

    def word_around(self, place: int) -> tuple[int, int]:
        """The span in `text` of the word that has this character, or else of the character alone."""
        index = bisect_right(self._spans, place, key=lambda span: span[0]) - 1
        return self._spans[index] if index >= 0 and place < self._spans[index][1] else (place, place + 1)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [word.span() for word in _WORD.finditer(self.text)]

    @cached_property
    def _gaps_before(self) -> list[int]:
        return list(accumulate(map(len, self.gaps)))


def inside_a_word(text: str, place: int) -> bool:
    return place > 0 and bool(IS_LETTER.match(text, place - 1) and IS_LETTER.match(text, place))
