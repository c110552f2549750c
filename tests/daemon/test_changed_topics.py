"""Topics that change under a running worker, on Apache Kafka."""

import shutil

import pytest
from confluent_kafka import TopicPartition

from tests.daemon.test_faults import QUIET, ids, posts
from tests.support.brokers import ApacheKafka, until
from tests.support.workers import Site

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


@pytest.mark.parametrize(("note", "first"), [("textsift:an-earlier-topic", 0), ("", 6)])
def test_a_commit_counts_unless_it_was_for_an_earlier_topic(site, note, first):
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, posts(10))
    site.broker.commit(site.group, TopicPartition(site.posts, 0, 6, note))
    site.thread(**QUIET)
    site.caught_up()
    assert ids(site) == list(range(first, 10))


def test_a_truncated_input_is_read_from_where_it_diverges(bundles, tmp_path):
    kafka = ApacheKafka(tmp_path / "kafka").start()
    site = Site(kafka, bundles, tmp_path)
    log = tmp_path / "kafka/data" / f"{site.posts}-0"
    try:
        kafka.create(site.posts, 1)
        kafka.send(site.posts, posts(30))
        shutil.copytree(log, tmp_path / "shorter")
        kafka.send(site.posts, posts(70, 30))
        worker = site.thread(**QUIET)
        site.caught_up()
        # As if a replica that had fallen behind became the leader.
        kafka.stop(crash=True)
        shutil.rmtree(log)
        shutil.copytree(tmp_path / "shorter", log)
        kafka.start().send(site.posts, posts(70, 100))
        assert len(kafka.read(site.posts)) == 100
        until(lambda: set(ids(site)) == set(range(170)), what="the new posts' verdicts")
        assert worker.metric("textsift_input_resets_total", cause="truncated")
    finally:
        site.close()
        kafka.stop(crash=True)
