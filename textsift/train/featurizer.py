"""A set of texts, prepared as for serving and encoded once for all epochs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from textsift.models.batch import Batch, pieces_of
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import Part
from textsift.models.encoder.states import Encode
from textsift.models.model import Options
from textsift.train.cache import StateCache
from textsift.train.progress import track

_SLICE = 512


@dataclass(frozen=True)
class Featurizer:
    encoder: Encoder | None
    cache: Path | None = None
    memory: dict[str, torch.Tensor] | None = None  # keeps the states of each piece, for texts that are read again

    @property
    def width(self) -> int:
        return self.encoder.width if self.encoder else 0

    def read(self, texts: Sequence[str], options: Options, pooled: bool) -> Batch:
        """All the normalised texts as one batch. `pooled` keeps each piece's mean state alone, to save memory."""
        spans, early = [options.cut(text) for text in texts], options.reads_early
        if self.encoder is None:
            return Batch(texts, spans)
        encode: Encode = partial(self.encoder.encode, last=Part.EARLY if early else Part.LATE)
        if self.cache:
            encode = StateCache(self.cache, self.encoder, early).encode
        if self.memory is not None:
            encode = partial(_remembered, encode, self.memory)
        pieces = pieces_of(texts, spans)
        parts = []
        for start in track(range(0, len(pieces), _SLICE), "Encoding"):
            part = encode(pieces[start : start + _SLICE])
            parts.append(
                Packed(part.means, torch.ones_like(part.lengths))
                if pooled
                else Packed(part.values.half(), part.lengths)
            )
        return Batch(texts, spans, Packed.joined(parts), encode, None, None if early else self.encoder.encode)


def _remembered(encode: Encode, memory: dict[str, torch.Tensor], pieces: Sequence[str]) -> Packed:
    if missing := [piece for piece in dict.fromkeys(pieces) if piece not in memory]:
        fresh = encode(missing)
        memory.update(zip(missing, fresh.values.half().split(fresh.lengths.tolist()), strict=True))
    states = [memory[piece] for piece in pieces]
    return Packed(torch.cat(states), torch.tensor([len(part) for part in states]))


def slices(batch: Batch) -> Iterator[Batch]:
    for start in range(0, len(batch), _SLICE):
        yield batch.take(range(start, min(start + _SLICE, len(batch))))
