"""Storing what comes from Kafka: posts, for which cases are opened, and appeals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from textsift.console.cases import erasure, queue, verdicts, waves
from textsift.console.cases.queue import Opening
from textsift.console.storage.tables import acts, appeals, decisions, insert, next_id, posts, put, skips


@dataclass(slots=True)
class Arrival:
    """A post to be stored."""

    row: dict[str, Any]  # for `posts`
    posted: float
    audit_score: float | None = None  # if it was drawn for a second look: what places it among the other cases


def store(db: Connection, arrivals: Sequence[Arrival], now: float) -> None:
    """A post that is stored already is passed over, since a worker may repeat a verdict."""
    places = select(posts.c.name, posts.c.place).where(posts.c.place.in_({a.row["place"] for a in arrivals}))
    known, first, new = set(map(tuple, db.execute(places))), next_id(db, posts), []
    for arrival in arrivals:
        if (key := (arrival.row["name"], arrival.row["place"])) not in known:
            known.add(key)
            new.append(arrival)
    is_forgotten = erasure.forgotten_since(db, min((arrival.posted for arrival in new), default=now))
    new = [arrival for arrival in new if not is_forgotten(arrival.row, arrival.posted)]
    for id, arrival in enumerate(new, first):
        arrival.row |= {"id": id, "stored": now}
    insert(db, posts, [arrival.row for arrival in new])
    audits = [
        Opening("audit", verdicts.rank(a.row["verdict"], a.audit_score), a.row["at"], [a.row])
        for a in new
        if a.audit_score is not None
    ]
    flagged = [arrival.row for arrival in new if arrival.row["action"] == "review"]
    queue.open_cases(db, sorted(queue.with_repeats_together(db, flagged) + audits, key=lambda case: case.opened))
    waves.block_latecomers(db, {arrival.row["wave"] for arrival in new} - {None}, first, now)


def store_appeal(db: Connection, name: str, note: str, now: float) -> None:
    """One that repeats an earlier one word for word is passed over."""
    if not db.scalar(select(appeals.c.id).where(appeals.c.name == name, appeals.c.note == note).limit(1)):
        db.execute(appeals.insert().values(name=name, note=note, at=now))


def open_appeals(db: Connection, now: float) -> None:
    """For those whose post is here. An appeal may overtake its verdict, and then waits for it."""
    arrived = exists().where(posts.c.name == appeals.c.name)
    for appeal in db.execute(appeals.select().where(appeals.c.post_id.is_(None), arrived).order_by(appeals.c.id)).all():
        # An edited post has several verdicts under one id.
        versions = posts.select().where(posts.c.name == appeal.name)
        post = db.execute(versions.order_by(posts.c.action == "allow", posts.c.id.desc()).limit(1)).one()
        note = None if post.erased == "forgotten" else appeal.note
        db.execute(appeals.update().where(appeals.c.id == appeal.id).values(post_id=post.id, note=note))
        if not post.erased and not queue.waiting_case(db, post.id):
            _open_appeal(db, post, now)


def _open_appeal(db: Connection, post: Row[Any], now: float) -> None:
    queue.open_cases(db, [case := Opening("appeal", verdicts.rank(post.verdict, 1), now, [post._mapping])])
    if decider := db.scalar(select(acts.c.user_id).join(decisions).where(decisions.c.id == post.decision_id)):
        put(db, skips, {"user_id": decider, "case_id": case.id, "until": None})
