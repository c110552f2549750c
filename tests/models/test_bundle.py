import json
import shutil
from pathlib import Path

import pytest
import torch

from harness.toys import write_encoder
from textsift import Classifier, UsageError
from textsift.models.bundle import BundleLoader

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "bundles-1"
FORMAT_2 = FORMAT_1.with_name("bundles-2")


@pytest.fixture
def copy(bundles, tmp_path):
    return shutil.copytree(bundles["spam"], tmp_path / "copy")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("file", ["verdicts.json", "full-verdicts.json"])
def test_bundles_of_format_1_give_the_verdicts_that_they_gave(file):
    """Never rebuild these fixtures: they stand for what users have stored. Only the `full` ones name every option."""
    stored = json.loads((FORMAT_1 / file).read_text(encoding="utf-8"))
    models = {name: FORMAT_1 / name for name in stored[0]["results"]}
    verdicts = Classifier(models, device="cpu", encoder=FORMAT_1 / "encoder").classify([row["text"] for row in stored])
    for verdict, row in zip(verdicts, stored, strict=True):
        for name, result in row["results"].items():
            assert verdict["results"][name] == result | {"scores": pytest.approx(result["scores"], abs=0.002)}


@pytest.mark.parametrize("folder", [FORMAT_2, FORMAT_1.with_name("text-3")], ids=lambda folder: folder.name)
def test_later_bundles_give_the_verdicts_that_they_gave(folder):
    """Never rebuild these either. The first have tuned layers, a policy and text preparation 2, and the others 3."""
    stored = json.loads((folder / "verdicts.json").read_text(encoding="utf-8"))
    models = {name: folder / name for name in stored[0]["results"]}
    verdicts = Classifier(models, device="cpu", encoder=FORMAT_1 / "encoder").classify([row["text"] for row in stored])
    assert [verdict["action"] for verdict in verdicts] == [row["action"] for row in stored]
    for verdict, row in zip(verdicts, stored, strict=True):
        for name, result in row["results"].items():
            assert verdict["results"][name] == result | {"scores": pytest.approx(result["scores"], abs=0.002)}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "there is no such folder"),
        (lambda folder: (folder / "manifest.json").unlink(), "it has no manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "manifest.json cannot be read"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"0"), "does not match its hash"),
        (lambda folder: edit(folder, lambda m: m.update(format=99)), "has format 99"),
        (lambda folder: edit(folder, lambda m: m.update(text_version=99)), "prepares text by version 99"),
        (lambda folder: edit(folder, lambda m: m.pop("labels")), "labels: Field required"),
        (lambda folder: edit(folder, lambda m: m["options"].update(width=3)), "does not fit its files"),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(copy, loader, damage, message):
    damage(copy)
    with pytest.raises(UsageError, match=message):
        loader.open(copy)


def test_another_encoder_under_the_same_name_is_refused(copy, tmp_path, encoder_folder):
    edit(copy, lambda m: m["encoder"].update(name=str(write_encoder(tmp_path / "other", seed=1))))
    with pytest.raises(UsageError, match="has other weights"):
        BundleLoader(torch.device("cpu")).open(copy)
    assert BundleLoader(torch.device("cpu"), str(encoder_folder)).open(copy).encoder.name == str(encoder_folder)


def test_the_digest_follows_the_content_and_not_the_formatting(bundles, copy, loader):
    edit(copy, lambda m: None)
    assert loader.open(copy).version == loader.open(bundles["spam"]).version
    edit(copy, lambda m: m.update(thresholds={"spam": 0.9}))
    assert loader.open(copy).version != loader.open(bundles["spam"]).version
