"""Finds the runs of two or three Chinese characters that may be part of a name, since no spaces show a word.

A name is often as likely as a phrase beside it, so one post cannot tell them apart. Every run is taken that has no word
of grammar, and is neither in a usual word of jieba's dictionary nor in common-runs.txt, which scripts/write-common-runs
makes. The one that many authors repeat makes the wave.

That takes a few table look-ups for a whole batch, where cutting each text into words would take far longer.
"""

import importlib.util
from collections.abc import Sequence
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textsift.context.sketches import mixed

COMMON_RUNS = Path(__file__).with_name("common-runs.txt")

_FIRST, _COUNT = 0x4E00, 0x9FFF - 0x4E00 + 1
_TABLE_BITS = 23
_UNKNOWN, _WORD, _GRAMMAR = range(3)  # what the dictionary says of a run
_GRAMMAR_TAGS = ("c", "d", "e", "p", "r", "u", "y")  # conjunctions, adverbs, pronouns, particles and the like
_USUAL, _USUAL_GRAMMAR = 40, 500  # the frequencies from which a word counts
# Costs are negative log probabilities.
_IN_A_WORD = 3.0  # of a character that a word has after the one before it
_LEAST_COST = 12.5
_NO_WEIGHT, _FULL_WEIGHT = 12, 20  # between these costs, a run's weight grows
_OF_TWO = 0.75  # of that weight, so that a longer run of the same name comes first
_MOST = 48  # runs from one text


class Runs(NamedTuple):
    """Those of one text, oddest first."""

    keys: list[int]  # digests of 52 bits
    weights: list[float]
    places: list[int]  # twice the run's start, plus one if it has three characters

    def spelt(self, key: int, text: str) -> str:
        start, extra = divmod(self.places[self.keys.index(key)], 2)
        return text[start : start + 2 + extra]


NO_RUNS = Runs([], [], [])


class _Tables(NamedTuple):
    costs: NDArray[np.float32]  # of each character
    glue: NDArray[np.bool_]  # whether a character is often a word of grammar
    pairs: NDArray[np.uint8]
    common: NDArray[np.bool_]  # runs that are in a word, or that everybody writes


def _points(text: str) -> NDArray[np.int64]:
    """From 1 for the Chinese characters, and 0 for any other."""
    points = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).astype(np.int64) - _FIRST + 1
    return np.where((points > 0) & (points <= _COUNT), points, 0)


def _codes(points: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A number for the two characters that begin at each place but the last two, and one for the three."""
    pairs = points[:-2] << 15 | points[1:-1]
    return pairs, pairs << 15 | points[2:]


def _slots(codes: NDArray[np.int64]) -> NDArray[np.uint64]:
    return codes.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _TABLE_BITS)


@cache
def _tables() -> _Tables:
    jieba = importlib.util.find_spec("jieba")
    assert jieba and jieba.origin
    counts, as_grammar = np.ones(_COUNT + 1), np.zeros(_COUNT + 1)
    pairs, common = np.zeros(1 << _TABLE_BITS, np.uint8), np.zeros(1 << _TABLE_BITS, bool)
    with Path(jieba.origin).with_name("dict.txt").open(encoding="utf-8") as lines:
        while columns := "".join(islice(lines, 20_000)).split():  # a word, its frequency, and its part of speech
            points, sizes = _points(" ".join(columns[::3]) + "   "), np.array(list(map(len, columns[::3])))
            frequencies = np.repeat(list(map(int, columns[1::3])), sizes + 1)
            grammar = np.repeat(sizes * [tag.startswith(_GRAMMAR_TAGS) for tag in columns[2::3]], sizes + 1)
            counts += np.bincount(points[:-2], frequencies, _COUNT + 1)
            as_grammar += np.bincount(points[:-2], frequencies * (grammar == 1), _COUNT + 1)
            pair_slots, triple_slots = map(_slots, _codes(points))
            inside = (frequencies > _USUAL) & (points[:-2] > 0) & (points[1:-1] > 0)
            kinds = np.where((grammar == 2) & (frequencies > _USUAL_GRAMMAR), _GRAMMAR, _WORD).astype(np.uint8)
            np.maximum.at(pairs, pair_slots[inside], kinds[inside])
            common[triple_slots[inside & (points[2:] > 0)]] = True
    costs = -np.log(counts / counts[1:].sum()).astype(np.float32)
    glue = (as_grammar > counts / 4) & (costs < 9)
    glue[_points("是说有很个们么啊此没要会能哈")] = True  # which the dictionary tags otherwise
    points = _points("".join(run.ljust(3) for run in COMMON_RUNS.read_text(encoding="utf-8").split()))
    twos, threes = _codes(points)
    common[_slots(np.where(points[2::3] > 0, threes[::3], twos[::3]))] = True
    return _Tables(costs, glue, pairs, common)


def runs_of(texts: Sequence[str], weight: float) -> list[Runs]:
    """The oddest runs get that whole weight.

    >>> texts = ["我在鑫葡京", "我们都是中国人"]
    >>> [[runs.spelt(key, text) for key in runs.keys] for runs, text in zip(runs_of(texts, 1), texts)]
    [['鑫葡京', '鑫葡', '葡京'], []]
    """
    points = _points("\n".join([*texts, "\n"]))
    if not points.any():
        return [NO_RUNS] * len(texts)
    codes, costs, taken = _candidates(points)
    starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    places = np.flatnonzero(taken)
    owners = np.searchsorted(starts, places >> 1, "right") - 1
    order = np.lexsort((-costs[places], owners))
    places, ends = places[order], np.searchsorted(owners, np.arange(len(texts) + 1)).tolist()
    keys = (mixed(codes[places].view(np.uint64)) >> 12 | 1).tolist()
    shares = (np.minimum(np.ceil(costs[places]), _FULL_WEIGHT) - _NO_WEIGHT) / (_FULL_WEIGHT - _NO_WEIGHT)
    weights = (shares * np.where(places & 1, weight, weight * _OF_TWO)).tolist()
    within = (places - 2 * starts[owners]).tolist()
    found = [NO_RUNS] * len(texts)
    for i, (start, end) in enumerate(pairwise(ends)):
        if end > start:
            cut = slice(start, min(end, start + _MOST))
            found[i] = Runs(keys[cut], weights[cut], within[cut])
    return found


def _candidates(points: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.bool_]]:
    """For the run of two and then that of three at each place: its number, its cost, and whether it is taken."""
    tables = _tables()
    twos, threes = _codes(points)
    slots, kinds = _slots(twos), np.zeros(len(points), np.uint8)  # of the pair that ends at each character
    kinds[1:-1] = tables.pairs[slots]
    before, first, second = kinds[:-2], kinds[1:-1], kinds[2:]
    alone, free = tables.costs[points], (points > 0) & ~tables.glue[points]
    following = np.where(kinds == _WORD, _IN_A_WORD, alone)
    cost_of_two = alone[:-2] + following[1:-1]
    cost_of_three = cost_of_two + following[2:]
    two = free[:-2] & free[1:-1] & (first == _UNKNOWN) & (points[:-2] != points[1:-1]) & ~tables.common[slots]
    two &= (before == _UNKNOWN) | (second == _UNKNOWN)  # or else two words meet there
    left, right = first == _WORD, second == _WORD
    three = (free[:-2] | left) & (free[1:-1] | left | right) & (free[2:] | right) & (points[:-2] != points[2:])
    three &= (points[:-2] > 0) & (points[1:-1] > 0) & (points[2:] > 0)
    three &= (first != _GRAMMAR) & (second != _GRAMMAR) & ~tables.common[_slots(threes)]
    costs = np.stack([cost_of_two, cost_of_three], 1).ravel()
    return np.stack([twos, threes], 1).ravel(), costs, np.stack([two, three], 1).ravel() & (costs >= _LEAST_COST)
