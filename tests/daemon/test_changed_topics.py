"""Topics that change under a running worker, on Apache Kafka."""

import re
import shutil

import pytest
from confluent_kafka import TopicPartition

from harness.brokers import ApacheKafka, until
from harness.workers import Site
from tests.daemon.test_faults import QUIET, ids, posts

pytestmark = pytest.mark.usefixtures("apache_kafka")

DELIVERIES = pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])


@DELIVERIES
def test_an_input_that_is_made_again_is_read_from_its_start(site, delivery):
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, posts(60))
    worker = site.thread(kafka={"delivery": delivery}, **QUIET)
    site.caught_up()
    before = worker.metric("textsift_input_resets_total", cause="remade")
    site.broker.delete(site.posts)
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, posts(150, 60))
    until(lambda: ids(site) == list(range(210)), what="all verdicts, each once")
    assert worker.metric("textsift_input_resets_total", cause="remade") == before + 1


@pytest.mark.parametrize(("note", "first"), [("textsift:{}:earlier", 0), ("textsift:another-cluster:id", 6), ("", 6)])
def test_a_commit_counts_unless_it_was_for_an_earlier_topic(site, note, first):
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, posts(10))
    note = note.format(site.broker.admin().list_topics(timeout=10).cluster_id)
    site.broker.commit(site.group, TopicPartition(site.posts, 0, 6, note))
    site.thread(**QUIET)
    site.caught_up()
    assert ids(site) == list(range(first, 10))


def test_a_brokers_crash_is_told_once_and_a_truncated_input_is_read_from_where_it_diverges(bundles, tmp_path, caplog):
    """By a worker that runs all the while, and by one that starts afterwards."""
    kafka = ApacheKafka(tmp_path / "kafka").start()
    stopped, running = sites = [Site(kafka, bundles, tmp_path) for _ in range(2)]
    logs = {site: tmp_path / "kafka/data" / f"{site.posts}-0" for site in sites}
    try:
        for site in sites:
            kafka.create(site.posts, 1)
            kafka.send(site.posts, posts(30))
            shutil.copytree(logs[site], tmp_path / site.group)
            kafka.send(site.posts, posts(70, 30))
            worker = site.thread(**QUIET)
            site.caught_up()
            stopped.close()
        resets = worker.metric("textsift_input_resets_total", cause="truncated")
        kafka.stop(crash=True)
        until(lambda: worker.metric("textsift_trouble", cause="broker"))
        assert "broker does not answer" in worker.get("/readyz")[1]
        assert caplog.text.count("broker does not answer") == 1

        # As if a replica that had fallen behind became the leader.
        for site, log in logs.items():
            shutil.rmtree(log)
            shutil.copytree(tmp_path / site.group, log)
        kafka.start()
        for site in (running, stopped):
            kafka.send(site.posts, posts(70, 100))
            assert len(kafka.read(site.posts)) == 100
            worker = worker if site is running else site.thread(**QUIET).ready()
            until(lambda site=site: set(ids(site)) == set(range(170)), what="the new posts' verdicts")
            before, resets = resets, worker.metric("textsift_input_resets_total", cause="truncated")
            assert resets > before
    finally:
        for site in sites:
            site.close()
        kafka.stop(crash=True)


@DELIVERIES
def test_deleted_outputs_are_made_again_with_whatever_partitions(site, delivery):
    for topic in (site.posts, site.verdicts, site.dead_letters):
        site.broker.create(topic, 6)
    site.thread(kafka={"delivery": delivery}, **QUIET)
    site.broker.send(site.posts, [{"value": value, "partition": 5} for value in (*posts(1), b"bad")])
    site.caught_up()
    for topic in (site.verdicts, site.dead_letters):
        site.broker.delete(topic)
    site.broker.create(site.verdicts, 1)
    site.broker.send(site.posts, [{"value": value, "partition": 5} for value in (*posts(3, 1), b"worse")])
    site.caught_up()
    assert set(ids(site)) == {1, 2, 3}
    assert {letter.value() for letter in site.broker.read(site.dead_letters, 1)} == {b"worse"}


def test_an_output_that_may_not_be_made_again_is_named_until_it_is_back(site):
    for topic in (site.posts, site.verdicts, site.dead_letters):
        site.broker.create(topic, 1)
    worker = site.thread(kafka={"create_topics": False}, options={"max_block_ms": 1000}, **QUIET).ready()
    site.broker.delete(site.dead_letters)
    site.broker.send(site.posts, [*posts(2), b"bad"], linger_ms=200)
    until(lambda: f"cannot write to {site.dead_letters}: it does not exist" in worker.get("/readyz")[1])
    site.broker.create(site.dead_letters, 1)
    site.caught_up()
    assert ids(site) == [0, 1]


def test_a_record_that_is_refused_for_good_stops_the_worker_with_the_cause(site):
    site.broker.create(site.posts, 1)
    site.broker.create(site.verdicts, 1, message_timestamp_before_max_ms=0, message_timestamp_after_max_ms=0)
    site.broker.send(site.posts, posts(300), linger_ms=200)
    worker = site.thread(**QUIET)
    until(lambda: not worker.alive())
    assert re.match(f"cannot write to {site.verdicts}: .*Invalid.*5 times in a row", worker.last_words())
    assert site.broker.lag(site.group, site.posts) > 0


def test_a_raised_size_limit_needs_no_restart(site):
    site.broker.create(site.posts, 1)
    site.broker.create(site.verdicts, 1, max_message_bytes=2000)
    site.thread(route={"copy_text": True}, **QUIET).ready()
    site.broker.configure(site.verdicts, max_message_bytes=100_000)
    site.broker.send(site.posts, [{"id": 0, "text": "goal " * 1000}])
    site.caught_up()
    assert ids(site) == [0] and not site.broker.read(site.dead_letters)
