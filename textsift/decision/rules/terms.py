"""Finds a list's terms in a text, as whole words, whatever separators stand between their letters.

One automaton looks for all terms at once in the text with its separators taken out. Only where it finds one that
begins and ends with a word are the separators looked at.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation

from textsift.decision.rules.disguises import Wild, reads_as
from textsift.decision.rules.folding import fold
from textsift.decision.rules.segments import Segmenter
from textsift.decision.rules.words import IS_LETTER, IS_UNSPACED, Words, inside_a_word

_WILDCARD = re.compile(r"^\*(?=[^*\s])|(?<=[^*\s])\*$")  # "f***" is written as it is meant
_PLAIN_GAP = re.compile(r"[\s\-_.,'/·]*")
_MOST_HITS_AT_ONCE = 4096  # characters searched in one go, which bounds the memory that the hits take


class Hit(NamedTuple):
    """An entry as its list has it, and its span in the folded text."""

    entry: str
    start: int
    end: int


class Match(NamedTuple):
    """What a rule found."""

    entry: str
    cuts_words: bool = False  # so that the text most likely does not mean it


class TermList:
    """`find` gives the first term that a text holds, as the list has it.

    >>> terms = TermList(["ass", "Blue Heron", "scam*", "c++"], exceptions=["scampi"])
    >>> texts = ["a.s.s", "first class", "BLUE_HERON", "scampi for scammers", "scampi", "c, not c++"]
    >>> [match and match.entry for text in texts for match in [terms.find([Words(fold(text))])]]
    ['ass', None, 'Blue Heron', 'scam*', None, 'c++']
    """

    def __init__(self, terms: Iterable[str], exceptions: Iterable[str] = ()) -> None:
        self._spelt: dict[str, tuple[str, ...]] = {}  # the terms, by their letters
        self._literal: dict[str, tuple[str, ...]] = {}  # those with symbols, such as "c++", which stand as written
        self._wild: set[str] = set()  # the letters of the terms that have a wildcard
        for term in terms:
            self._add(term)
        self.longest = max(map(len, [*self._spelt, *self._literal]), default=0)
        self._spelt_search, self._literal_search = (
            AhoCorasick(list(keys), implementation=Implementation.ContiguousNFA, store_patterns=False)
            for keys in (self._spelt, self._literal)
        )
        self._exceptions = TermList(listed) if (listed := list(exceptions)) else None

    def _add(self, term: str) -> None:
        folded, wild = _parsed(term)
        if not folded:
            raise ValueError(f"the term {term!a} has no visible character")
        words = Words(folded)
        spelt = folded == words.squeezed or (words.squeezed and _has_plain_gaps(words))
        if spelt:
            self._spelt[words.squeezed] = (*self._spelt.get(words.squeezed, ()), term)
            if any(wild):
                self._wild.add(words.squeezed)
        if not spelt or (IS_UNSPACED.search(folded) and IS_LETTER.match(folded[-1])):  # "加qq" is in "加qq12345"
            self._literal[folded] = (*self._literal.get(folded, ()), term)

    def find(self, readings: Iterable[Words]) -> Match | None:
        """A match that cuts through words is given only if there is no other."""
        doubtful, segmenter = None, Segmenter()
        for text in readings:
            for term, start, end in self.hits(text):
                if not segmenter.cuts_words(text.text, start, end, _parsed(term)[1]):
                    return Match(term)
                doubtful = doubtful or Match(term, cuts_words=True)
        return doubtful

    def hits(self, text: Words) -> Iterator[Hit]:
        """Every match that is inside no exception."""
        is_excepted = None  # worked out at the first match
        for hit in self._hits(text):
            if self._exceptions and not is_excepted:
                is_excepted = self._exceptions.covering(text)
            if not (is_excepted and is_excepted(hit.start, hit.end)):
                yield hit

    def covering(self, text: Words) -> Callable[[int, int], bool]:
        """A test of whether a span of the text lies inside one of the terms, with the letters of its wildcards."""
        spans = sorted({_with_wildcards(text, hit) for hit in self._hits(text, unbroken=True)})
        starts, reach = [start for start, _ in spans], list(accumulate((end for _, end in spans), max, initial=0))
        return lambda start, end: reach[bisect_right(starts, start)] >= end

    def _hits(self, text: Words, unbroken: bool = False) -> Iterator[Hit]:
        if self._spelt and (found := self._search(self._spelt_search, text.squeezed)):
            edges = set(text.edges)
            for _, start, end in found:
                if (start in edges and end in edges) or (self._wild and text.squeezed[start:end] in self._wild):
                    for term in self._spelt[text.squeezed[start:end]]:
                        folded, wild = _parsed(term)
                        if reads_as(text, start, end, Words(folded), wild, unbroken):
                            yield Hit(term, text.place(start), text.place(end - 1) + 1)
        for _, start, end in self._search(self._literal_search, text.text) if self._literal else ():
            before_a_number = text.text[end - 1].isalpha() and text.text[end : end + 1].isdigit()
            begins, ends = not inside_a_word(text.text, start), before_a_number or not inside_a_word(text.text, end)
            for term in self._literal[text.text[start:end]]:
                wild = _parsed(term)[1]
                if (begins or wild.start) and (ends or wild.end):
                    yield Hit(term, start, end)

    def _search(self, search: AhoCorasick, text: str) -> Iterable[tuple[int, int, int]]:
        if len(text) <= _MOST_HITS_AT_ONCE:
            return search.find_matches_as_indexes(text, overlapping=True)
        reach = _MOST_HITS_AT_ONCE + self.longest
        return (
            (index, first + start, first + end)
            for first in range(0, len(text), _MOST_HITS_AT_ONCE)
            for index, start, end in search.find_matches_as_indexes(text[first : first + reach], overlapping=True)
        )


def _has_plain_gaps(term: Words) -> bool:
    return not term.gaps[0] and not term.gaps[-1] and bool(_PLAIN_GAP.fullmatch("".join(term.gaps)))


def _parsed(term: str) -> tuple[str, Wild]:
    """
    >>> _parsed("Scam*")
    ('scam', Wild(start=False, end=True))
    """
    folded = fold(term).strip()
    if "*" not in folded:
        return folded, Wild()
    stars = [star.start() for star in _WILDCARD.finditer(folded)]
    return _WILDCARD.sub("", folded), Wild(0 in stars, len(folded) - 1 in stars)


def _with_wildcards(text: Words, hit: Hit) -> tuple[int, int]:
    wild = _parsed(hit.entry)[1]
    start = text.word_around(hit.start)[0] if wild.start else hit.start
    return start, text.word_around(hit.end - 1)[1] if wild.end else hit.end
