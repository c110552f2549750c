"""Finds where in a text the spam lies, when no punctuation sets it apart."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from textsift.models.batch import Floats
from textsift.models.text.ngrams import Ngrams
from textsift.models.text.normalise import Span

_WORD_END = re.compile(r"[\s。,!?、;]+|$")
_FEWEST_BYTES, _MOST_BYTES, _MOST_WORDS = 40, 200, 48
# A window's n-grams are scaled to unit length, which would be the power 0.5. A little less favours the whole of a
# message over its worst few words.
_POWER = 0.4


def worst_windows(texts: Sequence[str], found: Ngrams, pulls: Floats, weights: Floats) -> dict[int, Span]:
    """By row, the run of words that a linear model would score highest alone, for each text that has one.

    For each n-gram that was `found`, `pulls` has that model's coefficient and `weights` its value in a text.
    """
    lengths = np.array([len(text) + 1 for text in texts])
    firsts = lengths.cumsum() - lengths
    middles = firsts[found.rows] + (found.starts + found.sizes // 2).clip(0, lengths[found.rows] - 1)
    sums, squares = (
        np.bincount(middles + 1, each, lengths.sum() + 1).cumsum() for each in (pulls * weights, weights**2)
    )
    windows = {}
    for row, text in enumerate(texts):
        edges = np.array([0, *(match.end() for match in _WORD_END.finditer(text))])
        offsets = np.cumsum([0, *(len(text[a:b].encode()) for a, b in pairwise(edges.tolist()))])
        starts = np.arange(len(edges))[:, None]
        ends = (starts + np.arange(1, _MOST_WORDS + 1)).clip(max=len(edges) - 1)
        sizes, left, right = offsets[ends] - offsets[starts], firsts[row] + edges[starts], firsts[row] + edges[ends]
        fits = (sizes >= _FEWEST_BYTES) & (sizes <= _MOST_BYTES)
        if fits.any():
            scores = (sums[right] - sums[left]) / (squares[right] - squares[left] + 1) ** _POWER
            first, more = divmod(int(np.where(fits, scores, -np.inf).argmax()), _MOST_WORDS)
            start, end = int(edges[first]), int(edges[ends[first, more]])
            windows[row] = (start, start + len(text[start:end].rstrip()))
    return windows
