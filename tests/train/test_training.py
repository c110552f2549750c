"""One suite of checks for every model, preset and variant."""

import json
import shutil
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
import torch

from harness.toys import SMALL, THEMES, examples, write_encoder
from textsift import Classifier, UsageError
from textsift.data.examples import Example
from textsift.models.spam.model import LEAST_PENALTY
from textsift.models.text.ngrams import HAN_COUNT, find_ngrams
from textsift.train import dataset
from textsift.train.calibration import NEVER, Calibration, calibrate, thresholds_for_precision
from textsift.train.evaluation import calibration_error, measure, predict, prepared
from textsift.train.featurizer import Featurizer
from textsift.train.lexicon import syllable_table
from textsift.train.recipes import labels
from textsift.train.recipes.spam import choose_penalty
from textsift.train.training import TrainingConfig, train

PAPER_LABELS = {"width": 14, "heads": 3, "rate": 0.02, "layers": 1, "epochs": 30}
PLANS = {
    **{kind: TrainingConfig(kind, options=options) for kind, options in SMALL.items()},
    "spam-paper": TrainingConfig("spam", paper=True, options={"layers": 3, "rate": 0.02}),
    "spam-tuned": TrainingConfig("spam", options=SMALL["spam"], fine_tune=1),
    "labels-tuned": TrainingConfig("labels", options=SMALL["labels"], fine_tune=1),
    "labels-paper": TrainingConfig("labels", paper=True, options=PAPER_LABELS),
    "labels-gru": TrainingConfig(
        "labels", paper=True, options=PAPER_LABELS | {"reader": "gru", "positions": "outside"}
    ),
    "labels-learned": TrainingConfig("labels", paper=True, options=PAPER_LABELS | {"positions": "learned"}),
    **{
        f"topic-{way}": TrainingConfig("topic", paper=True, options={"rank": 8, "learning": way})
        for way in ("lms+ekf", "lms", "ekf")
    },
}


@pytest.fixture
def trained(encoder_folder, loader, monkeypatch):
    monkeypatch.setattr(dataset, "_FEWEST_STEPS", 150)

    def trained(config, rows=None):
        return train(
            replace(config, encoder=config.encoder or str(encoder_folder)), rows or examples(config.kind), loader
        )

    return trained


@pytest.mark.parametrize("config", PLANS.values(), ids=list(PLANS))
def test_it_learns_and_its_bundle_serves_what_was_learned(config, trained, tmp_path):
    result, test = trained(config), examples(config.kind, 60, seed=1)
    prediction = predict(result.model, Featurizer(result.encoder), test)
    assert measure(result.model.labels, config.kind == "labels", test, prediction)["accuracy"] >= 0.9

    result.save(tmp_path / "b", [])
    odd = ["", "\ud83d", "👍", "unseen words\n" * 300]
    verdicts = Classifier({"m": tmp_path / "b"}, device="cpu").classify([e.text for e in test] + odd, explain=True)
    served = np.array([[v["results"]["m"]["scores"][label] for label in result.model.labels] for v in verdicts])
    np.testing.assert_allclose(served[: len(test)], prediction.scores, atol=0.005)
    assert ((served >= 0) & (served <= 1)).all()
    assert all(list(v["results"]["m"]["reasons"]) == v["results"]["m"]["labels"] for v in verdicts)


@pytest.mark.parametrize("kind", SMALL)
def test_the_seed_decides_the_weights_with_or_without_a_warm_cache(kind, trained, tmp_path):
    config = replace(PLANS[kind], cache=tmp_path)
    first, again, other = (trained(replace(config, seed=seed), examples(kind, 80)).model.stored() for seed in (1, 1, 2))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not all(torch.equal(first[name], other[name]) for name in first)


def test_a_fine_tuned_bundle_carries_its_own_encoder(trained, tmp_path, loader):
    source = str(write_encoder(tmp_path / "encoder", seed=3))
    result = trained(replace(PLANS["spam-tuned"], encoder=source))
    result.save(tmp_path / "b", [])
    assert result.encoder.fingerprint != loader.encoders.pretrained(source, 6).fingerprint
    shutil.rmtree(source)
    assert loader.open(tmp_path / "b").encoder.fingerprint == result.encoder.fingerprint


def test_the_papers_spam_network_joins_line_vectors_and_takes_any_labels(trained):
    rows = [Example("today\n" + e.text + "\nagain" * (2 * (i % 2)), e.labels) for i, e in enumerate(examples("topic"))]
    result = trained(replace(PLANS["spam-paper"], options={"rate": 0.02, "spare": 4}), rows)
    assert (result.model.options.lines, result.model.labels) == (3, sorted(THEMES))
    assert result.model.dense.weight.shape == (round((3 * 48 + 3) ** 0.5) + 4, 3 * 48)
    assert result.scores["accuracy"] >= 0.9


def test_sound_alike_characters_share_ngrams():
    def buckets(text, table):
        return set(find_ngrams([text], table).buckets.tolist())

    table, silent = syllable_table(), np.zeros(HAN_COUNT, np.int64)
    assert (
        len(buckets("发票", table) & buckets("法漂", table))
        == len(buckets("发票", silent) & buckets("法漂", silent)) + 3
    )


def test_a_label_that_was_not_judged_is_not_taught_as_a_negative(trained):
    # Three rows in four with this label lose it, and say that nobody looked.
    rows = [
        Example(e.text, tuple(set(e.labels) - {"food"}), frozenset({"food"})) if i % 4 else e
        for i, e in enumerate(examples("labels", 600))
    ]
    result, test = trained(PLANS["labels"], rows), [e for e in examples("labels", 200, seed=1) if e.labels == ("food",)]
    assert (
        predict(result.model, Featurizer(result.encoder), test).scores[:, result.model.labels.index("food")].mean()
        > 0.8
    )


def test_ngrams_tell_labels_apart_that_the_encoder_cannot(trained):
    marks = {"sun": "晴", "rain": "雨"}  # both are the same unknown token

    def marked(seed):
        return [Example(f"{e.text} {marks[k]}", (k,)) for e, k in zip(examples("topic", 800, seed), cycle(marks))]

    def accuracy(**options):
        result = trained(TrainingConfig("labels", options=SMALL["labels"] | options), marked(0))
        return measure(
            result.model.labels, True, marked(1), predict(result.model, Featurizer(result.encoder), marked(1))
        )

    assert accuracy()["accuracy"] > 0.95 > 0.7 > accuracy(ngrams=0)["accuracy"]


def test_sentences_are_read_alone_only_by_a_model_that_knows_texts_with_no_label():
    def settled(rows, **options):
        return labels.settle(TrainingConfig("labels", options=options).model_options(), prepared(rows), rows).sentences

    some, labelled = examples("labels"), examples("topic")
    assert (settled(some), settled(labelled), settled(labelled, sentences=True)) == (True, False, True)
    with pytest.raises(UsageError, match="a passage of 1"):
        settled(some, sentences=True, passage=3)


def test_a_spam_model_doubts_parts_more_if_its_ham_has_footers_like_spam(trained):
    posts = examples("spam", 600)
    ham, spam = ([e.text for e in posts if e.labels == (label,)] for label in ("ham", "spam"))
    mails = [Example("\n".join([*ham[i : i + 12], spam[i]]), ("ham",)) for i in range(40)]
    result = trained(PLANS["spam"], posts)
    model = result.model
    assert model.options.doubt == LEAST_PENALTY
    assert predict(model, Featurizer(result.encoder), mails).chosen[:, 1].all()

    model.options = model.options.model_copy(update={"doubt": None})
    batch = Featurizer(result.encoder).read(prepared(mails), model.options, pooled=True)
    choose_penalty(model, dataset.Dataset(mails, batch, model.labels, model.device))
    assert model.options.doubt > LEAST_PENALTY + 1


def test_a_headline_counts_for_more_than_the_same_words_further_down(bundles, loader):
    model = loader.open(bundles["topic"]).model
    rest = "today we saw that again\n" * 3
    first, last = model.term_weights([f"pasta\n{rest}goal", f"goal\n{rest}pasta"]).toarray()
    assert first[model.columns["pasta"]] > 1.3 * last[model.columns["pasta"]]


def test_glove_vectors_start_the_word_table(trained, tmp_path):
    model = trained(PLANS["labels-paper"]).model
    (tmp_path / "glove.txt").write_text("unused 1 2\r\npasta " + " ".join(map(str, range(14))) + "\r\n")
    assert labels.load_glove(model, tmp_path / "glove.txt") == 1
    assert model.reader.words.weight[model.vocabulary.index("pasta") + 2].tolist() == list(range(14))
    (tmp_path / "glove.txt").write_text("pasta 1 2 3\n")
    with pytest.raises(UsageError, match="line 1: 3 numbers, but the model is 14 wide"):
        trained(replace(PLANS["labels-paper"], glove=tmp_path / "glove.txt"))


def test_calibration_mends_overconfidence_and_thresholds_reach_their_precision(bundles, loader):
    model, draw = loader.open(bundles["spam"]).model, np.random.default_rng(0)
    margins = draw.normal(scale=3, size=8000)
    spam = draw.random(8000) < 1 / (1 + np.exp(-margins))
    truth, judged = np.column_stack([~spam, spam]), np.ones((8000, 2), bool)
    logits = torch.tensor(np.column_stack([0 * margins, 4 * margins + 3])).float()
    calibrate(model, Calibration(), logits[:4000], truth[:4000], judged[:4000], torch.ones(4000))
    scores = model.probabilities(logits)
    assert (
        calibration_error(scores[4000:, 1], spam[4000:])
        < 0.025
        < calibration_error(logits.softmax(1)[:, 1].numpy(), spam)
    )

    model.thresholds = thresholds_for_precision(model, scores[:4000], truth[:4000], judged[:4000], 0.97)
    chosen = model.choose(scores)[:, 1]
    assert spam[:4000][chosen[:4000]].mean() == pytest.approx(0.9705, abs=0.0005)
    assert spam[4000:][chosen[4000:]].mean() > 0.95
    assert thresholds_for_precision(model, scores[:, ::-1], truth, judged, 0.97) == {"spam": NEVER}


def test_the_bundle_stores_the_thresholds_for_a_target_precision(trained, tmp_path):
    trained(replace(PLANS["topic"], target_precision=0.99)).save(tmp_path / "b", [])
    assert set(json.loads((tmp_path / "b/manifest.json").read_text())["thresholds"]) == set(THEMES)
    (unsure,) = Classifier({"m": tmp_path / "b"}).classify(["goal pasta laptop"])
    assert unsure["results"]["m"]["labels"] == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (TrainingConfig("spam", options={"layers": 5}), "--set layers: Input should be less than or equal to 4"),
        (TrainingConfig("topic", options={"beam": 2}), "--set beam: not an option; topic has vector"),
        (TrainingConfig("topic", fine_tune=1), "--fine-tune is for spam and label models"),
    ],
)
def test_a_wrong_option_is_named(config, message):
    with pytest.raises(UsageError, match=message):
        config.model_options()
