"""Chooses the n-grams that a model keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from textsift.models.encoder.encoder import Packed
from textsift.models.lexicon import Bags, NgramModel
from textsift.models.text.ngrams import BITS, FIRST_HAN, HAN_COUNT, Ints, count_pairs, find_ngrams

_SLICE = 512


@cache
def syllable_table() -> Ints:
    """A number for each character's sound, without its tone and without the differences that accents blur."""
    from pypinyin import lazy_pinyin

    numbers = {"": 0}
    table = []
    for point in range(FIRST_HAN, FIRST_HAN + HAN_COUNT):
        sound = "".join(lazy_pinyin(chr(point), errors="ignore"))
        for blurred, plain in (("zh", "z"), ("ch", "c"), ("sh", "s"), ("ng", "n")):
            sound = sound.replace(blurred, plain)
        table.append(numbers.setdefault(sound, len(numbers)))
    return np.array(table)


@dataclass(frozen=True)
class Lexicon:
    buckets: Ints
    frequencies: Ints  # how many of the training texts hold each
    texts: int

    def __len__(self) -> int:
        return len(self.buckets)

    def install(self, model: NgramModel) -> None:
        model.buckets = torch.from_numpy(self.buckets).int()
        model.idf = torch.from_numpy(np.log((1 + self.texts) / (1 + self.frequencies)) + 1).float()
        model.syllables = torch.from_numpy(syllable_table()).short()


def commonest_ngrams(texts: Sequence[str], most: int) -> Lexicon:
    frequencies = np.zeros(1 << BITS, np.int64)
    for start in range(0, len(texts) if most else 0, _SLICE):
        found = find_ngrams(texts[start : start + _SLICE], syllable_table())
        frequencies += np.bincount(count_pairs(found.rows, found.buckets)[1], minlength=1 << BITS)
    kept = np.sort(np.argsort(-frequencies, kind="stable")[: min(most, np.count_nonzero(frequencies))])
    return Lexicon(kept, frequencies[kept], len(texts))


def all_bags(model: NgramModel, texts: Sequence[str]) -> Bags:
    parts = [model.bags(texts[start : start + _SLICE]) for start in range(0, len(texts), _SLICE)]
    return Bags(Packed.joined([part.columns for part in parts]), Packed.joined([part.values for part in parts]))
