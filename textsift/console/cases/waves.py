"""Waves: what is known of each, and deciding all its posts at once."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from sqlalchemy import Connection, Row, exists, func, select

from textsift.console.accounts import User
from textsift.console.cases import deciding, outbox, queue, teaching, verdicts
from textsift.console.cases.deciding import DECIDED, Change, Decided, Ruling
from textsift.console.refusals import Conflict, Missing
from textsift.console.storage import tables
from textsift.console.storage.columns import as_name
from textsift.console.storage.tables import acts, cases, claims, insert, members, posts, put, waves
from textsift.messages.records import Source

Count = Annotated[int, Field(ge=0, lt=2**62)]


class WaveNews(BaseModel):
    """What a verdict's `context` says of a wave, or a record of the waves topic."""

    id: Annotated[str, AfterValidator(as_name)]
    posts: Count
    authors: Count
    flagged: Count
    indicator: str | None = None
    members: list[Source] = []

    @classmethod
    def read(cls, fields: object) -> "WaveNews | None":
        try:
            return cls.model_validate(fields)
        except ValidationError:
            return None


def note(db: Connection, news: WaveNews, now: float) -> None:
    """A count never falls here, although the workers' are of a window."""
    old = db.execute(waves.select().where(waves.c.id == news.id)).first()
    counts = {name: max(getattr(news, name), getattr(old, name, 0)) for name in ("posts", "authors", "flagged")}
    put(db, waves, {"id": news.id, "seen": now, "indicator": news.indicator or (old and old.indicator)} | counts)
    if places := ["{topic}:{partition}:{offset}".format(**source) for source in news.members]:
        # Its first posts had their verdicts before it was a wave.
        db.execute(posts.update().where(posts.c.place.in_(places), posts.c.wave.is_(None)).values(wave=news.id))


def find(db: Connection, id: str) -> Row[Any]:
    if not (wave := db.execute(_with_actions().where(waves.c.id == id)).first()):
        raise Missing("There is no such wave, or it has expired.")
    return wave


def _with_actions() -> Any:
    return select(waves, acts.c.action).outerjoin(acts, acts.c.id == waves.c.act_id)


def recent(db: Connection, since: float, most: int) -> list[Row[Any]]:
    """The undecided come first, and of those the ones with most flagged posts."""
    order = waves.c.act_id.is_not(None), waves.c.flagged.desc(), waves.c.authors.desc()
    return list(db.execute(_with_actions().where(waves.c.seen > since).order_by(*order).limit(most)))


def first_sample(db: Connection, id: str) -> Row[Any] | None:
    return db.execute(posts.select().where(posts.c.wave == id, posts.c.text.is_not(None)).limit(1)).first()


def samples(db: Connection, id: str, most: int) -> list[Row[Any]]:
    """Posts with different texts, spread evenly over those that are stored."""
    firsts = select(func.min(posts.c.id)).where(posts.c.wave == id, posts.c.text.is_not(None))
    ids = sorted(db.scalars(firsts.group_by(posts.c.fingerprint)))
    chosen = {ids[i * len(ids) // most] for i in range(most)} if ids else set()
    return list(db.execute(posts.select().where(posts.c.id.in_(chosen)).order_by(posts.c.id)))


def reach(db: Connection, id: str, action: Ruling, user_id: int, now: float, first_post: int = 0) -> list[Change]:
    """What deciding it would change: the posts of its waiting cases, and for `block` its allowed posts that are stored.

    Self-harm and threats stay in the queue, and so do appeals and the cases that others hold.
    """
    ours, wave = (posts.c.wave == id, posts.c.id >= first_post), find(db, id)
    theirs = select(claims.c.case_id).where(claims.c.user_id != user_id, claims.c.until > now)
    reached = select(members.c.case_id).join(posts).where(*ours, members.c.case_id.not_in(theirs)).correlate(None)
    seen = (*DECIDED, posts.c.verdict, posts.c.at_risk)
    query = select(*seen, members.c.case_id, *cases.c["state", "queue", "rank"]).select_from(
        posts.join(members).join(cases)
    )
    changes, kept = [], set()
    for post in db.execute(query.where(members.c.case_id.in_(reached)).order_by(posts.c.id)):
        changes.append(Change(Decided(*post[: len(DECIDED)]), post.case_id, "wave", action))
        ordinary = (post.state, post.queue) == ("waiting", "review") and not verdicts.is_urgent(post.rank)
        if not (ordinary and _may(action, post, wave)):
            kept.add(post.case_id)
    if action == "block":
        unseen = ~exists().where(members.c.post_id == posts.c.id), posts.c.erased.is_(None)
        for post in db.execute(select(*seen).where(*ours, *unseen, posts.c.action == "allow").order_by(posts.c.id)):
            if not (post.at_risk or verdicts.rules(post.verdict)):  # a rule allowed it
                changes.append(Change(Decided(*post[: len(DECIDED)]), None, "wave", action))
    return [change for change in changes if change.case_id not in kept]


def _may(action: Ruling, post: Any, wave: Row[Any]) -> bool:
    """Posts that share only a link or a word may say anything else, so allowing them clears nothing but spam."""
    if action == "block":
        return not post.at_risk
    harms = set(verdicts.flagged_labels(post.verdict)) - {"spam"}
    return not verdicts.rules(post.verdict) and not (harms and wave.indicator)


def _apply(db: Connection, act: Row[Any], now: float, first_post: int = 0) -> None:
    changes = reach(db, act.wave, act.action, 0 if first_post else act.user_id, now, first_post)
    deciding.apply(db, act, changes, now)
    queue.finish(db, {change.case_id for change in changes if change.case_id}, "decided", act.id)


def decide(db: Connection, user: User, id: str, action: Ruling, labels: Sequence[str], now: float) -> Row[Any]:
    """Decides the posts in its `reach`, and tells the workers to decide its later ones. Returns the act."""
    wave, labels = find(db, id), teaching.checked_labels(db, labels)
    if wave.act_id:
        act = deciding.find_act(db, wave.act_id)
        if (act.user_id, act.action, set(act.labels)) == (user.id, action, set(labels)):
            return act
        raise Conflict(f"{act.moderator} has decided this wave already.")
    name = deciding.new_name()
    act = deciding.add_act(db, user, name, now, action=action, labels=labels, wave=wave.id, feedback=[name])
    feedback = {"id": name, "wave": wave.id, "action": action, "moderator": user.name}
    insert(db, tables.outbox, [outbox.entry("feedback", feedback)])
    db.execute(waves.update().where(waves.c.id == wave.id).values(act_id=act.id))
    _apply(db, act, now)
    return act


def block_latecomers(db: Connection, ids: Iterable[str], first_post: int, now: float) -> None:
    """Posts that a worker judged before it heard that their wave is blocked."""
    for wave in db.execute(_with_actions().where(waves.c.id.in_(list(ids)), acts.c.action == "block")).all():
        _apply(db, deciding.find_act(db, wave.act_id), now, first_post)
