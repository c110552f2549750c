"""Notices a route that rejects nearly everything, as one with a wrong `text_field` does."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from textsift.config.settings import Route
from textsift.daemon import metrics
from textsift.errors import Halt

_SPAN, _FEWEST = 200, 100


class Rejections:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        self._recent: dict[str, deque[str | None]] = {route.input: deque(maxlen=_SPAN) for route in routes}

    def note(self, outcomes: Iterable[tuple[str, str | None]]) -> None:
        """Takes each record's topic and the reason for rejecting it, if any. Raises if a route is to halt."""
        for topic, reason in outcomes:
            self._recent[topic].append(reason)
        for route in self._routes:
            recent = self._recent[route.input]
            share = 1 - recent.count(None) / len(recent) if recent else 0.0
            metrics.REJECTED.labels(route.input).set(share)
            if route.halt_above is not None and share > route.halt_above and len(recent) >= _FEWEST:
                ((reason, _),) = Counter(filter(None, recent)).most_common(1)
                raise Halt(
                    f"halting: {share:.0%} of the last {len(recent)} records of {route.input} were rejected, "
                    f"mostly as {reason}; check the route's format and text_field"
                )
