"""The topics that a worker writes to, and how it creates them."""

from collections.abc import Mapping

from textsift.config.settings import Settings
from textsift.kafka.cluster import Cluster, TopicPlan
from textsift.models.manifest import Manifest
from textsift.state.learning_models import learning_models

# Compaction leaves the open segment alone, so small segments keep the topic small. Rented clusters allow no less.
STATE = TopicPlan(1, {"cleanup.policy": "compact"}, {"segment.bytes": str(50 * 2**20)})
# Feedback is small, costly to come by, and replayed for each new bundle.
_FEEDBACK = TopicPlan(1, preferred={"retention.ms": "-1", "retention.bytes": str(2**30)})


def learns(settings: Settings, manifests: Mapping[str, Manifest]) -> bool:
    """Whether the worker needs the feedback and state topics."""
    return bool(learning_models(settings.learning, manifests))


def own_topics(settings: Settings, learning: bool) -> dict[str, TopicPlan]:
    kafka = settings.kafka
    topics = {topic: TopicPlan() for topic in (*settings.outputs, kafka.dead_letters)}
    return topics | ({kafka.feedback: _FEEDBACK, kafka.state: STATE} if learning else {})


def ensure_shadow_topics(cluster: Cluster | None, settings: Settings) -> None:
    """The only outputs that a reload can add. With none, a reload needs no broker."""
    if cluster and (topics := {shadow.output: TopicPlan() for shadow in settings.shadow.values() if shadow.output}):
        cluster.ensure_topics(topics)
