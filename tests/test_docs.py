import re
import runpy
import shutil
from pathlib import Path

import pytest

from benchmarks import tables
from textsift.config.loading import load_settings
from textsift.config.settings import Route
from textsift.models.policy import DEFAULT_POLICY, Rule

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


def test_the_documented_defaults_are_the_defaults(tmp_path):
    example = re.search(r"(?s)```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(encoding="utf-8"))[1]
    (tmp_path / "c.toml").write_text(example)
    documented, default = load_settings(tmp_path / "c.toml"), load_settings(None)
    assert documented.model_dump(exclude={"policy", "routes"}) == default.model_dump(exclude={"policy", "routes"})
    assert tuple(Rule(**rule) for rule in documented.rules) == DEFAULT_POLICY
    assert documented.routes == [Route(models=list(default.models))]
