import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "textsift"


def imports(*paths):
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    ("library", "place"),
    [("kafka", "kafka/"), ("prometheus_client", ("daemon/", "console/")), ("sqlalchemy", "console/")],
)
def test_a_library_stays_in_its_place(library, place):
    users = [path for path in PACKAGE.rglob("*.py") if any(name[0] == library for name in imports(path))]
    assert users and all(path.relative_to(PACKAGE).as_posix().startswith(place) for path in users)


def test_no_folder_has_more_than_a_dozen_modules():
    modules = [
        path for top in ("textsift", "harness", "benchmarks", "tests") for path in (ROOT / top).rglob("[!_]*.py")
    ]
    assert {folder: count for folder, count in Counter(path.parent for path in modules).items() if count > 12} == {}


def test_only_the_tables_know_the_kinds_of_model():
    asking = re.compile(r"""kind (==|!=|in) \(?["']|isinstance\([^,]+, [\w.]*(Spam|Labels|Topic)Model""")
    assert [path for path in PACKAGE.rglob("*.py") if asking.search(path.read_text(encoding="utf-8"))] == []


def test_benchmarks_do_not_import_the_tests():
    assert "tests" not in {name[0] for name in imports(*(ROOT / "benchmarks").rglob("*.py"))}
