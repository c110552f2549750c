"""A linear layer on a whole text. A label model of format 3 adds one to its logits, and a specialist is one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, spread
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.lexicon import Bags
from textsift.models.model import Flags
from textsift.models.text.ngrams import BITS, HAN_COUNT, NgramCounter, find_ngrams


class ProbeOptions(BaseModel):
    """What a bundle records of its probe, as in `ProbeOptions(ngrams=20_000, added=3)`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ngrams: int = Field(ge=0)
    added: int = Field(ge=0)  # how many labels, at the end of the model's, the decoder does not know
    floor: float | None = None  # a text with no added label gets the likeliest one, if that has this score

    def choose_likeliest(self, scores: Floats, chosen: Flags) -> None:
        """Applies the floor to `chosen`, in place."""
        if self.floor is not None:
            scores, chosen = scores[:, -self.added :], chosen[:, -self.added :]
            rows = np.flatnonzero(~chosen.any(1) & (scores.max(1) >= self.floor))
            chosen[rows, scores[rows].argmax(1)] = True


class Probe(nn.Module):
    """Adds to each label's logit, from a whole text's mean state and its n-grams.

    probe = Probe(ProbeOptions(ngrams=20_000, added=3), labels=10, width=384)
    probe(batch)  # [texts, 10]
    """

    buckets: Tensor  # [n-grams]
    syllables: Tensor
    centre: Tensor  # [width] of the encoder's vectors
    spread: Tensor
    sparse: Tensor  # [n-grams, labels]
    dense: Tensor  # [width, labels]
    bias: Tensor  # [labels]

    def __init__(self, options: ProbeOptions, labels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("buckets", torch.zeros(options.ngrams, dtype=torch.int32))
        self.register_buffer("syllables", torch.zeros(HAN_COUNT, dtype=torch.int16))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("sparse", torch.zeros(options.ngrams, labels))
        self.register_buffer("dense", torch.zeros(width, labels))
        self.register_buffer("bias", torch.zeros(labels))

    @cached_property
    def _lookup(self) -> tuple[NDArray[np.int32], bytes]:
        """Each bucket's column or -1, and the table of syllables."""
        columns = np.full(1 << BITS, -1, np.int32)
        columns[self.buckets.cpu().numpy()] = np.arange(len(self.buckets))
        return columns, self.syllables.cpu().numpy().tobytes()

    def bags(self, texts: Sequence[str], counter: NgramCounter | None = None) -> Bags:
        """Unknown n-grams count towards a bag's length."""
        column_of, syllables = self._lookup
        found = (counter or NgramCounter()).count(texts, syllables)
        rows, values = np.arange(len(texts)).repeat(found.lengths), 1 + np.log(found.counts, dtype=np.float32)
        values /= np.sqrt(np.bincount(rows, values * values))[rows]
        columns = column_of.take(found.buckets).astype(np.int64)
        known = columns >= 0
        sizes = torch.from_numpy(np.bincount(rows[known], minlength=len(texts)))
        return Bags(Packed(torch.from_numpy(columns[known]), sizes), Packed(torch.from_numpy(values[known]), sizes))

    def vectors(self, batch: Batch) -> Tensor:
        """[texts, width] standardised, and at unit length."""
        if not len(self.centre):
            return self.centre.new_zeros(len(batch), 0)
        return F.normalize((batch.vectors - self.centre) / self.spread)

    def forward(self, batch: Batch) -> Tensor:
        return self.bags(batch.texts, batch.counter).times(self.sparse) + self.vectors(batch) @ self.dense + self.bias

    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """Weight times input, over the tokens and the n-grams."""
        if encoder is None:
            weights = [np.zeros(len(text), np.float32) for text in batch.texts]
        else:
            lengths = ((batch.vectors - self.centre) / self.spread).norm(dim=1, keepdim=True).clamp(1e-6)
            by_vector = self.dense.T[list(labels)] / self.spread / lengths
            by_piece = by_vector[batch.owners] * batch.shares[:, None].to(by_vector.device)
            weights = batch.character_weights(batch.token_pulls(by_piece, self.centre), encoder)
        column_of, syllables = self._lookup
        for characters, text, label in zip(weights, batch.texts, labels, strict=True):
            found = find_ngrams([text], np.frombuffer(syllables, np.int16))
            _, ngram, counts = np.unique(found.buckets, return_inverse=True, return_counts=True)
            values = 1 + np.log(counts)
            shares = (values / np.linalg.norm(values) / counts)[ngram]  # of each occurrence
            known = column_of[found.buckets] >= 0
            pulls = self.sparse[column_of[found.buckets[known]], label].cpu().numpy() * shares[known]
            starts, ends = found.starts[known].clip(0), (found.starts + found.sizes)[known]
            spread(characters, list(zip(starts.tolist(), ends.tolist(), strict=True)), pulls.tolist())
        return weights
