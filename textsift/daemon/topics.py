"""The topics that a worker writes to, and how it creates them."""

from collections.abc import Mapping

from textsift.config.settings import RetentionSettings, Settings
from textsift.kafka.cluster import Cluster, TopicPlan
from textsift.models.manifest import Manifest
from textsift.state.learning_models import learning_models
from textsift.state.retention import log_limits, state_limits


def state_plan(kept: RetentionSettings) -> TopicPlan:
    """Compaction leaves the open segment alone, so small ones keep the topic small. Rented clusters allow no less."""
    # Users of Confluent Cloud report 50 MiB as the least `segment.bytes` that it takes.
    return TopicPlan(1, {"cleanup.policy": "compact"}, _as_text(state_limits(kept) | {"segment.bytes": 50 * 2**20}))


def waves_plan(kept: RetentionSettings) -> TopicPlan:
    """A record has a wave's indicator, which may be a person's handle or number."""
    return TopicPlan(1, preferred=_as_text(log_limits(kept)))


def _as_text(settings: Mapping[str, int]) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items()}


def learns(settings: Settings, manifests: Mapping[str, Manifest]) -> bool:
    """Whether the worker needs the feedback and state topics."""
    return bool(learning_models(settings.learning, manifests))


def own_topics(settings: Settings, learning: bool) -> dict[str, TopicPlan]:
    kafka, limits = settings.kafka, _as_text(log_limits(settings.retention))
    topics = {topic: TopicPlan() for topic in settings.outputs} | {kafka.dead_letters: TopicPlan(preferred=limits)}
    learned = {kafka.feedback: TopicPlan(1, preferred=limits), kafka.state: state_plan(settings.retention)}
    return topics | (learned if learning else {})


def ensure_shadow_topics(cluster: Cluster | None, settings: Settings) -> None:
    """The only outputs that a reload can add. With none, a reload needs no broker."""
    if cluster and (topics := {shadow.output: TopicPlan() for shadow in settings.shadow.values() if shadow.output}):
        cluster.ensure_topics(topics)
