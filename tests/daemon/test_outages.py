"""A worker that cannot do its work recovers, or says why."""

import logging
import socket
import struct

import pytest

from harness.brokers import until
from harness.workers import Served
from tests.daemon.test_faults import QUIET, ids, posts
from textsift.config.settings import HttpSettings, Route
from textsift.daemon.monitoring.health import Health
from textsift.daemon.monitoring.http import serve_monitoring
from textsift.daemon.pipeline.rejections import Rejections
from textsift.kafka import Producer, Unavailable


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_records_with_no_key_reach_compacted_topics(site, apache_kafka, delivery):
    site.broker.create(site.posts, 1)
    for topic in (site.verdicts, site.dead_letters):
        site.broker.create(topic, 1, cleanup_policy="compact")
    site.broker.send(site.posts, [*posts(3), b"bad", b"bad", {"value": posts(1, 3)[0], "key": b"own"}])
    site.thread(kafka={"delivery": delivery}, **QUIET)
    site.caught_up()
    assert set(ids(site)) == {0, 1, 2, 3}
    verdicts, letters = ({m.key() for m in site.broker.read(topic)} for topic in (site.verdicts, site.dead_letters))
    assert (len(verdicts), len(letters)) == (4, 2) and b"own" in verdicts


def test_a_write_that_keeps_failing_fails_the_probes_and_is_told_once(site, apache_kafka, monkeypatch, caplog):
    def refuse(*_):
        raise Unavailable("cannot write to Kafka: PolicyViolation")

    site.broker.create(site.posts, 1)
    worker = site.thread(worker={"stall_seconds": 3}, **QUIET).ready()
    with monkeypatch.context() as patch:
        patch.setattr(Producer, "write", refuse)
        site.broker.send(site.posts, posts(3))
        until(lambda: worker.metric("textsift_trouble", cause="write") and worker.get("/healthz")[0] == 503)
    assert [r.levelno for r in caplog.records if "PolicyViolation" in r.message] == [logging.WARNING, logging.ERROR]
    site.caught_up()
    until(lambda: not worker.ready().metric("textsift_trouble"))
    assert ids(site) == [0, 1, 2]


def test_a_run_of_rejections_is_told_once(caplog):
    rejections = Rejections([Route()])
    for reason in ["missing_text"] * 5 + [None] * 4 + ["invalid_json"] * 4:
        rejections.note([("posts", reason)] * 50)
    assert ["missing_text" in record.message for record in caplog.records] == [True, False]


def test_a_reset_connection_leaves_no_traceback(capfd):
    with serve_monitoring(HttpSettings(port=0), Health(1)) as address:
        port = int(address.rpartition(":")[2])
        for _ in range(5):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.sendall(b"GET /metr")
        assert Served(port).get("/healthz") == (200, "ok\n")
    assert "Traceback" not in capfd.readouterr().err
