"""`textsift dead-letters replay`, on Apache Kafka."""

import random

import pytest

from harness.processes import textsift

pytestmark = pytest.mark.usefixtures("apache_kafka")


@pytest.fixture
def replay(site, tmp_path):
    def replay(values=()):
        headers = {"textsift.source": f"{site.posts}:0:0", "textsift.reason": "invalid_json"}
        site.broker.send(site.dead_letters, [{"value": value, "headers": headers} for value in values])
        return textsift("dead-letters", "replay", "--config", config)

    site.broker.create(site.posts, 1)
    site.broker.create(site.dead_letters, 1, max_message_bytes=3_000_000)
    config = site.config()
    return replay


def test_a_large_letter_blocks_none_behind_it(site, replay):
    compressible, dense = b"a" * 1_200_000, random.Random(0).randbytes(1_200_000)
    done = replay([b"first", compressible, dense, b"last"])
    assert (done.returncode, done.stdout) == (1, f"sent 3 to {site.posts}\n")
    assert f"{site.dead_letters}:0:2 is passed over: a record is over its topic's size limit" in done.stderr
    assert [message.value() for message in site.broker.read(site.posts)] == [b"first", compressible, b"last"]


def test_nothing_is_sent_again_when_the_groups_offsets_have_expired(site, replay):
    assert replay([b"one", b"two"]).stdout == f"sent 2 to {site.posts}\n"
    admin, group = site.broker.admin(), f"{site.group}.replay.."
    admin.delete_consumer_groups([group])[group].result(30)
    assert replay([b"three"]).stdout == f"sent 1 to {site.posts}\n"
    site.broker.delete(site.dead_letters)
    site.broker.create(site.dead_letters, 1)
    assert replay([b"on a new topic"]).stdout == f"sent 1 to {site.posts}\n"
