"""Early exits, on toy models whose encoder has late layers."""

import json
import shutil
from pathlib import Path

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
from textsift.models.labelled.exit import Exit, Exits, staying
from textsift.models.labelled.judgement import Judgement
from textsift.models.labelled.marks import marks_of
from textsift.models.text.normalise import normalise
from textsift.train.training import TrainingConfig, train

KINDS = ("spam", "labels")
EASY = "today we saw that again with some very nice"
HARD = {"spam": "claim free prize cash winner", "labels": "pasta recipe garlic oven"}
STORED = Path(__file__).parents[1] / "fixtures/bundles-exits"  # never rebuild it
WITH_TWO = STORED.with_name("bundles-two-exits")  # nor this, which reads the same encoder


@pytest.fixture(autouse=True)
def beside_the_encoder(monkeypatch):
    monkeypatch.chdir(STORED)


@pytest.fixture
def folders():
    return {kind: STORED / kind for kind in toys.SMALL}


def engine_of(folders, loader, early_exit=True):
    return Engine({kind: loader.open(folder, early_exit) for kind, folder in folders.items()})


def scores(engine, texts, models=toys.SMALL):
    return [found.scores for found in engine.classify([Request(text, models) for text in texts])]


def test_stored_exits_give_the_scores_that_they_gave(folders, loader):
    stored = json.loads((STORED / "scores.json").read_bytes())
    for found, expected in zip(scores(engine_of(folders, loader), list(stored)), stored.values(), strict=True):
        assert all(found[kind] == pytest.approx(expected[kind], abs=1e-3) for kind in folders)


def test_two_stored_exits_give_the_scores_that_they_gave(loader, monkeypatch):
    engine = engine_of({"spam": WITH_TWO / "spam"}, loader)
    stored = json.loads((WITH_TWO / "scores.json").read_bytes())
    passes = counted(engine.bundles["spam"].encoder, monkeypatch)
    for found, expected in zip(scores(engine, list(stored), ["spam"]), stored.values(), strict=True):
        assert found["spam"] == pytest.approx(expected["spam"], abs=1e-3)
    assert sum(passes[Part.EARLY]) > sum(passes[Part.MIDDLE]) > sum(passes[Part.LATE]) > 0


def test_new_exits_let_harmless_texts_leave_and_keep_the_flags(folders, loader, tmp_path):
    bundle = loader.open(shutil.copytree(folders["spam"], tmp_path / "spam"), early_exit=False)
    taught = exits.lessons({"spam": bundle}, [normalise(row.text) for row in toys.examples("spam", 2000)])
    (both,) = exits.trained({"spam": bundle}, list(taught), list(taught)).values()
    exits.store(bundle, both, toys.examples("spam"), tmp_path / "spam")
    rows, model = toys.examples("spam", 100, seed=1), loader.open(tmp_path / "spam").model
    (batch,) = Engine({"spam": bundle}).batches({"spam": [normalise(row.text) for row in rows]}).values()
    spam = {i for i, row in enumerate(rows) if row.labels == ("spam",)}
    assert spam <= (kept := set(staying(model.guesses(batch)))) and len(kept - spam) < 10
    assert len(model.exits.doors) == 2


@pytest.mark.parametrize("runtime", ["torch", "onnx", "int8"])
def test_only_texts_in_doubt_reach_the_late_layers_and_get_the_whole_models_scores(folders, runtime, monkeypatch):
    loader = BundleLoader(torch.device("cpu"), runtime=runtime)
    engine, texts = engine_of(folders, loader), [EASY, *HARD.values()]
    whole = scores(engine_of(folders, loader, early_exit=False), texts)
    passes = counted(engine.bundles["spam"].encoder, monkeypatch)
    found = scores(engine, texts)
    assert passes[Part.EARLY] == [3] and sum(passes[Part.MIDDLE]) == 2
    assert found[0]["spam"]["spam"] < 0.2 and max(found[0]["labels"].values()) < 0.2
    for row, kind in enumerate(KINDS, 1):
        assert found[row][kind] == pytest.approx(whole[row][kind], abs=2e-3) and max(found[row][kind].values()) > 0.9


def test_a_long_text_gets_the_whole_encoder_however_harmless(folders, loader, monkeypatch):
    engine = engine_of(folders, loader)
    passes = counted(engine.bundles["spam"].encoder, monkeypatch)
    scores(engine, [EASY])
    assert not passes[Part.MIDDLE]
    scores(engine, [EASY, f"{EASY}. " * 30])
    assert passes[Part.MIDDLE]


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
    assert scores(engine, ["goal coach referee"], ["topic"])[0]["topic"]["sports"] > 0.5 and not passes[Part.MIDDLE]
    assert scores(engine, [EASY], ["spam"])[0]["spam"]["ham"] > 0.5 and passes[Part.MIDDLE] == [1]


def test_a_guess_that_is_not_a_number_goes_on(folders, loader):
    (door,) = loader.open(folders["spam"]).model.exits.doors
    assert door.clears(torch.tensor([[-99.0], [np.nan], [99.0]])).tolist() == [True, False, False]


def test_labels_that_are_each_just_under_their_limit_keep_a_text_together():
    door = Exit(width=4, wording=1, labels=3)
    door.limits = torch.zeros(3)
    assert door.clears(torch.tensor([[-0.2, -9, -9], [-0.2, -0.2, -0.2], [0.1, -9, -9]])).tolist() == [
        True,
        False,
        False,
    ]


def test_a_text_leaves_by_the_first_exit_that_clears_it_and_a_penalty_counts(loader):
    def times(factor):
        door = Exit(width=48, wording=1, labels=1)
        door.forward, door.limits = lambda states, wording: wording * factor, torch.tensor([-3.0])
        return door

    encoder, asked = loader.open(STORED / "spam").encoder, {}

    def encode(pieces, stage):
        asked[stage] = pieces
        return encoder.encode(pieces, stage)

    both, wording = Exits([times(1), times(2)]), torch.tensor([[-1.0], [-4.0], [-2.0]])
    assert both(["a", "b", "c"], encode, wording).flatten().tolist() == [np.inf, -4, -4]
    assert asked == {Part.EARLY: ["a", "b", "c"], Part.MIDDLE: ["a", "c"]}
    assert both(["a", "b", "c"], encode, wording, torch.full((3, 1), 1.5)).flatten().tolist() == [-3.5, -5.5, -3.5]


def test_a_gpu_takes_the_same_exits(folders, loader, monkeypatch):
    texts = [EASY, *HARD.values(), f"{EASY}. " * 30 + HARD["labels"]]
    expected = scores(engine_of(folders, loader), texts)
    with pretend_gpu(monkeypatch) as gpu:
        found = scores(engine_of(folders, BundleLoader(CUDA, runtime="int8")), texts)
    assert gpu.replays
    for ours, theirs in zip(found, expected, strict=True):
        assert all(ours[kind] == pytest.approx(theirs[kind], abs=0.02) for kind in folders)
