"""What the image and the Kubernetes manifest need on a cluster with GPUs. Nothing is built or applied."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import yaml

from textsift.config.settings import ConsoleSettings
from textsift.console.storage.database import parsed

ROOT = Path(__file__).parents[1]


def test_the_dashboard_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write-dashboard"))
    assert script["FILE"].read_text(encoding="utf-8") == script["render"](), "run scripts/write-dashboard"


def test_a_roll_out_needs_no_spare_gpu():
    # A new pod that starts beside the old one waits for ever for the GPU that the old one holds.
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text(encoding="utf-8"))
    (strategy,) = [document["spec"]["strategy"] for document in documents if document["kind"] == "Deployment"]
    assert strategy.get("type", "RollingUpdate") == "RollingUpdate"
    assert strategy["rollingUpdate"]["maxSurge"] == 0
    assert strategy["rollingUpdate"]["maxUnavailable"] >= 1


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", " ")
    last_stage = re.split(r"(?m)^FROM ", dockerfile)[-1]  # what an earlier stage sets is not in the image
    pairs = [pair for line in re.findall(r"(?m)^ENV (.*)", last_stage) for pair in shlex.split(line)]
    environment = dict(pair.split("=", 1) for pair in pairs)
    assert "/usr/local/nvidia/lib64" in environment["LD_LIBRARY_PATH"].split(":")


def test_the_apis_port_is_the_same_everywhere_and_has_keys_in_a_cluster():
    config, deployment, service = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text(encoding="utf-8"))
    api = tomllib.loads(re.sub(r"(?m)^# (\[|\w+ =)", r"\1", config["data"]["textsift.toml"]))["api"]
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert {"name": service["spec"]["ports"][0]["targetPort"], "containerPort": api["port"]} in container["ports"]
    assert str(Path(api["keys_file"]).parent) in [mount["mountPath"] for mount in container["volumeMounts"]]
    port = tomllib.loads((ROOT / "deploy/worker/textsift.toml").read_text(encoding="utf-8"))["api"]["port"]
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text(encoding="utf-8"))
    assert f"127.0.0.1:{port}:{port}" in compose["services"]["worker"]["ports"] and port == api["port"]


def test_the_image_can_log_in_to_msk_and_takes_a_reload_as_process_1():
    dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8")
    assert re.search(r"/src\[[\w,]*\bmsk\b", dockerfile) and 'ENTRYPOINT ["textsift"]' in dockerfile
    assert "sh -c 'kill -HUP 1'" in (ROOT / "deploy/worker/textsift.toml").read_text(encoding="utf-8")


def test_both_deployments_run_the_console_on_the_postgresql_beside_it():
    console, _, _, database = yaml.safe_load_all((ROOT / "deploy/kubernetes-console.yaml").read_text(encoding="utf-8"))
    (container,) = console["spec"]["template"]["spec"]["containers"]
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text(encoding="utf-8"))["services"]
    name, port = "TEXTSIFT_CONSOLE__DATABASE", ConsoleSettings().port
    assert parsed(next(v["value"] for v in container["env"] if v["name"] == name)).host == database["metadata"]["name"]
    assert services[parsed(services["console"]["environment"][name]).host]["image"].startswith("postgres:")
    assert container["ports"][0]["containerPort"] == port and services["console"]["ports"] == [
        f"127.0.0.1:{port}:{port}"
    ]
