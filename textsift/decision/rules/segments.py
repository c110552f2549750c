"""Tells whether a match in Chinese, which has no spaces, begins and ends where words do."""

import re
from collections.abc import Iterable
from itertools import accumulate

from textsift.decision.rules.disguises import Wild
from textsift.models.text.words import HAN, segmenter

_HAN = re.compile(f"[{HAN}]")
_CONTEXT = 16  # characters on each side of a match that are segmented with it
_MOST_MATCHES = 2000  # that are segmented in one post; later ones are taken to cut through words
# The dictionary lists many phrases, such as 开发票, that it counts far more seldom than the word in them.
_PHRASE_RATIO, _PHRASE_COUNT = 5, 100
_NOT_WILD = Wild()


def prepare_for(entries: Iterable[str]) -> None:
    """Loads the dictionary if the entries will need it, so that no post waits for it."""
    if any(map(_HAN.search, entries)):
        segmenter()


class Segmenter:
    """Judges the matches in one post.

    >>> [Segmenter().cuts_words(text, 1, 3) for text in ["出发票价", "有发票吗", "开发票"]]
    [True, False, False]
    """

    def __init__(self) -> None:
        self._left = _MOST_MATCHES

    def cuts_words(self, text: str, start: int, end: int, wild: Wild = _NOT_WILD) -> bool:
        separators = {character for character in text[start:end] if not character.isalnum()}
        match = "".join(character for character in text[start:end] if character not in separators)
        before = _run(text[max(start - _CONTEXT, 0) : start][::-1], separators)[::-1] if _HAN.match(text[start]) else ""
        after = _run(text[end : end + _CONTEXT], separators) if _HAN.match(text[end - 1]) else ""
        if not before and not after:
            return False
        self._left -= 1
        return self._left < 0 or _cuts(before + match + after, len(before), len(before) + len(match), wild)


def _run(text: str, separators: set[str]) -> str:
    """The leading Chinese characters, read across the separators that the match has too."""
    run = ""
    for character in text:
        if _HAN.match(character):
            run += character
        elif character not in separators:
            break
    return run


def _edges(text: str) -> set[int]:
    """Only the dictionary's words count, since jieba's guesses would join a rare term to its neighbours."""
    return set(accumulate(map(len, segmenter().cut(text, HMM=False)), initial=0))


def _cuts(text: str, start: int, end: int, wild: Wild) -> bool:
    edges, match = _edges(text), text[start:end]
    if start in edges and end in edges:
        return False
    if inner := {edge - start for edge in edges if start < edge < end}:
        # A wildcard lets the first or last word go on, but not another word take a part of it.
        return not ((start in edges or wild.start) and (end in edges or wild.end) and inner <= _edges(match))
    first, last = max(edge for edge in edges if edge <= start), min(edge for edge in edges if edge >= end)
    rests = [rest for rest, is_wild in ((text[first:start], wild.start), (text[end:last], wild.end)) if not is_wild]
    return any(rests) and not _is_a_phrase(text[first:last], match, rests)


def _is_a_phrase(whole: str, match: str, rests: Iterable[str]) -> bool:
    counts = segmenter().FREQ
    is_rare = counts.get(whole, 0) <= min(counts.get(match, 0) / _PHRASE_RATIO, _PHRASE_COUNT)
    return len(match) > 1 and is_rare and all(counts.get(rest) for rest in rests if rest)
