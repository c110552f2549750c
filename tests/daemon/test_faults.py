"""Real traffic and real faults, on Apache Kafka."""

import json
import threading
import time

import pytest
from confluent_kafka import TopicPartition
from kafka import KafkaProducer, errors

from harness.brokers import until
from harness.processes import textsift
from harness.workers import write_config
from tests.daemon.test_processor import ODD_TEXTS, REJECTED
from textsift.kafka import Producer
from textsift.models.engine import Engine

pytestmark = pytest.mark.usefixtures("apache_kafka")

QUIET = {"learning": {"enabled": False}}


class Latin1(str):
    """Gets a header name that is not UTF-8 onto the wire."""

    def encode(self, *_):
        return str.encode(self, "latin-1")


def posts(count, first=0):
    return [{"id": i, "text": f"the coach saw goal number {i}"} for i in range(first, first + count)]


def ids(site):
    return sorted(verdict["id"] for verdict in site.broker.verdicts(site.verdicts))


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_hostile_records_among_good_ones_are_all_accounted_for(site, delivery):
    limit = 1_048_588  # the broker's
    site.broker.create(site.posts, 1)
    odd = [json.dumps({"id": -1, "text": text}, ensure_ascii=text[:1] != "哈") for text in ODD_TEXTS]
    bad = [value for value, _ in REJECTED] + [b"x" * (limit - 50 - 72)]
    bad.append({"value": posts(1)[0], "headers": {"big": b"h" * (limit - 250)}})
    site.broker.send(site.posts, [*posts(1), *bad, {"value": None}, *odd], batch_num_messages=1)
    site.broker.send(site.posts, [{"value": posts(1, 1)[0], "key": b"\0\xff", "headers": [("null", None)]}])
    producer = KafkaProducer(bootstrap_servers=site.broker.bootstrap)
    producer.send(site.posts, json.dumps(posts(1, 2)[0]).encode(), b"k", [(Latin1("n\xffme"), b"v")]).get(30)
    producer.close()
    site.thread(kafka={"delivery": delivery}, route={"models_field": "models"}, **QUIET)
    site.caught_up()

    assert ids(site) == [-1] * len(odd) + [0, 1, 2]
    kept = {message.key(): message.headers() for message in site.broker.read(site.verdicts) if message.key()}
    assert kept == {b"\0\xff": [("null", b"")], b"k": [("n\ufffdme", b"v")]}
    letters = [dict(letter.headers()) for letter in site.broker.read(site.dead_letters, len(bad))]
    assert [h["textsift.reason"].decode() for h in letters] == [
        *dict(REJECTED).values(),
        "invalid_json",
        "verdict_too_large",
    ]
    assert [h["textsift.source"].decode() for h in letters] == [f"{site.posts}:0:{i + 1}" for i in range(len(bad))]
    assert all("textsift.shortened" in headers for headers in letters[-2:])


def test_every_codec_is_read_and_aborted_input_is_not(site):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    topics = [f"{site.group}.{codec}" for codec in codecs]
    site.broker.create(site.posts, 1)
    for i, (topic, codec) in enumerate(zip(topics, codecs, strict=True)):
        site.broker.create(topic, 1, compression_type=codec)
        site.broker.send(topic, posts(20, 40 * i))
        site.broker.send(site.posts, posts(20, 40 * i + 20), compression_type=codec)
    producer = site.broker.producer(transactional_id=site.group)
    producer.init_transactions(30)
    for id, end in ((160, producer.commit_transaction), (-1, producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(site.posts, json.dumps(posts(1, id)[0]))
        producer.flush(30)
        end(30)
    routes = [{"input": topic, "output": site.verdicts} for topic in (site.posts, *topics)]
    site.thread(routes=routes, options={"compression_type": "zstd"}, **QUIET)
    site.broker.read(site.verdicts, 161)
    site.caught_up()  # past the last transaction's marker too
    assert ids(site) == list(range(161))


def test_inference_slower_than_the_poll_interval_causes_no_eviction(site, monkeypatch):
    site.broker.create(site.posts)
    worker = site.thread(options={"max_poll_interval_ms": 2000}, kafka={"delivery": "exactly_once"}, **QUIET).ready()
    lost, classify = worker.metric("textsift_rebalances_total", change="lost"), Engine.classify
    monkeypatch.setattr(Engine, "classify", lambda *arguments: time.sleep(4) or classify(*arguments))
    site.broker.send(site.posts, [{"value": post, "partition": 0} for post in posts(5)])
    site.caught_up()
    assert ids(site) == list(range(5))
    assert worker.metric("textsift_rebalances_total", change="lost") == lost


def test_a_stalled_output_pauses_the_input_fails_health_and_then_resumes(site, monkeypatch):
    flowing, send = threading.Event(), Producer._send
    monkeypatch.setattr(Producer, "_send", lambda *arguments: flowing.wait(100) and send(*arguments))
    site.broker.create(site.posts)
    site.broker.send(site.posts, posts(6000))
    worker = site.thread(worker={"buffer_bytes": 50_000, "stall_seconds": 2}, **QUIET)
    until(lambda: "none was done" in worker.get("/healthz")[1])
    assert 50_000 <= worker.metric("textsift_buffered_bytes") < 1_500_000  # one poll past the mark, of 3.5 MB
    assert (
        site.broker.lag(site.group, site.posts) == 6000 >= worker.metric("textsift_lag_records", topic=site.posts) > 0
    )
    flowing.set()
    site.caught_up()
    assert ids(site) == list(range(6000)) and worker.get("/healthz")[0] == 200


def test_a_failed_transaction_is_aborted_and_its_input_read_again(site, monkeypatch):
    failures, commit = [errors.KafkaTimeoutError()], KafkaProducer.commit_transaction

    def fragile(producer):
        if failures:
            raise failures.pop()
        commit(producer)

    monkeypatch.setattr(KafkaProducer, "commit_transaction", fragile)
    site.broker.create(site.posts)
    site.broker.send(site.posts, [*posts(50), b"bad"])
    site.thread(kafka={"delivery": "exactly_once"}, **QUIET)
    site.broker.read(site.verdicts, 50)
    site.caught_up()
    assert not failures and ids(site) == list(range(50)) and len(site.broker.read(site.dead_letters, 1)) == 1


def die_after_warm_up():
    works = [Engine.classify]

    def classify(*arguments):
        if not works:
            raise RuntimeError("CUDA error: unspecified launch failure")
        return works.pop()(*arguments)

    Engine.classify = classify


def test_a_dead_device_ends_the_worker_with_nothing_committed_or_condemned(site):
    site.broker.create(site.posts)
    site.broker.send(site.posts, posts(20))
    worker = site.process(patch=die_after_warm_up, **QUIET)
    assert worker.process.wait(120) == 1
    assert "the device may be dead: CUDA error" in worker.last_words() and "Traceback" not in worker.last_words()
    assert site.broker.lag(site.group, site.posts) == 20 and not site.broker.read(site.dead_letters)


def test_a_static_member_resumes_and_counts_what_retention_deleted(site):
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, posts(5))
    changes = {"kafka": {"instance_id": "one"}, "options": {"session_timeout_ms": 200_000}} | QUIET
    worker = site.thread(**changes).ready()
    site.caught_up()
    missed = worker.metric("textsift_missed_offsets_total")
    worker.stop()
    site.broker.send(site.posts, posts(10, 5))
    admin = site.broker.admin()
    for future in admin.delete_records([TopicPartition(site.posts, 0, 12)]).values():
        future.result(30)
    worker = site.thread(**changes).ready()  # without waiting for the old session to end
    until(lambda: worker.metric("textsift_missed_offsets_total") == missed + 7)
    site.caught_up()
    assert ids(site) == [0, 1, 2, 3, 4, 12, 13, 14]


def test_a_wrong_text_field_halts_and_the_dead_letters_can_be_replayed(site, tmp_path):
    site.broker.create(site.posts, 1)
    site.broker.create(site.dead_letters, 1, max_message_bytes=2000)
    site.broker.send(site.posts, [*posts(29), {"id": 29, "text": "\x1b[2J" + "long " * 900}])
    worker = site.thread(route={"text_field": "body", "halt_above": 0.9}, **QUIET).ready()
    site.caught_up()
    assert worker.metric("textsift_rejected_ratio", topic=site.posts) == 1
    site.broker.send(site.posts, posts(200, 30), linger_ms=500)
    until(lambda: not worker.alive())
    assert "mostly as missing_text" in worker.last_words()
    assert site.broker.lag(site.group, site.posts) == 200

    config = write_config(tmp_path / "c.toml", {"kafka": site.values()["kafka"]})
    listed = [
        json.loads(line) for line in textsift("dead-letters", "list", "--json", "--config", config).stdout.splitlines()
    ]
    assert [(x["reason"], x["shortened"]) for x in listed] == [("missing_text", False)] * 29 + [("missing_text", True)]
    assert "no text at `body`" in textsift("dead-letters", "list", "--config", config).stdout
    replays = [textsift("dead-letters", "replay", "--config", config, *more).stdout for more in (["--dry-run"], [], [])]
    assert replays == [f"would send 30 to {site.posts}\n", f"sent 30 to {site.posts}\n", "sent nothing\n"]
    site.thread(**QUIET)
    site.caught_up()
    assert ids(site) == list(range(230))
