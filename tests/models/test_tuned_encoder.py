"""Bundles that carry tuned layers, and take the rest of their encoder from the hub or a folder."""

import json
import shutil

import pytest
import torch

from harness.toys import SMALL, examples, tuned_encoder, write_encoder
from textsift import UsageError
from textsift.data.examples import Example
from textsift.models.bundle import BundleLoader, write_bundle
from textsift.models.encoder.pretrained import read_pretrained
from textsift.models.encoder.tuning import Tuning
from textsift.models.engine import Engine, Request
from textsift.train.evaluation import predict
from textsift.train.featurizer import Featurizer
from textsift.train.training import TrainingConfig, train, train_on

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def trained(encoder_folder):
    return train_on(
        tuned_encoder(encoder_folder), TrainingConfig("topic", options=SMALL["topic"]), examples("topic"), CPU
    )


@pytest.fixture
def tuned(trained, tmp_path):
    trained.save(tmp_path / "tuned", [])
    return tmp_path / "tuned"


def test_tuned_layers_come_back_to_within_half_a_step(encoder_folder):
    network, _ = read_pretrained(str(encoder_folder), None)
    moved = {name: t + 0.1 * torch.rand_like(t) for name, t in network.layers.state_dict().items()}
    restored = Tuning.between(network, moved).applied(network)
    for name, tensor in restored.layers.state_dict().items():
        assert (tensor - moved[name]).abs().max() <= 0.1 / 127 / 2 + 1e-6
    assert restored.words.weight.data_ptr() == network.words.weight.data_ptr()


def test_a_bundle_scores_as_it_was_trained_and_stores_no_word_table(trained, tuned):
    bundle, rows = BundleLoader(CPU).open(tuned), examples("topic", 8, seed=1)
    assert bundle.encoder.fingerprint == trained.encoder.fingerprint != bundle.manifest.encoder.base
    served, expected = (predict(b.model, Featurizer(b.encoder), rows).scores for b in (bundle, trained))
    assert served == pytest.approx(expected, abs=1e-5)
    assert set(bundle.manifest.files) == {"model.safetensors", "vocabulary.json", "tuning.safetensors"}


def test_a_bundle_trained_on_anothers_encoder_shares_it_and_outlives_it(tuned, bundles, tmp_path):
    train(
        TrainingConfig("spam", options=SMALL["spam"], encoder_of=str(tuned)), examples("spam"), BundleLoader(CPU)
    ).save(tmp_path / "spam", [])
    loader = BundleLoader(CPU)
    first, second, plain = (loader.open(folder) for folder in (tuned, tmp_path / "spam", bundles["spam"]))
    assert first.encoder is second.encoder is not plain.encoder
    shutil.rmtree(tuned)
    assert BundleLoader(CPU).open(tmp_path / "spam").encoder.fingerprint == first.encoder.fingerprint


def test_writing_an_opened_bundle_again_keeps_its_encoder_and_text_preparation(tuned, tmp_path):
    """As `feedback export` does."""
    manifest = json.loads((tuned / "manifest.json").read_text())
    (tuned / "manifest.json").write_text(json.dumps(manifest | {"text_version": 1}))
    base = BundleLoader(CPU).open(tuned)
    write_bundle(tmp_path / "again", base.model, base.encoder, {}, {})
    again = BundleLoader(CPU).open(tmp_path / "again")
    assert (again.encoder.fingerprint, again.model.text_version) == (base.encoder.fingerprint, 1)


def test_each_model_reads_the_text_as_it_was_trained_to(tuned):
    loader, text = BundleLoader(CPU), "g0al str1ker stad1um"
    old, new = loader.open(tuned), loader.open(tuned)
    old.model.text_version = 1
    (together,) = Engine({"old": old, "new": new}).classify([Request(text, ["old", "new"], explain=True)])
    for name, bundle in {"old": old, "new": new}.items():
        alone = predict(bundle.model, Featurizer(bundle.encoder), [Example(text, ())]).scores[0]
        assert together.results[name]["scores"] == pytest.approx(
            dict(zip(bundle.model.labels, alone, strict=True)), abs=2e-4
        )
    assert together.results["new"]["scores"]["sports"] > together.results["old"]["scores"]["sports"] + 0.1


def test_tuned_layers_that_are_missing_or_have_another_base_are_refused(tuned, tmp_path):
    manifest = json.loads((tuned / "manifest.json").read_text())
    manifest["encoder"]["name"] = str(write_encoder(tmp_path / "other", seed=1))
    (tuned / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match="has other weights"):
        BundleLoader(CPU).open(tuned)
    (tuned / "tuning.safetensors").unlink()
    with pytest.raises(UsageError, match=r"tuning\.safetensors is missing"):
        BundleLoader(CPU).open(tuned)
