"""The workers join a second group, and whichever it gives partition 0 of the feedback topic is the learner."""

import logging
import time
from contextlib import ExitStack, closing, suppress

from textsift.config.settings import Settings
from textsift.daemon.learning.learner import Learner, learning_bases
from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health
from textsift.daemon.monitoring.outages import Outages
from textsift.kafka import Cluster, GroupConsumer, Unavailable
from textsift.messages.records import Partition
from textsift.serving.inference import InferenceQueue
from textsift.serving.registry import ModelRegistry
from textsift.state.reading import unread_feedback

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 15  # times the first, after failures in a row


class Candidate:
    """One worker's part in the election. That only keeps learners from fighting; it is fencing that makes them safe."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        registry: ModelRegistry,
        queue: InferenceQueue,
        health: Health,
    ) -> None:
        self._cluster, self._settings, self._registry, self._queue = cluster, settings, registry, queue
        self._health, self._outages = health, Outages(health, time.monotonic)
        self._consumer = GroupConsumer(cluster, f"{cluster.settings.group}.learner", [cluster.settings.feedback])
        self._failures = 0  # in a row

    def run(self) -> None:
        """Until the worker stops."""
        with closing(self._consumer):
            while not self._health.stopping.is_set():
                try:
                    if self._elected() and not self._consumer.rejoining and self._learning():
                        self._learn()
                    elif not self._consumer.rejoining:
                        self._stand_by()
                except Unavailable as error:
                    self._pause(error)

    def _learning(self) -> list[str]:
        return list(learning_bases(self._registry.bases, self._settings.learning))

    def _elected(self) -> bool:
        self._consumer.rejoin(1.0)
        for _ in self._consumer.changes():
            pass
        return Partition(self._cluster.settings.feedback, 0) in self._consumer.assignment()

    def _learn(self) -> None:
        """Until another is elected, a reload changes the bundles, or the worker stops."""
        models = self._registry.served.models
        with ExitStack() as stack:
            stack.callback(self._step_down)
            learner = Learner(self._cluster, self._settings, models, self._queue, stack)
            metrics.LEARNER.set(1)
            while self._elected() and models is self._registry.served.models and not self._health.stopping.is_set():
                learner.step()
                if learner.advanced:
                    self._note_success()

    def _step_down(self) -> None:
        metrics.LEARNER.set(0)
        for name in self._learning():
            metrics.ACCURACY.labels(name).set(0)
            metrics.GUARD_SCORE.labels(name).set(0)
            metrics.show_held(name, {})

    def _stand_by(self) -> None:
        if missing := self._consumer.missing_topics(refresh=True):  # a deleted topic has no partition to give to anyone
            raise Unavailable(f"the topic {missing[0]} does not exist")
        self._note_success()
        metrics.FEEDBACK_LAG.set(0)
        time.sleep(0.1)

    def _note_success(self) -> None:
        self._failures = 0
        self._outages.note("learning", None)

    def _pause(self, error: Unavailable) -> None:
        self._failures += 1
        if self._failures == 1:
            log.warning("the learner stops for now: %s", error)
        else:
            self._outages.note("learning", f"feedback is not being learned: {error}")
        # If it was deposed, a heartbeat or two will say so before it can fence its successor.
        pause = 2 * self._cluster.option("consumer", "heartbeat_interval_ms") / 1000
        if self._health.stopping.wait(pause * min(self._failures, _LONGEST_PAUSE)):
            return
        kafka = self._cluster.settings
        self._cluster.restore_topics([kafka.dead_letters, kafka.feedback, kafka.state])
        if self._failures > 1:  # a learner that cannot start reports no lag of its own
            with suppress(Unavailable):
                metrics.FEEDBACK_LAG.set(unread_feedback(self._cluster))
