"""The part of a model that reads a text as a bag of the n-grams kept in training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from textsift.models.batch import Floats
from textsift.models.device import upload
from textsift.models.encoder.encoder import Packed
from textsift.models.model import Model
from textsift.models.text.ngrams import BITS, HAN_COUNT, Ints, Ngrams, count_pairs, find_ngrams


@dataclass(frozen=True)
class Bags:
    """The n-grams of some texts: for each its columns, and their TF-IDF values at unit length."""

    columns: Packed
    values: Packed

    def take(self, rows: Tensor) -> "Bags":
        return Bags(self.columns.take(rows), self.values.take(rows))

    def times(self, table: Tensor) -> Tensor:
        """[texts, outputs] the product with an [n-grams, outputs] table, whose gradient is sparse."""
        columns, starts, values = (
            upload(t, table.device) for t in (self.columns.values, self.columns.starts, self.values.values)
        )
        return nn.functional.embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values, sparse=True)


class NgramModel(Model):
    buckets: Tensor
    idf: Tensor
    syllables: Tensor

    def make_room_for_ngrams(self, count: int) -> None:
        self.register_buffer("buckets", torch.zeros(count, dtype=torch.int32))
        self.register_buffer("idf", torch.ones(count))
        self.register_buffer("syllables", torch.zeros(HAN_COUNT, dtype=torch.int16))

    @cached_property
    def _lookup(self) -> tuple[Ints, Ints, Floats]:
        columns = np.full(1 << BITS, -1, np.int32)
        columns[self.buckets.cpu().numpy()] = np.arange(len(self.buckets))
        return columns, self.syllables.cpu().numpy().astype(np.int64), self.idf.cpu().numpy()  # type: ignore[return-value]

    def known_ngrams(self, texts: Sequence[str]) -> Ngrams:
        """The occurrences of the n-grams kept in training, with columns in place of buckets."""
        column_of, syllables, _ = self._lookup
        found = find_ngrams(texts, syllables)
        columns = column_of[found.buckets].astype(np.int64)
        known = columns >= 0
        return Ngrams(found.rows[known], columns[known], found.starts[known], found.sizes[known])

    def bags(self, texts: Sequence[str]) -> Bags:
        found = self.known_ngrams(texts)
        rows, columns, counts = count_pairs(found.rows, found.buckets)
        values = (1 + np.log(counts)) * self._lookup[2][columns]
        values /= np.sqrt(np.bincount(rows, values**2, len(texts)))[rows]
        lengths = torch.from_numpy(np.bincount(rows, minlength=len(texts)))
        return Bags(Packed(torch.from_numpy(columns), lengths), Packed(torch.from_numpy(values).float(), lengths))
