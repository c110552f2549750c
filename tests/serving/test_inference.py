"""The queue in front of the models, a batch at a time."""

import itertools
import threading
from concurrent.futures import wait
from queue import SimpleQueue

import pytest

from textsift.errors import TextsiftError
from textsift.messages.dead_letters import Rejected
from textsift.models.engine import Engine, Request
from textsift.serving.inference import LARGE_BATCH, InferenceQueue, QueueFull


class Echo(Engine):
    def __init__(self):
        super().__init__({})
        self.batches = []

    def classify(self, requests):
        self.batches.append([request.text for request in requests])
        if "poison" in self.batches[-1]:
            raise ValueError
        return [request.text.upper() for request in requests]


def submit(queue, lane, engine, *texts):
    return queue.classify(lane, engine, [Request(text, []) for text in texts])


def test_lanes_take_turns_and_a_lanes_jobs_share_a_batch_as_far_as_they_fit():
    queue, engine = InferenceQueue(batch_size=70, capacity=999), Echo()
    for window in ("abc", "def"):
        submit(queue, "stream", engine, *window)
    calls = [submit(queue, "api", engine, text) for text in "wxyz"]
    for _ in range(4):
        queue.step()
    assert ["".join(batch) for batch in engine.batches] == ["abc", "wxy", "def", "z"]
    assert [call.result() for call in calls] == [["W"], ["X"], ["Y"], ["Z"]]


def test_jobs_for_different_models_never_share_a_batch():
    queue, old, new = InferenceQueue(999, 999), Echo(), Echo()
    for engine, text in ((old, "a"), (new, "b")):
        submit(queue, "api", engine, text)
    queue.step()
    assert (old.batches, new.batches) == ([["a"]], [])


def test_a_full_lane_refuses_and_the_others_do_not():
    queue, engine = InferenceQueue(50, 50), Echo()
    submit(queue, "api", engine, "x" * 500)
    with pytest.raises(QueueFull):
        submit(queue, "api", engine, "a")
    submit(queue, "stream", engine, "b")
    queue.step()
    submit(queue, "api", engine, "a")


def test_one_bad_text_fails_no_other_caller_and_a_cancelled_job_is_not_run():
    queue, engine = InferenceQueue(999, 999), Echo()
    good, bad, gone = (submit(queue, "api", engine, text) for text in ("a", "poison", "gone"))
    gone.cancel()
    queue.step()
    assert good.result() == ["A"] and isinstance(bad.result()[0], Rejected) and "gone" not in engine.batches[0]


def test_closing_finishes_what_waits_and_refuses_the_rest():
    with InferenceQueue(1, 999).running() as queue:
        futures = [submit(queue, "api", Echo(), text) for text in "abc"]
    assert [future.result(10) for future in futures] == [["A"], ["B"], ["C"]]
    with pytest.raises(TextsiftError, match="stopping"):
        submit(queue, "api", Echo(), "d")


def test_a_large_job_runs_a_batch_at_a_time_and_lets_others_pass():
    queue, engine = InferenceQueue(batch_size=70, capacity=140), Echo()
    large, small = submit(queue, "api", engine, *"abcdefg"), submit(queue, "api", engine, "x")
    submit(queue, "stream", engine, "s")
    while not large.done():
        queue.step()
    assert ["".join(batch) for batch in engine.batches] == ["abc", "s", "x", "def", "g"]
    assert (large.result(), small.result(), queue.load("api")) == (list("ABCDEFG"), ["X"], 0)


def test_cancelling_a_large_job_drops_the_rest_of_it():
    queue, engine = InferenceQueue(batch_size=70, capacity=140), Echo()
    large = submit(queue, "api", engine, *"abcdefg")
    queue.step()
    assert large.cancel()
    queue.step()
    assert (engine.batches, queue.load("api")) == ([list("abc")], 0)


def test_callers_that_come_straight_back_share_a_batch_and_another_lane_does_not_wait_for_them():
    queue, engine = InferenceQueue(999, 999, clock=itertools.count(step=1000).__next__), Echo()  # each batch is slow
    calls = [submit(queue, "api", engine, text) for text in "ab"]
    with queue.running():
        for texts in ("cd", "ef"):
            assert all(call.result(60) for call in calls)
            calls = []
            for text in texts:
                assert not wait(calls, 0.05).done
                calls.append(submit(queue, "api", engine, text))
        assert all(call.result(60) for call in calls)
        assert submit(queue, "stream", engine, "s").result(60) == ["S"]
    assert ["".join(batch) for batch in engine.batches] == ["ab", "cd", "ef", "s"]


class Held(Echo):
    """Each batch waits until the test lets its first text go."""

    def __init__(self):
        super().__init__()
        self.begun, self.gates = SimpleQueue(), {letter: threading.Event() for letter in "abcxy"}

    def classify(self, requests):
        self.begun.put("".join(request.text[0] for request in requests))
        assert self.gates[requests[0].text[0]].wait(60)
        return super().classify(requests)


def test_two_threads_run_large_batches_side_by_side_and_another_lane_gets_the_first_that_is_free():
    engine = Held()
    with InferenceQueue(4 * LARGE_BATCH, 99_999, threads=2).running() as queue:
        windows = [submit(queue, "stream", engine, letter * LARGE_BATCH) for letter in "abc"]
        assert {engine.begun.get(timeout=60) for _ in "ab"} == {"a", "b"}
        call = submit(queue, "api", engine, "x")
        for gate, following in ("bx", "xc"):
            engine.gates[gate].set()
            assert engine.begun.get(timeout=60) == following
        assert call.result(60) == ["X"] and not windows[0].done()
        for gate in "ac":
            engine.gates[gate].set()
        assert [window.result(60)[0][0] for window in windows] == ["A", "B", "C"]
    assert queue.load("stream") == 0


def test_small_jobs_wait_for_their_lanes_batch_though_a_thread_is_free():
    engine = Held()
    with InferenceQueue(999, 999, threads=2).running() as queue:
        submit(queue, "api", engine, "a")
        assert engine.begun.get(timeout=60) == "a"
        calls = [submit(queue, "api", engine, letter) for letter in "bc"]
        submit(queue, "stream", engine, "y")
        assert engine.begun.get(timeout=60) == "y"
        for gate in engine.gates.values():
            gate.set()
        assert (engine.begun.get(timeout=60), [call.result(60) for call in calls]) == ("bc", [["B"], ["C"]])
