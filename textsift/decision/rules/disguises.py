"""Tells a term that separators disguise from innocent words that happen to have its letters."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from textsift.decision.rules.words import IS_LETTER, IS_UNSPACED, Words
from textsift.models.text.spelling import is_english

_SENTENCE_END = re.compile(r"[.!?]\s+")
_CLAUSE_END = re.compile(r"[,。!?;:、\n(]|\.{6}|——")
_PAUSE = re.compile(r"[\s—–(]|\.\.")  # what parts words in honest prose
# From these numbers of letters on, pieces with spaces between them hardly spell a word or a phrase by chance.
_LONG_TERM, _LONG_PHRASE = 6, 9


class Wild(NamedTuple):
    """The ends of a term at which its word may go on."""

    start: bool = False
    end: bool = False


def reads_as(text: Words, start: int, end: int, term: Words, wild: Wild, unbroken: bool) -> bool:
    """Whether these letters of the text, which are the term's, are the term to a reader.

    A term that must be `unbroken` may be spelt out, but may not otherwise have a gap inside one of its words.
    """
    first, last = bisect_right(text.edges, start) - 1, bisect_left(text.edges, end)
    begins_earlier, ends_later = text.edges[first] < start, text.edges[last] > end
    if (begins_earlier and not wild.start) or (ends_later and not wild.end):
        return False
    pieces = text.words[first:last]
    found = {text.edges[i] - start: text.gaps[i] for i in range(first + 1, last)}
    own = dict(zip(term.edges[1:-1], term.gaps[1:-1], strict=True))
    if term.squeezed.isdigit() and _number_goes_on(text, first, last):
        return False
    if text.gaps[last].startswith(")"):  # brackets within the term open no aside
        found = {place: gap.replace("(", "*") for place, gap in found.items()}
    if found == own:
        return True
    spelt_out = len(pieces) == text.edges[last] - text.edges[first] >= 3 and all(found.values())
    if spelt_out and "".join(found.values()).count("\n") in (0, len(found)):
        return IS_UNSPACED.match(term.squeezed) is not None or not _spelling_goes_on(text, first, last, wild)
    if any(gap and not own.get(place) for place, gap in found.items()):
        longer = pieces[:1] * begins_earlier + pieces[-1:] * ends_later
        if unbroken or any(map(is_english, longer)):  # "scam*" is not in "s-camera"
            return False
    if own.keys() - found.keys() and (is_english(term.squeezed) or term.squeezed.isdigit()):
        return False  # "therapist" is not "the rapist", and "911" is not "9/11"
    return all(
        _is_a_disguise(gap, place, term, pieces, own.get(place))
        for place, gap in found.items()
        if gap and gap != own.get(place)
    )


def _number_goes_on(text: Words, first: int, last: int) -> bool:
    """Whether the digits are part of a price or a time, as "88" is in "19.88"."""
    sides = [(first - 1, first), (last, last)]
    return any(0 <= w < len(text.words) and text.words[w].isdigit() and text.gaps[g] in (".", ":") for w, g in sides)


def _spelling_goes_on(text: Words, first: int, last: int, wild: Wild) -> bool:
    """Whether the letters are part of a longer word that is spelt out too, as "a s s" is in "c l a s s"."""

    def joined(word: int, gap: int, like: int) -> bool:
        lone = 0 <= word < len(text.words) and IS_LETTER.fullmatch(text.words[word]) is not None
        return lone and text.gaps[gap] == text.gaps[like]

    before = joined(first - 1, first, first + 1)
    if before and text.words[first - 1] in "aiu" and text.gaps[first] == " ":  # these may be words of their own
        before = joined(first - 2, first - 1, first + 1)
    return (before and not wild.start) or (joined(last, last, last - 1) and not wild.end)


def _is_a_disguise(gap: str, place: int, term: Words, pieces: Sequence[str], own: str | None) -> bool:
    """Whether a gap that the term lacks, or has otherwise (`own`), only hides it."""
    around = term.squeezed[place - 1 : place + 1]
    if IS_UNSPACED.search(around):
        return bool(own and _CLAUSE_END.search(own)) or not _CLAUSE_END.search(gap)  # "出发，票价" has no "发票"
    if own:
        return not _SENTENCE_END.fullmatch(gap) or len(max(pieces, key=len)) == 1
    if around.isdigit() or gap == "'":  # "14.88" is not "1488", and "he'll" is not "hell"
        return False
    if _PAUSE.search(gap):  # "pen is" and "the rapist" are what they seem
        long_phrase = len(term.words) > 1 and len(term.squeezed) >= _LONG_PHRASE
        return long_phrase or (len(term.squeezed) >= _LONG_TERM and not all(map(is_english, pieces)))
    return True
