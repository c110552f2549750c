"""`train --start-from`."""

import json
import logging
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness.toys import PETS, SMALL, SPAM, THEMES, examples, sentence, tuned_encoder, write_examples
from textsift import Classifier, UsageError
from textsift.cli.main import app
from textsift.data.examples import Example
from textsift.models.continued.probe import ProbeOptions
from textsift.models.continued.specialist import SpecialistOptions
from textsift.models.labelled.judgement import Judgement
from textsift.models.manifest import PolicyEntry, read_manifest
from textsift.models.topic.online import TopicLearner
from textsift.train import dataset, training
from textsift.train.continuation.parent import inherited_policy
from textsift.train.continuation.rehearsal import rehearsal_posts
from textsift.train.evaluation import predict, prepared
from textsift.train.featurizer import Featurizer
from textsift.train.policy import Target
from textsift.train.training import TrainingConfig, train, train_on

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/fixtures/bundles-1"
KINDS = ("spam", "labels", "topic")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    short = [post for post in rehearsal_posts() if len(post.text) < 30][::4]
    monkeypatch.setattr(training, "rehearsal_posts", lambda: short)
    monkeypatch.setattr(dataset, "_FEWEST_STEPS", 100)


def pets(label, count=30, seed=0):
    draw = random.Random(seed)
    return [Example(sentence(draw, PETS), (label,)) for _ in range(count)]


def right(result, rows):
    chosen = predict(result.model, Featurizer(result.encoder), rows).chosen
    given = [set(np.array(result.model.labels)[flags]) for flags in chosen]
    return np.mean([names == set(row.labels) for names, row in zip(given, rows, strict=True)])


def recall(result, rows):
    """Where a file teaches one label, a multi-label parent's other answers stay, so only that label is scored."""
    (label,), names = rows[0].labels, result.model.labels
    return (
        predict(result.model, Featurizer(result.encoder), rows).chosen[:, names.index(label)].mean()
        if label in names
        else 0
    )


def child_of(parent, kind, rows, loader, **changes):
    return train(TrainingConfig(kind, start_from=str(parent), **changes), rows, loader)


@pytest.mark.parametrize(
    ("kind", "label"), [("spam", "spam"), ("spam", "pets"), ("labels", "pets"), ("labels", "food"), ("topic", "pets")]
)
def test_it_learns_the_new_rows_and_keeps_the_old_without_seeing_them(kind, label, bundles, loader, tmp_path):
    parent, unseen = loader.open(bundles[kind]), pets(label, seed=1)
    harmless = [Example(sentence(random.Random(i)), ("ham",) * (kind == "spam")) for i in range(20)]
    child = child_of(bundles[kind], kind, pets(label) + harmless * (kind != "topic"), loader)
    child.save(tmp_path / "child", ["pets"])
    opened, old = loader.open(tmp_path / "child"), examples(kind, 100, seed=1)

    assert recall(opened, unseen) >= max(0.9, recall(parent, unseen) + 0.2)
    assert right(opened, old) >= right(parent, old) - 0.05
    assert opened.model.labels[: len(parent.model.labels)] == parent.model.labels
    assert opened.manifest.training["parent"] == parent.version and opened.encoder is parent.encoder
    result = Classifier({"m": tmp_path / "child"}).classify([unseen[0].text], explain=True)[0]["results"]["m"]
    assert label in result["labels"] and result["reasons"][label]


@pytest.mark.parametrize(("kind", "one", "other"), [("spam", "ham", "spam"), *((k, "food", "tech") for k in KINDS[1:])])
def test_rows_that_swap_two_labels_overrule_a_sure_parent(kind, one, other, bundles, loader):
    def swapped(seed):
        words = {"ham": THEMES["food"], "spam": SPAM, **THEMES}
        draw, pairs = random.Random(seed), [(one, other), (other, one)] * 30
        return [Example(sentence(draw, words[theme]), (label,)) for theme, label in pairs]

    assert right(loader.open(bundles[kind]), swapped(1)) <= 0.05
    assert right(child_of(bundles[kind], kind, swapped(0), loader), swapped(1)) >= 0.95


def test_new_spam_is_found_amid_a_long_text_and_a_second_specialist_keeps_it(bundles, loader, tmp_path):
    ham = [row for row in examples("spam", 100) if row.labels == ("ham",)]
    child_of(bundles["spam"], "spam", pets("spam", 60) + ham, loader).save(tmp_path / "child", [])
    second = child_of(tmp_path / "child", "spam", examples("spam", 40, seed=3), loader)
    around = "\n".join(row.text for row in ham[:8])  # text preparation drops a dot between Chinese characters
    buried = [Example(f"{around}\n{row.text}\n{around}", ("spam",)) for row in pets("spam", 10, seed=1)]
    assert right(loader.open(bundles["spam"]), buried) <= 0.2
    for model in (loader.open(tmp_path / "child"), second):
        assert right(model, buried) >= 0.8 and right(model, [Example(around, ("ham",))]) == 1


def test_stored_specialists_give_the_results_that_they_gave():
    """Never rebuild this fixture."""
    folder = ROOT / "tests/fixtures/bundles-5"
    stored = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    verdicts = Classifier({kind: folder / kind for kind in KINDS}, encoder=RELEASED / "encoder").classify(list(stored))
    for kind in KINDS:
        assert read_manifest(folder / kind)[0].format == 5
        for verdict, results in zip(verdicts, stored.values(), strict=True):
            found, expected = verdict["results"][kind], results[kind]
            assert (found["labels"], found["model"]) == (expected["labels"], expected["model"])
            assert found["scores"] == pytest.approx(expected["scores"], abs=0.005)


@pytest.mark.parametrize("name", ["spam", "topic", "paper-labels"])
def test_a_released_bundle_can_be_continued_and_keeps_its_text_preparation(name, loader, tmp_path, monkeypatch):
    monkeypatch.chdir(RELEASED)
    parent = loader.open(name)
    kind = parent.model.kind
    child_of(name, kind, pets("pets") + examples(kind, 30), loader).save(tmp_path / "child", [])
    child = loader.open(tmp_path / "child")
    assert child.model.text_version == parent.model.text_version == 1
    assert right(child, pets("pets", seed=1)) >= 0.8


def test_a_stored_probe_gives_the_results_that_it_gave():
    """Never rebuild this fixture."""
    folder = ROOT / "tests/fixtures/bundles-3/probed"
    stored = json.loads(folder.with_suffix(".json").read_text(encoding="utf-8"))
    verdicts = Classifier({"labels": folder}, encoder=RELEASED / "encoder").classify(list(stored))
    assert read_manifest(folder)[0].format == 3 and "pets" in next(iter(stored.values()))["labels"]
    for found, expected in zip((verdict["results"]["labels"] for verdict in verdicts), stored.values(), strict=True):
        assert (found["labels"], found["model"]) == (expected["labels"], expected["model"])
        assert found["scores"] == pytest.approx(expected["scores"], abs=0.005)


def test_a_topic_child_carries_the_tuned_encoder_and_can_learn_online_or_be_continued(encoder_folder, loader, tmp_path):
    encoder = tuned_encoder(encoder_folder)
    config = TrainingConfig("topic", options=SMALL["topic"])
    train_on(encoder, config, examples("topic", 100), loader.device).save(tmp_path / "first", [])
    child_of(tmp_path / "first", "topic", pets("pets"), loader).save(tmp_path / "second", [])
    assert read_manifest(tmp_path / "second")[0].encoder.fingerprint == encoder.fingerprint
    assert (tmp_path / "second/tuning.safetensors").read_bytes() == encoder.tuning.content

    third = child_of(tmp_path / "second", "topic", examples("topic", 20, seed=2), loader)
    assert right(third, pets("pets", seed=1) + examples("topic", 60, seed=1)) >= 0.9
    learner, draw = TopicLearner(third.model, memory=1000), random.Random(0)
    before, rows = learner.guard_score(), [Example(sentence(draw), ("idle",)) for _ in range(20)]
    batch = Featurizer(third.encoder).read(prepared(rows), third.model.options, pooled=True)
    idle = Judgement(("idle",))
    assert [learner.learn(features, idle) for features in TopicLearner.features(third.model, batch)][-1]
    assert before > 0.8 and learner.guard_score() > before - 0.1


def test_a_label_that_the_file_never_gives_is_not_unlearned(bundles, loader):
    draw = random.Random(0)
    food = [Example(sentence(draw, THEMES["food"]), ()) for _ in range(40)]
    unseen = [Example(sentence(draw, THEMES["food"]), ("food",)) for _ in range(20)]
    assert right(child_of(bundles["labels"], "labels", pets("pets") + food, loader), unseen) >= 0.9
    assert right(child_of(bundles["labels"], "labels", food, loader), unseen) <= 0.1  # a file of false alarms


def test_a_specialist_leaves_the_decoder_alone_and_a_second_one_keeps_the_first(bundles, loader, tmp_path):
    child_of(bundles["labels"], "labels", pets("pets"), loader).save(tmp_path / "child", [])
    draw = random.Random(0)
    offers = [Example(sentence(draw, SPAM), ("offer",)) for _ in range(60)]
    parent, second = loader.open(bundles["labels"]), child_of(tmp_path / "child", "labels", offers[:30], loader)
    assert second.model.labels[-2:] == ["pets", "offer"] and "specialists" not in parent.manifest.options
    assert recall(second, pets("pets", seed=1)) >= 0.9 and recall(second, offers[30:]) >= 0.9
    assert all(second.model.state_dict()[name].equal(t) for name, t in parent.model.state_dict().items() if "." in name)


def test_the_likeliest_added_label_is_given_from_the_floor_up():
    scores = np.array([[0.9, 0.1, 0.2], [0.9, 0.01, 0.02], [0.1, 0.6, 0.7]], np.float32)
    chosen = scores > [0.5, 0.5, 0.8]
    ProbeOptions(ngrams=0, added=2, floor=0.05).choose_likeliest(scores, chosen)
    assert chosen.tolist() == [[True, False, True], [True, False, False], [False, True, False]]
    again, shape = scores > [0.5, 0.5, 0.8], {"ngrams": 0, "landmarks": 0, "vector": False, "longest": 0}
    SpecialistOptions(columns=(1, 2), added=2, floor=0.05, **shape).choose_likeliest(scores, again)
    assert again.tolist() == chosen.tolist()


def test_a_large_file_is_learned_by_folds_and_unjudged_rows_are_no_negatives(bundles, loader, monkeypatch):
    monkeypatch.setattr("textsift.train.continuation.ridge._MOST_ROWS", 20)
    unjudged = [replace(row, labels=(), unknown=frozenset({"pets"})) for row in pets("pets", 60, seed=2)]
    assert recall(child_of(bundles["labels"], "labels", pets("pets") + unjudged, loader), pets("pets", seed=1)) >= 0.9


def test_the_policy_is_the_parents_with_review_for_new_labels(bundles):
    old = [PolicyEntry(label="food", review=0.2, never_block=True), PolicyEntry(label="tech", review=0.3, block=0.9)]
    parent = read_manifest(bundles["labels"])[0]
    names = [*parent.labels, "pets"]
    assert inherited_policy(parent, names, []) is None
    parent = parent.model_copy(update={"policy": old})
    assert inherited_policy(parent, names, []) == [*old, PolicyEntry(label="pets", review=0.5)]
    chosen = [PolicyEntry(label=label, review=0.6, block=0.99) for label in ("food", "pets")]
    assert inherited_policy(parent, names, chosen) == [
        PolicyEntry(label="food", review=0.6, never_block=True),
        old[1],
        chosen[1],
    ]


def test_precision_targets_touch_only_the_labels_of_the_file(bundles, loader):
    rows = pets("pets", 60) + [Example(sentence(random.Random(i)), ()) for i in range(100)]
    child = child_of(bundles["labels"], "labels", rows, loader, target_precision=0.8, policy=Target(0.3, review=0.5))
    assert child.model.thresholds.items() > loader.open(bundles["labels"]).model.thresholds.items()
    assert child.model.thresholds["pets"] <= 1 and "pets" in [entry.label for entry in child.policy]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kind": "topic"}, "is a spam model, so use `textsift train spam`"),
        ({"options": {"width": "4"}}, "--set width: with --start-from the options are the parent's"),
        ({"fine_tune": 1}, "leave out .*--fine-tune"),
        ({"start_from": "nowhere"}, "nowhere is not a bundle"),
    ],
)
def test_a_mistake_is_named(changes, cause, bundles, loader):
    with pytest.raises(UsageError, match=cause):
        train(replace(TrainingConfig("spam", start_from=str(bundles["spam"])), **changes), examples("spam", 20), loader)


def test_the_command_warns_of_conflicts_leaks_and_a_full_review_queue(bundles, tmp_path, caplog):
    rows, dev = write_examples(tmp_path / "rows.jsonl", "spam", 40), tmp_path / "dev.csv"
    first = examples("spam", 1)[0]
    held_out = [Example(first.text, ("SPAM" if first.labels == ("ham",) else "HAM",)), *examples("spam", 19, seed=1)]
    dev.write_text("text,label\n" + "".join(f"{row.text},{row.labels[0]}\n" for row in held_out))
    arguments = ["train", "spam", rows, "--dev", dev, "--start-from", bundles["spam"], "--out", tmp_path / "child"]
    with caplog.at_level(logging.WARNING):
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    actions = [v["action"] for v in Classifier({"spam": tmp_path / "child"}).classify([e.text for e in held_out])]
    review, block = (f"{actions.count(action) / 20:.1%}" for action in ("review", "block"))
    assert "1 text has different labels" in caplog.text and "also hold 1 of the 20 held-out rows" in caplog.text
    assert f"would send {review} of the 20 held-out rows to review, and block {block}" in caplog.text


def test_the_rehearsed_posts_are_the_projects_own():
    batches = (ROOT / "starters/written").glob("*-03.jsonl")
    written = {json.loads(line)["text"] for path in batches for line in path.read_bytes().splitlines()}
    assert len(rehearsal_posts()) > 1000 and {post.text for post in rehearsal_posts()} <= written
