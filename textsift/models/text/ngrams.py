"""Hashed n-grams of characters and of Chinese syllables, for a whole batch at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

BITS = 21
FIRST_HAN, HAN_COUNT = 0x4E00, 0x5200
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Ngrams:
    """One entry for each occurrence."""

    rows: Ints
    buckets: Ints
    starts: Ints  # in the row's text; -1 where the n-gram includes the space put before it
    sizes: Ints


def find_ngrams(texts: Sequence[str], syllables: Ints) -> Ngrams:
    """Runs of up to 5 letters, where a Chinese character or an emoji counts as two, and of up to 3 syllables.

    `syllables` numbers the sound of each character from FIRST_HAN on, with 0 for none.
    """
    joined = "".join(f" {text} \0" for text in texts)  # normalised text holds no NUL
    points = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.int64)
    lengths = np.array([len(text) + 3 for text in texts])
    rows = np.repeat(np.arange(len(texts)), lengths)
    offsets = np.arange(len(points)) - (lengths.cumsum() - lengths)[rows] - 1
    han = (points >= FIRST_HAN) & (points < FIRST_HAN + HAN_COUNT)
    sounds = np.where(han, syllables[np.where(han, points - FIRST_HAN, 0)], 0)
    found = [
        *_runs(points, np.where(points == 0, 9, 1 + (points >= 0x2600)), most=5),
        *_runs(sounds + 0x110000, np.where(sounds == 0, 9, 1), most=3),
    ]
    places = np.concatenate([place for place, _, _ in found])
    sizes = np.repeat([size for _, _, size in found], [len(place) for place, _, _ in found])
    return Ngrams(rows[places], np.concatenate([bucket for _, bucket, _ in found]), offsets[places], sizes)


def _runs(symbols: Ints, weights: Ints, most: int) -> Iterator[tuple[Ints, Ints, int]]:
    """For each length, the places and buckets of the runs whose weights add up to at most `most`."""
    values = symbols.astype(np.uint64)
    hashes = np.zeros(len(symbols), np.uint64)
    total = np.zeros(len(symbols), np.int64)
    for size in range(1, min(most, len(symbols)) + 1):
        count = len(symbols) - size + 1
        hashes = ((hashes[:count] ^ (hashes[:count] >> np.uint64(29))) + values[size - 1 :]) * _MULTIPLIER
        total = total[:count] + weights[size - 1 :]
        places = np.flatnonzero(total <= most)
        yield places, (hashes[places] >> np.uint64(64 - BITS)).astype(np.int64), size


def count_pairs(rows: Ints, columns: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct (row, column) pairs in order, and how often each occurs."""
    keys, counts = np.unique((rows << BITS) | columns, return_counts=True)
    return keys >> BITS, keys & ((1 << BITS) - 1), counts
