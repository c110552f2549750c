"""Takes note of the context that verdicts get, from the stream and over HTTP alike."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from textsift.config.settings import Settings
from textsift.context.indicators import WEIGHTS
from textsift.context.tracker import ONLY_A_PART, Tracker
from textsift.daemon.context.announcer import Announcer
from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health
from textsift.kafka import Cluster
from textsift.kafka.cluster import TopicPlan
from textsift.messages.verdicts import Verdict

log = logging.getLogger(__name__)


class ContextWatch:
    """
    watch = ContextWatch(settings, cluster, TopicPlan(), health, stack)
    context = Counting(watch.tracker, watch.note)
    """

    def __init__(
        self, settings: Settings, cluster: Cluster | None, plan: TopicPlan, health: Health, stack: ExitStack
    ) -> None:
        """With no `cluster`, waves are not announced."""
        self.tracker = Tracker.open(settings.context, settings.kafka.group)
        self._may_be_partial = not settings.context.url
        self._announcer = Announcer(cluster, settings.context.waves, plan) if cluster else None
        if self._announcer:
            stack.callback(health.spawn("waves", self._announcer.run).join, 1.0)
            stack.callback(self._announcer.close)
        for outcome in ("alone", "wave", "suspect_wave", "unavailable"):
            metrics.CONTEXT_POSTS.labels(outcome)
        for cause in ("author", "wave", "moderator"):
            metrics.CONTEXT_CAUSES.labels(cause)
        for kind in WEIGHTS.keys() - {"styled"}:
            metrics.WAVE_RECORDS.labels(kind)
        log.info("context is counted in %s", "Valkey" if settings.context.url else "this process's memory")

    def sees_a_part(self) -> None:
        """Call it when other processes get some of the posts."""
        if self._may_be_partial:
            self._may_be_partial = False
            log.warning("%s", ONLY_A_PART)

    def note(self, verdicts: Sequence[Verdict]) -> None:
        outcomes: Counter[str] = Counter()
        for verdict in verdicts:
            if not (context := verdict.context):
                continue
            found = "wave" if "wave" in context.message else "alone" if "author" in context.message else "unavailable"
            outcomes["suspect_wave" if context.suspect else found] += 1
            for cause in verdict.because:
                if by := cause.get("context"):
                    metrics.CONTEXT_CAUSES.labels("moderator" if "feedback" in cause else by).inc()
            if wave := context.announcement:
                metrics.WAVE_RECORDS.labels(wave["kind"]).inc()
                if self._announcer:
                    self._announcer.announce(wave)
        for outcome, count in outcomes.items():
            metrics.CONTEXT_POSTS.labels(outcome).inc(count)
