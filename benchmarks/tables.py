"""Puts measured tables and lists into the docs, between `<!-- table: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def show(name: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Prints a table and returns it. This alone is for those that the docs sum up in a sentence."""
    table = "".join(f"| {' | '.join(map(cell, row))} |\n" for row in [headings, ["---"] * len(headings), *rows])
    print(f"{name}\n\n{table}", flush=True)
    return table


def publish(page: str, name: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints the table too."""
    _place(page, name, show(name, headings, rows))


def publish_list(page: str, name: str, items: Iterable[tuple[str, str]]) -> None:
    """For what would be a table of two columns: each item is a term, and what is said of it."""
    text = "".join(f"- {term}: {said}\n" for term, said in items)
    print(f"{name}\n\n{text}", flush=True)
    _place(page, name, text)


def _place(page: str, name: str, text: str) -> None:
    path = DOCS / page
    slot = rf"(?s)(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)"
    content, found = re.subn(slot, lambda match: match[1] + text + match[2], path.read_text(encoding="utf-8"))
    if not found:
        raise SystemExit(f"{path} has no place for the table {name}")
    path.write_text(content, encoding="utf-8")
