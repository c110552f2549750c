"""The spam filter: B-Features into a back-propagation network of sigmoid layers (Fang, Yu and Dong).

The paper joins the vectors of a text's first L lines. The default reads all of a text instead: it scores the whole
and each chunk, from its vector and its hashed n-grams, and the most suspicious of these views decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, pieces_of, spread
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.model import Flags, Model, Options
from textsift.models.spam.ngrams import BITS, HAN_COUNT, Ints, Ngrams, count_pairs, find_ngrams
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import chunks, lines

# A chunk needs this much more evidence, in logits: a lone signature looks more like spam than its mail does, and among
# many chunks one will look suspicious by chance. So does the whole of a text far longer than training rows are.
_DOUBT = 3.0
_USUAL_CHUNKS = 12


class SpamOptions(Options):
    reading: Literal["chunks", "lines"] = Field("chunks", description="all of a text, or the paper's first L lines")
    lines: int = Field(0, ge=0, description="L; 0 takes the mean over the training rows")
    ngrams: int = Field(300_000, ge=0, description="the most n-grams kept; 0 for none")
    layers: int = Field(2, ge=2, le=4, description="sigmoid hidden layers")
    width: int = Field(12, ge=0, description="of each hidden layer; 0 for the rule √(inputs + outputs) + `spare`")
    spare: int = Field(5, ge=0, le=10, description="the rule's constant c")
    loss: Literal["cross-entropy", "mse"] = "cross-entropy"
    epochs: int = Field(6, ge=1, description="a small file gets more, up to 600 steps")
    rate: float = Field(0.004, gt=0, description="Adam's learning rate")
    dropout: float = Field(0.5, ge=0, lt=1, description="of the inputs")

    def cut(self, text: str) -> list[Span]:
        return lines(text)[: self.lines] if self.reading == "lines" else chunks(text)


PAPER = {"reading": "lines", "ngrams": 0, "width": 0, "loss": "mse", "epochs": 40, "rate": 0.002, "dropout": 0.1}


@dataclass(frozen=True)
class Bags:
    """The n-grams of some views: for each view its columns, and their TF-IDF values at unit length."""

    columns: Packed
    values: Packed

    def take(self, rows: Tensor) -> "Bags":
        return Bags(self.columns.take(rows), self.values.take(rows))


class SpamModel(Model):
    kind = "spam"
    options_type = SpamOptions
    options: SpamOptions
    centre: Tensor
    spread: Tensor
    buckets: Tensor
    idf: Tensor
    syllables: Tensor

    def __init__(self, options: SpamOptions, labels: Sequence[str], vocabulary: Sequence[str], width: int) -> None:
        super().__init__(options, labels, vocabulary)
        inputs = width * (options.lines if options.reading == "lines" else 1)
        hidden = options.width or round((inputs + len(labels)) ** 0.5) + options.spare
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("buckets", torch.zeros(options.ngrams, dtype=torch.int32))
        self.register_buffer("idf", torch.ones(options.ngrams))
        self.register_buffer("syllables", torch.zeros(HAN_COUNT, dtype=torch.int16))
        self.dense = nn.Linear(inputs, hidden)
        self.sparse = nn.Parameter(torch.zeros(options.ngrams, hidden))
        sizes = [hidden] * options.layers + [len(labels)]
        self.upper = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))

    @property
    def hunts(self) -> bool:
        """Whether one bad chunk condemns a text. With other labels than spam and ham, none is the bad one."""
        return self.options.reading == "chunks" and self.labels == ["ham", "spam"]

    def forward(self, vectors: Tensor, bags: Bags) -> Tensor:
        """[views, inputs] and their n-grams to [views, labels] logits."""
        x: Tensor = self.dense(vectors)
        if self.options.ngrams:
            x = x + nn.functional.embedding_bag(
                bags.columns.values.to(self.device),
                self.sparse,
                bags.columns.starts.to(self.device),
                mode="sum",
                per_sample_weights=bags.values.values.to(self.device),
                sparse=True,
            )
        for layer in self.upper:
            x = layer(2 * x.sigmoid() - 1)  # centred, which only shifts the next layer's weights and biases
        return x

    def inputs(self, batch: Batch) -> Tensor:
        """[texts, inputs] the dense input for each whole text."""
        if self.options.reading == "chunks":
            return self.standardised(batch.vectors)
        means = self.standardised(batch.states.means)
        slots = means.new_zeros(len(batch), self.options.lines, means.shape[1])
        line = torch.arange(len(means)) - batch.firsts[batch.owners]
        slots[batch.owners, line] = means
        return slots.flatten(1)

    def standardised(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.spread

    @cached_property
    def _lookup(self) -> tuple[Ints, Ints, Floats]:
        columns = np.full(1 << BITS, -1, np.int32)
        columns[self.buckets.cpu().numpy()] = np.arange(len(self.buckets))
        return columns, self.syllables.cpu().numpy().astype(np.int64), self.idf.cpu().numpy()  # type: ignore[return-value]

    def _known_ngrams(self, texts: Sequence[str]) -> Ngrams:
        """The occurrences of the n-grams kept in training, with columns in place of buckets."""
        column_of, syllables, _ = self._lookup
        found = find_ngrams(texts, syllables)
        columns = column_of[found.buckets].astype(np.int64)
        known = columns >= 0
        return Ngrams(found.rows[known], columns[known], found.starts[known], found.sizes[known])

    def bags(self, texts: Sequence[str]) -> Bags:
        found = self._known_ngrams(texts)
        rows, columns, counts = count_pairs(found.rows, found.buckets)
        values = (1 + np.log(counts)) * self._lookup[2][columns]
        values /= np.sqrt(np.bincount(rows, values**2, len(texts)))[rows]
        lengths = torch.from_numpy(np.bincount(rows, minlength=len(texts)))
        return Bags(Packed(torch.from_numpy(columns), lengths), Packed(torch.from_numpy(values).float(), lengths))

    def views(self, batch: Batch) -> tuple[list[str], Tensor, Tensor]:
        """Each whole text, then each chunk of the long ones: their strings, dense inputs and owners."""
        owners = torch.arange(len(batch))
        parts = (batch.counts[batch.owners] > 1).nonzero()[:, 0]
        if not self.hunts or not len(parts):
            return list(batch.texts), self.inputs(batch), owners
        pieces = pieces_of(batch.texts, batch.spans)
        return (
            [*batch.texts, *(pieces[i] for i in parts.tolist())],
            torch.cat([self.inputs(batch), self.standardised(batch.states.means[parts])]),
            torch.cat([owners, batch.owners[parts]]),
        )

    def _pooled(self, logits: Tensor, owners: Tensor, batch: Batch) -> Tensor:
        if len(logits) == len(batch):
            return logits
        margins = logits[:, 1] - logits[:, 0]
        doubt = _DOUBT * ((torch.arange(len(owners)) >= len(batch)) | (batch.counts[owners] > _USUAL_CHUNKS))
        worst = margins.new_zeros(len(batch)).scatter_reduce(
            0, owners.to(self.device), margins - doubt.to(self.device), "amax", include_self=False
        )
        return torch.stack([-worst / 2, worst / 2], 1)

    def logits(self, batch: Batch) -> Tensor:
        texts, vectors, owners = self.views(batch)
        return self._pooled(self(vectors, self.bags(texts)), owners, batch)

    def choose(self, scores: Floats) -> Flags:
        if self.labels != ["ham", "spam"]:
            return super().choose(scores)
        spam = self.reached(scores, default=0.5)[:, 1]
        return np.stack([~spam, spam], 1)

    def weigh(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """Gradient times input, over the n-grams and the tokens."""
        assert encoder is not None
        with torch.enable_grad():
            means = batch.states.means.detach().requires_grad_()
            pooled = Batch(batch.texts, batch.spans, Packed(means, torch.ones(len(means), dtype=torch.long)))
            texts, vectors, owners = self.views(pooled)
            bags = self.bags(texts)
            values = bags.values.values.requires_grad_()
            logits = self._pooled(self(vectors, bags), owners, batch)
            wanted = (logits - logits.mean(1, keepdim=True))[torch.arange(len(batch)), list(labels)]
            by_mean, by_value = torch.autograd.grad(wanted.sum(), [means, values], materialize_grads=True)
        weights = batch.character_weights(batch.token_pulls(by_mean, self.centre), encoder)
        found = self._known_ngrams(texts)
        _, pair, counts = np.unique((found.rows << BITS) | found.buckets, return_inverse=True, return_counts=True)
        pulls = ((by_value * values).detach().numpy() / counts)[pair]
        starts = [0] * len(batch) + [start for row in batch.spans if len(row) > 1 for start, _ in row]
        for view, owner in enumerate(owners.tolist()):
            mine = (found.rows == view) & (pulls != 0)
            first = found.starts[mine] + starts[view]
            spans = list(zip(first.clip(0).tolist(), (first + found.sizes[mine]).tolist(), strict=True))
            spread(weights[owner], spans, pulls[mine].tolist())
        return weights
