import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from harness.brokers import until

MODELS = {"labels": Path(__file__).parents[1] / "fixtures/bundles-1/paper-labels"}  # with no encoder, so quick to load

pytestmark = [
    pytest.mark.usefixtures("apache_kafka"),
    pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc"),
]


def children(pid):
    pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(child) for child in pids if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()}


def forking():
    """Spares each worker the import of torch, where the test is not about how it starts."""
    context = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda _: context


def test_workers_are_restarted_and_shown_as_one(site):
    site.models = {name: str(folder) for name, folder in MODELS.items()}
    site.broker.create(site.posts, 1)
    worker = site.process(["--workers", "2"], fresh=True, kafka={"instance_id": "host"}).ready()
    assert "2 workers for 1 input partitions" in worker.last_words()
    site.broker.send(site.posts, [{"text": "goal"}] * 30)
    site.caught_up()
    values, first = worker.values, children(worker.process.pid)
    worker.configure(values | {"kafka": values["kafka"] | {"group": "another"}})  # which the successors must not read
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    until(lambda: worker.get("/readyz")[0] == 503)
    site.broker.send(site.posts, [{"text": "goal"}] * 12)
    site.caught_up()
    second = children(worker.ready().process.pid)
    assert len(first) == len(second) == 2 and not first & second
    assert worker.metric("textsift_verdicts_total") == 42  # the dead workers' counts stay
    worker.configure(values)
    worker.process.send_signal(signal.SIGHUP)
    until(lambda: worker.metric("textsift_reloads_total", outcome="done") == 2)
    assert worker.stop() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in second)


def test_a_mistake_in_a_worker_ends_them_all(site):
    worker = site.process(["--workers", "2", "--model", "spam=nowhere"], patch=forking)
    assert worker.process.wait(60) == 2
    assert "nowhere is not a bundle" in worker.last_words() and "Traceback" not in worker.last_words()


def test_a_halt_is_not_restarted(site):
    site.models = {name: str(folder) for name, folder in MODELS.items()}
    site.broker.create(site.posts, 1)
    site.broker.send(site.posts, [b"bad"] * 300)
    worker = site.process(["--workers", "2"], patch=forking, route={"halt_above": 0.9})
    assert worker.process.wait(120) == 1
    assert "halting" in worker.last_words() and "starting it again" not in worker.last_words()
