"""The order in which the encoder's threads take their callers' batches."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from harness.brokers import until
from textsift.models.encoder.onnx.pool import Pool, one_piece_of_work, pool_of


def test_older_work_overtakes_and_a_lone_job_waits_for_nobody():
    pool, order, gates = Pool(2), [], [threading.Event(), threading.Event()]
    taken, begun, go_on = threading.Barrier(3), threading.Event(), threading.Event()

    def hold(gate):
        taken.wait(30)
        gate.wait(30)

    def older():
        with one_piece_of_work():
            begun.set()
            go_on.wait(30)
            pool.run([partial(order.append, "older")] * 2)

    with ThreadPoolExecutor(3) as callers:
        callers.submit(pool.run, [partial(hold, gate) for gate in gates])
        taken.wait(30)
        callers.submit(older)
        begun.wait(30)
        assert pool.sharers == 2
        callers.submit(pool.run, [partial(order.append, "younger")] * 2)
        until(lambda: pool._waiting.qsize() == 2)
        go_on.set()
        until(lambda: pool._waiting.qsize() == 4)
        assert pool.sharers == 1 and pool.run([lambda: "at once"]) == ["at once"]
        gates[0].set()
        until(lambda: len(order) == 4)
        gates[1].set()
    assert order == ["older", "older", "younger", "younger"]


def test_an_error_reaches_its_caller_and_the_threads_go_on():
    def exhausted():
        raise MemoryError

    with pytest.raises(MemoryError):
        pool_of(2).run([exhausted] * 3)
    assert pool_of(2).run([lambda: 1, lambda: 2, lambda: 3]) == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_threads_of_its_own():
    def work():
        assert pool_of(2).run([lambda: 1, lambda: 2]) == [1, 2]

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
