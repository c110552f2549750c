"""Choosing a card, sharing its memory, and running out of it."""

import pytest
import torch

from harness.toys import examples
from tests.support.pretend_gpu import CUDA, pretend_gpu
from textsift.config.settings import WorkerSettings
from textsift.cores import Rank
from textsift.errors import UsageError
from textsift.models.bundle import BundleLoader
from textsift.models.device import choose_device, limit_memory, processes_on
from textsift.models.encoder.network import Bert
from textsift.models.engine import Engine, Request
from textsift.models.gpu.memory import GROW_SECONDS, TokenBudget, is_out_of_memory
from textsift.models.labels.folded import FoldedDecoder
from textsift.serving.loading import bundle_loader

V100, L4, H100 = (7, 0), (8, 9), (9, 0)


@pytest.mark.parametrize(("cards", "chosen"), [([], "cpu"), ([V100], "cpu"), ([V100, L4], "cuda:1")])
def test_auto_passes_over_a_card_that_torch_has_no_kernels_for(cards, chosen, monkeypatch, caplog):
    with pretend_gpu(monkeypatch, cards=cards):
        assert str(choose_device("auto")) == chosen
    assert ("compute capability 7.0" in caplog.text) == bool(cards)


@pytest.mark.parametrize(
    ("cards", "name", "cause"),
    [
        ([V100], "cuda", "kernels only for 7.5, 8.0"),
        ([V100], "cuda:all", "kernels only for 7.5, 8.0"),
        ([H100], "cuda:1", "torch sees 1 GPUs"),
        ([], "cuda:all", "driver 580 or later"),
    ],
)
def test_a_named_card_that_cannot_work_is_refused_with_the_cause(cards, name, cause, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    with pretend_gpu(monkeypatch, cards=cards), pytest.raises(UsageError, match=cause):
        choose_device(name)


def test_processes_are_dealt_out_over_the_cards_that_work(monkeypatch):
    with pretend_gpu(monkeypatch, cards=[H100, V100, H100]):
        assert [choose_device("cuda:all", number).index for number in range(5)] == [0, 2, 0, 2, 0]
        assert [processes_on("cuda:all", number, 5) for number in range(5)] == [3, 2, 3, 2, 3]
        assert processes_on("cuda:2", 4, 5) == 5


def test_a_workers_rank_gives_it_a_card_and_a_share_of_that_cards_memory(monkeypatch):
    with pretend_gpu(monkeypatch, cards=[H100, H100], megabytes=24_000) as gpu:
        assert bundle_loader(WorkerSettings(device="cuda:all"), Rank(3, 8)).device.index == 1
    assert gpu.memory_fractions == {"cuda:1": 5300 / 24_000}


def test_sixteen_processes_fit_on_one_card_and_too_many_are_refused(monkeypatch):
    with pretend_gpu(monkeypatch, megabytes=24_000) as gpu:
        assert limit_memory(CUDA, None) is None and not gpu.memory_fractions
        assert limit_memory(CUDA, None, sharing=16) == 800 and gpu.memory_fractions == {"cuda:0": 800 / 24_000}
        assert limit_memory(CUDA, 6000, sharing=16) == 6000 and gpu.memory_fractions == {"cuda:0": 0.25}
        with pytest.raises(UsageError, match="too little for 32 processes; run at most 19"):
            limit_memory(CUDA, None, sharing=32)


def test_a_real_failure_to_allocate_on_a_cpu_is_known_as_one_and_a_posts_words_are_not():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(refusal.value) and not is_out_of_memory(KeyError("out of memory"))


def test_a_budget_halves_to_its_floor_and_grows_back():
    now, room = 0.0, 0

    def work(tokens):
        if tokens > room:
            raise torch.OutOfMemoryError
        return tokens

    budget = TokenBudget("the encoder", 512, lambda: now)
    with pytest.raises(torch.OutOfMemoryError):
        budget.run(work)
    room, used = 9999, []
    for step in range(7):
        now = step * GROW_SECONDS / 2
        used.append(budget.run(work))
    assert used == [128, 128, 256, 256, 512, 512, 512]


@pytest.mark.parametrize(
    ("stage", "error"),
    [
        ("search", torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")),
        ("search", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
        ("encoder", torch.AcceleratorError("CUDA error: out of memory")),
    ],
)
def test_only_the_stage_that_ran_out_of_memory_shrinks(stage, error, bundles, loader, monkeypatch):
    requests = [Request(example.text, ["labels"]) for example in examples("labels", 80, seed=1)]
    expected = Engine({"labels": loader.open(bundles["labels"])}).classify(requests)
    owner, name, size = {
        "search": (FoldedDecoder, "padded_memory", lambda states, mask: mask.numel()),
        "encoder": (Bert, "forward", lambda ids, lengths: len(ids)),
    }[stage]
    original = getattr(owner, name)

    def cramped(self, *arguments, **options):
        if size(*arguments) > 512:
            raise error
        return original(self, *arguments, **options)

    with pretend_gpu(monkeypatch):
        bundle = BundleLoader(CUDA).open(bundles["labels"])
        monkeypatch.setattr(owner, name, cramped)
        found = Engine({"labels": bundle}).classify(requests)
        budgets = {"search": bundle.model.budget, "encoder": bundle.encoder.budget}
    assert budgets.pop(stage).tokens == 512 and all(other.tokens == other.most for other in budgets.values())
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.scores["labels"] == pytest.approx(theirs.scores["labels"], abs=0.02)
