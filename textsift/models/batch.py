"""What a model is given: normalised texts, their pieces, and the encoder's states for those pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder, Packed, ranges
from textsift.models.encoder.lazy import lazy
from textsift.models.encoder.network import Part
from textsift.models.encoder.states import Encode, EncodeThrough
from textsift.models.text.letters import CHINESE
from textsift.models.text.ngrams import NgramCounter
from textsift.models.text.normalise import Span

Floats = NDArray[np.float32]


def has_chinese(texts: Sequence[str]) -> Tensor:
    return torch.tensor([not text.isascii() and bool(CHINESE.search(text)) for text in texts])


def pieces_of(texts: Sequence[str], spans: Sequence[Sequence[Span]]) -> list[str]:
    return [text[start:end] for text, row in zip(texts, spans, strict=True) for start, end in row]


@dataclass(frozen=True)
class Batch:
    """Normalised texts, cut into pieces, with the encoder's states for each piece.

    >>> Batch(["one line\\nand another", "hi"], spans=[[(0, 8), (9, 20)], [(0, 2)]]).owners
    tensor([0, 0, 1])
    """

    texts: Sequence[str]
    spans: Sequence[Sequence[Span]]  # for each text, where its pieces lie
    encoded: Packed | None = None  # a row for each piece, if they are known already
    encode: Encode | None = None  # None for a model with no pretrained encoder
    counter: NgramCounter | None = None  # shared by the models that read the same texts
    encode_through: EncodeThrough | None = None  # None where the batch's own states are the early ones

    def __len__(self) -> int:
        return len(self.texts)

    @lazy
    def pieces(self) -> list[str]:
        return pieces_of(self.texts, self.spans)

    @lazy
    def states(self) -> Packed:
        if self.encoded is not None:
            return self.encoded
        assert self.encode is not None, "this model reads no encoder states"
        return self.encode(self.pieces)

    def early(self) -> "Batch":
        """The same texts with their states after the encoder's early layers."""
        if not (through := self.encode_through):
            return self
        return Batch(self.texts, self.spans, None, lambda pieces: through(pieces, Part.EARLY), self.counter)

    @lazy
    def counts(self) -> Tensor:
        """[texts] how many pieces each has."""
        return torch.from_numpy(np.fromiter(map(len, self.spans), np.int64))

    @lazy
    def firsts(self) -> Tensor:
        """[texts] the row of each one's first piece."""
        return self.counts.cumsum(0) - self.counts

    @lazy
    def owners(self) -> Tensor:
        """[pieces] the text that each belongs to."""
        return torch.arange(len(self)).repeat_interleave(self.counts)

    @lazy
    def shares(self) -> Tensor:
        """[pieces] each one's part of its text, by characters."""
        sizes = torch.tensor([end - start + 1.0 for row in self.spans for start, end in row])
        return sizes / torch.zeros(len(self)).index_add(0, self.owners, sizes)[self.owners]

    @lazy
    def vectors(self) -> Tensor:
        """[texts, width] the mean state of each whole text."""
        means = self.states.means
        if len(means) == len(self):
            return means
        weighted = means * upload(self.shares, means.device)[:, None]
        return means.new_zeros(len(self), means.shape[1]).index_add(0, upload(self.owners, means.device), weighted)

    def take(self, rows: Sequence[int]) -> "Batch":
        if list(rows) == list(range(len(self))):
            return self
        texts, spans = [self.texts[row] for row in rows], [self.spans[row] for row in rows]
        if self.encoded is None:
            return replace(self, texts=texts, spans=spans)
        index = torch.tensor(rows)
        encoded = self.encoded.take(ranges(self.firsts[index], self.counts[index]))
        return replace(self, texts=texts, spans=spans, encoded=encoded)

    def recut(self, spans: Mapping[int, Sequence[Span]]) -> "Batch":
        """Some of the texts, by row, with other pieces."""
        return replace(self, texts=[self.texts[row] for row in spans], spans=list(spans.values()), encoded=None)

    def character_weights(self, token_weights: Tensor, encoder: Encoder) -> list[Floats]:
        """Hands each token's weight, [tokens], to the characters that the token stands for."""
        by_piece = iter(token_weights.detach().float().cpu().split(self.states.lengths.tolist()))
        result = []
        for text, row in zip(self.texts, self.spans, strict=True):
            weights = np.zeros(len(text), np.float32)
            for start, end in row:
                spread(weights[start:end], encoder.token_spans(text[start:end]), next(by_piece).tolist())
            result.append(weights)
        return result

    def token_pulls(self, gradients: Tensor, centre: Tensor) -> Tensor:
        """[tokens] how far each token moves an output, given its gradient in each piece's mean: [pieces, width]."""
        lengths = self.states.lengths.to(gradients.device)
        per_token = (gradients / lengths[:, None]).repeat_interleave(lengths, 0)
        return ((self.states.values.float() - centre) * per_token).sum(1)


def spread(characters: Floats, spans: Sequence[Span], weights: Sequence[float]) -> None:
    """Adds each weight to the characters of its span, in equal parts."""
    for (start, end), weight in zip(spans, weights, strict=True):
        if end > start:
            characters[start:end] += weight / (end - start)
