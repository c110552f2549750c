"""Every metric, declared once. No label's value ever comes from a post."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

RECORDS = Counter(
    "textsift_records_total",
    "Input records whose outcome Kafka has acknowledged: `verdict`, `dead_letter`, or `skipped`.",
    ["topic", "outcome"],
)
SKIPPED = Counter(
    "textsift_skipped_total",
    "Records skipped as a `tombstone`, by a route's `only`, or for `missing_text`.",
    ["topic", "reason"],
)
RULE_MATCHES = Counter("textsift_rule_matches_total", "Verdicts in which a rule matched, by its name.", ["rule"])
CONDITION_FAILURES = Counter(
    "textsift_condition_failures_total",
    "Posts on which a `when` failed, and so counted as false, by its rule's name or its entry's model and label.",
    ["rule"],
)
CONTEXT_POSTS = Counter(
    "textsift_context_posts_total",
    "Posts with an author: `alone`, in a `wave`, in a `suspect_wave` with a good share of flags, or with context "
    "`unavailable`.",
    ["outcome"],
)
CONTEXT_CAUSES = Counter(
    "textsift_context_causes_total",
    "Verdicts that were raised for their `author` or `wave`, or whose wave a `moderator` had decided.",
    ["cause"],
)
WAVE_RECORDS = Counter(
    "textsift_wave_announcements_total", "Waves that appeared or doubled, by what their posts share.", ["kind"]
)
VERDICTS = Counter("textsift_verdicts_total", "Verdicts, by action.", ["action"])
LABELS = Counter(
    "textsift_labels_total", "Labels given, by model and by the verdict's action.", ["model", "label", "action"]
)
DEAD_LETTERS = Counter("textsift_dead_letters_total", "Dead letters, by reason.", ["reason"])
REJECTED = Gauge(
    "textsift_rejected_ratio",
    "The share of a route's last 200 records that were rejected.",
    ["topic"],
    multiprocess_mode="livemax",
)
CACHE = Counter("textsift_cache_lookups_total", "Results looked for among those of repeated texts.", ["outcome"])
MISSED = Counter("textsift_missed_offsets_total", "Input offsets that retention deleted before they were read.")
INPUT_RESETS = Counter(
    "textsift_input_resets_total",
    "Times that an input partition was read from an earlier offset, as its topic was `remade` or its log `truncated`.",
    ["cause"],
)
STAGE_SECONDS = Histogram(
    "textsift_stage_seconds", "Time that a window spends in each stage.", ["stage"], buckets=_SECONDS
)
WINDOW_RECORDS = Histogram("textsift_window_records", "Records in a window.", buckets=(1, 4, 16, 64, 256, 1024, 4096))
LAG = Gauge(
    "textsift_lag_records",
    "Offsets between the last acknowledged record and the end, for each partition that this worker holds.",
    ["topic", "partition"],
    multiprocess_mode="livesum",
)
BUFFERED = Gauge("textsift_buffered_bytes", "Input that is read and not yet acknowledged.", multiprocess_mode="livesum")
REBALANCES = Counter(
    "textsift_rebalances_total", "Times that partitions were `assigned`, `revoked` or `lost`.", ["change"]
)
REWINDS = Counter(
    "textsift_rewinds_total", "Times that a write failed, and the input went back to its committed offsets."
)
TROUBLE = Gauge(
    "textsift_trouble",
    "1 while the `broker` or `registry` is away, an `input` is missing, or a `write` or `learning` keeps "
    "failing. See `/readyz`.",
    ["cause"],
    multiprocess_mode="livemax",
)
SCORES = Histogram(
    "textsift_score",
    "For a spam model its spam score, and for any other its highest. A change of shape means drift.",
    ["model"],
    buckets=(0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99),
)
LATENCY = Histogram(
    "textsift_end_to_end_seconds", "From a post's Kafka timestamp to its verdict's acknowledgement.", buckets=_SECONDS
)
SHADOW = Counter(
    "textsift_shadow_comparisons_total",
    "Posts on which a shadow's labels `agree` or `disagree` with the served model's, or on which it `failed`.",
    ["model", "outcome"],
)
RELOADS = Counter("textsift_reloads_total", "Reloads that were `done` or `refused`.", ["outcome"])
GPU_MEMORY = Gauge("textsift_gpu_memory_bytes", "GPU memory that torch holds.", ["device"], multiprocess_mode="livesum")
GPU_USE = Gauge(
    "textsift_gpu_utilization_ratio", "The share of time that the GPU is busy.", ["device"], multiprocess_mode="livemax"
)
FAST_PATH = Gauge(
    "textsift_gpu_fast_path",
    "1 for what the self-check made of each fast path: `on`, `off` where it does not apply, or `failed`.",
    ["path", "state"],
    multiprocess_mode="livemax",
)

MODEL = Gauge(
    "textsift_model_info", "1 for each bundle that is served.", ["model", "kind", "digest"], multiprocess_mode="livemax"
)
SERVED_UPDATES = Gauge(
    "textsift_snapshot_updates",
    "Updates in the snapshot that this worker serves.",
    ["model"],
    multiprocess_mode="livemin",
)
SERVED_EPOCH = Gauge(
    "textsift_snapshot_epoch", "Rollbacks before that snapshot.", ["model"], multiprocess_mode="livemin"
)
UNITS = Gauge("textsift_topic_units", "Units of a topic network as served.", ["model"], multiprocess_mode="livemax")
CLASSES = Gauge(
    "textsift_topic_classes", "Classes of a topic network as served.", ["model"], multiprocess_mode="livemax"
)
CORRECTIONS = Gauge(
    "textsift_corrections",
    "Corrections that a spam or label model holds as served.",
    ["model"],
    multiprocess_mode="livemax",
)
_MOST_MODERATORS = 20  # since anyone who may send feedback can make up names
LEARNER = Gauge("textsift_learner", "1 on the worker that is the learner.", multiprocess_mode="livesum")
UPDATES = Counter("textsift_learning_updates_total", "Examples learned, and written in a snapshot.", ["model"])
FEEDBACK = Counter(
    "textsift_feedback_total",
    "Feedback that the model had `right` or `wrong` before learning it, that was `repeated`, `refused` or later "
    "`undone`, or that was `missed` to retention.",
    ["model", "outcome"],
)
ACCURACY = Gauge(
    "textsift_learning_accuracy_ratio",
    "On the learner: accuracy on about the last 500 examples, each scored before it was learned.",
    ["model"],
    multiprocess_mode="livemax",
)
GUARD_SCORE = Gauge(
    "textsift_guard_score_ratio",
    "On the learner: a topic model's score on held-out examples, or the share of anchors that keep their right action.",
    ["model"],
    multiprocess_mode="livemax",
)
HELD = Gauge(
    "textsift_corrections_held_back",
    f"On the learner: corrections that the guard keeps from like posts, for the {_MOST_MODERATORS} moderators with the "
    "most. Those of the others, and those that name nobody, have an empty `moderator`.",
    ["model", "moderator"],
    multiprocess_mode="livesum",
)
ROLLBACKS = Counter(
    "textsift_learning_rollbacks_total",
    "Returns to an earlier state, by the `guard`, a `rollback` or an `undo`.",
    ["model", "cause"],
)
FEEDBACK_LAG = Gauge(
    "textsift_feedback_lag_records", "On the learner: feedback offsets not yet read.", multiprocess_mode="livesum"
)

API_CALLS = Counter(
    "textsift_api_calls_total",
    "Calls over HTTP, by route and status. 499 is a caller that left before its answer.",
    ["route", "status"],
)
API_SECONDS = Histogram(
    "textsift_api_call_seconds", "From a call's head to its answer, if it succeeds.", ["route"], buckets=_SECONDS
)
API_VERDICTS = Counter("textsift_api_verdicts_total", "Verdicts given over HTTP, by action.", ["action"])
API_CONNECTIONS = Gauge("textsift_api_connections", "Open connections to the API.", multiprocess_mode="livesum")


def observe_all(histogram: Histogram, values: Sequence[float]) -> None:
    """`observe` for a whole window at once, which the client has no public way to do."""
    for bucket, count in enumerate(np.bincount(np.searchsorted(histogram._upper_bounds, values)).tolist()):
        if count:
            histogram._buckets[bucket].inc(count)
    histogram._sum.inc(sum(values))


_held_series: defaultdict[str, set[str]] = defaultdict(set)  # by model, the moderators that have one


def show_held(model: str, counts: Mapping[str, int]) -> None:
    """`counts` are by moderator, the largest first. A series that is no longer needed goes to 0."""
    named = {
        name[:64].encode(errors="replace").decode(): n for name, n in list(counts.items())[:_MOST_MODERATORS] if name
    }
    _held_series[model] |= {"", *named}
    named[""] = sum(counts.values()) - sum(named.values())
    for name in _held_series[model]:
        HELD.labels(model, name).set(named.get(name, 0))
