"""The short form of benchmarks/faults/chaos.py."""

import pytest

from benchmarks.faults.chaos import FAULTS, Chaos, commit_early
from harness.cluster import ThreeBrokers
from tests.conftest import HAS_JAVA, need
from textsift.serving import inference, threads

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need(HAS_JAVA, "Apache Kafka, and so Java and Maven")
    with ThreeBrokers(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


CLEAN = {"records": 3006, "lost": 0, "repeated": 0, "wrong": 0, "out of order": 0, "model versions": 1}


def several_windows_at_once():
    """As a worker with several cores runs them, though tests have one thread and small windows."""
    threads.batches_at_once = lambda device, runtime: 3
    inference.LARGE_BATCH = 1000


@pytest.mark.timeout(600)
def test_nothing_is_lost_or_repeated_under_exactly_once(cluster, tmp_path):
    assert Chaos(cluster, tmp_path, "exactly_once", seed=1, patch=several_windows_at_once).run(3000, FAULTS) == CLEAN


def test_nothing_is_lost_under_at_least_once(cluster, tmp_path):
    found = Chaos(cluster, tmp_path, "at_least_once", seed=1).run(3000, ["kill -9", "cut connections", "broker kill"])
    assert found | {"repeated": 0} == CLEAN
    assert found["repeated"] < 1500  # a worker that never committed would repeat whole partitions


def test_the_checker_notices_a_commit_before_the_acknowledgement(cluster, tmp_path):
    assert Chaos(cluster, tmp_path, "at_least_once", seed=1, patch=commit_early).run(1000, ["kill -9"])["lost"] > 0
