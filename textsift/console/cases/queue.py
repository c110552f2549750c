"""Which cases wait, in which order, and who holds each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Exists, Row, Select, bindparam, exists, or_, select

from textsift.console.accounts import Filter, User
from textsift.console.cases import verdicts
from textsift.console.refusals import Conflict, Missing
from textsift.console.storage.tables import cases, claims, insert, members, next_id, posts, put, skips, users, waiting

MOST_REPEATS = 1000  # in one case, which is decided in one transaction
SKIP_SECONDS = 3600

Post = Mapping[Any, Any]  # a row of `posts`
Entry = tuple[str, str, str]  # a label, a channel and a route by which a case is found


@dataclass
class Opening:
    """A case that is about to be opened, or to be joined by repeats."""

    queue: str
    rank: int
    opened: float
    posts: list[Post] = field(default_factory=list)
    fingerprint: int | None = None
    id: int | None = None
    size: int = 0  # without `posts`
    entries: set[Entry] = field(default_factory=set)  # likewise


def _entries(post: Post) -> set[Entry]:
    labels = ["", *verdicts.flagged_labels(post["verdict"]), *["self_harm"] * bool(verdicts.signs(post["verdict"]))]
    return {(label, post["channel"] or "", post["route"]) for label in labels}


def _list(db: Connection, case_entries: Iterable[tuple[int | None, int, set[Entry]]]) -> None:
    rows = [
        {"case_id": id, "label": label, "channel": channel, "route": route, "rank": rank}
        for id, rank, entries in case_entries
        for label, channel, route in entries
    ]
    insert(db, waiting, rows)


def open_cases(db: Connection, openings: Sequence[Opening]) -> None:
    """Gives each new one its id."""
    grown, new = [o for o in openings if o.id is not None], [o for o in openings if o.id is None]
    for id, opening in enumerate(new, next_id(db, cases) if new else 0):
        opening.id = id

    def values(o: Opening) -> dict[str, Any]:
        size = o.size + len(o.posts)
        return {"rank": o.rank, "size": size, "fingerprint": o.fingerprint if size < MOST_REPEATS else None}

    insert(db, cases, [{"id": o.id, "queue": o.queue, "state": "waiting", "opened": o.opened} | values(o) for o in new])
    if grown:
        db.execute(cases.update().where(cases.c.id == bindparam("case")), [{"case": o.id} | values(o) for o in grown])
        db.execute(waiting.delete().where(waiting.c.case_id.in_([o.id for o in grown])))
    insert(db, members, [{"case_id": o.id, "post_id": post["id"]} for o in openings for post in o.posts])
    _list(db, ((o.id, o.rank, o.entries.union(*map(_entries, o.posts))) for o in openings))


def with_repeats_together(db: Connection, flagged: Sequence[Post]) -> list[Opening]:
    """An opening for each text, which is a waiting case where one has that text already."""
    found = db.execute(
        cases.select().where(cases.c.fingerprint.in_({post["fingerprint"] for post in flagged} - {None}))
    )
    joinable = {c.fingerprint: Opening(c.queue, c.rank, c.opened, [], c.fingerprint, c.id, c.size) for c in found}
    by_id = {opening.id: opening for opening in joinable.values()}
    for entry in db.execute(waiting.select().where(waiting.c.case_id.in_(by_id))) if by_id else ():
        by_id[entry.case_id].entries.add((entry.label, entry.channel, entry.route))
    openings = list(joinable.values())
    for post in flagged:
        fingerprint, rank = post["fingerprint"], verdicts.rank(post["verdict"])
        opening = joinable.get(fingerprint)
        if fingerprint is None or opening is None or opening.size + len(opening.posts) >= MOST_REPEATS:
            openings.append(opening := Opening("review", rank, post["at"], [], fingerprint))
            joinable[fingerprint] = opening
        opening.posts.append(post)
        opening.rank = min(opening.rank, rank)
    return openings


def finish(db: Connection, case_ids: Iterable[int], state: str, act_id: int | None = None) -> None:
    """Takes them out of the queue."""
    if each := [{"case": id} for id in case_ids]:
        ended = cases.update().values(state=state, act_id=act_id, fingerprint=None)
        db.execute(ended.where(cases.c.id == bindparam("case")), each)
        for table in (waiting, claims):
            db.execute(table.delete().where(table.c.case_id == bindparam("case")), each)


def reopen(db: Connection, case_id: int, undecided: Sequence[Post]) -> None:
    """With those of its posts that wait again."""
    db.execute(members.delete().where(members.c.case_id == case_id))
    insert(db, members, [{"case_id": case_id, "post_id": post["id"]} for post in undecided])
    case = find(db, case_id)
    fingerprint = undecided[0]["fingerprint"] if case.queue == "review" and len(undecided) < MOST_REPEATS else None
    changes = {"state": "waiting", "act_id": None, "size": len(undecided), "fingerprint": fingerprint}
    db.execute(cases.update().where(cases.c.id == case_id).values(changes))
    _list(db, [(case_id, case.rank, set().union(*map(_entries, undecided)))])


def find(db: Connection, case_id: int) -> Row[Any]:
    if not (case := db.execute(cases.select().where(cases.c.id == case_id)).first()):
        raise Missing(f"There is no case {case_id}.")
    return case


def posts_of(db: Connection, case_id: int, most: int = MOST_REPEATS) -> list[Row[Any]]:
    """The first is the one that is shown."""
    own = posts.select().join(members).where(members.c.case_id == case_id)
    return list(db.execute(own.order_by(posts.c.erased.is_not(None), posts.c.id).limit(most)))


def post_waits() -> Exists:
    """For a query on `posts`: whether the post is in a waiting case."""
    state = select(cases.c.state).where(cases.c.id == members.c.case_id).scalar_subquery()
    return exists().where(members.c.post_id == posts.c.id, state == "waiting")


def waiting_case(db: Connection, post_id: int) -> int | None:
    own = select(cases.c.id, cases.c.state).join(members).where(members.c.post_id == post_id)
    return next((case.id for case in db.execute(own).all() if case.state == "waiting"), None)


def held(db: Connection, user: User, now: float) -> int | None:
    return db.scalar(select(claims.c.case_id).where(claims.c.user_id == user.id, claims.c.until > now))


def in_turn(wanted: Filter) -> Select[Any]:
    """The ids of the waiting cases that the filter finds, the most urgent first."""
    named = (waiting.c[name] == value for name in ("channel", "route") if (value := getattr(wanted, name)))
    found = select(waiting.c.case_id).where(waiting.c.label == wanted.label, *named)
    return found.order_by(waiting.c.rank, waiting.c.case_id)


def claim(db: Connection, user: User, wanted: Filter, now: float, seconds: float) -> int | None:
    """The case that the user holds, or else the most urgent that is free, which the user holds from now on."""
    if case_id := held(db, user, now):
        return case_id
    passed = select(skips.c.case_id).where(
        skips.c.user_id == user.id, or_(skips.c.until.is_(None), skips.c.until > now)
    )
    free = in_turn(wanted).where(
        waiting.c.case_id.not_in(select(claims.c.case_id).where(claims.c.until > now)),
        waiting.c.case_id.not_in(passed),
    )
    if case_id := db.scalar(free.limit(1)):
        hold(db, user, case_id, now + seconds)
    return case_id


def hold(db: Connection, user: User, case_id: int, until: float) -> None:
    """In place of any other."""
    release(db, user)
    put(db, claims, {"case_id": case_id, "user_id": user.id, "until": until})


def release(db: Connection, user: User) -> None:
    db.execute(claims.delete().where(claims.c.user_id == user.id))


def obstacle(db: Connection, user: User, case: Row[Any], now: float) -> str | None:
    """Why the user may not decide the case now."""
    if case.state != "waiting":
        return f"Case {case.id} is {'decided already' if case.state == 'decided' else 'closed: its text was erased'}."
    others = select(users.c.name).join(claims).where(claims.c.user_id != user.id, claims.c.until > now)
    if name := db.scalar(others.where(claims.c.case_id == case.id)):
        return f"{name} holds case {case.id}."
    barred = select(skips.c.case_id).where(skips.c.user_id == user.id, skips.c.until.is_(None))
    if db.scalar(barred.where(skips.c.case_id == case.id)):
        return f"Case {case.id} is an appeal against your decision, so it is for another moderator."
    return None


def skip(db: Connection, user: User, case_id: int, now: float) -> None:
    """Leaves it to the others for an hour."""
    if reason := obstacle(db, user, find(db, case_id), now):
        raise Conflict(reason)
    db.execute(claims.delete().where(claims.c.case_id == case_id))
    put(db, skips, {"user_id": user.id, "case_id": case_id, "until": now + SKIP_SECONDS})


def expire(db: Connection, now: float) -> None:
    for table in (claims, skips):
        db.execute(table.delete().where(table.c.until < now))
