"""An encoder's states for the pieces of one batch, computed when a model first asks for them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import Part

Encode = Callable[[Sequence[str]], Packed]
Timer = Callable[[str], AbstractContextManager[None]]


class _Remembered:
    """Encodes each piece once."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self._pieces: dict[str, Tensor] = {}
        self._answers: dict[tuple[str, ...], Packed] = {}  # so that models which ask alike share the means too

    def __call__(self, pieces: Sequence[str]) -> Packed:
        if (key := tuple(pieces)) not in self._answers:
            if missing := tuple(piece for piece in dict.fromkeys(key) if piece not in self._pieces):
                fresh = self._answers[missing] = self._encode(missing)
                self._pieces.update(zip(missing, fresh.values.split(fresh.lengths.tolist()), strict=True))
            if missing != key:
                rows = [self._pieces[piece] for piece in key]
                self._answers[key] = Packed(torch.cat(rows), torch.tensor([row.shape[0] for row in rows]))
        return self._answers[key]


class SharedStates:
    """For all the models that read one encoder. No piece goes through a layer twice, or further than a model needs.

    states = SharedStates(encoder, timer)
    states.early(["hello", "you idiot"])
    states.last(["you idiot"])  # goes on from its early states
    """

    def __init__(self, encoder: Encoder, timer: Timer) -> None:
        def early(pieces: Sequence[str]) -> Packed:
            with timer("tokenize"):
                tokens = encoder.tokenize(pieces)
            with timer("encode"):
                return encoder.run(Part.EARLY, tokens)

        def last(pieces: Sequence[str]) -> Packed:
            with timer("encode"):
                return encoder.run(Part.LATE, remembered(pieces))

        remembered = _Remembered(early)  # not through `self`, since a cycle would keep the states until a collection
        self.early: Encode = remembered
        self.last: Encode = _Remembered(last)
