"""The decisions that hold, as labelled rows for `textsift train` and `textsift policy`."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, select

from textsift.console.cases import teaching
from textsift.console.refusals import Missing
from textsift.console.storage.database import Database
from textsift.console.storage.tables import acts, decisions, posts, users
from textsift.decision.review import Reviewed
from textsift.messages.json_text import to_json

_PAGE = 500
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def exported(database: Database, format: str, model: str | None) -> Iterator[bytes]:
    """The lines of a `csv` or `jsonl` file. With a `model`, the rows have its labels alone."""
    with database.reading() as db:
        models = teaching.learning(db)
    if model and model not in models:
        raise Missing(f"No model named {model} learns here. There are: {', '.join(models) or 'none'}.")
    rows = _rows(database, models, model)
    if format == "jsonl":
        return (to_json(row) + b"\n" for row in rows)
    labels = "label" if model and not models[model].many else "labels"
    return _table(["id", "text", labels, "action", "queue", "moderator", "at"], rows)


def _holding(database: Database) -> Iterator[Row[Any]]:
    """In pages, so that a slow download holds no connection. Nobody read a wave's posts one by one, so they are out."""
    query = (
        select(*decisions.c["id", "act_id", "action", "queue"], *posts.c["identity", "text"], *acts.c["labels", "at"])
        .add_columns(users.c.name)
        .select_from(decisions.join(posts).join(acts).join(users))
        .where(posts.c.decision_id == decisions.c.id, posts.c.text.is_not(None), decisions.c.queue != "wave")
        .order_by(decisions.c.id)
    )
    after = 0
    while True:
        with database.reading() as db:
            page = db.execute(query.where(decisions.c.id > after).limit(_PAGE)).all()
        if not page:
            return
        yield from page
        after = page[-1].id


def _rows(database: Database, models: dict[str, Reviewed], model: str | None) -> Iterator[dict[str, Any]]:
    """Exact repeats give one row. A post that was blocked with no label gives none, as it would pass for harmless."""
    others = {label for name, other in models.items() if name != model for label in other.labels}
    last_act = None
    for row in _holding(database):
        repeat, last_act = row.act_id == last_act, row.act_id
        if repeat or (row.action == "block" and not row.labels) or not row.text.strip():
            continue
        labels: dict[str, Any] = {"labels": row.labels}
        if model and models[model].many:
            labels = {"labels": [label for label in row.labels if label in models[model].labels or label not in others]}
        elif model:
            labels = {"label": next((label for label in row.labels if label in models[model].labels), "ham")}
        at = datetime.fromtimestamp(row.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        about = {"action": row.action, "queue": row.queue, "moderator": row.name, "at": at}
        yield {"id": row.identity["id"], "text": row.text} | labels | about


def _cell(value: Any) -> str:
    """A spreadsheet would run a cell that begins like a formula, unless an apostrophe comes first.

    >>> _cell("=1+1"), _cell(["hate", "spam"])
    ("'=1+1", '["hate","spam"]')
    """
    text = to_json(value).decode() if isinstance(value, list) else str(value).replace("\0", "")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\r")) else text


def _table(headings: list[str], rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    def line(cells: Iterable[Any]) -> bytes:
        csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(map(_cell, cells))
        return buffer.getvalue().encode(errors="replace")

    yield "\ufeff".encode() + line(headings)  # without the mark, Excel misreads Chinese
    yield from (line(row[name] for name in headings) for row in rows)
