"""Reloads, shadows, monitoring and the examples, against a working worker."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from itertools import groupby
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import torch

from harness.brokers import ROOT, free_port, until
from harness.consoles import Team
from harness.processes import textsift
from harness.toys import SMALL, examples
from harness.workers import Served
from tests.conftest import need
from textsift.console.cases import quality
from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.gpu import watch_gpu
from textsift.data.examples import Example
from textsift.train.training import TrainingConfig, train


@pytest.fixture(scope="module")
def contrary(tmp_path_factory, loader, encoder_folder):
    """A spam bundle that says the opposite."""
    rows = [Example(e.text, ("ham" if e.labels == ("spam",) else "spam",)) for e in examples("spam")]
    folder = tmp_path_factory.mktemp("contrary") / "b"
    train(TrainingConfig("spam", options=SMALL["spam"], encoder=str(encoder_folder)), rows, loader).save(folder, [])
    return folder


class Flow(threading.Thread):
    """Sends posts, and now and then a bad one and some feedback, for as long as it is open."""

    def __init__(self, site):
        super().__init__()
        self._site, self._done, self.sent = site, threading.Event(), 0

    def run(self):
        producer = self._site.broker.producer()
        for self.sent in range(1, 20_000):
            post = {"id": self.sent, "text": "the coach saw that goal" + " again" * (self.sent % 5)}
            producer.produce(self._site.posts, json.dumps(post))
            if self.sent % 20 == 0:
                producer.produce(self._site.posts, b"bad")
                producer.produce(self._site.feedback, json.dumps({"text": post["text"], "label": "sports"}))
            if self._done.wait(0.01):
                break
        producer.flush(30)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self.join()


def test_a_reload_under_load_loses_nothing_and_a_bad_bundle_changes_nothing(site, contrary, tmp_path, apache_kafka):
    site.broker.create(site.posts, 1)
    worker = site.process(
        policy=[], log={"format": "json"}, shadow={"spam": {"bundle": str(contrary), "share": 0.5}}
    ).ready()
    corrupt = shutil.copytree(contrary, tmp_path / "corrupt")
    (corrupt / "model.safetensors").write_bytes(b"cut")

    def reload(bundle, outcome):
        policy = [{"model": "spam", "review": 0.5}, {"model": "labels", "off": True}]
        worker.configure(worker.values | {"models": site.models | {"spam": str(bundle)}, "policy": policy})
        worker.process.send_signal(signal.SIGHUP)
        until(lambda: worker.metric("textsift_reloads_total", outcome=outcome))
        after = worker.metric("textsift_verdicts_total")
        until(lambda: worker.metric("textsift_verdicts_total") > after + 50)

    with Flow(site) as flow:
        reload(corrupt, "refused")
        compared = [worker.metric("textsift_shadow_comparisons_total", outcome=o) for o in ("agree", "disagree")]
        assert compared[0] == 0 < compared[1] < worker.metric("textsift_verdicts_total")
        reload(contrary, "done")
    site.caught_up()
    verdicts = site.broker.verdicts(site.verdicts)
    assert [verdict["id"] for verdict in verdicts] == list(range(1, flow.sent + 1))
    eras = [era for era, _ in groupby(verdicts, lambda v: (v["action"], v["results"]["spam"]["model"]))]
    assert [action for action, _ in eras] == ["allow", "review"] and eras[0][1] != eras[1][1]
    logged = [json.loads(line) for line in worker.last_words().splitlines()]
    assert [entry["level"] for entry in logged if "does not match its hash" in entry["message"]] == ["error"]
    (change,) = [entry["message"] for entry in logged if entry["message"].startswith("reloaded")]
    old, new = (f"policy {verdict['policy']}" for verdict in (verdicts[0], verdicts[-1]))
    assert change.endswith(f"[spam {eras[0][1]}; {old}], serving [spam {eras[1][1]}; spam/*: review from 0.5; {new}]")


def test_prometheus_takes_the_metrics_and_rules_and_answers_the_dashboard(site, contrary, tmp_path, apache_kafka):
    need(shutil.which("prometheus") and shutil.which("promtool"), "Prometheus")
    site.broker.create(site.posts)
    worker = site.thread(shadow={"spam": {"bundle": str(contrary)}}, api={"port": (api := free_port())}).ready()
    job = {
        "job_name": "textsift",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}],
    }
    team = Team(site, f"sqlite:///{tmp_path}/console.db")
    with team.database.writing() as db:
        measures = ("decided", "review judged", "allow judged")
        quality.count(db, [(quality.day_of(team.database.clock()), measure, quality.ANY, 1) for measure in measures])
    console = team.process().ready()
    other = job | {"job_name": "textsift-console", "static_configs": [{"targets": [f"127.0.0.1:{console.port}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job, other]}))
    served = Served(free_port())
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    prometheus = subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{served.port}"], cwd=tmp_path)

    def has_data(query):
        if "_api_" in query:
            urlopen(f"http://127.0.0.1:{api}/v1/classify", b'{"posts": [{"text": "goal"}]}', 30).close()
        query = query.replace("$job", "textsift").replace("$__rate_interval", "1m")
        status, body = served.get(f"/api/v1/query?{urlencode({'query': query})}")
        return status == 200 and any(series["value"][1] != "NaN" for series in json.loads(body)["data"]["result"])

    panels = json.loads((ROOT / "deploy/grafana/dashboards/textsift.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    try:
        with Flow(site):
            for query in queries:
                if torch.cuda.is_available() or "_gpu_" not in query:
                    until(lambda query=query: has_data(query), 60, query)
    finally:
        prometheus.kill()
        prometheus.wait()

    def promtool(*arguments, stdin=None):
        done = subprocess.run(["promtool", *arguments], cwd=ROOT / "deploy/prometheus", input=stdin, text=True)
        assert done.returncode == 0

    exposed = worker.get("/metrics")[1] + console.get("/metrics")[1]
    for server in (worker, console):
        promtool("check", "metrics", stdin=server.get("/metrics")[1])
    promtool("check", "config", "prometheus.yml")
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")
    used = re.findall(r"textsift_\w+", " ".join(queries) + (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert len(queries) > 25 and all(name in exposed for name in used)


def test_a_window_of_observations_lands_in_the_same_buckets_as_single_ones():
    values, (bulk, single) = [0.0, 0.5, 0.5, 0.51, 1.0], (metrics.SCORES.labels(name) for name in ("bulk", "single"))
    metrics.observe_all(bulk, values)
    for value in values:
        single.observe(value)
    assert [s.value for s in bulk.collect()[0].samples] == [s.value for s in single.collect()[0].samples]


def test_gpu_memory_is_reported_even_where_its_use_cannot_be(monkeypatch):
    stopping = threading.Event()
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: stopping.set() or 123)
    monkeypatch.setattr(torch.cuda, "utilization", lambda device: 1 / 0)
    watch_gpu(torch.device("cuda:7"), stopping, 0)
    assert metrics.GPU_MEMORY.labels("cuda:7").collect()[0].samples[0].value == 123


def test_the_examples_send_posts_and_act_on_verdicts(site, apache_kafka):
    site.broker.create(site.posts)
    site.thread().ready()

    def example(name, *arguments):
        command = [sys.executable, ROOT / "examples" / name, site.broker.bootstrap, "--count", "20", *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True).stdout

    example("producer.py", "--topic", site.posts, "--rate", "100")
    acted = [json.loads(line)["id"] for line in example("moderator.py", "--topic", site.verdicts).splitlines()]
    flagged = [verdict["id"] for verdict in site.broker.verdicts(site.verdicts, 20) if verdict["action"] != "allow"]
    assert flagged and sorted(acted) == sorted(flagged)


def test_check_names_every_fault_and_creates_nothing(site, tmp_path, apache_kafka):
    site.broker.create(site.state)
    config = site.config()
    done = textsift("check", "--config", config, "--model", "labels=nowhere")
    faults = [line.split(":")[0] for line in done.stdout.splitlines() if line.startswith("FIX")]
    assert faults == ["FIX  model labels", f"FIX  topic {site.posts}", f"FIX  topic {site.state}"]
    assert done.returncode == 2 and "set it to compact" in done.stdout and "ok   model spam" in done.stdout
    assert site.verdicts not in site.broker.admin().list_topics(timeout=10).topics


def test_inspect_describes_a_bundle(bundles, loader):
    described = textsift("inspect", bundles["topic"]).stdout
    assert all(part in described for part in (loader.open(bundles["topic"]).version, "food, sports, tech", "macro f1"))
