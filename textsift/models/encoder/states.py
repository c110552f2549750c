"""An encoder's states for the pieces of one batch, computed when a model first asks for them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor

from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import STAGES, Part

Encode = Callable[[Sequence[str]], Packed]
EncodeThrough = Callable[[Sequence[str], Part], Packed]  # the states after that stage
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
    states.encode(["hello", "you idiot"], Part.EARLY)
    states.encode(["you idiot"])  # goes on from its early states
    """

    def __init__(self, encoder: Encoder, timer: Timer) -> None:
        def tokenize(pieces: Sequence[str]) -> Packed:
            with timer("tokenize"):
                return encoder.tokenize(pieces)

        def run(part: Part, inputs: Encode, pieces: Sequence[str]) -> Packed:
            with timer("encode"):
                return encoder.run(part, inputs(pieces))

        # No stage refers to `self`, since a cycle would keep the states until a collection.
        self._stages: dict[Part, Encode] = {}
        stage: Encode = tokenize
        for part in STAGES:
            stage = self._stages[part] = _Remembered(partial(run, part, stage))

    def encode(self, pieces: Sequence[str], last: Part = Part.LATE) -> Packed:
        return self._stages[last](pieces)
