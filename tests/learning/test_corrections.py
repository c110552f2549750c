"""The correction layer of spam and label models, with no broker."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from harness.classroom import Classroom
from harness.toys import PETS, SPAM, examples, sentence
from tests.support.pretend_gpu import CUDA, pretend_gpu
from textsift import Classifier, UsageError
from textsift.config.settings import LearningSettings
from textsift.data.examples import Example
from textsift.decision.policy import Policy
from textsift.decision.thresholds import DEFAULT_THRESHOLDS, thresholds_for
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Feedback
from textsift.messages.records import Partition, Record
from textsift.models.bundle import BundleLoader, write_bundle
from textsift.models.corrections.guard import Guard
from textsift.models.corrections.layer import Points, kernel
from textsift.models.corrections.learner import CorrectionLearner
from textsift.models.engine import Engine, Request
from textsift.models.labelled.judgement import Judgement
from textsift.models.labelled.marks import marks_of
from textsift.models.manifest import PolicyEntry, manifests_of
from textsift.serving.loading import ModelSet
from textsift.serving.registry import ModelRegistry
from textsift.state.chunks import Assembly
from textsift.state.learning_models import checked_feedback, learning_models
from textsift.state.snapshots import CORRECTIONS, SERVING, Snapshot
from textsift.train import training

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCAM = "today we saw that puppy with a laptop and server, very nice kitten software, hamster chip battery screen"
COPIES = [SCAM.upper(), f"@sam {SCAM} https://t.example/a1", f"{SCAM} dinner", SCAM.replace("very nice", "nice")]
ORDINARY = examples("spam", 200, seed=5)
TEXTS = [row.text for row in ORDINARY]
JUNK = [sentence(random.Random(i), SPAM) for i in range(150)]
ABOUT_PETS = [sentence(random.Random(i), PETS) for i in range(60)]


class Moderated(Classroom):
    """One model with its learning session, served as a worker would serve it."""

    def __init__(self, base, stored=None, **settings):
        super().__init__(base, stored, **settings)
        self.registry = ModelRegistry(ModelSet({self.name: base}, Policy([])), cached_results=1000)
        self.publish()

    def send(self, texts, *labels, **fields):
        for text, one in zip(texts, Engine({self.name: self.base}).features(self.name, texts), strict=True):
            self.learn(Feedback(f"f{len(self.archive.entries)}", self.name, text, labels=labels, **fields), one)
        self.now += 5
        return self.publish()

    def publish(self):
        self.store()
        if CORRECTIONS in self.stored:
            self.registry.take_snapshot(self.name, self.base.version, Snapshot.from_bytes(self.stored[CORRECTIONS]))
        return self

    def actions(self, texts, thresholds=DEFAULT_THRESHOLDS):
        found = self.registry.served.engine.classify([Request(text, [self.name]) for text in texts])
        return [Policy(thresholds).decide(classification).action for classification in found]

    def results(self, texts, explain=False):
        found = self.registry.served.engine.classify([Request(text, [self.name], explain) for text in texts])
        return [classification.results[self.name] for classification in found]

    def labels(self, texts):
        return [result["labels"] for result in self.results(texts)]

    def scores(self, texts):
        return [result["scores"] for result in self.results(texts)]

    def accuracy(self):
        return np.mean([given == list(row.labels) for given, row in zip(self.labels(TEXTS), ORDINARY, strict=True)])


@pytest.fixture
def spam(bundles, loader):
    return loader.open(bundles["spam"])


@pytest.fixture
def labels(bundles, loader):
    return loader.open(bundles["labels"])


def released(name):
    return BundleLoader(torch.device("cpu"), str(FIXTURES / "bundles-1/encoder")).open(FIXTURES / name)


def test_before_any_feedback_the_bundle_itself_is_served(spam):
    learner = CorrectionLearner(spam.model)
    assert learner.export() is spam.model and len(spam.model.anchors) > 200


def test_one_correction_holds_for_near_copies_and_says_so(spam):
    model = Moderated(spam)
    before, others = model.results([SCAM, *COPIES]), model.labels(TEXTS)  # which also fills the result cache
    assert {label for result in before for label in result["labels"]} == {"ham"}
    for old, new in zip(before, model.send([SCAM], "SPAM").results([SCAM, *COPIES]), strict=True):
        assert new["labels"] == ["spam"] and new["scores"]["spam"] > 0.9
        assert new["correction"] == {"id": "f0", "base_scores": pytest.approx(old["scores"], abs=2e-4)}
        assert new["model"] == f"{spam.version}.0+1"
    assert model.labels(TEXTS) == others
    assert sum("correction" in result for result in model.results(TEXTS)) < 10
    assert SERVING not in model.stored  # which an earlier release's worker would load as a topic network


def test_a_cleared_post_is_no_cover_for_a_worse_one(spam):
    learner = CorrectionLearner(spam.model)
    texts = [SCAM, SCAM.replace("puppy", "parrot"), SCAM.replace("puppy", "parrot"), COPIES[2], f"@sam {SCAM}"]
    features, marks = Engine({"spam": spam}).features("spam", texts), list(map(marks_of, texts))
    features[:, -2:] = [[0.4, 0.6], [0.3, 0.7], [0.01, 0.99], [0.4, 0.6], [0.01, 0.99]]  # from the frozen model
    learner.learn(features[0], Judgement(("ham",), entry_key=1, marks=(marks[0],)))
    learner.settle(Guard({"spam": 0.5}, None))
    assert learner.predict(features, marks).scores[:, 1] == pytest.approx([0, 0, 0.99, 0.6, 0], abs=0.1)


def test_many_corrections_generalise_with_no_confirmations(spam):
    model = Moderated(spam)
    assert model.labels(ABOUT_PETS[30:]).count(["spam"]) < 10
    model.send(ABOUT_PETS[:30], "spam")
    assert model.labels(ABOUT_PETS[30:]).count(["spam"]) > 24
    assert model.accuracy() > 0.98 and model.session.progress.epoch == 0


def test_a_later_correction_of_the_same_text_replaces_the_earlier(spam):
    changed = Moderated(spam).send([SCAM], "spam").send(ABOUT_PETS[:3], "spam").send([SCAM.upper()], "ham")
    direct = Moderated(spam).send(ABOUT_PETS[:3], "spam").send([SCAM], "ham")
    assert changed.session.online.units == 4 and changed.labels([SCAM]) == [["ham"]]
    for ours, theirs in zip(changed.scores(ABOUT_PETS), direct.scores(ABOUT_PETS), strict=True):
        assert ours == pytest.approx(theirs, abs=2e-3)


def test_at_the_limit_confirmations_go_first_and_every_ruling_stays(spam):
    model = Moderated(spam, max_corrections=5).send([SCAM], "spam")
    model.send([row.text for row in ORDINARY if row.labels == ("ham",)][:20], "ham")
    assert len(model.session.online.export().layer) == 5 and model.labels(COPIES[2:3]) == [["spam"]]
    assert model.send(ABOUT_PETS[:12], "spam").actions(ABOUT_PETS[:12]) == ["block"] * 12


def test_the_weights_are_those_of_one_regression_on_anchors_and_corrections(spam):
    layer = Moderated(spam).send(ABOUT_PETS[:8], "spam").session.online.export().layer
    matrix = kernel(layer.points, Points(*layer.points), anchored=True)[0].double().numpy()
    scores = Engine({"spam": spam}).features("spam", ABOUT_PETS[:8])[:, -1]
    errors = np.concatenate([np.zeros(layer.first), 4 - np.log(scores / (1 - scores)).clip(-4, 4)])
    expected = np.linalg.solve(matrix + 0.1 * np.eye(len(matrix)), errors)
    np.testing.assert_allclose(layer.weights[:, 1], expected, atol=0.01)


def test_a_label_model_learns_a_new_label_and_the_bundles_policy_covers_it(labels):
    model = Moderated(labels)
    others = [row.text for row in examples("labels", 60, seed=5)]
    before = model.labels(others)
    model.send(ABOUT_PETS[:20], "pets")
    assert sum("pets" in given for given in model.labels(ABOUT_PETS[20:])) > 30 and model.labels(others) == before
    assert model.results(ABOUT_PETS[:1], explain=True)[0]["reasons"]["pets"]
    manifest = labels.manifest.model_copy(update={"policy": [PolicyEntry(label="food", review=0.9)]})
    policy = Policy(thresholds_for(None, {"labels": manifest}))
    found = model.registry.served.engine.classify([Request(t, ["labels"]) for t in (ABOUT_PETS[0], "goal match coach")])
    assert [policy.decide(classification).action for classification in found] == ["review", "allow"]


def test_an_empty_list_clears_the_labels_but_not_those_that_are_unknown(labels):
    text = "goal match coach pasta recipe oven today"
    assert sorted(Moderated(labels).labels([text])[0]) == ["food", "sports"]
    assert Moderated(labels).send([text]).labels([text]) == [[]]
    assert Moderated(labels).send([text], unknown=("food",)).labels([text]) == [["food"]]


def test_the_guard_keeps_a_flood_from_like_posts_until_it_is_undone(spam):
    model, untaught = Moderated(spam), Moderated(spam).actions(TEXTS)
    model.send(JUNK[:50], "ham", moderator="mallory").send([SCAM], "spam", moderator="sam")
    assert model.actions(TEXTS) == untaught
    model.send(JUNK[50:], "ham", moderator="mallory")
    assert model.actions(TEXTS) == untaught and set(model.actions(JUNK)) == {"allow"}
    assert model.actions([SCAM, COPIES[2]]) == ["block", "review"]
    assert list(model.session.progress.held_by) == ["mallory"] and len(model.session.progress.held) > 140
    model.restart()
    model.session.undo("u", [entry.position for entry in model.archive if entry.feedback.moderator == "mallory"])
    assert not model.publish().session.progress.held and "allow" not in model.actions(JUNK)


def test_good_corrections_hold_in_a_flood_that_names_nobody(spam):
    model = Moderated(spam).send(JUNK[:50], "ham").send([SCAM], "spam").send(JUNK[50:], "ham")
    assert model.actions([SCAM]) == ["block"] and model.actions(TEXTS) == Moderated(spam).actions(TEXTS)


def test_without_the_guard_a_rollback_is_exact(spam):
    model = Moderated(spam, guard=False)
    untaught, earlier = model.scores(TEXTS), model.send(ABOUT_PETS[:5], "spam").scores(TEXTS + ABOUT_PETS)
    assert model.send(JUNK, "ham").accuracy() < 0.9
    model.restart()
    model.session.roll_back("a", 5, {0: 155})
    assert model.publish().scores(TEXTS + ABOUT_PETS) == earlier
    model.session.roll_back("b", 0, {0: 155})
    assert model.publish().scores(TEXTS) == untaught


def test_undo_takes_one_back_and_keeps_what_came_after(labels):
    model = Moderated(labels).send(ABOUT_PETS[:3], "pets").send([SCAM], "ptes").send(ABOUT_PETS[3:9], "pets")
    model.restart()
    model.session.undo("u", [(0, 3)])
    never = Moderated(labels).send(ABOUT_PETS[:3], "pets").send(ABOUT_PETS[3:9], "pets")
    for ours, theirs in zip(model.publish().scores(ABOUT_PETS), never.scores(ABOUT_PETS), strict=True):
        assert ours == pytest.approx(theirs, abs=2e-3)
    progress = model.session.progress
    assert (progress.epoch, progress.updates, progress.offsets, progress.commands) == (1, 9, {0: 10}, {"u": True})


def test_undoing_a_second_thought_brings_back_the_first(spam):
    model = Moderated(spam).send([SCAM], "spam").send([SCAM], "ham")
    assert model.actions([SCAM, COPIES[2]]) == ["allow", "allow"]
    model.session.undo("u", [(0, 1)])
    assert model.publish().actions([SCAM, COPIES[2]]) == ["block", "review"]


def test_no_state_keeps_a_trace_of_what_was_forgotten(spam):
    model, never = Moderated(spam).send(ABOUT_PETS[:3], "spam").send([SCAM], "spam"), Moderated(spam)
    model.archive.forget(model.archive.entries[0, 3])
    model.session.forget([])
    model.publish(), never.send(ABOUT_PETS[:3], "spam")
    for key in model.stored.keys() - {"progress"}:
        ours, theirs = (Snapshot.from_bytes(each.stored[key]).arrays for each in (model, never))
        np.testing.assert_equal(ours, theirs)


def test_a_ruling_outlives_its_text_on_any_bundle(spam):
    model = Moderated(spam).send([SCAM], "spam")
    assert model.archive.expire(before=model.now) == 1 and b"puppy" not in model.archive.entries[0, 0].to_bytes()
    model.restart()
    assert model.publish().actions([SCAM, COPIES[2]]) == ["block", "review"]
    model.stored = {}  # as for a new bundle
    model.restart()
    assert model.publish().actions([SCAM, COPIES[2]]) == ["block", "allow"]


def test_an_undo_reaches_into_an_exported_bundle(spam, loader, tmp_path):
    model = Moderated(spam).send([SCAM, ABOUT_PETS[0]], "spam")
    write_bundle(tmp_path / "b", model.session.online.export(), spam.encoder, {}, {})
    model.session.undo("u", [(0, 0)])
    exported = Moderated(loader.open(tmp_path / "b"))
    assert exported.actions([SCAM]) == ["block"]
    exported.archive = model.archive
    exported.restart()
    assert exported.publish().actions([SCAM, COPIES[2], ABOUT_PETS[0]]) == ["allow", "allow", "block"]


def test_a_released_bundle_takes_corrections_unguarded():
    model = Moderated(released("bundles-1/spam"))
    before = model.labels(TEXTS)
    assert model.send([SCAM], "spam").labels([SCAM, *COPIES]) == [["spam"]] * 5
    assert sum(old != new for old, new in zip(before, model.labels(TEXTS), strict=True)) <= 2
    assert model.session.progress.guard_score is None


def test_an_exported_bundle_serves_as_the_worker_did_and_learns_on(labels, loader, tmp_path):
    model = Moderated(labels).send(ABOUT_PETS[:10], "pets")
    write_bundle(tmp_path / "b", model.session.online.export(), labels.encoder, {}, {})
    exported = Moderated(loader.open(tmp_path / "b"))
    assert exported.scores(ABOUT_PETS) == model.scores(ABOUT_PETS)
    for ours, theirs in zip(*(m.send([SCAM], "food").scores(ABOUT_PETS) for m in (exported, model)), strict=True):
        assert ours == pytest.approx(theirs, abs=2e-3)
    assert not any(
        word.encode() in path.read_bytes() for path in tmp_path.glob("b/[ac]*") for word in PETS[:2] + SPAM[:3]
    )


def test_stored_corrections_give_the_verdicts_that_they_gave():
    """Never rebuild these fixtures: a bundle of format 3, and the state topic's records of more corrections on it."""
    stored = json.loads((FIXTURES / "bundles-3/verdicts.json").read_text(encoding="utf-8"))
    texts = [row["text"] for row in stored]
    classifier = Classifier({"labels": FIXTURES / "bundles-3/labels"}, encoder=FIXTURES / "bundles-1/encoder")
    assembly, files = Assembly("g", lambda key: True), sorted((FIXTURES / "snapshots-corrections").iterdir())
    assembly.add(Record(Partition("s", 0), 0, f.name.replace("~", "/").encode(), f.read_bytes()) for f in files)
    model = Moderated(released("bundles-3/labels"), {key.name: content for key, content in assembly.whole.items()})
    for row, verdict, result in zip(stored, classifier.classify(texts), model.results(texts), strict=True):
        for found, expected in ((verdict["results"]["labels"], row["bundle"]), (result, row["snapshot"])):
            if "https" in row["text"]:  # no cleared post is known to have had its host, so now nothing is lowered
                own = found["correction"]["base_scores"] | verdict["results"]["labels"]["correction"]["base_scores"]
                assert all(
                    found["scores"][label] > max(own.get(label, 0), old) - 0.005
                    for label, old in expected["scores"].items()
                )
                continue
            assert (found["labels"], found["model"]) == (expected["labels"], expected["model"])
            assert found["scores"] == pytest.approx(expected["scores"], abs=0.005)


def test_a_gpu_serves_the_same_corrections(bundles, spam, monkeypatch):
    model = Moderated(spam).send(ABOUT_PETS[:10], "spam")
    snapshot, expected = Snapshot.from_bytes(model.stored[CORRECTIONS]), model.scores(ABOUT_PETS[5:15])
    with pretend_gpu(monkeypatch, 9):
        base = BundleLoader(CUDA).open(bundles["spam"])
        served = replace(base, model=CorrectionLearner.served(base.model, snapshot.labels, snapshot.arrays))
        found = Engine({"spam": served}).classify([Request(text, ["spam"]) for text in ABOUT_PETS[5:15]])
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.results["spam"]["scores"] == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(
    ("served", "corrections", "learning"),
    [
        (["spam", "topic"], None, ["spam", "topic"]),
        (["spam", "labels"], None, []),
        (["spam", "labels"], True, ["spam", "labels"]),
        (["spam", "topic"], False, ["topic"]),
    ],
)
def test_corrections_are_on_by_default_only_beside_a_topic_model(bundles, served, corrections, learning):
    manifests = manifests_of({name: bundles[name] for name in served})
    assert learning_models(LearningSettings(corrections=corrections), manifests) == learning


def checked(bundles, **fields):
    record = Record(Partition("f", 0), 0, None, json.dumps({"text": "x"} | fields).encode())
    return checked_feedback(record, list(bundles), manifests_of(bundles))


def test_released_feedback_means_what_it_meant(bundles):
    assert checked(bundles, label="pets", labels={"its": "own"}) == Feedback(None, "topic", "x", "pets")


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "spam", "label": "scam"},
        {"model": "spam", "labels": []},
        {"model": "topic", "labels": ["a", "b"]},
        {"model": "labels"},
        {"model": "labels", "labels": "hate"},
        {"model": "labels", "labels": [""]},
        {"model": "labels", "labels": [], "unknown": [None]},
    ],
)
def test_labels_that_a_model_cannot_take_are_refused(bundles, fields):
    with pytest.raises(Rejected, match="invalid_label"):
        checked(bundles, **fields)


def test_a_bundle_that_goes_on_from_another_keeps_its_anchors(labels, bundles, loader, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "rehearsal_posts", lambda: examples("labels", 10))
    rows = [Example(text, ("pets",)) for text in ABOUT_PETS[:10]]
    child = training.train(training.TrainingConfig("labels", start_from=str(bundles["labels"])), rows, loader).model
    np.testing.assert_array_equal(child.anchors.vectors[9:], labels.model.anchors.vectors)
    assert child.anchors.truth[:, child.labels.index("pets")].tolist() == [1] * 9 + [-1] * len(labels.model.anchors)
    write_bundle(tmp_path / "b", Moderated(labels).send([SCAM]).session.online.export(), labels.encoder, {}, {})
    with pytest.raises(UsageError, match="holds corrections"):
        training.train(training.TrainingConfig("labels", start_from=str(tmp_path / "b")), rows, loader)
