"""Pieces of text in, token states out, in batches that keep to a token budget."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from textsift.errors import UsageError
from textsift.models.device import upload
from textsift.models.encoder.graphed import GraphedBert
from textsift.models.encoder.lazy import lazy
from textsift.models.encoder.network import STAGES, Bert, Part, why_not_packed
from textsift.models.encoder.onnx.pool import pool_of
from textsift.models.encoder.pretrained import fingerprint
from textsift.models.encoder.tokenizer import Tokenizer
from textsift.models.encoder.trial import TOLERANCE, Trial
from textsift.models.encoder.tuning import Tuning
from textsift.models.gpu.memory import TokenBudget
from textsift.models.gpu.self_check import SelfCheck, first_line
from textsift.models.text.normalise import Span

# On a CPU a batch's activations should stay in cache; a GPU wants far more work for each launch.
BATCH_TOKENS = {"cpu": 384, "cuda": 32_768}

# The inputs and the lengths of several batches, to the states of each.
Runner = Callable[[Iterable[Tensor], Iterable[Tensor]], Iterable[Tensor]]


def ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """start, start + 1, ... for each start and length, end to end."""
    return torch.arange(int(lengths.sum())) + (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)


@dataclass(frozen=True)
class Packed:
    """Rows of different lengths, end to end. The lengths stay on the CPU, so that reading them never waits.

    >>> Packed(torch.tensor([1, 2, 3, 4, 5]), lengths=torch.tensor([2, 3])).take(torch.tensor([1])).values
    tensor([3, 4, 5])
    """

    values: Tensor  # [sum of lengths, ...]
    lengths: Tensor  # [rows]

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        return Packed(torch.cat([part.values for part in parts]), torch.cat([part.lengths for part in parts]))

    @lazy
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    def take(self, rows: Tensor) -> "Packed":
        lengths = self.lengths[rows]
        places = upload(ranges(self.starts[rows], lengths), self.values.device)
        return Packed(self.values.index_select(0, places), lengths)

    def pooled(self, mode: str) -> Tensor:
        """[rows, width] in float32: each one's `mean` or `max`."""
        device = self.values.device
        every = torch.arange(len(self.values), device=device)
        return torch.nn.functional.embedding_bag(every, self.values.float(), upload(self.starts, device), mode=mode)

    @lazy
    def means(self) -> Tensor:
        return self.pooled("mean")


def plan_batches(lengths: Sequence[int], budget: int, padded: bool = False) -> Iterator[list[int]]:
    """Row numbers, shortest rows first, in batches of at most `budget` tokens. A longer row goes alone.

    Where the batches will be `padded`, each row counts as long as the longest of its batch.
    """
    batch: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) * lengths[row] if padded else tokens) + lengths[row] > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += lengths[row]
    if batch:
        yield batch


def plan_for_threads(lengths: Sequence[int], budget: int, threads: int) -> list[list[int]]:
    """The same, for threads that each take the next batch: all should finish together.

    The batches with the longest rows come first, and the last ones get smaller, down to a quarter of the budget.

    >>> [len(batch) for batch in plan_for_threads([10] * 100, 256, threads=2)]
    [25, 25, 25, 12, 6, 6, 1]
    """
    batches: list[list[int]] = []
    left, room = sum(lengths), 0
    least = min(budget // 4, math.ceil(left / threads))
    for row in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if lengths[row] > room:
            batches.append([])
            room = min(budget, max(left // threads, least))
        batches[-1].append(row)
        left, room = left - lengths[row], room - lengths[row]
    return batches


class Encoder:
    """A network and its tokenizer. One that is neither `standalone` nor has a `tuning` is the hub's model `name`.

    On a GPU it takes each fast path that passes the self-check.

        encoder = EncoderStore(torch.device("cpu")).pretrained(DEFAULT_NAME, layers=6)
        encoder.encode(["see you tomorrow", "明天见"]).means  # [2, 384]
    """

    def __init__(
        self,
        name: str,
        network: Bert,
        tokenizer: Tokenizer,
        device: torch.device,
        tuning: Tuning | None = None,
        standalone: bool = False,
        self_check: SelfCheck | None = None,
    ) -> None:
        self.name = name
        self.tuning = tuning  # what was done to the hub's model
        self.standalone = standalone  # whether a bundle must carry all of it
        self.fingerprint = fingerprint(network)
        self.device = device
        self.network, self.tokenizer = network, tokenizer
        self.budget = TokenBudget("the encoder", BATCH_TOKENS[device.type])
        self.runtime = "torch"
        # It always runs in stages, so that the models which stop after one share its states with the others.
        parts = [part for part in STAGES if network.layers_of(part)]
        self._runners: dict[Part, Runner] = {part: partial(map, partial(network, part=part)) for part in parts}
        self._threads = 1
        self._self_check = self_check or SelfCheck()
        self._trial: Trial | None = None  # kept until graphs have been tried
        if device.type == "cuda":
            self._trial = Trial(network.cpu(), tokenizer)
            self._move_to_gpu(self._trial)

    def _move_to_gpu(self, trial: Trial) -> None:
        # torch prefers cuDNN's attention on an H100. That builds a plan for each new shape, at tens of milliseconds,
        # and nearly every batch has a new shape. The flag is the whole process's, so it is never put back.
        torch.backends.cuda.enable_cudnn_sdp(False)
        network, check = self.network, self._self_check
        network.packed_attention = False
        exact = network.state_dict()
        if not check.passes("half_precision", lambda: trial.error(network.to(self.device, torch.float16)), TOLERANCE):
            try:
                network.to(self.device, torch.float32).load_state_dict(exact)
                fault = None if trial.error(network) <= TOLERANCE else "its results differ from the CPU's"
            except RuntimeError as error:
                fault = first_line(error)
            if fault:
                raise UsageError(f"the encoder does not work on {self.device}, even with no fast path: {fault}")
        network.packed_attention = True  # for the trial
        obstacle = why_not_packed(network)
        network.packed_attention = check.passes("packed_attention", lambda: trial.error(network), TOLERANCE, obstacle)

    def use(self, runtime: str) -> None:
        """Leaves plain `torch`: on a CPU for ONNX Runtime, as `onnx` or `int8`, and on a GPU for CUDA graphs."""
        if runtime in ("torch", self.runtime):
            return
        if self.device.type == "cpu":
            from textsift.models.encoder.onnx.bert import OnnxBert

            self._threads = torch.get_num_threads()
            self._runners = {
                part: OnnxBert(self.network, part, runtime == "int8", self._threads) for part in self._runners
            }
            self.runtime = runtime
            if self.tuning:  # a bundle stores only that, so nothing needs these weights again
                self.network.layers.to("meta")
        elif trial := self._trial:
            self._trial, graphed = None, cache(lambda part: GraphedBert(self.network, part))

            def whole(ids: Tensor, lengths: Tensor) -> Tensor:
                return reduce(lambda inputs, part: graphed(part)(inputs, lengths), self._runners, ids)

            if self._self_check.passes("encoder_graphs", lambda: trial.error(whole), TOLERANCE):
                self._runners, self.runtime = {part: partial(map, graphed(part)) for part in self._runners}, "graphs"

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

    def encode(self, pieces: Sequence[str], last: Part = Part.LATE) -> Packed:
        """The states after the stage `last`."""
        return self.run_stages(self.tokenize(pieces), last)

    def run_stages(self, tokens: Packed, last: Part = Part.LATE) -> Packed:
        """The same, from token ids."""
        for part in STAGES[: STAGES.index(last) + 1]:
            tokens = self.run(part, tokens)
        return tokens

    @torch.no_grad()
    def run(self, part: Part, tokens: Packed) -> Packed:
        """One stage, on what the one before gave. A stage that a shallow network lacks changes nothing."""
        if part not in self._runners:
            return tokens
        states = self.network.norm.weight.new_empty(len(tokens.values), self.width)
        self.budget.run(partial(self._fill, self._runners[part], states, tokens))
        return Packed(states, tokens.lengths)

    def _fill(self, run: Runner, states: Tensor, tokens: Packed, budget: int) -> None:
        sizes = tokens.lengths.tolist()
        if self._threads > 1:
            batches = plan_for_threads(sizes, budget, pool_of(self._threads).sharers)
        else:
            batches = list(
                plan_batches(sizes, budget, self.device.type == "cuda" and not self.network.packed_attention)
            )
        order = torch.tensor(list(chain.from_iterable(batches)), dtype=torch.long)
        lengths = tokens.lengths[order]
        places = ranges(tokens.starts[order], lengths)
        counts = [sum(sizes[row] for row in batch) for batch in batches]
        inputs = tokens.values.index_select(0, upload(places, tokens.values.device))
        encoded = run(inputs.split(counts), lengths.split(list(map(len, batches))))
        for some, part in zip(upload(places, self.device).split(counts), encoded, strict=True):
            states.index_copy_(0, some, part)
