"""What the wrapper adds to kafka-python."""

import struct
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from harness.brokers import until
from textsift.config.settings import KafkaSettings
from textsift.errors import Halt
from textsift.kafka import Cluster, Consumer, Producer, Unavailable, unpacking
from textsift.kafka.cluster import TopicPlan
from textsift.kafka.login import oauth
from textsift.messages.records import Outgoing, Partition


@pytest.fixture
def consumer(site, apache_kafka):
    consumer = Consumer(Cluster(KafkaSettings(**site.values()["kafka"])))
    yield consumer
    consumer.close()


def batch(offset, values, control=False):
    builder = DefaultRecordBatchBuilder(2, 0, True, 7, 0, 0, 1000)
    for delta, value in enumerate(values):
        builder.append(delta, 0, None, value, [])
    content = builder.build()
    struct.pack_into(">q", content, 0, offset)
    content[22] |= 0x20 * control
    return bytes(content)


def test_a_control_batch_that_compaction_emptied_is_passed_over():
    records = MemoryRecords(batch(0, [], control=True) + batch(1, [b"after"]))
    part = Fetcher.PartitionRecords(0, Partition("t", 0), records, check_crcs=False, isolation_level=1)
    assert [record.value for record in part.take()] == [b"after"]


def test_a_windows_records_go_in_order_to_the_partitions_that_javas_client_would_choose(site, apache_kafka):
    records = [(b"key %d" % (i % 9), b"%d" % i + b"x" * 900 * (i % 5), [("n", b"%d" % i)]) for i in range(200)]
    for topic in (site.posts, site.verdicts):
        site.broker.create(topic, 3)
    site.broker.send(site.posts, [{"key": k, "value": v, "headers": h} for k, v, h in records], partitioner="murmur2")
    producer = Producer(Cluster(KafkaSettings(**site.values()["kafka"])))
    producer.write([Outgoing(site.verdicts, *record) for record in records])
    producer.close()
    theirs, ours = (
        {(m.partition(), m.offset()): (m.key(), m.value(), m.headers()) for m in site.broker.read(topic, 200)}
        for topic in (site.posts, site.verdicts)
    )
    assert ours == theirs and len(ours) == 200


def test_a_partition_with_no_leader_is_named(site, consumer, monkeypatch):
    site.broker.create(site.posts, 2)
    partitions, metadata = consumer.partitions(site.posts), consumer._consumer._cluster
    leader = metadata.leader_for_partition
    monkeypatch.setattr(metadata, "leader_for_partition", lambda p: -1 if p.partition else leader(p))
    with pytest.raises(Unavailable, match=f"{site.posts}:1 has no leader"):
        consumer.bounds(partitions)


@pytest.mark.parametrize("codec", ["zstd", "gzip"])
def test_a_poll_unpacks_no_more_than_it_has_room_for(site, consumer, codec):
    site.broker.create(site.posts, 2)
    values = [b"%03d" % i + b"a" * 99_997 for i in range(60)]
    site.broker.send(site.posts, values, compression_type=codec, linger_ms=200)
    consumer.assign(dict.fromkeys(consumer.partitions(site.posts), 0))
    polls = []
    until(lambda: polls.append(consumer.poll(0.1, room=250_000)) or sum(map(len, polls)) >= 60)
    assert max(map(len, polls)) == 3
    assert sorted(record.value for records in polls for record in records) == values


@pytest.mark.parametrize("codec", [1, 2, 3, 4], ids=["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_is_unpacked_a_record_at_a_time_and_a_huge_record_is_cut_short(codec, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGEST_RECORD", 400_000)
    values = [b"%03d" % i + b"a" * (5_000_000 if i == 20 else 100_000) for i in range(40)]
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, 0, b"key", value, [("name", b"header")])
    packed, records = MemoryRecords(bytes(builder.build())).next_batch(), []
    for record in packed:
        records.append(record)
        assert len(packed._buffer) < 700_000
    huge = records.pop(20)
    assert (huge.offset, len(huge.value), huge.headers) == (20, 200_000, []) and values.pop(20)[:999] in huge.value
    assert [(r.key, r.value, r.headers) for r in records] == [(b"key", v, [("name", b"header")]) for v in values]


def test_a_topic_is_made_without_the_settings_that_a_cluster_refuses(site, apache_kafka, caplog):
    cluster, refused = Cluster(KafkaSettings(**site.values()["kafka"])), {"segment.bytes": "1"}
    cluster.ensure_topics({site.state: TopicPlan(1, {"cleanup.policy": "compact"}, refused)})
    assert cluster.topic_setting([site.state], "cleanup.policy") == {site.state: "compact"}
    assert "with segment.bytes=1; asking again" in caplog.text
    with pytest.raises(Halt, match=f"refused to create the topic {site.feedback} with segment.bytes=1; create it"):
        cluster.ensure_topics({site.feedback: TopicPlan(1, refused)})


def test_a_long_request_timeout_still_starts(site, apache_kafka):
    Consumer(Cluster(KafkaSettings(**site.values(options={"request_timeout_ms": 305_000})["kafka"]))).close()


def test_a_token_that_is_still_good_outlasts_a_failed_renewal(monkeypatch):
    tokens, now = oauth.ClientCredentials({}), [0]
    monkeypatch.setattr(oauth, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(tokens, "_fetch", Mock(side_effect=[("first", 100), oauth.TokenError(), oauth.TokenError()]))
    for now[0] in (0, 90):
        assert tokens.token() == "first"
    now[0] = 100
    with pytest.raises(oauth.TokenError):
        tokens.token()
