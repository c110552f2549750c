"""Chooses the n-grams that a model keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from textsift.models.continued.probe import Probe
from textsift.models.encoder.encoder import Packed
from textsift.models.lexicon import Bags, NgramModel
from textsift.models.text.ngrams import BITS, FIRST_HAN, HAN_COUNT, Ints, count_ngrams

_SLICE = 512


@cache
def syllable_table() -> Ints:
    """Numbers each Chinese character by its pinyin, ignoring tones and the sounds that accents merge (zh and z)."""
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

    @property
    def idf(self) -> Tensor:
        return torch.from_numpy(np.log((1 + self.texts) / (1 + self.frequencies)) + 1).float()

    def install(self, model: NgramModel) -> None:
        model.buckets = torch.from_numpy(self.buckets).int()
        model.idf = self.idf
        model.syllables = torch.from_numpy(syllable_table()).short()


def _frequencies(texts: Sequence[str], syllables: Ints) -> Ints:
    """[buckets] how many of the texts hold each."""
    frequencies = np.zeros(1 << BITS, np.int64)
    for start in range(0, len(texts), _SLICE):
        found = count_ngrams(texts[start : start + _SLICE], syllables)
        frequencies += np.bincount(found.buckets, minlength=1 << BITS)
    return frequencies


def _commonest(frequencies: Ints, most: int) -> Ints:
    present = np.flatnonzero(frequencies)
    return np.sort(present[np.argsort(-frequencies[present], kind="stable")[:most]])


def commonest_ngrams(texts: Sequence[str], most: int) -> Lexicon:
    frequencies = _frequencies(texts if most else [], syllable_table())
    kept = _commonest(frequencies, most)
    return Lexicon(kept, frequencies[kept], len(texts))


def all_bags(model: NgramModel | Probe, texts: Sequence[str]) -> Bags:
    parts = [model.bags(texts[start : start + _SLICE]) for start in range(0, len(texts), _SLICE)]
    return Bags(Packed.joined([part.columns for part in parts]), Packed.joined([part.values for part in parts]))


def ngram_matrix(model: NgramModel | Probe, texts: Sequence[str]) -> csr_array:
    """[texts, n-grams] the texts' bags of n-grams as a sparse matrix, for scikit-learn."""
    bags = all_bags(model, texts)
    bounds = F.pad(bags.columns.lengths.cumsum(0), (1, 0))
    parts = (bags.values.values.double().numpy(), bags.columns.values.int().numpy(), bounds.int().numpy())
    return csr_array(parts, shape=(len(texts), len(model.buckets)))
