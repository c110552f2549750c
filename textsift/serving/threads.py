"""How many batches run at once, and how many CPU threads each gets."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from textsift.models.engine import Engine

SMALL_BATCH = 8192  # characters


def batches_at_once(device: torch.device, runtime: str) -> int:
    """Python's part of the work has one core, so on ONNX Runtime other batches' encoder work keeps the rest busy."""
    return 3 if device.type == "cpu" and runtime != "torch" and torch.get_num_threads() > 1 else 1


def threads_for(engine: Engine, characters: int) -> AbstractContextManager[object]:
    """One for a small batch, whose operators take less time than waking the other threads does.

    An encoder on ONNX Runtime has threads of its own, and what is left to torch is small. One that runs in torch on a
    CPU needs all of torch's.
    """
    encoders = [bundle.encoder for bundle in engine.bundles.values() if bundle.encoder]
    on_cpu = {encoder.runtime for encoder in encoders if encoder.device.type == "cpu"}
    if torch.get_num_threads() == 1 or "torch" in on_cpu or (characters > SMALL_BATCH and not on_cpu):
        return nullcontext()
    limit: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limit


@cache
def _openmp() -> ThreadpoolController:
    """Its limits are the calling thread's alone. `torch.set_num_threads` would also reach a reload under way."""
    return ThreadpoolController().select(user_api="openmp")
