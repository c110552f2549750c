"""The policy that a bundle carries: how it is chosen, and when it applies."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import precision_score

from harness.toys import SMALL, examples
from textsift import Classifier, UsageError
from textsift.data.examples import Example
from textsift.train.policy import Target, entry_for, lowest_threshold
from textsift.train.training import TrainingConfig, train

# Both have a theme, since the toy label model has seen no spam, and would give it labels by chance.
SPAM, SPAM_ON_SPORTS = (
    f"claim free cash prize winner bonus offer {theme}" for theme in ("laptop chip software", "goal coach referee")
)


@pytest.mark.parametrize(("share", "precision"), [(0.01, 0.5), (0.05, 0.5), (0.05, 0.9)])
def test_a_threshold_gives_its_precision_on_traffic_with_that_share_of_harm(share, precision):
    draw = np.random.default_rng(0)
    threshold = lowest_threshold(draw.beta(6, 2, 20_000), draw.beta(2, 6, 20_000), np.ones(20_000), share, precision)
    truth = draw.random(400_000) < share
    scores = np.where(truth, draw.beta(6, 2, len(truth)), draw.beta(2, 6, len(truth)))
    assert precision_score(truth, scores >= threshold) == pytest.approx(precision, abs=0.04)


def test_a_few_rows_without_a_mistake_do_not_earn_a_block(caplog):
    rows = [Example("", ("spam",))] * 50 + [Example("", ("ham",))] * 50
    entry = entry_for("spam", np.repeat(np.float32([0.9, 0.1]), 50), rows, Target(0.02, review=0.5, block=0.99))
    assert 0.1 < entry.review <= 0.9 and entry.block is None
    assert "will never block" in caplog.text


def test_another_harm_is_no_false_alarm():
    rows = [Example("", labels) for labels in [("hate",), ("violence",), ()] for _ in range(100)]
    assert entry_for("hate", np.repeat(np.float32([0.8, 0.9, 0.1]), 100), rows, Target(0.05, review=0.8)).review < 0.81


def test_training_stores_a_policy_that_applies_under_any_name(loader, encoder_folder, tmp_path):
    def config(target):
        return TrainingConfig("spam", options=SMALL["spam"], encoder=str(encoder_folder), policy=target)

    train(config(Target(0.2, review=0.8)), examples("spam"), loader).save(tmp_path / "b", [])
    texts = [e.text for e in examples("spam", 40, seed=3)]
    verdicts = Classifier({"adverts": tmp_path / "b"}).classify(texts)
    actions = {(v["results"]["adverts"]["labels"][0], v["action"]) for v in verdicts}
    assert (
        {("spam", "review"), ("ham", "allow")} <= actions <= {("spam", "review"), ("spam", "allow"), ("ham", "allow")}
    )
    with pytest.raises(UsageError, match="no threshold reaches"):
        train(config(Target(0.01, review=0.99)), examples("spam"), loader)


@pytest.fixture
def models(bundles, tmp_path):
    """A spam bundle with no policy, and a label bundle whose policy never blocks a post on sports."""
    labels = shutil.copytree(bundles["labels"], tmp_path / "labels")
    manifest = json.loads((labels / "manifest.json").read_text())
    policy = [{"label": "sports", "review": 0.5, "never_block": True}]
    (labels / "manifest.json").write_text(json.dumps(manifest | {"policy": policy}))
    return {"spam": bundles["spam"], "labels": labels}


def actions(classifier):
    return [v["action"] for v in classifier.classify([SPAM, SPAM_ON_SPORTS, "goal coach referee", "pasta recipe oven"])]


def test_a_bundles_policy_replaces_the_default_for_that_bundle_alone(models, bundles):
    assert actions(Classifier(models)) == ["block", "review", "review", "allow"]
    assert actions(Classifier(models | {"labels": bundles["labels"]})) == ["block", "block", "review", "review"]


def test_a_configured_policy_replaces_that_of_the_models_that_it_names(models, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text('[[policy]]\nmodel = "spam"\nblock = 0.5\n')
    assert actions(Classifier(models, config=config)) == ["block", "review", "review", "allow"]
    off = tmp_path / "off.toml"
    off.write_text(config.read_text() + '[[policy]]\nmodel = "labels"\noff = true\n')
    assert actions(Classifier(models, config=off)) == ["block", "block", "allow", "allow"]
    config.write_text(
        config.read_text() + '[[policy]]\nmodel = "labels"\nlabel = "sports"\nreview = 0.5\nnever_block = true\n'
    )
    assert actions(Classifier(models, config=config)) == ["block", "review", "review", "allow"]
