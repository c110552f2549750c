import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "textsift"
BELOW = {
    "cli": {"api", "daemon", "train", "models", "config"},
    "api": {"models", "config"},
    "daemon": {"models", "config"},
    "train": {"models"},
    "models": set(),
    "config": set(),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", BELOW)
def test_imports_point_down(layer):
    files = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    used = {name[1] for path in files for name in imports(path) if name[0] == "textsift"}
    assert files and used <= BELOW[layer] | {layer, "errors"}


@pytest.mark.parametrize(("library", "place"), [("kafka", "daemon/client/"), ("prometheus_client", "daemon/")])
def test_a_library_stays_in_its_place(library, place):
    users = [path for path in PACKAGE.rglob("*.py") if any(name[0] == library for name in imports(path))]
    assert users and all(path.relative_to(PACKAGE).as_posix().startswith(place) for path in users)
