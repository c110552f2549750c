"""Finds odd runs of three Chinese characters, which are mostly names, since Chinese has no spaces to show a word.

A run is odd if its characters are unlikely, by their frequencies in jieba's dictionary, and no one word explains them.
That takes a few table look-ups for a whole batch, where cutting each text into words would take far longer.
"""

import importlib.util
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_FIRST, _COUNT = 0x4E00, 0x9FFF - 0x4E00 + 1
_PAIR_BITS = 22
# Costs are negative log probabilities.
_IN_A_WORD = 3.0  # of a character that a word has after the one before it
_GLUE = 5.2  # the commonest characters, below this cost, join words and are hardly part of a name
_LEAST_COST = 18.5
_MOST = 6  # runs from one text


def _points(text: str) -> NDArray[np.int64]:
    """From 1 for the Chinese characters, and 0 for any other."""
    points = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).astype(np.int64) - _FIRST + 1
    return np.where((points > 0) & (points <= _COUNT), points, 0)


def _pairs(points: NDArray[np.int64]) -> NDArray[np.int64]:
    """A hash of each two neighbours."""
    return (points[:-1] * (_COUNT + 1) + points[1:]) * 0x9E3779B1 >> 10 & (1 << _PAIR_BITS) - 1


@cache
def _tables() -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The cost of each character, and whether a word of the dictionary has each pair."""
    jieba = importlib.util.find_spec("jieba")
    assert jieba and jieba.origin
    counts, known = np.ones(_COUNT + 1), np.zeros(1 << _PAIR_BITS, bool)
    with Path(jieba.origin).with_name("dict.txt").open(encoding="utf-8") as lines:
        while columns := "".join(islice(lines, 20_000)).split():  # a word, its frequency, and its part of speech
            words, points = columns[::3], _points(" ".join(columns[::3]) + " ")
            frequencies = np.repeat(list(map(int, columns[1::3])), [len(word) + 1 for word in words])
            counts += np.bincount(points, frequencies, _COUNT + 1)
            known[_pairs(points)[(frequencies[1:] > 5) & (points[:-1] > 0) & (points[1:] > 0)]] = True
    costs = -np.log(counts / counts[1:].sum()).astype(np.float32)
    costs[0] = 0
    return costs, known


def odd_runs(texts: Sequence[str]) -> list[list[str]]:
    """For each text, its oddest first.

    >>> odd_runs(["我在鑫葡京", "我们都是中国人"])
    [['鑫葡京'], []]
    """
    found: list[list[str]] = [[] for _ in texts]
    points = _points(joined := "\n".join(texts))
    if len(points) < 3 or not points.any():
        return found
    costs, known = _tables()
    alone, in_word = costs[points], known[_pairs(points)]
    following = np.where(in_word, _IN_A_WORD, alone[1:])
    cost = alone[:-2] + following[:-1] + following[1:]
    usable = (alone > _GLUE) | np.append(in_word, False) | np.append(False, in_word)
    usable &= points > 0
    varied = points[:-2] != points[2:]  # a repeat is no name
    odd = (cost >= _LEAST_COST) & ~(in_word[:-1] & in_word[1:]) & usable[:-2] & usable[1:-1] & usable[2:] & varied
    places = np.flatnonzero(odd)
    places = places[np.argsort(-cost[places], kind="stable")]
    owners = np.searchsorted(np.cumsum([len(text) + 1 for text in texts]), places, "right")
    for owner, place in zip(owners.tolist(), places.tolist(), strict=True):
        if len(runs := found[owner]) < _MOST:
            runs.append(joined[place : place + 3])
    return found
