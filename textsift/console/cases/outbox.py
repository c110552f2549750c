"""Records that are yet to reach Kafka. Each is written in its decision's transaction."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, select

from textsift.console.storage.tables import outbox
from textsift.messages.json_text import to_json

Kind = Literal["decision", "feedback", "undo"]


def entry(
    kind: Kind, message: Mapping[str, Any], key: bytes | None = None, quoting: int | None = None
) -> dict[str, Any]:
    """A row. `quoting` is the post whose text it holds, and with which it is erased."""
    return {"kind": kind, "key": key, "value": to_json(message), "post_id": quoting, "due": 0}


def due(db: Connection, kind: Kind, now: float, most: int) -> list[Row[Any]]:
    """In the order in which they were written."""
    query = outbox.select().where(outbox.c.kind == kind, outbox.c.due <= now)
    return list(db.execute(query.order_by(outbox.c.id).limit(most)))


def has_before(db: Connection, kind: Kind, row: Row[Any]) -> bool:
    """Whether one of that kind, and older than the row, is still to be sent and not put off."""
    earlier = outbox.c.kind == kind, outbox.c.id < row.id, outbox.c.due == 0
    return db.scalar(select(outbox.c.id).where(*earlier).limit(1)) is not None


def sent(db: Connection, rows: Sequence[Row[Any]]) -> None:
    db.execute(outbox.delete().where(outbox.c.id.in_([row.id for row in rows])))


def postpone(db: Connection, row: Row[Any], until: float) -> None:
    db.execute(outbox.update().where(outbox.c.id == row.id).values(due=until))


def size(db: Connection) -> int:
    return db.execute(select(func.count()).select_from(outbox)).scalar_one()
