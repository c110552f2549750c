"""Online learning, from Kafka to Kafka."""

import json
import signal
import uuid

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource

from harness.brokers import until
from harness.processes import textsift
from harness.toys import SMALL, examples
from tests.learning.test_session import ABOUT_PETS, FIXTURES, GOOD, WRONG
from textsift import Classifier
from textsift.admin.demo_posts import PET_FEEDBACK
from textsift.admin.feedback import FeedbackAdmin
from textsift.config.settings import KafkaSettings
from textsift.kafka import Cluster
from textsift.models.manifest import STARTERS, read_manifest
from textsift.train.training import TrainingConfig, train

pytestmark = pytest.mark.usefixtures("apache_kafka")

PET_POST = ABOUT_PETS[-1][0]


def feedback(rows, first=0, model="topic"):
    return [{"id": first + i, "model": model, "text": text, "label": label} for i, (text, label) in enumerate(rows)]


def ask(site, partitions=1):
    """The results for one post in each partition."""
    tag, before = uuid.uuid4().hex, len(site.broker.read(site.verdicts))
    site.broker.send(site.posts, [{"value": {"id": tag, "text": PET_POST}, "partition": p} for p in range(partitions)])
    return [v["results"] for v in site.broker.verdicts(site.verdicts, before + partitions) if v["id"] == tag]


def served(site, ending, partitions=1, model="topic"):
    def results():
        found = [results[model] for results in ask(site, partitions)]
        return all(result["model"].endswith(ending) for result in found) and found

    return until(results, 90, f"the version {ending}")


def progress(site, model="topic"):
    status = FeedbackAdmin(Cluster(KafkaSettings(**site.values()["kafka"]))).statuses().get(model)
    return status and status.progress


def test_three_workers_share_one_learner_and_outlive_it(site):
    site.broker.create(site.posts, 3)
    site.broker.create(site.feedback, 3)
    workers = [site.process(options={"session_timeout_ms": 3000}, learning={"snapshot_seconds": 0.1}) for _ in range(3)]
    for worker in workers:
        worker.ready()
    until(lambda: ask(site, 3) and all(worker.metric("textsift_verdicts_total") for worker in workers))
    site.broker.send(site.feedback, feedback(ABOUT_PETS[:15]))
    results = served(site, ".0+15", 3)
    assert all(result == results[0] and result["labels"] == ["pets"] for result in results)
    assert [worker.metric("textsift_snapshot_updates") for worker in workers] == [15, 15, 15]

    def learner():
        return until(lambda: next((w for w in workers if w.metric("textsift_learner")), None), what="a learner")

    # Every id is sent twice, with no key, so that the copies land in any partition.
    doomed, stream = learner(), feedback(GOOD * 5, first=100)
    site.broker.send(site.feedback, stream + stream)
    until(lambda: doomed.metric("textsift_snapshot_updates") > 15)
    doomed.process.kill()
    workers.remove(doomed)
    assert progress(site).updates < 2015

    # The next one is frozen until it is deposed, and wakes believing that it still leads.
    frozen = learner()
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        workers.remove(frozen)
        site.broker.send(site.feedback, feedback(GOOD[:50], first=5000))
        learner()
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    until(lambda: sum(progress(site).offsets.values()) == 4065, 90)
    results = served(site, ".0+2065", 3)
    assert all(result == results[0] for result in results)
    assert frozen.alive()


def test_the_commands_send_show_roll_back_and_export(site, tmp_path):
    site.broker.create(site.posts)
    site.thread(learning={"guard": False}).ready()
    config = site.config()

    def command(*arguments, code=0):
        done = textsift("feedback", *arguments, "--config", config)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    rows = "".join(f"{text};{label}\r\n" for text, label in ABOUT_PETS[:14])
    (tmp_path / "f.csv").write_bytes(f"{rows}not judged;\r\n".encode("gbk"))
    columns = ["--no-header", "--text-column", "1", "--label-column", "2", "--skip-unlabelled"]
    command("send", tmp_path / "f.csv", "--encoding", "gbk", *columns)
    command("send", "--text", ABOUT_PETS[14][0], "--label", "pets")
    (good,) = served(site, ".0+15")
    assert "the text is blank" in command("send", "--text", " ", "--label", "pets", code=2)

    command("export", "--out", tmp_path / "exported")
    (exported,) = Classifier({"topic": tmp_path / "exported"}).classify([PET_POST])
    assert exported["results"]["topic"]["scores"] == pytest.approx(good["scores"], abs=1e-3)

    site.broker.send(site.feedback, feedback([(PET_POST, "food")] * 20 + WRONG[:480]))
    assert served(site, ".0+515")[0]["scores"] != good["scores"]
    assert "--to 15" in command("status")
    assert "offsets 15 to 514" in command("rollback", "--to", "15")
    assert served(site, ".1+15")[0]["scores"] == good["scores"]
    command("rollback", "--to", "base")
    assert "pets" not in served(site, ".2+0")[0]["scores"]
    status = json.loads(command("status", "--json"))["topic"]
    assert (status["epoch"], status["updates"], status["lag"]) == (2, 0, 0)


def test_bad_feedback_is_dead_lettered_once_and_a_new_base_replays_the_rest(site, loader, encoder_folder, tmp_path):
    site.broker.create(site.posts)
    site.models["other"] = site.models["topic"]
    worker = site.thread(learning={"corrections": False}).ready()
    bad = [
        b"[]",
        *feedback(GOOD[:1], model="spam"),
        *feedback(GOOD[:1], model="nope"),
        {"model": "topic", "label": "a"},
    ]
    site.broker.send(site.feedback, feedback(ABOUT_PETS[:10]) + bad + feedback(GOOD[:3], model="other"))
    (old,) = served(site, ".0+10")
    assert "pets" not in served(site, ".0+3", model="other")[0]["scores"]
    reasons = [dict(letter.headers())["textsift.reason"] for letter in site.broker.read(site.dead_letters, 4)]
    assert reasons == [b"not_an_object", b"model_cannot_learn", b"unknown_model", b"missing_text"]
    assert (
        worker.metric("textsift_labels_total", label="pets")
        == 0
        < worker.metric("textsift_labels_total", label="(learned)")
    )
    admin = site.broker.admin()
    (described,) = admin.describe_configs([ConfigResource("topic", site.state)]).values()
    assert described.result(30)["cleanup.policy"].value == "compact"
    worker.stop()

    # A worker that starts later serves the snapshot from its first verdict on; one that does not learn, never.
    for learning, version in ((True, old["model"]), (False, old["model"].partition(".")[0])):
        worker = site.thread(learning={"enabled": learning})
        assert ask(site)[0]["topic"]["model"] == version
        worker.stop()

    config = TrainingConfig("topic", options=SMALL["topic"], encoder=str(encoder_folder), seed=1)
    train(config, examples("topic"), loader).save(tmp_path / "new", [])
    site.models["topic"] = str(tmp_path / "new")
    for future in admin.delete_records([TopicPartition(site.feedback, 0, 2)]).values():
        future.result(30)
    site.thread().ready()
    (new,) = served(site, f"{loader.open(tmp_path / 'new').version}.0+10")
    assert new["labels"] == ["pets"]
    assert progress(site).missed == 0  # the archive has what the topic has lost
    assert len(site.broker.read(site.dead_letters)) == 4


def test_the_guard_shows_in_a_metric(site):
    site.broker.create(site.posts)
    worker = site.thread().ready()
    site.broker.send(site.feedback, feedback(WRONG))
    until(lambda: (now := progress(site)) and now.offsets == {0: 500})
    assert progress(site).skipped[0].cause == "guard"
    until(lambda: worker.metric("textsift_learning_rollbacks_total", cause="guard"))


def test_feedback_that_taught_a_released_bundle_reaches_the_new_starter(site):
    """The upgrade: a bundle of format 1 is served as `topic`, and then `starter:topic` under the same name."""
    site.broker.create(site.posts)
    site.models = {"topic": str(FIXTURES / "bundles-1/topic")}
    worker = site.thread(worker={"encoder": str(FIXTURES / "bundles-1/encoder")}).ready()
    site.broker.send(site.feedback, feedback([(text, "pets") for text in PET_FEEDBACK]))
    (old,) = served(site, f".0+{len(PET_FEEDBACK)}")
    worker.stop()
    site.models = {"topic": "starter:topic"}
    site.thread().ready()
    (new,) = served(site, f"{read_manifest(STARTERS / 'topic')[1]}.0+{len(PET_FEEDBACK)}")
    assert new["model"] != old["model"] and new["labels"] == ["pets"]
