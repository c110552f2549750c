"""A fourth kind of model, added from outside the source."""

import numpy as np
import torch
from typer.testing import CliRunner

from harness.toys import write_examples
from textsift.cli.main import app
from textsift.models.kinds import KINDS, ModelKind
from textsift.models.model import Model, Options
from textsift.train.recipes import RECIPES
from textsift.train.recipes.recipe import Recipe


class NearestMean(Model):
    kind = "nearest-mean"
    options_type = Options

    def __init__(self, options, labels, vocabulary, width):
        super().__init__(options, labels, vocabulary)
        self.register_buffer("means", torch.zeros(len(labels), width))

    def logits(self, batch):
        return -torch.cdist(batch.vectors, self.means).square()

    def attribute(self, batch, labels, encoder):
        return [np.ones(len(text), np.float32) for text in batch.texts]


def fit(model, dataset):
    model.means = torch.stack([dataset.batch.vectors[dataset.classes == i].mean(0) for i in range(len(model.labels))])


def test_it_is_trained_and_served(site, encoder_folder, tmp_path, monkeypatch):
    recipe = Recipe(build=lambda options, dataset: NearestMean(options, dataset.labels, [], dataset.width), fit=fit)
    monkeypatch.setitem(KINDS, "nearest-mean", ModelKind(f"{__name__}:NearestMean"))
    monkeypatch.setitem(RECIPES, "nearest-mean", recipe)
    rows, bundle = write_examples(tmp_path / "rows.jsonl", "topic"), tmp_path / "bundle"
    arguments = ["train", "nearest-mean", rows, "--out", bundle, "--encoder", encoder_folder]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0

    site.models["toy"] = str(bundle)
    site.broker.create(site.posts, 1)
    site.thread(
        policy=[{"model": "toy", "label": "food", "review": 0.5}, {"model": "labels", "off": True}],
        route={"explain": True},
    )
    site.broker.send(site.posts, [{"text": "pasta recipe oven garlic"}, {"text": "goal match coach league"}])
    verdicts = site.broker.verdicts(site.verdicts, 2)
    assert [(v["action"], v["results"]["toy"]["labels"]) for v in verdicts] == [
        ("review", ["food"]),
        ("allow", ["sports"]),
    ]
