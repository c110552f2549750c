"""Mends English words that have digits for letters, or that are broken up, run together or drawn out.

A word is changed only into one of the vocabulary. Doubtful changes, such as "4" to "a" or "hat es" to "hates", are
made only in a text that certain ones have shown to be disguised.

english-vocabulary.txt lists the words that occur in at least five training rows and three of the English corpora,
commonest first. It is a part of text preparation 2, so it never changes.
"""

import math
import re
from functools import cache, lru_cache
from operator import add
from pathlib import Path

import regex

from textsift.models.text.substitution import Text

_LEET_WORD = regex.compile(r"(?<![\p{Latin}\d@$])(?=[a-z]*+(?:[\d@$]|![a-z]))(?:[a-z\d@$]|(?<=[a-z])!(?=[a-z]))++")
_LEET = [str.maketrans("01345789@$!", f"o{one}eastbgasi") for one in "il"]
_INNER_SIGN = regex.compile(r"[a-z][\d@$]+[a-z]")
_AMOUNT = regex.compile(r"\$?\d+(?:[a-z]{1,2}|mins?|hrs?|[a-z]+s)?|@.*")  # as in 1st, 5am and 10days; or a mention
_WORDS = regex.compile(r"(?<![\p{Latin}\d'’*@])[a-z]++(?: [a-z]++(?![\p{Latin}\d*]))*+(?![\p{Latin}\d*])")
# The same, and several times as fast, for a text that has no Latin letter outside ASCII.
_ASCII_WORDS = re.compile(r"[a-z](?<![a-z0-9'’*@].)[a-z]*+(?: [a-z]++(?![0-9*]))*+(?![0-9*])")
_LATIN_WORD = regex.compile(r"\p{Latin}+")
_DRAWN_OUT = re.compile(r"([a-z])\1\1+")
_SHORT_WORDS = frozenset(
    "a i am an as at be by do go he hi if in is it me my no of oh ok on or so to up us we tv im".split()
)

_LONGEST_WORD = 20
_LONGEST_RUN = 400  # letters with no space; more is no sentence
# Costs are negative log probabilities.
_COMMON, _FAMILIAR = 7.0, 11.2  # of about the 100 and the 7,000 commonest words
_UNKNOWN = 17.0
_JOIN, _FREE_JOIN = 3.5, 2.0  # for each space taken out, in a usual text and in a disguised one
_MOST_PER_LETTER = 2.0  # in a run that is split; names such as "dickinson" cost more


@cache
def _costs() -> dict[str, float]:
    """By Zipf's law."""
    words = Path(__file__).with_name("english-vocabulary.txt").read_text(encoding="ascii").split()
    return {word: math.log(rank * math.log(len(words))) for rank, word in enumerate(words, 1)}


def _cost(word: str) -> float:
    return _costs().get(word, _UNKNOWN)


@cache
def _real_words() -> frozenset[str]:
    """Those that stand alone. The vocabulary also has nearly every string of up to three letters, as initials."""
    longer = (word for word, cost in _costs().items() if len(word) > 3 or (len(word) == 3 and cost < _FAMILIAR))
    return _SHORT_WORDS.union(longer)


@cache
def _beginnings() -> frozenset[str]:
    """Of the real words, so that a search for one can stop early."""
    return frozenset(word[:end] for word in _real_words() for end in range(1, min(len(word), _LONGEST_WORD) + 1))


def _stands_alone(word: str) -> bool:
    return word in _real_words()


def is_english(word: str) -> bool:
    """Whether it is an English word as it stands, in small letters."""
    return _stands_alone(word)


def vocabulary() -> frozenset[str]:
    return frozenset(_costs())


def _deciphered(word: str) -> str:
    return min((word.translate(table) for table in _LEET), key=_cost)


def read_leet(text: Text) -> None:
    """Turns "stup1d" into "stupid", and leaves "mp3" and "5am"."""

    def is_certain(word: str) -> bool:
        plain, letters = _deciphered(word), sum(map(str.isalpha, word))
        if _INNER_SIGN.search(word):
            return word[0] != "@" and _stands_alone(plain)
        return len(word) > 3 and letters > 1 and not _AMOUNT.fullmatch(word) and _stands_alone(plain)

    certain = {word for word in _LEET_WORD.findall(text.text) if is_certain(word)}

    def read(match: "regex.Match[str]") -> str:
        word, plain = match[0], _deciphered(match[0])
        if word in certain:
            return plain
        if _AMOUNT.fullmatch(word):
            likely = (
                len(certain) > 1 and _stands_alone(plain) and _cost(plain) < (_COMMON if word.isdigit() else _FAMILIAR)
            )
        else:
            likely = _stands_alone(plain) or (len(certain) > 1 and plain.isalpha() and bool(_INNER_SIGN.search(word)))
        return plain if likely else word

    if certain:
        text.sub(_LEET_WORD, read)


def _joins(parts: list[str], freely: bool) -> dict[int, list[tuple[int, str]]]:
    """The words that neighbouring parts make, with the part at which each starts, by the part before which it ends."""
    real, beginnings = _real_words(), _beginnings()
    found: dict[int, list[tuple[int, str]]] = {}
    for start, word in enumerate(map(add, parts, parts[1:])):
        end = start + 2
        while word in beginnings:
            if word in real and word in _costs() and (freely or not real.issuperset(parts[start:end])):
                found.setdefault(end, []).append((start, word))
            if end == len(parts):
                break
            word, end = word + parts[end], end + 1
    return found


def _joined(parts: list[str], freely: bool) -> list[str]:
    """The likeliest words that the parts make. Unless `freely`, parts that are all words stay apart: "pen is"."""
    if not (joins := _joins(parts, freely)):
        return parts
    costs, join = _costs(), _FREE_JOIN if freely else _JOIN
    best = [(0.0, 0)]  # for each number of parts, their least cost and where their last word starts
    for end, part in enumerate(parts, 1):
        least = (best[-1][0] + costs.get(part, _UNKNOWN), end - 1)
        for start, word in joins.get(end, ()):
            least = min(least, (best[start][0] + costs[word] + join * (end - start - 1), start))
        best.append(least)
    return ["".join(parts[start:end]) for start, end in _path(best)]


@lru_cache(10_000)
def _split(run: str) -> str:
    """The words of a run of letters that is no word itself, if common ones make it up."""
    costs, real, beginnings = _costs(), _real_words(), _beginnings()
    best = [(0.0, 0)] + [(math.inf, 0)] * len(run)  # as in `_joined`, for each number of letters
    for start in range(len(run)):
        so_far = best[start][0]
        best[start + 1] = min(best[start + 1], (so_far + _UNKNOWN, start))
        for end in range(start + 1, len(run) + 1):
            if (word := run[start:end]) not in beginnings:
                break
            if word in real and word in costs and (cost := so_far + costs[word]) < best[end][0]:
                best[end] = cost, start
    if best[-1][0] > _MOST_PER_LETTER * len(run) + _UNKNOWN * max(len(run) - 11, 0) / 16:  # a long one is no name
        return run
    return " ".join(run[start:end] for start, end in _path(best))


def _path(best: list[tuple[float, int]]) -> list[tuple[int, int]]:
    spans, end = [], len(best) - 1
    while end:
        spans.append((best[end][1], end))
        end = best[end][1]
    return spans[::-1]


def _respelt(word: str) -> str:
    if len(word) > 3 and _DRAWN_OUT.search(word):
        shorter = min((_DRAWN_OUT.sub(kept, word) for kept in (r"\1", r"\1\1")), key=_cost)
        if _stands_alone(shorter):
            return shorter
    return _split(word) if 6 <= len(word) <= _LONGEST_RUN else word


def mend_words(text: Text, only_ascii_letters: bool = False) -> None:
    """Turns "wor thl ess" into "worthless", "ihateyou" into "i hate you" and "fuuuck" into "fuck"."""
    pattern, costs, real = _ASCII_WORDS if only_ascii_letters else _WORDS, _costs(), _real_words()
    runs = {run: run.split() for run in pattern.findall(text.text)}
    mended = {run: _joined(parts, freely=False) for run, parts in runs.items() if not real.issuperset(parts)}
    if not mended:
        return
    joins = sum(len(runs[run]) - len(words) for run, words in mended.items())
    if joins > 2 and joins > text.text.count(" ") / 5:
        mended = {run: _joined(parts, freely=True) for run, parts in runs.items()}
    changes = {
        run: new
        for run, words in mended.items()
        if (new := " ".join([word if word in costs else _respelt(word) for word in words])) != run
    }

    def mend(match: "regex.Match[str] | re.Match[str]") -> str:
        return changes.get(match[0], match[0])

    if changes and _is_english(pattern.sub(mend, text.text)):
        text.sub(pattern, mend)


def _is_english(text: str) -> bool:
    """In another language, the changes would join "no te" and split "personas"."""
    words = _LATIN_WORD.findall(text)
    return sum(map(len, filter(_real_words().__contains__, words))) >= 0.7 * sum(map(len, words))
