"""How good the verdicts are, and how the queue is doing. Decisions are tallied by day, so no figure needs a scan."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from textsift.console.cases import verdicts
from textsift.console.storage.tables import appeals, cases, put, queue_sizes, tallies, waiting
from textsift.evaluation.intervals import Estimate, share_of

DAY = 86_400
ANY = ""  # in place of a label: any harm

Tally = tuple[int, str, str, int]  # a day, a measure, a label, and what to add


def day_of(time: float) -> int:
    return int(time // DAY)


def tallies_of(case: Row[Any], post: Row[Any], action: str, labels: Sequence[str], now: float) -> list[Tally]:
    """A case counts once, however many repeats it has. An appeal is no random draw, and says nothing of precision."""
    day, given = day_of(post.at), post.verdict["action"]
    found = [ANY, *labels] if action == "block" or labels else []
    added = [(day_of(now), "decided", ANY, 1), (day_of(now), "waited", ANY, max(round(now - case.opened), 0))]
    if case.queue == "appeal":
        return [*added, (day_of(now), "appeals", ANY, 1), (day_of(now), "overturned", ANY, int(action != post.action))]
    if given == "allow":
        return [*added, (day, "allow judged", ANY, 1), *((day, "allow wrong", label, 1) for label in found)]
    flagged = [ANY, *verdicts.flagged_labels(post.verdict)]
    added += [(day, f"{given} judged", label, 1) for label in flagged]
    return added + [(day, f"{given} right", label, 1) for label in flagged if label in found]


def count(db: Connection, added: Iterable[Tally]) -> None:
    for day, measure, label, step in added:
        row = {"day": day, "measure": measure, "label": label, "count": step}
        put(db, tallies, row, {"count": tallies.c["count"] + step})


@dataclass
class Period:
    """The tallies of some days, by measure and label.

    >>> week = Period(Counter({("allow", ANY): 50_000, ("allow judged", ANY): 100, ("allow wrong", "hate"): 2}))
    >>> [round(posts) for posts in week.misses("hate")]
    [1000, 122, 3519]
    """

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def total(self, measure: str, label: str = ANY) -> int:
        return self.counts[measure, label]

    @property
    def labels(self) -> list[str]:
        return sorted({label for (_, label), count in self.counts.items() if count} - {ANY})

    def precision(self, action: str, label: str) -> Estimate | None:
        """Of the posts that got that action for that label, the share to which a moderator gave the label."""
        judged = self.total(f"{action} judged", label)
        return share_of(self.total(f"{action} right", label), judged) if judged else None

    def misses(self, label: str) -> Estimate | None:
        """How many allowed posts have the label, going by those that were drawn."""
        if not (judged := self.total("allow judged")):
            return None
        return Estimate(*(share * self.total("allow") for share in share_of(self.total("allow wrong", label), judged)))

    @property
    def mean_wait(self) -> float | None:
        return self.total("waited") / decided if (decided := self.total("decided")) else None


def periods(db: Connection, now: float, days: int, each: int) -> dict[int, Period]:
    """The last `days` in periods of `each` days, by their first day."""
    first = day_of(now) - days + 1
    found = {day: Period() for day in range(first, first + days, each)}
    for row in db.execute(tallies.select().where(tallies.c.day.between(first, day_of(now)))).mappings():
        found[row["day"] - (row["day"] - first) % each].counts[row["measure"], row["label"]] += row["count"]
    return found


def whole(db: Connection, now: float, days: int) -> Period:
    (period,) = periods(db, now, days, days).values()
    return period


class Backlog(NamedTuple):
    """What waits now."""

    queues: dict[str, int]
    opened: float | None  # when the oldest case was
    urgent: int
    facets: dict[str, dict[str, int]]  # the commonest values of `label`, `channel` and `route`
    lost_appeals: int  # whose post is not stored

    @property
    def cases(self) -> int:
        return sum(self.queues.values())

    def oldest(self, now: float) -> float:
        return max(now - self.opened, 0) if self.opened else 0


def backlog(db: Connection) -> Backlog:
    """It counts the whole queue, so do not ask for every case."""
    by_queue = select(cases.c.queue, func.count(), func.min(cases.c.opened)).where(cases.c.state == "waiting")
    queues = db.execute(by_queue.group_by(cases.c.queue)).all()
    facets: dict[str, dict[str, int]] = defaultdict(dict)
    size = func.count(waiting.c.case_id.distinct())
    for column in waiting.c["label", "channel", "route"]:
        named = select(column, size).where(
            column != "", *([] if column is waiting.c.label else [waiting.c.label == ""])
        )
        commonest = db.execute(named.group_by(column).order_by(size.desc()).limit(50))
        facets[column.name] = {row[0]: row[1] for row in commonest}
    return Backlog(
        {name: count for name, count, _ in queues},
        min((opened for _, _, opened in queues), default=None),
        db.execute(select(size).where(waiting.c.label == "", waiting.c.rank < 0)).scalar_one(),
        facets,
        db.execute(select(func.count()).where(appeals.c.post_id.is_(None))).scalar_one(),
    )


def note_backlog(db: Connection, now: float, present: Backlog) -> None:
    hour = int(now // 3600)
    old = db.execute(queue_sizes.select().where(queue_sizes.c.hour == hour)).first()
    most, longest = max(present.cases, old.cases if old else 0), max(present.oldest(now), old.oldest if old else 0)
    put(db, queue_sizes, {"hour": hour, "cases": most, "oldest": longest})


def backlogs(db: Connection, since: float) -> list[Row[Any]]:
    return list(
        db.execute(queue_sizes.select().where(queue_sizes.c.hour >= since // 3600).order_by(queue_sizes.c.hour))
    )
