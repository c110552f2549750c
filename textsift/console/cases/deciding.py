"""Deciding a case, and taking a decision back. Each adds to the record, and to the outbox."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select

from textsift.config.settings import Action
from textsift.console.accounts import User
from textsift.console.cases import outbox, quality, queue, teaching
from textsift.console.messages import DecisionMessage, Queue
from textsift.console.refusals import Conflict, Forbidden, Invalid, Missing
from textsift.console.storage import tables
from textsift.console.storage.tables import acts, decisions, insert, next_id, notes, posts, users, waves

Ruling = Literal["allow", "block"]
LONGEST_NOTE = 4000


class Decided(NamedTuple):
    """As much of a post as deciding it needs."""

    id: int
    identity: dict[str, Any]
    key: bytes | None
    action: Action
    decision_id: int | None


DECIDED = tuple(posts.c[name] for name in Decided._fields)


class Change(NamedTuple):
    """What an act does to one post."""

    post: Decided | Row[Any]
    case_id: int | None
    queue: Queue
    action: Action
    undoes: Row[Any] | None = None  # the `decision_name` that is taken back, and what that `replaces`


def new_name() -> str:
    return f"d{uuid.uuid4().hex[:20]}"


def find_act(db: Connection, act_id: int) -> Row[Any]:
    query = select(acts, users.c.name.label("moderator")).join(users).where(acts.c.id == act_id)
    if not (act := db.execute(query).first()):
        raise Missing("There is no such decision.")
    return act


def add_act(db: Connection, user: User, name: str, now: float, **values: Any) -> Row[Any]:
    id, nothing = next_id(db, acts), dict.fromkeys(("labels", "feedback", "tallies"), ())
    db.execute(acts.insert().values({"id": id, "name": name, "user_id": user.id, "at": now} | nothing | values))
    return find_act(db, id)


def apply(db: Connection, act: Row[Any], changes: Sequence[Change], now: float) -> None:
    """Records a decision for each post, makes it the one that holds, and puts it into the outbox."""
    rows, standing, messages = [], [], []
    at = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    for id, (post, case_id, lane, action, undone) in enumerate(changes, next_id(db, decisions)):
        name, both = new_name(), {"action": action, "was": post.action, "queue": lane}
        rows.append(both | {"id": id, "name": name, "act_id": act.id, "post_id": post.id, "case_id": case_id})
        rows[-1]["replaces"] = post.decision_id
        standing.append({"post": post.id, "action": action, "decision_id": undone.replaces if undone else id})
        message = DecisionMessage(
            schema=1,
            decision=name,
            id=post.identity["id"],
            source=post.identity["source"],
            action=action,
            labels=labels_of(db, undone.replaces) if undone else act.labels,
            was=post.action,
            queue=lane,
            moderator=act.moderator,
            at=at,
        )
        if act.wave:
            message["wave"] = act.wave
        if undone:
            message["undoes"] = undone.decision_name
        messages.append(outbox.entry("decision", message, post.key))
    insert(db, decisions, rows)
    insert(db, tables.outbox, messages)
    if standing:
        db.execute(posts.update().where(posts.c.id == bindparam("post")), standing)


def labels_of(db: Connection, decision_id: int | None) -> list[str]:
    query = select(acts.c.labels).join(decisions).where(decisions.c.id == decision_id)
    return db.execute(query).scalar_one() if decision_id else []


def decide(
    db: Connection, user: User, case_id: int, action: Ruling, labels: Sequence[str] | None, now: float, note: str = ""
) -> Row[Any]:
    """Returns the act. With `labels` left out, an allowed post has none, and a blocked one those that the models found.

    The same decision by the same moderator changes nothing, so that a caller who got no answer can send it again.
    """
    case, members = queue.find(db, case_id), queue.posts_of(db, case_id)
    if labels is None:
        labels = teaching.suggested_labels(db, members[0]) if action == "block" and members else []
    labels = teaching.checked_labels(db, labels)
    if case.act_id:
        act = find_act(db, case.act_id)
        if (act.user_id, act.action, set(act.labels)) == (user.id, action, set(labels)):
            return act
        raise Conflict(f"{act.moderator} has decided case {case_id} already.")
    if reason := queue.obstacle(db, user, case, now):
        raise Conflict(reason)
    if note.strip():
        add_note(db, user, members[0].id, note, now)
    name = new_name()
    feedback = teaching.feedback(db, members[0], action, labels, name, user.name)
    tallies = quality.tallies_of(case, members[0], action, labels, now)
    sent = [piece["id"] for piece in feedback]
    act = add_act(db, user, name, now, action=action, labels=labels, case_id=case_id, feedback=sent, tallies=tallies)
    apply(db, act, [Change(post, case_id, case.queue, action) for post in members], now)
    insert(db, tables.outbox, [outbox.entry("feedback", piece, quoting=members[0].id) for piece in feedback])
    quality.count(db, tallies)
    queue.finish(db, [case_id], "decided", act.id)
    return act


def take_back(db: Connection, user: User, act_id: int, now: float) -> Row[Any]:
    """Each post gets its earlier action back, its case waits again, and the workers unlearn the feedback.

    A post that has been appealed or erased since is left as it is. Returns the act that was taken back.
    """
    act = find_act(db, act_id)
    if act.user_id != user.id and user.role != "admin":
        raise Forbidden(f"Only {act.moderator} or an admin can take that decision back.")
    if act.action is None or db.scalar(select(acts.c.id).where(acts.c.undoes == act.id)):
        raise Conflict("That decision has been taken back already.")
    made = (decisions.c.name.label("decision_name"), *decisions.c["case_id", "queue", "was", "replaces"])
    holding = select(*DECIDED, *posts.c["verdict", "channel", "route", "fingerprint"], *made).join(decisions)
    holding = holding.where(decisions.c.act_id == act.id, posts.c.decision_id == decisions.c.id)
    found = db.execute(holding.where(posts.c.erased.is_(None), ~queue.post_waits()).order_by(posts.c.id)).all()
    if not found and not act.wave:
        raise Conflict("That decision can no longer be taken back: it has been appealed, or its post is erased.")
    undoing = add_act(db, user, new_name(), now, undoes=act.id, case_id=act.case_id, wave=act.wave)
    apply(db, undoing, [Change(post, post.case_id, post.queue, post.was, post) for post in found], now)
    if act.feedback:
        insert(db, tables.outbox, [outbox.entry("undo", {"feedback": act.feedback})])
    quality.count(db, [(day, measure, label, -count) for day, measure, label, count in act.tallies])
    db.execute(waves.update().where(waves.c.id == act.wave, waves.c.act_id == act.id).values(act_id=None))
    by_case = defaultdict(list)
    for post in (post for post in found if post.case_id):
        by_case[post.case_id].append(post._mapping)
    for case_id, undecided in by_case.items():
        queue.reopen(db, case_id, undecided)
    return act


def add_note(db: Connection, user: User, post_id: int, text: str, now: float) -> None:
    if not 0 < len(text := text.replace("\r\n", "\n").strip()) <= LONGEST_NOTE:
        raise Invalid(f"A note has 1 to {LONGEST_NOTE:,} characters.")
    if not db.scalar(select(posts.c.id).where(posts.c.id == post_id, posts.c.erased.is_(None))):
        raise Conflict("That post is erased, and takes no more notes.")
    db.execute(notes.insert().values(post_id=post_id, user_id=user.id, at=now, text=text))
