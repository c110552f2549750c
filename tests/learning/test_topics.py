"""Online learning, when its topics or its models change. On Apache Kafka."""

import pytest
from confluent_kafka import TopicPartition

from harness.brokers import until
from harness.processes import textsift
from harness.toys import SMALL, examples
from tests.learning.test_learner import ask, feedback, progress, served
from tests.learning.test_session import ABOUT_PETS, GOOD
from textsift.train.training import TrainingConfig, train

pytestmark = pytest.mark.usefixtures("apache_kafka")


def taught(site, **changes):
    site.broker.create(site.posts, 1)
    worker = site.thread(**changes).ready()
    site.broker.send(site.feedback, feedback(ABOUT_PETS[:10]))
    served(site, "+10")
    return worker


def trim(site, keep):
    admin, end = site.broker.admin(), site.broker.ends(site.state, "read_committed")[0]
    for future in admin.delete_records([TopicPartition(site.state, 0, end - keep)]).values():
        future.result(30)


def test_a_feedback_topic_that_is_made_again_is_read_from_its_start(site):
    worker = taught(site)
    worker.stop()
    site.broker.delete(site.feedback)
    site.broker.create(site.feedback, 1)
    site.broker.send(site.feedback, feedback(GOOD[:12], first=100))
    site.thread()
    assert served(site, "+22")[0]["labels"] == ["pets"]
    assert textsift("feedback", "undo", "3", "--config", site.config()).returncode == 0
    served(site, ".1+21")


def test_feedback_that_expired_before_a_learner_read_it_is_counted_as_missed(site):
    taught(site).stop()
    site.broker.send(site.feedback, feedback(GOOD[:5], first=100))
    admin = site.broker.admin()
    for future in admin.delete_records([TopicPartition(site.feedback, 0, 12)]).values():
        future.result(30)
    worker = site.thread().ready()
    served(site, "+13")
    assert progress(site).missed == 2 and worker.metric("textsift_feedback_total", model="topic", outcome="missed") >= 2


def test_an_exported_bundle_skips_feedback_only_on_the_topic_that_it_learned_from(site, tmp_path):
    taught(site).stop()
    config = site.config()
    assert textsift("feedback", "export", "--out", tmp_path / "exported", "--config", config).returncode == 0
    site.models["topic"] = str(tmp_path / "exported")
    for remade, updates in ((False, 12), (True, 12)):
        if remade:
            for topic in (site.feedback, site.state):
                site.broker.delete(topic)
        worker = site.thread().ready()
        site.broker.send(site.feedback, feedback(GOOD[:12], first=100))
        until(lambda remade=remade: (now := progress(site)) and now.offsets == {0: 12 if remade else 22})
        assert progress(site).updates == updates
        worker.stop()


def test_a_state_topic_that_was_trimmed_is_learned_again(site):
    site.broker.create(site.state, 1)
    taught(site).stop()
    trim(site, keep=2)  # the progress, and its transaction's marker
    site.thread().ready()
    assert served(site, ".1+10")[0]["labels"] == ["pets"]


def test_a_learner_writes_its_snapshots_anew_when_the_state_topic_loses_them(site):
    site.broker.create(site.state, 1)
    taught(site)
    trim(site, keep=0)
    until(lambda: progress(site))
    site.close()
    site.broker.delete(site.feedback)  # so that they cannot come from a replay
    site.thread().ready()
    assert ask(site)[0]["topic"]["model"].endswith(".0+10")


def test_snapshots_fit_a_state_topic_with_a_low_size_limit(site):
    site.broker.create(site.state, 1, cleanup_policy="compact", max_message_bytes=4000)
    taught(site)
    assert any(message.key().endswith(b"/serving/2") for message in site.broker.read(site.state))


def test_feedback_that_named_no_model_stays_with_the_one_that_took_it(site, loader, encoder_folder, tmp_path):
    site.broker.create(site.posts, 1)
    worker = site.thread().ready()
    site.broker.send(site.feedback, feedback(ABOUT_PETS[:10], model=None))
    served(site, "+10")
    worker.stop()
    config = TrainingConfig("topic", options=SMALL["topic"], encoder=str(encoder_folder), seed=1)
    train(config, examples("topic"), loader).save(tmp_path / "new", [])
    site.models |= {"other": site.models["topic"], "topic": str(tmp_path / "new")}
    site.thread().ready()
    site.broker.send(site.feedback, feedback(GOOD[:1], first=50, model=None))
    assert served(site, f"{loader.open(tmp_path / 'new').version}.0+10")[0]["labels"] == ["pets"]
    (letter,) = site.broker.read(site.dead_letters, 1)
    assert dict(letter.headers())["textsift.reason"] == b"unknown_model" and progress(site, "other").updates == 0


def test_learning_goes_on_when_its_topics_are_deleted(site):
    taught(site, options={"max_block_ms": 1000})
    for topic in (site.dead_letters, site.state):
        site.broker.delete(topic)
    site.broker.send(site.feedback, [b"bad", *feedback(GOOD[:2], first=100)])
    served(site, "+12")
    assert [letter.value() for letter in site.broker.read(site.dead_letters, 1)] == [b"bad"]


def test_a_learner_that_cannot_write_says_so_and_keeps_its_lag(site):
    for topic in (site.verdicts, site.dead_letters, site.feedback, site.state):
        site.broker.create(topic, 1)
    worker = taught(site, kafka={"create_topics": False}, options={"max_block_ms": 1000})
    site.broker.delete(site.dead_letters)
    site.broker.send(site.feedback, [b"bad", *feedback(GOOD[:2], first=100)])
    until(lambda: worker.metric("textsift_trouble", cause="learning"))
    assert f"not being learned: cannot write to {site.dead_letters}" in worker.get("/readyz")[1]
    until(lambda: worker.metric("textsift_feedback_lag_records") == 3)
    site.broker.create(site.dead_letters, 1)
    served(site, "+12")
    until(lambda: not worker.ready().metric("textsift_trouble", cause="learning"))
