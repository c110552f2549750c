"""The topics that a worker writes to, and how it creates them."""

from collections.abc import Mapping
from typing import Any

from textsift.config.settings import Settings
from textsift.models.manifest import Manifest

# Compaction leaves the open segment alone, so small segments keep the topic small.
_STATE = {
    "num_partitions": 1,
    "configs": {
        "cleanup.policy": "compact",
        "segment.bytes": str(32 * 2**20),
        "min.cleanable.dirty.ratio": "0.1",
        "max.message.bytes": "1048588",
    },
}
# Feedback is small, costly to come by, and replayed for each new bundle.
_FEEDBACK = {"num_partitions": 1, "configs": {"retention.ms": "-1", "retention.bytes": str(2**30)}}


def learns(settings: Settings, manifests: Mapping[str, Manifest]) -> bool:
    return settings.learning.enabled and any(manifest.kind == "topic" for manifest in manifests.values())


def own_topics(settings: Settings, learning: bool) -> dict[str, dict[str, Any]]:
    kafka = settings.kafka
    topics: dict[str, dict[str, Any]] = {topic: {} for topic in (*settings.outputs, kafka.dead_letters)}
    return topics | ({kafka.feedback: _FEEDBACK, kafka.state: _STATE} if learning else {})
