import gc
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

from harness import forks, toys
from harness.brokers import ApacheKafka, Broker
from harness.valkey import PROGRAM, Valkey
from harness.workers import Site
from textsift.decision.policy import Policy
from textsift.decision.thresholds import DEFAULT_THRESHOLDS
from textsift.kafka.embedded import CLIENT_OPTIONS, embedded_broker
from textsift.models.bundle import BundleLoader
from textsift.serving.loading import ModelSet
from textsift.serving.registry import ModelRegistry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# The tests' models are tiny, and their workers share the cores with a broker.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Most tests compare scores closely, and so take float32. Those of the starters take the default.
os.environ["TEXTSIFT_WORKER__RUNTIME"] = "torch"
# ONNX Runtime would report to its makers, and the tests talk only to their own servers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SHARED = pytest.StashKey()
HAS_JAVA = all(map(shutil.which, ("java", "mvn")))


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pytest_collection_modifyitems(items):
    """The longest go first, so that no process is left with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the tests have imported


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config, specs):
    """The processes of a parallel run are forks of one server, and share one broker and one folder of toy models."""
    forks.start_server("tests.support.preload")
    for spec in specs:
        spec.python = shlex.join([sys.executable, forks.__file__])
    folder = tempfile.TemporaryDirectory(prefix="textsift-tests-")
    config.add_cleanup(folder.cleanup)
    config.stash[SHARED] = {"folder": folder.name}
    if HAS_JAVA:
        kafka = ApacheKafka(Path(folder.name, "kafka")).start()
        config.add_cleanup(lambda: kafka.stop(crash=True))
        config.stash[SHARED]["bootstrap"] = kafka.bootstrap


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput.update(node.config.stash[SHARED])


@pytest.fixture(scope="session")
def shared(request, tmp_path_factory):
    return getattr(request.config, "workerinput", None) or {"folder": tmp_path_factory.mktemp("shared")}


def made_once(shared, name, make):
    folder = Path(shared["folder"], name)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def encoder_folder(shared):
    return made_once(shared, "encoder", toys.write_encoder)


@pytest.fixture(scope="session")
def bundles(shared, encoder_folder):
    folder = made_once(shared, "bundles", lambda folder: toys.write_bundles(folder, encoder_folder))
    return {kind: folder / kind for kind in toys.SMALL}


@pytest.fixture(scope="session")
def loader():
    return BundleLoader(torch.device("cpu"))


@pytest.fixture(scope="module")
def registry(bundles, loader):
    return ModelRegistry(
        ModelSet({name: loader.open(path) for name, path in bundles.items()}, Policy(DEFAULT_THRESHOLDS))
    )


@pytest.fixture(scope="session")
def broker(shared, tmp_path_factory):
    """Apache Kafka, or without Java the embedded broker."""
    if "bootstrap" in shared:
        kafka = Broker(shared["bootstrap"])
        kafka.real = True
        yield kafka
    elif HAS_JAVA or os.environ.get("CI"):
        kafka = ApacheKafka(tmp_path_factory.mktemp("kafka")).start()
        yield kafka
        kafka.stop(crash=True)
    else:
        with embedded_broker() as bootstrap:
            yield Broker(bootstrap, CLIENT_OPTIONS)


@pytest.fixture
def apache_kafka():
    """For the tests that the embedded broker cannot serve."""
    need(HAS_JAVA, "Apache Kafka, and so Java and Maven")


@pytest.fixture(scope="session")
def valkey():
    need(PROGRAM, "valkey-server or redis-server")
    server = Valkey().start()
    yield server
    server.stop()


@pytest.fixture
def site(broker, bundles, tmp_path):
    site = Site(broker, bundles, tmp_path)
    if not broker.real:
        for topic in (site.verdicts, site.dead_letters, site.feedback, site.state, site.waves):
            broker.create(topic)
    yield site
    site.close()
