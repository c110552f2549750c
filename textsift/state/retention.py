"""The topic settings that bound how long a broker's files keep what textsift has erased."""

from collections.abc import Mapping

from textsift.config.settings import RetentionSettings
from textsift.kafka import Cluster

_LAG = "max.compaction.lag.ms"


def log_limits(retention: RetentionSettings) -> dict[str, int]:
    """For a topic with no keys. A record goes with its segment, once the segment's last record is old enough."""
    return dict.fromkeys(("retention.ms", "segment.ms"), _milliseconds(retention, 1 / 2))


def state_limits(retention: RetentionSettings) -> dict[str, int]:
    """A broker compacts only closed segments, and closes one only at a write. So the learner writes in every `beat`."""
    return {_LAG: _milliseconds(retention, 1 / 4)}


def beat(retention: RetentionSettings) -> float:
    """In seconds."""
    return _milliseconds(retention, 1 / 8) / 1000


def _milliseconds(retention: RetentionSettings, share: float) -> int:
    return max(round(retention.erase_days * 86_400_000 * share), 1)


def exceeded(cluster: Cluster, topic: str, limits: Mapping[str, int]) -> dict[str, int]:
    """Those of the limits that the topic does not keep, or of which the broker will not say."""
    told = {name: cluster.topic_setting([topic], name)[topic] for name in limits}
    return {name: most for name, most in limits.items() if not 0 <= int(told[name] or -1) <= most}


def enforce(cluster: Cluster, topic: str, limits: Mapping[str, int]) -> dict[str, int]:
    """Lowers the settings that are above their limits, and returns them. Raises `TextsiftError` if it may not."""
    if lowered := exceeded(cluster, topic, limits):
        cluster.configure(topic, {name: str(most) for name, most in lowered.items()})
    return lowered


def spelt(settings: Mapping[str, int]) -> str:
    return " and ".join(f"{name}={value}" for name, value in settings.items())
