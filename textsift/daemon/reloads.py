"""Takes up new bundles, thresholds and rules while the worker runs."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from textsift.config.settings import Settings
from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health
from textsift.daemon.topics import learns
from textsift.errors import TextsiftError, UsageError, described
from textsift.models.manifest import manifests_of

log = logging.getLogger(__name__)

_RELOADED = {"models", "shadow", "policy", "rules"}


@dataclass
class Reloads:
    asked: threading.Event
    read_settings: Callable[[], Settings]
    running: Settings  # those that the worker started with, and whatever it has taken up since
    prepare: Callable[[Settings], None] = lambda new: None  # makes the topics that new settings need

    def follow(self, take_up: Callable[[Settings], None], health: Health) -> None:
        """Until the worker stops. `take_up` must change nothing if it raises."""
        learning = learns(self.running, manifests_of(self.running.models))
        while not health.stopping.is_set():
            if not self.asked.wait(0.2):
                continue
            self.asked.clear()
            try:
                new = self.read_settings()
                _check(self.running, new, learning)
                self.prepare(new)
                take_up(new)
            except Exception as error:  # whatever is wrong with the new models, the old ones still work
                cause = error if isinstance(error, TextsiftError) else described(error)
                log.error("reload refused, and the old models serve on: %s", cause)
                metrics.RELOADS.labels("refused").inc()
            else:
                self.running = self.running.model_copy(update={name: getattr(new, name) for name in _RELOADED})
                metrics.RELOADS.labels("done").inc()


def _check(running: Settings, new: Settings, learning: bool) -> None:
    routed = {name for route in running.routes for name in route.models}
    routed |= {name for route in running.routes for output in route.also for name in output.models}
    if missing := routed - new.models.keys():
        raise UsageError(f"the running routes need {', '.join(sorted(missing))}; changing routes takes a restart")
    kept = [name for name in Settings.model_fields if name not in _RELOADED]
    if changed := [name for name in kept if getattr(running, name) != getattr(new, name)]:
        log.warning("the changes to [%s] take a restart", "], [".join(changed))
    if not learning and learns(new, manifests_of(new.models)):
        log.warning("this worker started without online learning, which takes a restart")
