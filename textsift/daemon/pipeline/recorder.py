"""Counts outcomes once Kafka has acknowledged them, with one update of each series a window."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from textsift.daemon.monitoring import metrics
from textsift.daemon.pipeline.processor import Outcome
from textsift.decision.policy import ACTIONS
from textsift.messages.dead_letters import REASONS
from textsift.messages.posts import SKIPS
from textsift.serving.registry import ModelRegistry

_SPAM = {"ham", "spam"}


class MetricsRecorder:
    def __init__(self, inputs: Collection[str], registry: ModelRegistry) -> None:
        self._registry = registry
        # A series that starts at its first event hides that event from rate().
        for topic in inputs:
            for outcome in ("verdict", "dead_letter", "skipped"):
                metrics.RECORDS.labels(topic, outcome)
            for skip in SKIPS:
                metrics.SKIPPED.labels(topic, skip)
        for action in ACTIONS:
            metrics.VERDICTS.labels(action)
        for reason in REASONS:
            metrics.DEAD_LETTERS.labels(reason)
        for change in ("assigned", "revoked", "lost"):
            metrics.REBALANCES.labels(change)
        for outcome in ("done", "refused"):
            metrics.RELOADS.labels(outcome)

    def count(self, outcomes: Sequence[Outcome]) -> None:
        verdicts = [outcome.verdict for outcome in outcomes if outcome.verdict]
        # Feedback can name new classes without end, so those share one series.
        own = {(name, label) for name, base in self._registry.bases.items() for label in base.manifest.labels}
        events = {
            metrics.RECORDS: (
                (o.record.partition.topic, "verdict" if o.verdict else "dead_letter" if o.reason else "skipped")
                for o in outcomes
            ),
            metrics.DEAD_LETTERS: ((outcome.reason,) for outcome in outcomes if outcome.reason),
            metrics.SKIPPED: ((o.record.partition.topic, o.skip) for o in outcomes if o.skip),
            metrics.RULE_MATCHES: ((rule,) for verdict in verdicts if verdict.because for rule in verdict.rules),
            metrics.CONDITION_FAILURES: ((rule,) for verdict in verdicts for rule in verdict.failed),
            metrics.VERDICTS: ((verdict.action,) for verdict in verdicts),
            metrics.LABELS: (
                (model, label if (model, label) in own else "(learned)", verdict.action)
                for verdict in verdicts
                for model, result in verdict.results.items()
                for label in result["labels"]
            ),
        }
        for metric, series in events.items():
            for labels, count in Counter(series).items():
                metric.labels(*labels).inc(count)
        scores = defaultdict(list)
        for verdict in verdicts:
            for model, result in verdict.results.items():
                given = result["scores"]
                scores[model].append(given["spam"] if given.keys() == _SPAM else next(iter(given.values())))
        for model, values in scores.items():
            metrics.observe_all(metrics.SCORES.labels(model), values)
        now, stamps = time.time(), (outcome.record.timestamp for outcome in outcomes if outcome.verdict)
        if waits := [max(now - stamp / 1000, 0) for stamp in stamps if stamp >= 0]:
            metrics.observe_all(metrics.LATENCY, waits)
