"""How many of torch's threads a batch gets."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from threadpoolctl import threadpool_limits

from textsift.serving.threads import SMALL_BATCH, threads_for


@pytest.mark.parametrize(
    ("runtime", "characters", "expected"),
    [("int8", SMALL_BATCH + 1, 1), (None, 100, 1), (None, SMALL_BATCH + 1, 3), ("torch", 100, 3)],
)
def test_a_batch_with_little_for_torch_gets_one_thread_and_no_other_thread_is_limited(runtime, characters, expected):
    encoder = runtime and SimpleNamespace(runtime=runtime, device=torch.device("cpu"))
    engine, usual = SimpleNamespace(bundles={"spam": SimpleNamespace(encoder=encoder)}), torch.get_num_threads()
    with threadpool_limits(3, "openmp"), ThreadPoolExecutor(1) as other:
        with threads_for(engine, characters):
            assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (expected, usual)
        assert torch.get_num_threads() == 3
