"""A small batch runs on one of torch's threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from threadpoolctl import threadpool_limits

from textsift.models.bundle import BundleLoader
from textsift.models.engine import Engine
from textsift.serving.threads import HALVED_FROM, SMALL_BATCH, spread, threads_for


@pytest.mark.parametrize(
    ("runtime", "characters", "expected"), [("int8", 100, 1), ("int8", SMALL_BATCH + 1, 3), ("torch", 100, 3)]
)
def test_a_small_batch_gets_one_thread_and_no_other_thread_is_limited(runtime, characters, expected):
    encoder = SimpleNamespace(runtime=runtime, device=torch.device("cpu"))
    engine, usual = SimpleNamespace(bundles={"spam": SimpleNamespace(encoder=encoder)}), torch.get_num_threads()
    with threadpool_limits(3, "openmp"), ThreadPoolExecutor(1) as other:
        with threads_for(engine, characters):
            assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (expected, usual)
        assert torch.get_num_threads() == 3


@pytest.mark.parametrize(
    ("runtime", "characters", "threads"), [("int8", HALVED_FROM, 2), ("int8", 100, 1), ("torch", HALVED_FROM, 1)]
)
def test_a_large_batch_runs_as_two_halves_and_keeps_its_order(bundles, monkeypatch, runtime, characters, threads):
    engine = Engine({"spam": BundleLoader(torch.device("cpu"), runtime=runtime).open(bundles["spam"])})
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    answers = spread(engine, lambda some: [(item, threading.get_ident()) for item in some], range(7), characters)
    assert [item for item, _ in answers] == list(range(7)) and len({thread for _, thread in answers}) == threads
