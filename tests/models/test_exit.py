"""Early exits, on toy models whose encoder has late layers."""

import numpy as np
import pytest
import torch

from harness import toys
from starters import exits
from tests.models.test_engine import counted
from tests.support.pretend_gpu import CUDA, pretend_gpu
from textsift.models.bundle import BundleLoader, write_bundle
from textsift.models.corrections.guard import Guard
from textsift.models.corrections.learner import CorrectionLearner
from textsift.models.encoder.network import Part
from textsift.models.engine import Engine, Request
from textsift.models.labelled.judgement import Judgement
from textsift.models.labelled.marks import marks_of
from textsift.models.text.normalise import normalise
from textsift.train.training import TrainingConfig, train

KINDS = ("spam", "labels")
EASY = "today we saw that again with some very nice"
HARD = {"spam": "claim free prize cash winner", "labels": "pasta recipe garlic oven"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory, loader):
    root = tmp_path_factory.mktemp("exits")
    encoder = str(toys.write_encoder(root / "encoder", layers=3))
    for kind, more in {"spam": {}, "labels": {}, "topic": {"early": True}}.items():
        config = TrainingConfig(kind, options=toys.SMALL[kind] | more, encoder=encoder)
        train(config, toys.examples(kind), loader).save(root / kind, [])
    bundles = {kind: loader.open(root / kind) for kind in KINDS}
    texts = [normalise(row.text) for kind in KINDS for row in toys.examples(kind, 1500, seed=2)]
    for kind, lesson in exits.lessons(bundles, texts).items():
        door = exits.fitted(lesson)
        door.limits = exits.limits_for(bundles[kind], exits.guessed(door, lesson), lesson.logits)
        exits.store(bundles[kind], door, toys.examples(kind), root / kind)
    return {kind: root / kind for kind in toys.SMALL}


def engine_of(folders, loader, early_exit=True):
    return Engine({kind: loader.open(folder, early_exit) for kind, folder in folders.items()})


def scores(engine, texts, models=toys.SMALL):
    return [found.scores for found in engine.classify([Request(text, models) for text in texts])]


@pytest.mark.parametrize("runtime", ["torch", "onnx", "int8"])
def test_only_texts_in_doubt_reach_the_late_layers_and_get_the_whole_models_scores(folders, runtime, monkeypatch):
    loader = BundleLoader(torch.device("cpu"), runtime=runtime)
    engine, texts = engine_of(folders, loader), [EASY, *HARD.values()]
    whole = scores(engine_of(folders, loader, early_exit=False), texts)
    passes = counted(engine.bundles["spam"].encoder, monkeypatch)
    found = scores(engine, texts)
    assert passes[Part.EARLY] == [3] and sum(passes[Part.LATE]) == 2
    assert found[0]["spam"]["spam"] < 0.2 and max(found[0]["labels"].values()) < 0.2
    for row, kind in enumerate(KINDS, 1):
        assert found[row][kind] == pytest.approx(whole[row][kind], abs=2e-3) and max(found[row][kind].values()) > 0.9


def test_scores_depend_on_neither_the_batch_nor_the_other_models(folders, loader):
    engine = engine_of(folders, loader)
    texts = ["", EASY, *HARD.values(), f"{EASY}. " * 30 + HARD["labels"], *(e.text for e in toys.examples("spam", 9))]
    for text, together in zip(texts, scores(engine, texts), strict=True):
        for kind in folders:
            assert scores(engine, [text], [kind])[0][kind] == pytest.approx(together[kind], abs=2e-4)
    assert scores(engine, [texts[4]])[0]["labels"]["food"] > 0.5


def test_a_correction_holds_for_a_post_that_leaves_early_and_for_its_copies(folders, loader, tmp_path):
    bundle = loader.open(folders["spam"])
    learner, (features,) = CorrectionLearner(bundle.model), Engine({"spam": bundle}).features("spam", [EASY])
    learner.learn(features, Judgement(("spam",), id="f1", entry_key=1, marks=(marks_of(EASY),)))
    learner.settle(Guard({"spam": 0.5}, margin=None))
    write_bundle(tmp_path / "corrected", learner.export(), bundle.encoder, {}, {})
    engine = engine_of({"spam": tmp_path / "corrected"}, loader)
    same, copy, other = (s["spam"]["spam"] for s in scores(engine, [EASY, f"{EASY} really", "goal coach"], ["spam"]))
    assert same > 0.99 and copy > 0.5 > other


def test_a_model_that_goes_on_from_one_gets_the_whole_encoder(folders, loader, tmp_path, monkeypatch):
    for kind in ("spam", "topic"):
        config = TrainingConfig(kind, start_from=str(folders[kind]))
        train(config, toys.examples(kind, 60, seed=3), loader).save(tmp_path / kind, [])
    engine = engine_of({kind: tmp_path / kind for kind in ("spam", "topic")}, loader)
    passes = counted(engine.bundles["spam"].encoder, monkeypatch)
    assert scores(engine, ["goal coach referee"], ["topic"])[0]["topic"]["sports"] > 0.5 and not passes[Part.LATE]
    assert scores(engine, [EASY], ["spam"])[0]["spam"]["ham"] > 0.5 and passes[Part.LATE] == [1]


def test_a_guess_that_is_not_a_number_goes_on(folders, loader):
    assert loader.open(folders["spam"]).model.exit.in_doubt(torch.tensor([[-99.0], [np.nan], [99.0]])) == [1, 2]


def test_a_gpu_takes_the_same_exits(folders, loader, monkeypatch):
    texts = [EASY, *HARD.values(), f"{EASY}. " * 30 + HARD["labels"]]
    expected = scores(engine_of(folders, loader), texts)
    with pretend_gpu(monkeypatch) as gpu:
        found = scores(engine_of(folders, BundleLoader(CUDA, runtime="int8")), texts)
    assert gpu.replays
    for ours, theirs in zip(found, expected, strict=True):
        assert all(ours[kind] == pytest.approx(theirs[kind], abs=0.02) for kind in folders)
