"""Forgetting and expiry. The text and the author go, and the record of who decided what stays."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, exists, false, func, or_, select

from textsift.console.cases import queue, verdicts
from textsift.console.storage import tables
from textsift.console.storage.columns import as_name
from textsift.console.storage.database import Database
from textsift.console.storage.tables import appeals, cases, decisions, members, notes, outbox, posts, put, waves
from textsift.messages.markup import read_html
from textsift.models.labelled.marks import marks_of

_AT_ONCE = 500  # posts in one transaction, so that moderators do not wait
_MARKS = ("name", "author", "wording")  # the columns by which a post can be forgotten


def _digest(column: str, value: object) -> str:
    return hashlib.sha256(f"{column}:{value}".encode()).hexdigest()


def forget(
    database: Database, post: str | None = None, author: str | None = None, text: str | None = None
) -> Counter[str]:
    """Erases the posts with that id, that author or that text. Returns how many things of each kind went."""
    readings = {text, read_html(text).text} - {""} if text else ()  # it may be given with its markup
    wanted: list[tuple[str, object]] = [("wording", marks_of(reading).fingerprint) for reading in readings]
    wanted += [(column, as_name(value)) for column, value in (("name", post), ("author", author)) if value]
    with database.writing() as db:
        for column, value in wanted:
            put(db, tables.forgotten, {"digest": _digest(column, value), "at": database.clock()})
        early = db.execute(appeals.delete().where(appeals.c.name == (post or ""), appeals.c.post_id.is_(None))).rowcount
    matching = or_(false(), *(posts.c[column] == value for column, value in wanted))
    removed = sum(_erase(database, matching, "forgotten"), Counter[str]()) + Counter(appeals=early)
    database.drop_old_pages()
    return removed


def forgotten_since(db: Connection, oldest: float) -> Callable[[Mapping[str, Any], float], bool]:
    """A test of whether a row for `posts` was forgotten after the time at which it was posted."""
    times = {row.digest: row.at for row in db.execute(tables.forgotten.select().where(tables.forgotten.c.at >= oldest))}
    return lambda row, posted: bool(times) and any(times.get(_digest(c, row[c]), -1) >= posted for c in _MARKS)


def expire(database: Database, before: float) -> None:
    """Erases what was stored before that time."""
    erased = sum(_erase(database, (posts.c.stored < before) & posts.c.erased.is_(None), "expired"), Counter[str]())
    with database.writing() as db:
        db.execute(waves.delete().where(waves.c.seen < before))
        db.execute(tables.forgotten.delete().where(tables.forgotten.c.at < before))
        db.execute(appeals.delete().where(appeals.c.post_id.is_(None), appeals.c.at < before))
        late = appeals.c.note.is_not(None), appeals.c.at < before  # made when the post had expired
        db.execute(appeals.update().where(*late).values(note=None))
    if erased:
        database.drop_old_pages()


def _erase(database: Database, which: ColumnElement[bool], cause: str) -> Iterator[Counter[str]]:
    while True:
        with database.writing() as db:
            unerased = select(*posts.c["id", "verdict", "wave"]).where(which, posts.c.erased.is_distinct_from(cause))
            if not (found := db.execute(unerased.limit(_AT_ONCE)).all()):
                return
            removed = _erase_posts(db, found, cause)
        yield removed


def _erase_posts(db: Connection, found: Sequence[Any], cause: str) -> Counter[str]:
    ids, removed = [post.id for post in found], Counter(posts=len(found))
    # A record's key is often its author.
    personal = ("text", "links", "spans", "wording", "fingerprint", "author", "channel", "key")
    blank = dict.fromkeys(personal) | {"erased": cause}
    scrubbed = [{"post": post.id, "verdict": verdicts.without_quotes(post.verdict)} | blank for post in found]
    db.execute(posts.update().where(posts.c.id == bindparam("post")), scrubbed)
    for table, words in ((notes, notes.c.text), (appeals, appeals.c.note)):
        erasing = table.update().where(table.c.post_id.in_(ids), words.is_not(None)).values({words: None})
        removed[table.name] = db.execute(erasing).rowcount
    removed["unsent feedback"] = db.execute(outbox.delete().where(outbox.c.post_id.in_(ids))).rowcount
    db.execute(waves.update().where(waves.c.id.in_({post.wave for post in found} - {None})).values(indicator=None))

    touched = db.execute(select(cases.c.id, cases.c.state).join(members).where(members.c.post_id.in_(ids))).all()
    undecided = {case.id for case in touched if case.state == "waiting"}
    db.execute(members.delete().where(members.c.case_id.in_(undecided), members.c.post_id.in_(ids)))
    left = select(func.count()).where(members.c.case_id == cases.c.id).scalar_subquery()
    db.execute(cases.update().where(cases.c.id.in_(undecided)).values(size=left))
    queue.finish(db, db.scalars(select(cases.c.id).where(cases.c.id.in_(undecided), cases.c.size == 0)).all(), "closed")

    mentions = (exists().where(table.c.post_id == posts.c.id) for table in (members, decisions, notes, appeals))
    db.execute(posts.delete().where(posts.c.id.in_(ids), ~or_(*mentions)))
    return removed
