"""Pieces of text in, token states out, in batches that keep to a token budget."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from textsift.models.device import upload
from textsift.models.encoder.graphs import GraphedBert
from textsift.models.encoder.network import Bert
from textsift.models.encoder.pretrained import fingerprint
from textsift.models.encoder.tokenizer import Tokenizer
from textsift.models.encoder.tuning import Tuning
from textsift.models.text.normalise import Span

log = logging.getLogger(__name__)

# On a CPU a batch's activations should stay in cache; a GPU wants far more work for each launch.
BATCH_TOKENS = {"cpu": 256, "cuda": 32_768}

# The ids and the lengths of several batches, to the states of each.
Runner = Callable[[Iterable[Tensor], Iterable[Tensor]], Iterable[Tensor]]


def ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """start, start + 1, ... for each start and length, end to end."""
    return torch.arange(int(lengths.sum())) + (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)


@dataclass(frozen=True)
class Packed:
    """Rows of different lengths, end to end. The lengths stay on the CPU, so that reading them never waits."""

    values: Tensor  # [sum of lengths, ...]
    lengths: Tensor  # [rows]

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        return Packed(torch.cat([part.values for part in parts]), torch.cat([part.lengths for part in parts]))

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    def take(self, rows: Tensor) -> "Packed":
        lengths = self.lengths[rows]
        places = upload(ranges(self.starts[rows], lengths), self.values.device)
        return Packed(self.values.index_select(0, places), lengths)

    @cached_property
    def means(self) -> Tensor:
        """[rows, width] in float32."""
        device = self.values.device
        every = torch.arange(len(self.values), device=device)
        return torch.nn.functional.embedding_bag(every, self.values.float(), upload(self.starts, device), mode="mean")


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
    """A network and its tokenizer. One that is neither `standalone` nor has a `tuning` is the hub's model `name`."""

    def __init__(
        self,
        name: str,
        network: Bert,
        tokenizer: Tokenizer,
        device: torch.device,
        tuning: Tuning | None = None,
        standalone: bool = False,
    ) -> None:
        self.name = name
        self.tuning = tuning  # what was done to the hub's model
        self.standalone = standalone  # whether a bundle must carry all of it
        self.fingerprint = fingerprint(network)
        self.device = device
        self.network = network.to(device, torch.float16) if device.type == "cuda" else network
        self.batch_tokens = BATCH_TOKENS[device.type]
        self._run: Runner = partial(map, self.network)
        self.runtime = "torch"
        self.tokenizer = tokenizer
        self._streams = 1

    def use(self, runtime: str) -> None:
        """Leaves plain `torch`: on a CPU for ONNX Runtime, as `onnx` or `int8`, and on a GPU for CUDA graphs."""
        runtime = "graphs" if self.device.type == "cuda" and runtime != "torch" else runtime
        if runtime in ("torch", self.runtime):
            return
        if runtime == "graphs":
            try:
                self._run = partial(map, GraphedBert(self.network))
            except RuntimeError as error:
                log.warning("going on without CUDA graphs: %s", str(error).partition("\n")[0])
                return
        else:
            from textsift.models.encoder.onnx import OnnxBert

            self._streams = torch.get_num_threads()
            self._run = OnnxBert(self.network, runtime == "int8", self._streams)
        self.runtime = runtime

    @property
    def width(self) -> int:
        return self.network.shape.width

    def tokenize(self, pieces: Sequence[str]) -> Packed:
        rows = self.tokenizer.ids(pieces)
        ids = np.fromiter(chain.from_iterable(rows), np.int64)
        return Packed(torch.from_numpy(ids), torch.tensor([len(row) for row in rows]))

    def token_spans(self, piece: str) -> list[Span]:
        """The characters of each token. The tokens that open and close a piece have none."""
        return self.tokenizer.spans(piece)

    def encode(self, pieces: Sequence[str]) -> Packed:
        return self.encode_tokens(self.tokenize(pieces))

    @torch.no_grad()
    def encode_tokens(self, tokens: Packed) -> Packed:
        states = self.network.norm.weight.new_empty(len(tokens.values), self.width)
        budget = min(self.batch_tokens, math.ceil(len(tokens.values) / self._streams))
        lengths, places = [], []
        for batch in plan_batches(tokens.lengths.tolist(), budget):
            lengths.append(tokens.lengths[batch])
            places.append(ranges(tokens.starts[batch], lengths[-1]))
        for some, encoded in zip(places, self._run((tokens.values[p] for p in places), lengths), strict=True):
            states.index_copy_(0, upload(some, self.device), encoded)
        return Packed(states, tokens.lengths)
