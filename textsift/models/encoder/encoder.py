"""Pieces of text in, token states out, in batches that keep to a token budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from textsift.models.encoder.network import Bert
from textsift.models.encoder.pretrained import fingerprint
from textsift.models.text.normalise import Span

# On a CPU a batch's activations should stay in cache; a GPU wants far more work for each launch.
BATCH_TOKENS = {"cpu": 512, "cuda": 32_768}


def ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """start, start + 1, ... for each start and length, end to end."""
    return torch.arange(int(lengths.sum())) + (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)


@dataclass(frozen=True)
class Packed:
    """Rows of different lengths, end to end. The lengths stay on the CPU, so that reading them never waits."""

    values: Tensor  # [sum of lengths, ...]
    lengths: Tensor  # [rows]

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    def take(self, rows: Tensor) -> "Packed":
        lengths = self.lengths[rows]
        return Packed(self.values.index_select(0, ranges(self.starts[rows], lengths).to(self.values.device)), lengths)

    @cached_property
    def means(self) -> Tensor:
        """[rows, width] in float32."""
        device = self.values.device
        every = torch.arange(len(self.values), device=device)
        return torch.nn.functional.embedding_bag(every, self.values.float(), self.starts.to(device), mode="mean")


def plan_batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Row numbers, shortest rows first, in batches of at most `budget` tokens. A longer row goes alone."""
    batch: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and tokens + lengths[row] > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += lengths[row]
    if batch:
        yield batch


class Encoder:
    def __init__(self, name: str, network: Bert, tokenizer: Tokenizer, device: torch.device) -> None:
        self.name = name
        self.fingerprint = fingerprint(network)
        self.device = device
        self.network = network.to(device, torch.float16) if device.type == "cuda" else network
        self.batch_tokens = BATCH_TOKENS[device.type]
        self._run: Callable[[Tensor, Tensor], Tensor] = self.network
        self.runtime = "torch"
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(network.shape.positions)

    def use(self, runtime: str) -> None:
        """On a CPU, moves to `onnx`, or to `int8` on ONNX Runtime."""
        if self.device.type == "cpu" and runtime not in ("torch", self.runtime):
            from textsift.models.encoder.onnx import OnnxBert

            self._run, self.runtime = OnnxBert(self.network, int8=runtime == "int8"), runtime

    @property
    def width(self) -> int:
        return self.network.shape.width

    def tokenize(self, pieces: Sequence[str]) -> Packed:
        rows = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(pieces))]
        ids = np.fromiter(chain.from_iterable(rows), np.int64)
        return Packed(torch.from_numpy(ids), torch.tensor([len(row) for row in rows]))

    def token_spans(self, piece: str) -> list[Span]:
        """The characters of each token. The tokens that open and close a piece have none."""
        return list(self.tokenizer.encode(piece).offsets)

    def encode(self, pieces: Sequence[str]) -> Packed:
        return self.encode_tokens(self.tokenize(pieces))

    @torch.no_grad()
    def encode_tokens(self, tokens: Packed) -> Packed:
        states = self.network.norm.weight.new_empty(len(tokens.values), self.width)
        for batch in plan_batches(tokens.lengths.tolist(), self.batch_tokens):
            lengths = tokens.lengths[batch]
            places = ranges(tokens.starts[batch], lengths)
            states[places.to(self.device)] = self._run(tokens.values[places], lengths)
        return Packed(states, tokens.lengths)
