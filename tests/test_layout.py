import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "textsift"
EVERYWHERE = {"errors", "cores", "terminal"}
BELOW = {
    "cli": set("api admin daemon evaluation serving state train data kafka decision messages models config".split()),
    "evaluation": {"api", "judge", "train", "data", "decision", "messages", "models", "config"},
    "admin": {"daemon", "judge", "serving", "state", "kafka", "decision", "messages", "models", "config"},
    "api": {"judge", "serving", "decision", "messages", "models", "config"},
    "daemon": {"judge", "serving", "state", "kafka", "decision", "messages", "models", "config"},
    "judge": {"serving", "decision", "messages", "models", "config"},
    "serving": {"decision", "messages", "models", "config"},
    "state": {"kafka", "messages", "models", "config"},
    "train": {"data", "messages", "models"},
    "data": {"messages"},
    "kafka": {"messages", "config"},
    "context": {"decision", "messages", "models", "config"},
    "decision": {"messages", "models", "config"},
    "messages": {"models", "config"},
    "models": set(),
    "config": set(),
}
DAEMON_BELOW = {
    "monitoring": set(),
    "pipeline": {"monitoring"},
    "learning": {"monitoring"},
    "web": {"monitoring"},
    "process": {"monitoring", "service", "topics", "web"},
}


def imports(*paths):
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def folders(parent):
    return {path.parent.name for path in parent.glob("*/__init__.py")}


@pytest.mark.parametrize("layer", sorted(folders(PACKAGE) | {"api"}))
def test_imports_point_down(layer):
    files = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    assert {name[1] for name in imports(*files) if name[0] == "textsift"} <= BELOW[layer] | EVERYWHERE | {layer}


@pytest.mark.parametrize("part", sorted(folders(PACKAGE / "daemon")))
def test_the_daemons_parts_do_not_reach_into_each_other(part):
    used = {name[2] for name in imports(*PACKAGE.glob(f"daemon/{part}/*.py")) if name[:2] == ["textsift", "daemon"]}
    assert used <= DAEMON_BELOW[part] | {part}


@pytest.mark.parametrize(("library", "place"), [("kafka", "kafka/"), ("prometheus_client", "daemon/")])
def test_a_library_stays_in_its_place(library, place):
    users = [path for path in PACKAGE.rglob("*.py") if any(name[0] == library for name in imports(path))]
    assert users and all(path.relative_to(PACKAGE).as_posix().startswith(place) for path in users)


def test_no_folder_has_more_than_a_dozen_modules():
    modules = [path for top in ("textsift", "benchmarks", "tests") for path in (ROOT / top).rglob("[!_]*.py")]
    assert {folder: count for folder, count in Counter(path.parent for path in modules).items() if count > 12} == {}


def test_only_the_tables_know_the_kinds_of_model():
    asking = re.compile(r"""kind (==|!=|in) \(?["']|isinstance\([^,]+, [\w.]*(Spam|Labels|Topic)Model""")
    assert [path for path in PACKAGE.rglob("*.py") if asking.search(path.read_text(encoding="utf-8"))] == []


def test_benchmarks_do_not_import_the_tests():
    assert "tests" not in {name[0] for name in imports(*(ROOT / "benchmarks").rglob("*.py"))}
