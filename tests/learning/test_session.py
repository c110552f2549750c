"""Online learning, with no broker."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from harness.classroom import Classroom
from harness.toys import PETS, THEMES, examples, sentence
from textsift.config.settings import LearningSettings
from textsift.daemon.learning.saved_states import MOST_SAVED
from textsift.errors import TextsiftError
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import Feedback, decode_feedback
from textsift.messages.records import Partition, Record
from textsift.models.bundle import BundleLoader
from textsift.models.engine import Engine
from textsift.state import chunks
from textsift.state.chunks import Assembly, StateKey, in_chunks, keyed
from textsift.state.snapshots import SERVING, Snapshot
from textsift.train.training import TrainingConfig, train

FIXTURES = Path(__file__).parents[1] / "fixtures"
GOOD = [(example.text, example.labels[0]) for example in examples("topic", 400, seed=3)]
WRONG = [(text, random.Random(text).choice(sorted(set(THEMES) - {label}))) for text, label in GOOD * 2][:500]
ABOUT_PETS = [(sentence(random.Random(i), PETS), "pets") for i in range(40)]


class School(Classroom):
    def features(self, rows):
        return Engine({"topic": self.base}).features("topic", [text for text, _ in rows])

    def teach(self, rows):
        for (text, label), features in zip(rows, self.features(rows), strict=True):
            self.learn(Feedback(None, "topic", text, label), features)
        self.now += 5
        return self.write()

    def write(self):
        self.store()
        return Snapshot.from_bytes(self.stored[SERVING])

    def outputs(self, rows):
        return self.session.online.ran.network.respond(self.features(rows)).outputs

    def accuracy(self, rows):
        return np.mean(
            np.array(self.session.online.labels)[self.outputs(rows).argmax(1)] == [label for _, label in rows]
        )


@pytest.fixture
def base(bundles, loader):
    return loader.open(bundles["topic"])


@pytest.mark.parametrize("paper", [False, True])
def test_a_new_label_becomes_a_class_and_does_not_trip_the_guard(base, paper, loader, tmp_path):
    taught, tried = ABOUT_PETS[:20], ABOUT_PETS[20:]
    if paper:  # its vocabulary is fixed, so its new class must be of words that it knows
        rows = [e for e in examples("topic") if e.labels != ("tech",)]
        rows += [type(rows[0])(sentence(random.Random(i), PETS, THEMES["food"]), ("food",)) for i in range(20)]
        train(TrainingConfig("topic", paper=True, options={"rank": 12}), rows, loader).save(tmp_path / "b", [])
        base = loader.open(tmp_path / "b")
    school, known = School(base), [row for row in GOOD if row[1] in base.model.labels]
    lesson = [*taught[:19], (taught[19][0], "PETS")]
    if paper:  # and its few narrow units need confirmations among the corrections
        lesson = [row for pair in zip(lesson, known, strict=False) for row in pair]
    snapshot = school.teach(lesson)
    assert snapshot.labels == [*base.model.labels, "pets"] and snapshot.version == f"{base.version}.0+{len(lesson)}"
    assert school.accuracy(tried) > 0.8
    assert school.accuracy(known[20:]) > 0.9
    assert school.session.events["wrong"] >= 1 and school.session.events["right"] >= 5


def test_a_successor_goes_on_as_if_nothing_had_happened(base):
    steady, restarted = School(base), School(base)
    for school in (steady, restarted):
        school.teach(ABOUT_PETS[:10] + GOOD[:60])
    restarted.restart()
    ends = [school.teach(ABOUT_PETS[10:] + GOOD[60:100]) for school in (steady, restarted)]
    assert ends[0].updates == ends[1].updates == 140
    np.testing.assert_allclose(steady.outputs(GOOD), restarted.outputs(GOOD), atol=0.02)


def test_classes_and_units_are_capped(base):
    school = School(base, max_classes=4, max_units=10, guard=False)
    assert len(school.teach(ABOUT_PETS).arrays["centres"]) == 10
    with pytest.raises(Rejected, match="too_many_classes"):
        school.teach([("goal", "one more")])


def test_wrong_labels_trip_the_guard_and_learning_goes_on(base, caplog):
    school = School(base)
    school.teach(ABOUT_PETS[:20] + GOOD[:80])
    for start in range(0, 500, 5):  # a trickle, and a new learner each time, must not get past it
        snapshot = school.teach(WRONG[start : start + 5])
        school.restart()
    progress = school.session.progress
    assert snapshot.epoch >= 1 and "the guard tripped" in caplog.text
    assert progress.guard_base - progress.guard_score <= 0.05
    assert not any(skip.covers(0, offset) for skip in progress.skipped for offset in range(100))
    assert sum(any(skip.covers(0, offset) for skip in progress.skipped) for offset in range(100, 600)) > 400
    assert school.accuracy(GOOD) > 0.95 and school.accuracy(ABOUT_PETS[20:]) > 0.8
    assert school.teach(GOOD[100:200]).updates >= snapshot.updates + 50


def test_with_the_guard_off_a_rollback_restores_the_earlier_scores(base):
    school = School(base, guard=False)
    untaught = school.outputs(GOOD)
    school.teach(GOOD[:30])
    earlier = school.outputs(GOOD)
    school.teach(WRONG)
    assert school.accuracy(GOOD) < 0.6
    school.restart()
    for to, expected, version in ((30, earlier, "1+30"), (0, untaught, "2+0")):
        school.session.roll_back("id", to, {0: 600})
        assert school.write().version == f"{base.version}.{version}"
        np.testing.assert_array_equal(school.outputs(GOOD), expected)
    assert [str(skip) for skip in school.session.progress.skipped] == ["partition 0 offsets 0 to 599"]
    assert not any(key.startswith("saved") for key in school.stored)


def test_the_guard_sees_the_result_of_a_replay_of_any_length(base):
    school, rows = School(base, guard=False), WRONG[:401]
    school.teach(rows)
    school.settings = LearningSettings()
    school.restart()
    school.session.undo("id", [(0, 0)])
    assert school.write().updates < 400 and school.accuracy(GOOD) > 0.9


def test_what_was_undone_under_another_bundle_is_unlearned_on_coming_back(base):
    school, never = School(base), School(base)
    school.teach(GOOD[:5] + ABOUT_PETS[:1] + GOOD[5:9])
    school.archive.withdraw([school.archive.entries[0, 5]], "undone")
    school.restart()
    assert (school.write().labels, school.session.progress.updates) == (never.teach(GOOD[:9]).labels, 9)
    np.testing.assert_array_equal(school.outputs(GOOD), never.outputs(GOOD))


def test_a_rollback_reaches_a_state_that_was_not_saved_or_else_changes_nothing(base):
    school, shorter = School(base), School(base)
    school.teach(GOOD[:10])
    lost = school.archive.entries.pop((0, 1))
    school.session.roll_back("lost", 4, {0: 10})
    school.session.undo("lost too", [(0, 5)])
    assert school.write().updates == 10
    school.archive.entries[0, 1] = lost
    school.session.roll_back("kept", 4, {0: 10})
    assert school.write().updates == shorter.teach(GOOD[:4]).updates
    np.testing.assert_array_equal(school.outputs(GOOD), shorter.outputs(GOOD))
    assert school.session.progress.commands == {"lost": False, "lost too": False, "kept": True}


def test_no_state_keeps_a_trace_of_what_was_forgotten(base):
    school = School(base)
    for rows in (GOOD[:5], ABOUT_PETS[:1], GOOD[5:7], GOOD[7:9]):
        school.teach(rows)
    assert sum(b"pets" in content for content in school.stored.values()) > 3
    school.archive.forget(school.archive.entries[0, 5])
    assert school.write().updates == 9 and not any(b"pets" in content for content in school.stored.values())


def test_saved_states_are_few_and_reach_far_back(base):
    school = School(base)
    for row in GOOD[:100]:
        school.teach([row])
    saved = [state.updates for state in school.session.progress.saved]
    assert len(saved) == MOST_SAVED == sum(key.startswith("saved") for key in school.stored)
    assert saved[-1] == 99 and saved[0] < 70


@pytest.mark.parametrize(
    ("feedback", "reason"),
    [
        ({"model": "topic", "label": "a"}, "missing_text"),
        ({"model": "topic", "label": "a", "text": " "}, "missing_text"),
        ({"model": "nope", "label": "a", "text": "x"}, "unknown_model"),
        ({"model": ["topic"], "label": "a", "text": "x"}, "unknown_model"),
        ({"model": "spam", "label": "a", "text": "x"}, "model_cannot_learn"),
        ({"model": "topic", "text": "x"}, "invalid_label"),
        ({"model": "topic", "label": "\ud83d", "text": "x"}, "invalid_label"),
    ],
)
def test_bad_feedback_has_its_reason(feedback, reason):
    with pytest.raises(Rejected, match=reason):
        decode_feedback(Record(Partition("f", 0), 0, None, json.dumps(feedback).encode()), ["topic"], ["spam"])


def records_of(content, group="a/b"):
    messages = [keyed("s", group, StateKey("m", "d", "x"), i, chunk) for i, chunk in enumerate(in_chunks(content))]
    return [Record(Partition("s", 0), 0, message.key, message.value) for message in messages]


def test_only_a_whole_snapshot_that_matches_its_digest_counts(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4)
    assembly, key = Assembly("a/b", lambda key: True), StateKey("m", "d", "x")
    assert assembly.add(records_of(b"the first one")[::-1]) == {key}
    *damaged, last = records_of(b"a damaged one")
    damaged.append(Record(last.partition, 0, last.key, last.value + b"!"))
    for records in (records_of(b"half written")[:2], records_of(b"other group", "b"), damaged):
        assert not assembly.add(records) and assembly.whole == {key: b"the first one"}
    assert assembly.add(records_of(b"short")) and assembly.whole == {key: b"short"}
    with pytest.raises(TextsiftError, match="format 2; upgrade"):
        assembly.add([Record(last.partition, 0, last.key, b'{"format": 2}\n')])


def test_snapshots_of_format_1_open_whole():
    """Never rebuild this fixture: it stands for what users have in their state topics."""
    base = BundleLoader(torch.device("cpu"), str(FIXTURES / "bundles-1/encoder")).open(FIXTURES / "bundles-1/topic")
    assembly = Assembly("g", lambda key: True)
    files = sorted((FIXTURES / "snapshots-1").iterdir())
    assembly.add(
        Record(Partition("s", 0), 0, path.name.replace("~", "/").encode(), path.read_bytes()) for path in files
    )
    stored = {key.name: content for key, content in assembly.whole.items() if key[:2] == ("topic", base.version)}
    school = School(base, stored)
    progress = school.session.progress
    assert (progress.epoch, progress.updates, progress.offsets) == (1, 40, {0: 50})
    assert [str(skip) for skip in progress.skipped] == ["partition 0 offsets 20 to 29"]
    assert school.accuracy(ABOUT_PETS[20:]) > 0.8
    assert [school.session.saw_earlier(Feedback(id, "topic", "x", "a")) for id in ("f0", "new")] == [True, False]
    assert school.teach(GOOD[:1]).updates == 41
    school.session.roll_back("id", 20, {})
    assert school.write().updates == 20


def test_a_shorter_content_deletes_the_keys_that_it_does_not_need(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4)
    assembly, key = Assembly("a/b", lambda key: True), StateKey("m", "d", "x")
    assembly.add(long := records_of(b"a long content"))
    assert not assembly.add(Record(r.partition, 0, r.key, None) for r in long[1:]) and key in assembly.whole
    assert assembly.add(records_of(b"new")) and (assembly.whole, assembly.sizes) == ({key: b"new"}, {key: 1})
