"""How good the verdicts are, and how the queue has been doing."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Request, Response

from textsift.console.cases import quality
from textsift.console.cases.quality import DAY, Period
from textsift.console.web.access import TheDesk, Visitor
from textsift.console.web.charts import chart
from textsift.console.web.rendering import counted, duration, page
from textsift.evaluation.intervals import Estimate

router = APIRouter()

_SPANS = {"week": (7, 1, 2), "month": (30, 1, 12), "quarter": (91, 7, 24)}  # days; days, and hours, to a point
_WAITS = (120, 600, 3600, 4 * 3600, 12 * 3600, 2 * DAY, 6 * DAY, 14 * DAY, 60 * DAY)


def _named(seconds: float, hours: bool = False) -> str:
    at = datetime.fromtimestamp(seconds, UTC)
    return f"{at.day} {at:%b}" + f" {at:%H:00}" * hours


def _share(value: float) -> str:
    return f"{value:.0%}"


@router.get("/quality")
def figures(
    request: Request, _: Visitor, desk: TheDesk, span: Literal["week", "month", "quarter"] = "week", label: str = ""
) -> Response:
    (days, each, hours), now, present = _SPANS[span], desk.now(), desk.backlog()
    first, last = (quality.day_of(now) - days + 1) * 24, int(now // 3600)
    with desk.database.reading() as db:
        periods, whole = quality.periods(db, now, days, each), quality.whole(db, now, days)
        sizes = [*map(tuple, quality.backlogs(db, first * 3600)), (last, present.cases, present.oldest(now))]

    def by_day(measure: Callable[[Period], Estimate | float | None]) -> list[tuple[str, Estimate | float | None]]:
        return [(_named(day * DAY), measure(period)) for day, period in periods.items()]

    def by_hour(column: int) -> list[tuple[str, float | None]]:
        return [
            (_named(hour * 3600, hours < 24), max((r[column] for r in sizes if 0 <= r[0] - hour < hours), default=None))
            for hour in range(first, last + 1, hours)
        ]

    charts = {
        "review": chart(by_day(lambda period: period.precision("review", label)), _share, [1]),
        "block": chart(by_day(lambda period: period.precision("block", label)), _share, [1]),
        "misses": chart(by_day(lambda period: period.misses(label)), counted),
        "size": chart(by_hour(1), counted),
        "oldest": chart(by_hour(2), duration, _WAITS),
        "wait": chart(by_day(lambda period: period.mean_wait), duration, _WAITS),
    }
    shown = {"span": span, "spans": _SPANS, "label": label, "audit_share": desk.settings.audit_share}
    return page(request, "quality.html", charts=charts, whole=whole, **shown)
