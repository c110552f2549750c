"""Who sent feedback, taking it back, erasing it, and what an earlier release stored. On Apache Kafka."""

import json
from contextlib import closing, suppress

import pytest
from confluent_kafka import TopicPartition

from harness.brokers import ApacheKafka, until
from harness.processes import textsift
from harness.toys import SMALL, examples
from harness.workers import Site
from tests.learning.test_corrections import FIXTURES, JUNK, SCAM
from tests.learning.test_learner import progress
from tests.learning.test_moderating import QUICK, command, listed, verdicts
from textsift.admin.feedback import FeedbackAdmin
from textsift.config.settings import KafkaSettings
from textsift.kafka import Cluster, Consumer
from textsift.state.chunks import in_chunks
from textsift.train.training import TrainingConfig, train

pytestmark = pytest.mark.usefixtures("apache_kafka")

SECRET = f"{SCAM} quillfeather"


def admin(site):
    return FeedbackAdmin(Cluster(KafkaSettings(**site.values()["kafka"])))


def teach(site, *pieces):
    site.broker.send(site.feedback, pieces)
    admin(site).caught_up(60)


def result(site, text, model="spam"):
    """With the action, from a worker that serves the newest snapshot."""
    version = admin(site).status(model).version
    verdict = until(lambda: (v := verdicts(site, text)[0])["results"][model]["model"] == version and v)
    return verdict["results"][model] | {"action": verdict["action"]}


def test_a_moderators_flood_is_held_back_named_and_undone_for_good(site, loader, encoder_folder, tmp_path):
    site.broker.create(site.posts, 1)
    worker = site.thread(learning=QUICK, route={"markup": "html"}).ready()
    marked_up = f'<p>{SCAM} <a href="https://a.example">here</a></p>'
    flood = [{"id": i, "model": "spam", "text": t, "label": "ham", "moderator": "mal"} for i, t in enumerate(JUNK[:60])]
    teach(site, *flood)
    (tmp_path / "f.jsonl").write_text(json.dumps({"text": marked_up, "label": "spam", "post": "p7", "author": 42}))
    command(site, "feedback", "send", tmp_path / "f.jsonl", "--model", "spam", "--moderator", "sam")
    assert [result(site, text)["action"] for text in (marked_up, marked_up.replace("a.ex", "b.ex"))] == [
        "block",
        "review",
    ]
    assert [listed(site)[-1][name] for name in ("post", "author", "moderator", "outcome")] == [
        "p7",
        "42",
        "sam",
        "learned",
    ]
    held = len(listed(site, "--outcome", "held"))
    assert held > 50 and f"by the guard: {held} from mal" in command(site, "feedback", "status")
    assert worker.metric("textsift_corrections_held_back", model="spam", moderator="mal") == held

    assert "undid 60 of mal's" in command(site, "feedback", "undo", "--moderator", "mal")
    until(lambda: not worker.metric("textsift_corrections_held_back"))
    teach(site, flood[0])  # a producer's retry
    worker.stop()
    config = TrainingConfig("spam", options=SMALL["spam"], encoder=str(encoder_folder), seed=1)
    train(config, examples("spam"), loader).save(tmp_path / "new", [])
    site.models["spam"], old = str(tmp_path / "new"), admin(site).status("spam").base
    site.thread(learning=QUICK, route={"markup": "html"}).ready()
    until(lambda: (now := admin(site).status("spam")).base != old and now.progress.updates)
    assert result(site, JUNK[0])["labels"] == ["spam"] and result(site, marked_up)["action"] == "block"
    assert progress(site, "spam").updates == 1


@pytest.mark.long
def test_a_forgotten_or_expired_text_leaves_the_brokers_files(bundles, tmp_path):
    hurried = [
        "log.retention.check.interval.ms",
        "log.cleaner.backoff.ms",
        "log.initial.task.delay.ms",
        "log.segment.delete.delay.ms",
    ]
    kafka = ApacheKafka(tmp_path / "kafka", [f"{setting}=200" for setting in hurried]).start()
    site, kept = Site(kafka, bundles, tmp_path), {"erase_days": 8 / 86_400}

    def files_with(word):
        found = []
        for topic in (site.feedback, site.state, site.dead_letters):
            for path in (tmp_path / "kafka/data").glob(f"{topic}-*/*"):
                with suppress(FileNotFoundError):
                    found += [topic] * (".log" in path.name and word in path.read_bytes())
        return set(found)

    try:
        kafka.create(site.posts, 1)
        kafka.create(site.dead_letters, 1)
        kafka.create(site.feedback, 1, retention_ms=-1)  # as an earlier release made these two
        kafka.create(site.state, 1, cleanup_policy="compact", max_message_bytes=100_000)
        worker = site.thread(learning=QUICK, retention=kept).ready()
        named = {"post": "p7", "author": "u1"}
        teach(
            site,
            {"model": "spam", "text": "another author's wrenlock", "label": "spam", "author": "u2"},
            {"model": "spam", "text": SECRET, "label": "spam", **named},
            {"model": "topic", "text": SECRET.upper(), "label": "pets"},
            {"model": "labels", "text": "a long one " * 6000 + "quillfeather", "labels": ["odd"], "author": "u1"},
            {"model": "spam", "text": SECRET, "label": "scam", **named},
            json.dumps({"text": SECRET}).encode()[:-1],
        )
        assert result(site, SECRET)["action"] == "block" and len(files_with(b"quillfeather")) == 3

        config = site.config(retention=kept)
        done = textsift("forget", "--author", "u1", "--config", config)
        assert done.returncode == 1 and "the text stays in the topic until you give it retention.ms=4000" in done.stdout
        assert "removed 5 pieces" in done.stdout and "removed 2 letters" in done.stdout and site.posts in done.stdout
        assert result(site, SECRET)["labels"] == ["ham"]
        assert "pets" not in progress(site).labels and "odd" not in progress(site, "labels").labels
        assert [piece["outcome"] for piece in listed(site)] == ["learned", *["forgotten"] * 5]
        assert not any(
            b"quillfeather" in (m.value() or b"") for m in kafka.read(site.feedback) + kafka.read(site.dead_letters)
        )
        kafka.configure(site.dead_letters, retention_ms=4000, segment_ms=4000)
        for word in (b"quillfeather", b"QUILLFEATHER", b'"pets"', b'"u1"'):
            until(lambda word=word: not files_with(word), 90, "the brokers' files to lose it")
        assert site.state in files_with(b"wrenlock")

        worker.stop()
        site.thread(learning=QUICK, retention=kept | {"text_days": 1 / 86_400}).ready()
        until(lambda: not files_with(b"wrenlock"), 90, "the text to expire")
        assert result(site, "another author's wrenlock")["action"] == "block"
        assert "removed 1 piece" in command(site, "forget", "--text", "Another author's  wrenlock")
        assert "correction" not in result(site, "another author's wrenlock")
    finally:
        site.close()
        kafka.stop(crash=True)


def upgraded(site, trimmed=0):
    """Never rebuild this fixture: both topics as release f060cf3 left them."""
    folder, broker = FIXTURES / "topics-f060cf3", site.broker
    for topic in (site.posts, site.feedback, site.state):
        broker.create(topic, 1)
    with closing(Consumer(Cluster(KafkaSettings(**site.values()["kafka"])))) as consumer:
        consumer.partitions(site.feedback)
        topic_id = consumer.topic_id(site.feedback)
    for path in sorted((folder / "state").iterdir()):
        value = path.read_bytes()
        if "progress" in path.name:
            (value,) = in_chunks(json.dumps(json.loads(value.partition(b"\n")[2]) | {"topic_id": topic_id}).encode())
        broker.send(site.state, [{"key": site.group + path.name[1:].replace("~", "/"), "value": value}])
    records = [json.loads(line) for line in (folder / "feedback.jsonl").read_text().splitlines()]
    broker.send(
        site.feedback, [r | {"value": r["value"].replace('"group":"g"', f'"group":"{site.group}"')} for r in records]
    )
    client = broker.admin()
    for future in client.delete_records([TopicPartition(site.feedback, 0, trimmed)]).values():
        future.result(30)
    bundles = {"spam": "bundles-1/spam", "labels": "bundles-3/labels", "topic": "bundles-1/topic"}
    site.models = {name: str(FIXTURES / path) for name, path in bundles.items()}
    site.thread(learning=QUICK, worker={"encoder": str(FIXTURES / "bundles-1/encoder")}).ready()
    admin(site).caught_up(60)
    return [json.loads(record["value"]).get("text") for record in records[:5]]


def test_what_the_last_release_stored_takes_effect_and_can_be_forgotten(site):
    linked, plain, bare, spoiler, typo = upgraded(site)
    outcomes = [*["learned"] * 4, "undone", *["learned"] * 4, "refused", "refused", "repeated", "learned", "learned"]
    assert [piece["outcome"] for piece in listed(site)] == outcomes
    assert {name: status.progress.updates for name, status in admin(site).statuses().items()} == {
        "spam": 4,
        "labels": 1,
        "topic": 5,
    }
    assert len(site.broker.read(site.feedback)) == 15 and not site.broker.read(site.dead_letters)
    assert [result(site, text)["action"] for text in (linked, plain, bare)] == ["block"] * 3
    assert "correction" not in result(site, "https://help.example")
    assert (
        result(site, spoiler, "labels")["labels"] == ["spoiler"]
        and "ptes" not in result(site, typo, "labels")["scores"]
    )
    for text in (linked, "puppy kitten hamster today"):
        assert "removed 1 piece" in command(site, "forget", "--text", text)
    assert (progress(site).updates, result(site, plain)["action"], result(site, linked)["labels"]) == (
        4,
        "block",
        ["ham"],
    )
    keys = {message.key(): message.value() for message in site.broker.read(site.state)}
    assert not any(b'"s1", ' in value or b"pups.example" in value for value in keys.values() if value)


def test_a_stored_correction_whose_feedback_is_gone_holds_and_can_be_forgotten(site):
    _, plain, *_ = upgraded(site, trimmed=2)
    assert result(site, plain)["action"] == "block"
    assert "spam has unlearned it" in command(site, "forget", "--text", plain)
    assert result(site, plain)["labels"] == ["ham"]
