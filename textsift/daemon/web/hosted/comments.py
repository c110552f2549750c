"""What Perspective's answer says of a comment besides its scores: its sentences, and its language."""

import math
from collections.abc import Iterator, Sequence

import regex

from textsift.models.text.normalise import Span

# A sentence runs to a line break, to a Chinese full stop, or to a Western one that a space or Chinese follows.
_SENTENCE = regex.compile(
    r"""\S(?:[^\n.!?。！？]|[.!?]++(?!["'”’)]*+(?:\s|\p{Han}|\Z)))*+(?:[.!?。！？]++["'”’)」』）]*+)?"""
)
_SCRIPTS = {
    "zh": regex.compile(r"\p{Han}"),
    "en": regex.compile(r"\p{Latin}+"),
    "ru": regex.compile(r"\p{Cyrillic}+"),
    "und": regex.compile(r"(?V1)[\p{Hiragana}\p{Katakana}\p{Hangul}]|[\p{L}--\p{Han}--\p{Latin}--\p{Cyrillic}]+"),
}


def sentence_spans(text: str, most: int) -> list[Span]:
    """Each sentence, with no space around it. Where there are more than `most`, neighbours share a span.

    >>> sentence_spans("Is it 3.5? Yes. 好的。谢谢", 100), sentence_spans("One. Two. Three.", 2)
    ([(0, 10), (11, 15), (16, 19), (19, 21)], [(0, 9), (10, 16)])
    """
    spans = [(match.start(), match.start() + len(match[0].rstrip())) for match in _SENTENCE.finditer(text)]
    if not spans:
        return [(0, len(text))]
    step = math.ceil(len(spans) / most)
    return [(spans[first][0], spans[first : first + step][-1][1]) for first in range(0, len(spans), step)]


def utf16_spans(text: str, spans: Sequence[Span]) -> Iterator[Span]:
    """The same spans in UTF-16 code units, as Perspective counts. They must be in order.

    >>> list(utf16_spans("😀 hi", [(0, 1), (2, 4)]))
    [(0, 2), (3, 5)]
    """

    def units(start: int, stop: int) -> int:
        return len(text[start:stop].encode("utf-16-le", "surrogatepass")) // 2

    reached = counted = 0
    for begin, end in spans:
        first = counted + units(reached, begin)
        reached, counted = end, first + units(begin, end)
        yield first, counted


def guess_language(text: str) -> str:
    """By its script alone: `zh` for Chinese, `en` for Latin, `ru` for Cyrillic, and otherwise `und`, for undetermined.

    >>> [guess_language(text) for text in ("nice one", "这个 app 很好", "привет", "123")]
    ['en', 'zh', 'ru', 'und']
    """
    counts = {language: len(pattern.findall(text, endpos=1000)) for language, pattern in _SCRIPTS.items()}
    return max(["und", "zh", "ru", "en"], key=counts.__getitem__)
