"""The console's metrics, declared once. They have a registry of their own, as the demo runs a worker beside it."""

import math

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

from textsift.console.cases.quality import ANY, Backlog, Period
from textsift.evaluation.intervals import Estimate

disable_created_metrics()

REGISTRY = CollectorRegistry()
DAYS = 7  # over which the figures of quality are taken


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"textsift_console_{name}", meaning, labels, registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"textsift_console_{name}_total", meaning, labels, registry=REGISTRY)


WAITING = _gauge("waiting_cases", "Cases that wait, in the `review`, `appeal` or `audit` queue.", "queue")
OLDEST = _gauge("oldest_case_seconds", "How long the oldest case has waited.")
WAIT = _gauge("mean_wait_seconds", "From verdict to decision, for the cases of the last 7 days.")
DECIDED = _gauge("decided_cases", "Cases decided in the last 7 days.")
PRECISION = _gauge(
    "precision_ratio",
    "Of the last 7 days' posts with that action for that label, the share that moderators confirmed. `bound` is "
    "`estimate`, or the `low` or `high` end of its 95% interval.",
    "action",
    "label",
    "bound",
)
MISSES = _gauge(
    "missed_posts", "The last 7 days' allowed posts that have the label, going by the audit.", "label", "bound"
)
LOST_APPEALS = _gauge("unmatched_appeals", "Appeals whose post is not stored.")
UNSENT = _gauge("unsent_records", "Decisions and feedback that are stored, and that Kafka does not have yet.")
LAG = _gauge("lag_records", "Verdicts and appeals that are not read yet.")
TROUBLE = _gauge("trouble", "1 while that part of the console keeps failing. See its `/readyz`.", "part")
RECORDS = _counter(
    "records", "Verdicts, waves and appeals that were `read`, or passed over as `unreadable`.", "outcome"
)
MISSED = _counter("missed_offsets", "Offsets that retention deleted before the console read them.")
SENT = _counter("sent", "Records that Kafka has acknowledged: `decision`, `feedback` or `undo`.", "kind")


def _set(gauge: Gauge, estimate: Estimate | None, *labels: str) -> None:
    for bound, value in zip(("estimate", "low", "high"), estimate or (), strict=False):
        gauge.labels(*labels, bound).set(value)


def renew(backlog: Backlog, period: Period, unsent: int, now: float) -> None:
    """Sets those that come from the database."""
    for queue in ("review", "appeal", "audit"):
        WAITING.labels(queue).set(backlog.queues.get(queue, 0))
    OLDEST.set(backlog.oldest(now))
    WAIT.set(math.nan if period.mean_wait is None else period.mean_wait)
    DECIDED.set(period.total("decided"))
    LOST_APPEALS.set(backlog.lost_appeals)
    UNSENT.set(unsent)
    PRECISION.clear()
    MISSES.clear()
    for label in (ANY, *period.labels):
        _set(MISSES, period.misses(label), label or "any")
        for action in ("review", "block"):
            _set(PRECISION, period.precision(action, label), action, label or "any")
