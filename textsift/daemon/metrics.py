"""Every metric, declared once. No label's value ever comes from a post."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

RECORDS = Counter(
    "textsift_records_total",
    "Input records whose outcome Kafka has acknowledged: `verdict`, `dead_letter`, or `skipped` for a tombstone.",
    ["topic", "outcome"],
)
VERDICTS = Counter("textsift_verdicts_total", "Verdicts, by action.", ["action"])
LABELS = Counter(
    "textsift_labels_total", "Labels given, by model and by the verdict's action.", ["model", "label", "action"]
)
DEAD_LETTERS = Counter("textsift_dead_letters_total", "Dead letters, by reason.", ["reason"])
MISSED = Counter("textsift_missed_offsets_total", "Input offsets that retention deleted before they were read.")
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
