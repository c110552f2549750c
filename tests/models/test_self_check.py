"""Each fast path is made to fail, and to lie, on a pretend GPU. The verdicts must stay those of the CPU."""

import re
from typing import get_args

import pytest
import torch
from prometheus_client import REGISTRY
from torch.nn.attention import varlen

from harness.toys import examples
from tests.support.pretend_gpu import CUDA, attention_by_bounds, pretend_gpu
from textsift.admin import checks, gpu_check
from textsift.config.settings import FastPath, Settings
from textsift.daemon.monitoring.gpu import show_fast_paths
from textsift.errors import UsageError
from textsift.models.bundle import BundleLoader
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.network import Bert, Layer, Shape
from textsift.models.engine import Engine, Request
from textsift.models.gpu import graphs
from textsift.models.gpu.self_check import FAST_PATHS, SelfCheck

POSTS = [example.text for example in examples("labels", 12, seed=1)]
WINDOWS = [POSTS[:2], [f"{a} {b}" for a in POSTS[:7] for b in POSTS]]  # for a graph, and too large for one


def scores(loader, bundles):
    engine = Engine({"labels": loader.open(bundles["labels"])})
    found = [c for texts in WINDOWS for c in engine.classify([Request(text, ["labels"]) for text in texts])]
    return [score for c in found for _, score in sorted(c.scores["labels"].items())]


@pytest.fixture(scope="module")
def expected(loader, bundles):
    return scores(loader, bundles)


def fail(*_):
    raise RuntimeError("CUDA error: invalid configuration argument\nFor debugging consider passing a variable")


def in_half_precision(change):
    def spoil(monkeypatch, gpu):
        forward = Layer.forward

        def spoiled(layer, x, attend):
            return change(forward(layer, x, attend)) if x.dtype == torch.float16 else forward(layer, x, attend)

        monkeypatch.setattr(Layer, "forward", spoiled)

    return spoil


def in_packed_attention(kernel):
    return lambda monkeypatch, gpu: monkeypatch.setattr(varlen, "varlen_attn", kernel)


def wrong_on_large_batches(q, *rest):
    return attention_by_bounds(q, *rest) * (1 if len(q) <= 1024 else 200)


def in_graphs(encoders, change):
    """The encoder's graphs give half precision, and the search's float32."""

    def spoil(monkeypatch, gpu):
        def record(*arguments):
            replay, result = gpu.record(*arguments)
            return change(replay) if (result.dtype == torch.float16) == encoders else replay, result

        monkeypatch.setattr(graphs, "record", record)

    return spoil


def stale(replay):
    return lambda: None


FAULTS = {
    "half precision fails": ("half_precision", in_half_precision(fail)),
    "half precision overflows": ("half_precision", in_half_precision(lambda x: x * 60_000 * 60_000)),
    "half precision is far out": ("half_precision", in_half_precision(lambda x: x * 1.1)),
    "packed attention fails": ("packed_attention", in_packed_attention(fail)),
    "packed attention lies on large batches": ("packed_attention", in_packed_attention(wrong_on_large_batches)),
    "the encoder cannot be recorded": ("encoder_graphs", in_graphs(True, fail)),
    "the encoder's replay does nothing": ("encoder_graphs", in_graphs(True, stale)),
    "the search's replay fails": ("search_graphs", in_graphs(False, lambda replay: fail)),
    "the search's replay does nothing": ("search_graphs", in_graphs(False, stale)),
}


@pytest.fixture(autouse=True)
def few_shapes(monkeypatch):
    monkeypatch.setattr("textsift.models.labels.searcher.SHAPES", ((16, 64),))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fast_path_that_fails_or_lies_is_turned_off(fault, bundles, expected, monkeypatch, caplog):
    path, spoil = FAULTS[fault]
    with pretend_gpu(monkeypatch) as gpu:
        spoil(monkeypatch, gpu)
        loader = BundleLoader(CUDA, runtime="int8")
        assert scores(loader, bundles) == pytest.approx(expected, abs=0.02)
    states = {name: outcome.state for name, outcome in loader.self_check.outcomes.items()}
    dependent = {"packed_attention": "off"} if path == "half_precision" else {}
    assert states == dict.fromkeys(FAST_PATHS, "on") | dependent | {path: "failed"}
    show_fast_paths(loader.self_check)
    shown = [REGISTRY.get_sample_value("textsift_gpu_fast_path", {"path": path, "state": s}) for s in ("on", "failed")]
    assert shown == [0, 1]
    assert f"the self-check turned {path} off" in caplog.text and "debugging" not in caplog.text


def test_the_paths_that_the_settings_leave_out_are_never_tried(bundles, expected, monkeypatch, caplog):
    with pretend_gpu(monkeypatch) as gpu:
        loader = BundleLoader(CUDA, runtime="int8", self_check=SelfCheck(without=FAST_PATHS))
        assert scores(loader, bundles) == pytest.approx(expected, abs=2e-4)
    assert [outcome.state for outcome in loader.self_check.outcomes.values()] == ["off"] * 4
    assert not gpu.replays and not caplog.text


def test_check_prints_each_outcome_and_a_speed_test(bundles, monkeypatch):
    worker = {"device": "cuda", "runtime": "int8", "without": ["search_graphs"]}
    settings = Settings(models={"labels": str(bundles["labels"])}, worker=worker)
    monkeypatch.setattr(gpu_check, "WINDOW", 3)
    with pretend_gpu(monkeypatch):
        monkeypatch.setattr(varlen, "varlen_attn", fail)
        found = list(checks._models(settings, {}))
    _, packed, _, search, speed = found[2:]
    assert [finding.level for finding in found[2:]] == ["ok", "note", "ok", "note", "ok"]
    assert packed.subject == "fast path packed_attention"
    assert packed.text == "failed; RuntimeError: CUDA error: invalid configuration argument"
    assert "worker.without" in search.text and re.search(r"does [\d,]+ posts a second", speed.text)
    assert get_args(FastPath) == FAST_PATHS


def test_a_card_on_which_even_the_plain_path_lies_is_refused(bundles, monkeypatch):
    forward = Layer.forward
    monkeypatch.setattr(Layer, "forward", lambda layer, x, attend: forward(layer, x, attend) * (1 + x.is_cuda))
    with pretend_gpu(monkeypatch), pytest.raises(UsageError, match="even with no fast path: its results differ"):
        BundleLoader(CUDA).open(bundles["spam"])


def test_heads_that_the_packed_kernel_cannot_take_get_padded_attention(bundles, loader, monkeypatch):
    tokenizer, check = loader.open(bundles["spam"]).encoder.tokenizer, SelfCheck()
    network = Bert(Shape(tokenizer.size + 9, 512, 24, 2, 32, 1, 1e-12)).eval().requires_grad_(False)
    expected = Encoder("narrow", network, tokenizer, torch.device("cpu")).encode(WINDOWS[1]).values
    with pretend_gpu(monkeypatch):
        found = Encoder("narrow", network, tokenizer, CUDA, self_check=check).encode(WINDOWS[1]).values.cpu()
    torch.testing.assert_close(found.float(), expected, atol=0.02, rtol=0)
    assert check.outcomes["packed_attention"].state == "off"
    assert "12 wide" in check.outcomes["packed_attention"].detail
