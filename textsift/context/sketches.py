"""MinHash sketches, by which near copies are found (Broder 1997), for a whole batch at once.

A sketch keeps one byte of each minimum (Li and König 2010), and the share of bytes on which two agree estimates the
Jaccard similarity of their texts' shingles. Near copies are likely to agree on a whole band of minima.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SIZE = 48
_BANDS, _ROWS = 6, 3
_FIRST_WIDE = 0x2E80  # from here on a character is most of a word, so a shingle has one or two, and not four
_CHUNK = 4096  # characters, whose hashes stay in the processor's cache
_SPLIT_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)

Sketch = tuple[int, bytes, list[int]]  # a digest of the whole, the minima, and a digest of each band


def mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Workers share these digests, so they come from no library's generator."""
    values = values + _SPLIT_MIX[0]
    values = (values ^ (values >> 30)) * _SPLIT_MIX[1]
    values = (values ^ (values >> 27)) * _SPLIT_MIX[2]
    return values ^ (values >> np.uint64(31))


_ODD = mixed(np.arange(SIZE, dtype=np.uint64)) | 1
_PERMUTATIONS = _ODD.astype(np.uint32)[:, None]


def sketches_of(texts: Sequence[str]) -> list[Sketch]:
    """No text may be empty.

    >>> a, b, c = sketches_of(["claimyourfreeprizenow", "claimyourfreeprizetoday", "whatalovelymorning"])
    >>> [sum(x == y for x, y in zip(a[1], other[1])) > SIZE / 2 for other in (b, c)]
    [True, False]
    """
    chunks, start, characters = [], 0, 0
    for end, text in enumerate(texts, 1):
        if (characters := characters + len(text)) >= _CHUNK or end == len(texts):
            chunks.append(_minima(texts[start:end]))
            start, characters = end, 0
    if not chunks:
        return []
    minima = np.concatenate(chunks)  # [texts, SIZE]
    spread = minima * _ODD
    keys = (mixed(spread.sum(1)) >> 12 | 1).tolist()
    bands = (mixed(spread[:, : _BANDS * _ROWS].reshape(-1, _BANDS, _ROWS).sum(2)) >> 12).tolist()
    kept = (spread >> 56).astype(np.uint8).tobytes()
    return list(zip(keys, [kept[at : at + SIZE] for at in range(0, len(kept), SIZE)], bands, strict=True))


def _minima(texts: Sequence[str]) -> NDArray[np.uint32]:
    """A shingle begins at each character. Padding keeps the last ones from reaching into the next text."""
    points = np.frombuffer("\0\0\0".join([*texts, "\0\0\0"]).encode("utf-32-le", "replace"), np.uint32)
    first, second, third, fourth = (points[shift : len(points) - 3 + shift].astype(np.uint64) for shift in range(4))
    tail = np.where((first >= _FIRST_WIDE) | (second >= _FIRST_WIDE), 0, third << 32 ^ fourth << 48)
    shingles = mixed(first ^ second << 16 ^ tail.astype(np.uint64))[first > 0].astype(np.uint32)
    written, starts = first[first > 0], np.cumsum([0, *map(len, texts[:-1])])
    if len(wide := np.flatnonzero(written >= _FIRST_WIDE)):  # each is also a shingle by itself
        shingles = np.insert(shingles, wide, mixed(written[wide]).astype(np.uint32))
        starts += np.searchsorted(wide, starts)
    return np.minimum.reduceat(_PERMUTATIONS * shingles, starts, axis=1).T
