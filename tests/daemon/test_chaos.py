"""The short form of tests/support/chaos.py."""

import pytest

from tests.support.chaos import FAULTS, Chaos

pytestmark = pytest.mark.usefixtures("apache_kafka")


@pytest.mark.parametrize(
    ("delivery", "faults"), [("exactly_once", FAULTS), ("at_least_once", ["kill -9", "broker restart"])]
)
def test_nothing_is_lost(broker, tmp_path, delivery, faults):
    found = Chaos(broker, tmp_path, delivery, seed=1).run(3000, faults)
    repeated = 0 if delivery == "exactly_once" else found["repeated"]
    assert found == {"records": 3000, "lost": 0, "repeated": repeated, "wrong": 0, "out of order": 0}


def test_the_checker_notices_a_commit_before_the_acknowledgement(broker, tmp_path):
    assert Chaos(broker, tmp_path, "at_least_once", seed=1, hasty=True).run(1000, ["kill -9"])["lost"] > 0
