"""Which posts lack their deciding words, and storing those that the workers found."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, func, select

from textsift.console.accounts import Filter, Preferences
from textsift.console.cases import queue, teaching
from textsift.console.storage.columns import as_name
from textsift.console.storage.tables import claims, members, posts, users, waiting
from textsift.decision.inquiry import Asked, Inquiry

_AHEAD = 5  # cases, besides one for each moderator at work


def upcoming(db: Connection, now: float) -> list[int]:
    """The posts that are shown in the cases which moderators hold, and then in those that they get next."""
    held = db.execute(select(claims.c.case_id, users.c.preferences).join(users).where(claims.c.until > now)).all()
    filters = [Preferences.model_validate(claim.preferences).filter for claim in held]
    case_ids = [claim.case_id for claim in held]
    for wanted in dict.fromkeys([*filters, Filter()]):
        free = queue.in_turn(wanted).where(waiting.c.case_id.not_in([claim.case_id for claim in held]))
        case_ids += db.scalars(free.limit(_AHEAD + filters.count(wanted)))
    first = select(members.c.case_id, func.min(members.c.post_id)).where(members.c.case_id.in_(case_ids))
    shown = {row[0]: row[1] for row in db.execute(first.group_by(members.c.case_id))}
    return [shown[id] for id in case_ids if id in shown]


def lacking(post: Row[Any], labels: Collection[str]) -> dict[str, Asked]:
    """By model, those of the labels whose words a worker could still find."""
    if post.spans is not None or not post.text or not post.identity["source"]:
        return {}
    return {
        name: Asked(version=result["model"], labels=own)
        for name, result in post.verdict["results"].items()
        if (own := [x for x in labels if x in result["scores"] and x not in result.get("reasons", {})])
    }


def questions(db: Connection, post_ids: Iterable[int], group: str) -> list[Inquiry]:
    """In the order of the ids."""
    order = {id: number for number, id in enumerate(post_ids)}
    found = db.execute(posts.select().where(posts.c.id.in_(order), posts.c.spans.is_(None))).all()
    asking = []
    for post in sorted(found, key=lambda post: order[post.id]):
        if models := lacking(post, teaching.suggested_labels(db, post)):
            source = {name: post.identity["source"][name] for name in ("topic", "partition", "offset")}
            with suppress(ValueError):  # a verdict that no worker wrote
                asking.append(Inquiry(group=group, length=len(post.text), models=models, **source))
    return asking


def store(db: Connection, answer: Inquiry) -> None:
    place = as_name(f"{answer.topic}:{answer.partition}:{answer.offset}")
    for post in db.execute(select(posts.c.id, posts.c.text).where(posts.c.place == place)).all():
        if post.text and len(post.text) == answer.length:
            db.execute(posts.update().where(posts.c.id == post.id).values(spans=answer.spans))
