"""What keeps a running worker from its work, told once in the log, and shown in a metric and in `/readyz`."""

import logging
from collections.abc import Callable

from textsift.daemon.monitoring import metrics
from textsift.daemon.monitoring.health import Health

log = logging.getLogger(__name__)

_GRACE_SECONDS = 5.0  # a change of leader or of coordinator is over by then


class Outages:
    """For one thread."""

    def __init__(self, health: Health, clock: Callable[[], float]) -> None:
        self._health, self._clock = health, clock
        self._since: dict[str, float] = {}
        self._told: set[str] = set()

    def note(self, cause: str, detail: str | None) -> None:
        """Call it often, with no detail while all is well."""
        self._health.await_(cause, detail)
        if detail is None:
            if (since := self._since.pop(cause, None)) is not None and cause in self._told:
                log.info("the %s trouble is over, after %.0f s", cause, self._clock() - since)
            self._told.discard(cause)
        elif self._clock() - self._since.setdefault(cause, self._clock()) >= _GRACE_SECONDS and cause not in self._told:
            log.error("%s", detail)
            self._told.add(cause)
        metrics.TROUBLE.labels(cause).set(cause in self._told)
