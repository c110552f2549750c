"""Who decided what, and why: reading the record."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, exists, func, select

from textsift.console.cases import queue
from textsift.console.refusals import Missing
from textsift.console.storage.tables import acts, appeals, decisions, notes, posts, users

_SHOWN = posts.c["name", "author", "text", "verdict", "erased"]


class Event(NamedTuple):
    at: float
    type: str  # decision, note or appeal
    row: Row[Any]


def _decisions() -> Select[Any]:
    later = acts.alias()
    return select(
        *decisions.c["id", "post_id", "case_id", "act_id", "action", "was", "queue"],
        *acts.c["at", "labels", "undoes", "user_id", "wave"],
        decisions.c.name.label("decision"),
        users.c.name.label("moderator"),
        exists().where(later.c.undoes == acts.c.id).label("taken_back"),
        (posts.c.decision_id == decisions.c.id).label("holds"),
        *_SHOWN,
    ).select_from(decisions.join(posts).join(acts).join(users))


def search(
    db: Connection, most: int, post: str = "", author: str = "", moderator: str = "", before: int | None = None
) -> list[Row[Any]]:
    """Decisions, newest first. `before` is the last of the previous page."""
    wanted = ((posts.c.name, post), (posts.c.author, author), (users.c.name, moderator))
    query = _decisions().where(*(column == value for column, value in wanted if value))
    if before:
        act_id = db.scalar(select(decisions.c.act_id).where(decisions.c.id == before)) or 0
        query = query.where(acts.c.id <= act_id, (acts.c.id < act_id) | (decisions.c.id < before))
    return list(db.execute(query.order_by(acts.c.id.desc(), decisions.c.id.desc()).limit(most)))


def stored_posts(db: Connection, most: int, post: str = "", author: str = "") -> list[Row[Any]]:
    """Decided or not, newest first. Each has the `labels` and the `moderator` of the decision that holds."""
    waits = queue.post_waits().label("waits")
    query = (
        select(*posts.c["id", "action", "at"], *_SHOWN, waits, acts.c.labels, users.c.name.label("moderator"))
        .outerjoin(decisions, decisions.c.id == posts.c.decision_id)
        .outerjoin(acts, acts.c.id == decisions.c.act_id)
        .outerjoin(users, users.c.id == acts.c.user_id)
        .where(*(column == value for column, value in ((posts.c.name, post), (posts.c.author, author)) if value))
    )
    return list(db.execute(query.order_by(posts.c.id.desc()).limit(most)))


def undoable(db: Connection, act_id: int | None, user_id: int) -> Row[Any] | None:
    """That user's act, with the number of its `posts`, unless it has been taken back."""
    later, size = acts.alias(), select(func.count()).where(decisions.c.act_id == acts.c.id).scalar_subquery()
    own = acts.c.id == act_id, acts.c.user_id == user_id, acts.c.action.is_not(None)
    query = select(acts, size.label("posts")).where(*own, ~exists().where(later.c.undoes == acts.c.id))
    return db.execute(query).first() if act_id else None


def find_post(db: Connection, id: int) -> Row[Any]:
    if not (post := db.execute(posts.select().where(posts.c.id == id)).first()):
        raise Missing("There is no such post, or it has been erased.")
    return post


def events(db: Connection, post_id: int) -> list[Event]:
    """All that has happened to a post, oldest first."""
    sources = {
        "decision": _decisions().where(decisions.c.post_id == post_id).order_by(decisions.c.id),
        "note": select(notes, users.c.name.label("moderator")).join(users).where(notes.c.post_id == post_id),
        "appeal": appeals.select().where(appeals.c.post_id == post_id),
    }
    found = [Event(row.at, kind, row) for kind, query in sources.items() for row in db.execute(query)]
    return sorted(found, key=lambda event: event.at)
