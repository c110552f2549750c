"""Puts what `serving` reports into metrics: which models are served, and where inference spends its time."""

from textsift.daemon.monitoring import metrics
from textsift.models.engine import Usage
from textsift.models.kinds import KINDS
from textsift.serving.registry import Served


class ModelGauges:
    """Give `show` to the `ModelRegistry`, which calls it after every change."""

    def __init__(self) -> None:
        self._shown: set[tuple[str, str, str]] = set()

    def show(self, served: Served) -> None:
        for name, bundle in served.engine.bundles.items():
            if (kind := KINDS[bundle.model.kind]).learner:
                learned = served.learned.get(name)
                metrics.SERVED_UPDATES.labels(name).set(learned.updates if learned else 0)
                metrics.SERVED_EPOCH.labels(name).set(learned.epoch if learned else 0)
                if kind.takes_corrections:
                    metrics.CORRECTIONS.labels(name).set(bundle.model.units)
                else:
                    metrics.UNITS.labels(name).set(bundle.model.units)
                    metrics.CLASSES.labels(name).set(len(bundle.model.labels))
        for rule in served.models.policy.rules:
            metrics.RULE_MATCHES.labels(rule.name)
        shown = {(name, base.manifest.kind, base.version) for name, base in served.models.bases.items()}
        for labels in self._shown | shown:
            metrics.MODEL.labels(*labels).set(labels in shown)
        self._shown = shown


def record_usage(lane: str, usage: Usage) -> None:
    """Give it to the `InferenceQueue`. A shadow's and the learner's batches each count as one stage."""
    if lane == "reasons":  # the explainer counts all of its time itself
        return
    if lane in ("shadow", "learner"):
        metrics.STAGE_SECONDS.labels(lane).observe(sum(usage.seconds.values()))
        return
    for stage, seconds in usage.seconds.items():
        metrics.STAGE_SECONDS.labels(stage).observe(seconds)
    metrics.CACHE.labels("hit").inc(usage.hits)
    metrics.CACHE.labels("miss").inc(usage.misses)
