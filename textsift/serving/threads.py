"""How many CPU threads a batch gets."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from textsift.models.engine import Engine

SMALL_BATCH = 8192  # characters
HALVED_FROM = 4096  # likewise

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def spread(
    engine: Engine, work: Callable[[Sequence[Item]], Sequence[Answer]], items: Sequence[Item], characters: int
) -> Sequence[Answer]:
    """The answers of `work`. On ONNX Runtime a large batch runs as two halves at once.

    Python's part of the work has one core, and meanwhile the other half's encoder keeps the rest busy.
    """

    def run(some: Sequence[Item]) -> Sequence[Answer]:
        with threads_for(engine, characters if len(some) == len(items) else 0):
            return work(some)

    runtimes = {bundle.encoder.runtime for bundle in engine.bundles.values() if bundle.encoder}
    worth_it = runtimes and runtimes <= {"int8", "onnx"} and characters >= HALVED_FROM and torch.get_num_threads() > 1
    if not worth_it or len(items) < 2 or not threading.main_thread().is_alive():  # after which a pool takes no work
        return run(items)
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(run, items[len(items) // 2 :])
        return [*run(items[: len(items) // 2]), *second.result()]


def threads_for(engine: Engine, characters: int) -> AbstractContextManager[object]:
    """One for a small batch, whose operators take less time than waking the other threads does.

    An encoder on ONNX Runtime has threads of its own. One that runs in torch on a CPU needs all of torch's.
    """
    encoders = [bundle.encoder for bundle in engine.bundles.values() if bundle.encoder]
    in_torch = any(encoder.runtime == "torch" and encoder.device.type == "cpu" for encoder in encoders)
    if torch.get_num_threads() == 1 or characters > SMALL_BATCH or in_torch:
        return nullcontext()
    limit: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limit


@cache
def _openmp() -> ThreadpoolController:
    """Its limits are the calling thread's alone. `torch.set_num_threads` would also reach a reload under way."""
    return ThreadpoolController().select(user_api="openmp")
