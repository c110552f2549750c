"""The worker's loop, a turn at a time, with a fake clock and no broker."""

import json
import threading
from unittest.mock import Mock

import pytest

from harness.brokers import until
from textsift.config.settings import Route
from textsift.daemon.monitoring.health import Health
from textsift.daemon.pipeline.processor import WindowProcessor
from textsift.daemon.pipeline.worker import STOP_SECONDS, Worker
from textsift.kafka import Unavailable
from textsift.messages.dead_letters import TryLater
from textsift.messages.formats.plain import decode_json
from textsift.messages.records import Partition, Record
from textsift.serving.inference import InferenceQueue

A, B = Partition("posts", 0), Partition("posts", 1)


class Group:
    """A consumer whose partitions each hold `size` posts, and whose group the test rebalances."""

    connected, missed, resets = True, 0, ()

    def __init__(self, size):
        self.size, self.position, self.committed = size, {}, {}
        self.rejoining, self.target, self.closed = True, {A, B}, False
        self._changes, self._generation, self._paused = [], 0, set()

    def rejoin(self, seconds):
        self._changes += [("revoked", sorted(self.position.keys() - self.target))]
        self.position = {p: self.position.get(p, self.committed.get(p, 0)) for p in sorted(self.target)}
        self.rejoining, self._generation = False, self._generation + 1

    def has_only_a_part(self):
        return False

    def changes(self):
        changes, self._changes = self._changes, []
        return changes

    def poll(self, seconds, room=0):
        places = [
            (p, n) for p, first in self.position.items() for n in range(first, self.size) if p not in self._paused
        ]
        self.position |= {partition: offset + 1 for partition, offset in places}
        return [Record(partition, offset, None, b'{"text": "goal"}') for partition, offset in places]

    def generation(self):
        return self._generation

    def hold(self, paused, also=()):
        self._paused = set(self.position if paused else also)

    def seek(self, partition, offset):
        self.position[partition] = offset

    def positions(self):
        return {partition: (position, self.size) for partition, position in self.position.items()}

    def commit(self, offsets, seconds):
        self.committed |= offsets

    def rewind(self):
        self.position = {partition: self.committed.get(partition, 0) for partition in self.position}

    def missing_topics(self, refresh):
        return []

    def close(self):
        self.closed = True


class Output:
    transactional = False

    def __init__(self):
        self.ids, self.failures, self.recover, self.close = [], [], Mock(), Mock()

    def publish(self, messages, offsets, generation):
        if self.failures:
            raise self.failures.pop()
        self.ids += [json.loads(message.value)["id"] for message in messages]


class Rig:
    def __init__(self, registry, queue, decode=decode_json, window=1000):
        self.now, self.tick, self.group, self.output = 0.0, 0.0, Group(2), Output()
        self.health = Health(60, self.clock)
        processor = WindowProcessor(
            registry, queue, [Route()], "dead", {"verdicts": 9999, "dead": 9999}, {"json": decode}
        )
        self.worker = Worker(self.group, processor, self.output, Mock(), self.health, window, 99_999, self.clock)
        self.step("read", "read")  # it joins, and fetches

    def clock(self):
        self.now += self.tick
        return self.now

    def step(self, *turns):
        for turn in turns:
            self.now += 1
            getattr(self.worker, turn)()


@pytest.fixture
def rig(registry):
    with InferenceQueue(9999, 9999).running() as queue:
        yield Rig(registry, queue)


EVERY_ID = ["posts:0:0", "posts:0:1", "posts:1:0", "posts:1:1"]


def test_an_offset_is_committed_only_after_its_verdict_is_acknowledged(rig):
    rig.step("process", "read")
    assert rig.group.committed == {}
    rig.step("publish", "read")
    assert (rig.output.ids, rig.group.committed) == (EVERY_ID, {A: 2, B: 2})


def test_a_revoked_partitions_work_is_neither_written_nor_committed(rig):
    rig.step("process")
    rig.group.rejoining, rig.group.target = True, {A}
    rig.step("read", "publish", "read")
    assert (rig.output.ids, rig.group.committed) == (EVERY_ID[:2], {A: 2})


def test_what_is_acknowledged_is_committed_before_a_partition_goes(rig):
    rig.step("process", "publish")
    rig.now, rig.group.rejoining, rig.group.target = 0, True, {A}  # before the next commit is due
    rig.worker._commit_due = 99
    rig.step("read")
    assert rig.group.committed == {A: 2, B: 2}


def test_after_a_failed_write_the_input_is_read_again(rig):
    rig.output.failures = [Unavailable("cannot write")]
    rig.step("process", "publish", "read")
    assert (rig.output.ids, rig.group.committed, rig.output.recover.call_count) == ([], {}, 1)
    rig.step("read", "process", "publish", "read")
    assert (rig.output.ids, rig.group.committed) == (EVERY_ID, {A: 2, B: 2})


def test_writes_that_keep_failing_fail_both_probes_in_time(rig):
    rig.output.failures = [Unavailable("cannot write")] * 2
    rig.step("process", "publish", "read", "read", "process", "publish", "read", "read")
    assert (rig.health.why_unready(), rig.health.why_unhealthy()) == ("cannot write", None)
    rig.now += 61
    assert "none was done" in rig.health.why_unhealthy()


def test_a_shutdown_finishes_the_open_window_and_takes_no_new_one(rig):
    rig.step("process")
    rig.group.size = 3
    rig.step("read")
    rig.health.stopping.set()
    rig.step("process", "publish", "drain")
    assert (rig.output.ids, rig.group.committed) == (EVERY_ID, {A: 2, B: 2})


def test_a_shutdown_gives_up_on_a_window_that_is_never_written(rig):
    rig.step("process")
    rig.health.stopping.set()
    started, rig.tick = rig.now, 0.5
    rig.step("drain")
    assert rig.group.committed == {} and STOP_SECONDS <= rig.now - started < 10


def test_an_unexpected_error_in_the_read_thread_is_told_by_type_and_place(rig):
    rig.group.poll = Mock(side_effect=ValueError("a post's text"))
    rig.worker.run()
    assert str(rig.health.failure).startswith("the read thread died: ValueError in ") and rig.group.closed
    assert "text" not in str(rig.health.failure)


@pytest.mark.parametrize(("capacity", "begun"), [(9999, 3), (1, 1)])
def test_a_backlogs_next_windows_are_begun_if_there_is_room_and_a_shutdown_finishes_them(registry, capacity, begun):
    queue, read = InferenceQueue(9999, capacity, threads=2), []
    rig = Rig(registry, queue, lambda record: read.append(record) or decode_json(record), window=4)
    turn = threading.Thread(target=rig.step, args=["process"])
    turn.start()
    until(lambda: len(read) == begun and queue.load("stream"))
    rig.health.stopping.set()
    with queue.running():
        turn.join(60)
        rig.step("process", "process", "publish", "drain")
    assert (rig.output.ids, sum(rig.group.committed.values())) == (EVERY_ID[:begun], begun)


def test_a_record_that_cannot_be_read_yet_pauses_its_own_partition_alone(registry):
    ready = threading.Event()

    def decode(record):
        if (record.partition, record.offset) == (A, 1) and not ready.is_set():
            raise TryLater(ready, lambda: "the registry is away")
        return decode_json(record)

    with InferenceQueue(9999, 9999).running() as queue:
        rig = Rig(registry, queue, decode)
        rig.group.size = 3
        rig.step("read", "process", "publish", "read")
        rig.group.size, rig.now = 4, rig.now + 1000
        rig.step("read", "process", "publish", "read")
        assert rig.output.ids == ["posts:0:0", "posts:1:0", "posts:1:1", "posts:1:2", "posts:1:3"]
        assert rig.group.committed == {A: 1, B: 4}
        assert (rig.health.why_unhealthy(), rig.health.why_unready()) == (None, "the registry is away")
        ready.set()
        rig.step("read", "process", "publish", "read")
        assert rig.output.ids[5:] == ["posts:0:1", "posts:0:2", "posts:0:3"]
        assert (rig.group.committed, rig.health.why_unready()) == ({A: 4, B: 4}, None)
