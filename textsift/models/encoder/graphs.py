"""CUDA graphs for small batches, where launching the encoder's kernels takes longer than running them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from textsift.models.encoder.network import Bert, places_of

SIZES = (64, 128, 256, 512, 1024)  # in tokens


def record(work: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    """A function that does the work again, and the tensor in which it then leaves the result."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):
        for _ in range(3):  # the libraries choose their kernels on first use, which cannot be recorded
            work()
        # A reload records while other threads serve.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = work()
    torch.cuda.current_stream(device).wait_stream(stream)
    return graph.replay, result


@dataclass(frozen=True)
class _Slot:
    inputs: Tensor  # [3, size] each token's id, its place in its text, and its text from 1 on; padding is all 0
    replay: Callable[[], None]
    states: Tensor


class GraphedBert:
    """Called as `Bert` is. A graph has fixed shapes, so a batch is one padded row, with a mask between its texts."""

    def __init__(self, network: Bert) -> None:
        self._network = network
        self._lock = threading.Lock()  # the judge and the learner share the slots
        self._slots = {}
        device = network.norm.weight.device
        for size in SIZES:
            inputs = torch.zeros(3, size, dtype=torch.long, device=device)
            self._slots[size] = _Slot(inputs, *record(partial(self._one_row, inputs), device))

    def _one_row(self, inputs: Tensor) -> Tensor:
        ids, places, owners = inputs.unbind()
        mask = (owners[:, None] == owners)[None, None]

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
            return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)[0].transpose(0, 1)

        return self._network.run(ids, places, attend)

    def __call__(self, ids: Tensor, lengths: Tensor) -> Tensor:
        size = next((size for size in SIZES if size >= len(ids)), None)
        if size is None:
            return self._network(ids, lengths)
        owners = torch.repeat_interleave(lengths) + 1
        inputs = F.pad(torch.stack([ids, places_of(lengths), owners]), (0, size - len(ids)))
        slot = self._slots[size]
        with self._lock:
            slot.inputs.copy_(inputs, non_blocking=True)
            slot.replay()
            return slot.states[: len(ids)].clone()
