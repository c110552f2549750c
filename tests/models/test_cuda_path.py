"""The CUDA path on a pretend GPU. The tests that take a `device` run it on a real one, where there is one."""

import pytest

from harness.toys import SMALL, examples
from tests.models.test_engine import action
from tests.support.pretend_gpu import CUDA, pretend_gpu
from textsift.models.bundle import BundleLoader
from textsift.models.engine import Engine, Request
from textsift.train import dataset
from textsift.train.evaluation import predict
from textsift.train.featurizer import Featurizer
from textsift.train.training import TrainingConfig, train

POSTS = [example.text for kind in SMALL for example in examples(kind, 8, seed=1)]


def engine_on(loader, bundles):
    return Engine({name: loader.open(folder) for name, folder in bundles.items()})


@pytest.mark.parametrize(("capability", "runtime"), [(9, "int8"), (9, "torch"), (7, "torch")])
def test_it_gives_the_cpus_verdicts_and_reasons(bundles, loader, monkeypatch, capability, runtime):
    # A small batch, one with a long text, one too large for any graph, and the first again.
    windows = [POSTS[:2], ["", "\n".join(POSTS), "👍"], [f"{a} {b}" for a in POSTS[:9] for b in POSTS], POSTS[:2]]
    requests = [[Request(text, bundles, explain=i < 3) for i, text in enumerate(texts)] for texts in windows]
    expected = [j for window in requests for j in engine_on(loader, bundles).classify(window)]
    with pretend_gpu(monkeypatch, capability) as gpu:
        engine = engine_on(BundleLoader(CUDA, runtime=runtime), bundles)
        found = [j for window in requests for j in engine.classify(window)]
    assert bool(gpu.replays) == (runtime != "torch")
    for ours, theirs in zip(found, expected, strict=True):
        assert action(ours) == action(theirs)
        for name, result in theirs.results.items():
            assert ours.results[name]["scores"] == pytest.approx(result["scores"], abs=0.02)
            assert ours.results[name].get("reasons", {}).keys() == result.get("reasons", {}).keys()


def test_the_host_waits_only_for_the_search_and_for_one_copy_back(bundles, monkeypatch):
    with pretend_gpu(monkeypatch) as gpu:
        engine = engine_on(BundleLoader(CUDA, runtime="int8"), bundles)
        engine.warm_up()
        gpu.waits.clear()
        engine.classify([Request(text, ["spam", "topic"]) for text in [*POSTS, "\n".join(POSTS)]])
        assert gpu.waits == ["cpu"]
        gpu.waits.clear()
        engine.classify([Request(text, bundles) for text in POSTS])
    assert gpu.waits == ["cpu", "cpu"]  # to learn which posts the first step has finished, and the answers


def test_a_window_of_harmless_posts_takes_the_decoder_one_replay(bundles, monkeypatch):
    harmless = [example.text for example in examples("labels", 200, seed=1) if not example.labels]
    with pretend_gpu(monkeypatch) as gpu:
        engine = Engine({"labels": BundleLoader(CUDA, runtime="int8").open(bundles["labels"])})
        model = engine.bundles["labels"].model
        batch = engine.batches({"labels": harmless})["labels"]
        calm = model._search(model.passages(batch).tokens).marginals.amax(1) <= model.options.floor
        batch = batch.take(calm.nonzero()[:, 0].tolist())
        model.answer(batch)
        gpu.operations.clear()
        model.answer(batch)
    assert len(batch) > 3 and gpu.operations.count("replay") == 1 and len(gpu.operations) <= 40


@pytest.mark.parametrize("kind", SMALL)
def test_what_is_trained_there_serves_on_a_cpu(kind, encoder_folder, loader, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_FEWEST_STEPS", 20)
    config = TrainingConfig(kind, options=SMALL[kind] | {"epochs": 2}, encoder=str(encoder_folder))
    with pretend_gpu(monkeypatch):
        trained = train(config, examples(kind, 80), BundleLoader(CUDA))
        trained.save(tmp_path / "b", [])
        expected = predict(trained.model, Featurizer(trained.encoder), examples(kind, 8, seed=1)).scores
    bundle = loader.open(tmp_path / "b")
    served = predict(bundle.model, Featurizer(bundle.encoder), examples(kind, 8, seed=1)).scores
    assert served == pytest.approx(expected, abs=0.02)
