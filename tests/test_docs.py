import re
import runpy
import shutil
from pathlib import Path

import pytest
import yaml

from benchmarks import tables
from textsift.config.loading import load_settings
from textsift.config.settings import Route
from textsift.decision.thresholds import DEFAULT_THRESHOLDS, Threshold

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_generated_parts_are_current(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "DOCS", shutil.copytree(ROOT / "docs", tmp_path / "docs"))
    runpy.run_path(str(ROOT / "scripts/write-reference"), run_name="__main__")
    fresh = [path.relative_to(tmp_path) for path in tables.DOCS.rglob("*.*")]
    assert [path for path in fresh if (ROOT / path).read_bytes() != (tmp_path / path).read_bytes()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_deployed_and_documented_configurations_are_valid(tmp_path):
    kubernetes = next(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))["data"]["textsift.toml"]
    shown = [
        block for page in PAGES for block in re.findall(r"(?s)```toml\n(.*?)```", page.read_text(encoding="utf-8"))
    ]
    for content in (kubernetes, (ROOT / "deploy/worker/textsift.toml").read_text(), *shown):
        (tmp_path / "c.toml").write_text(content)
        assert load_settings(tmp_path / "c.toml").routes


def test_the_compose_file_publishes_on_loopback_only():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_the_documented_defaults_are_the_defaults(tmp_path):
    first, *_, policy = re.findall(
        r"(?s)```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    )
    (tmp_path / "c.toml").write_text(first + policy)
    documented, default = load_settings(tmp_path / "c.toml"), load_settings(None)
    assert documented.model_dump(exclude={"policy", "routes"}) == default.model_dump(exclude={"policy", "routes"})
    assert tuple(Threshold(**rule) for rule in documented.thresholds) == DEFAULT_THRESHOLDS
    assert documented.routes == [Route(models=list(default.models))]
