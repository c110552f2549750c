"""Chooses the posts that are stored. Most are allowed, and only counted."""

from collections import Counter, OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from textsift.config.settings import Route
from textsift.console.cases import arrivals, quality, waves
from textsift.console.cases.arrivals import Arrival
from textsift.console.cases.waves import WaveNews
from textsift.console.streams.sightings import Sighting
from textsift.messages.formats.decoders import Decoder

EARLIER_POSTS = 5  # of its author's, that are stored with a case
_MEMORY_BYTES = 40_000_000
_OVERHEAD_BYTES = 900  # that Python adds to a sighting
_WAVE_SAMPLES = 8  # its first posts; after those, one each time that it doubles
_SUSPECT_SHARE = 0.1  # once so much of a wave is flagged, all its posts are stored, so that all can be blocked
_MOST_WAVES = 20_000


class RecentPosts:
    """The latest allowed posts by their authors, in bounded memory."""

    def __init__(self, most_bytes: int = _MEMORY_BYTES) -> None:
        self._room = most_bytes
        self._all: deque[tuple[str, Sighting]] = deque()
        self._by_author: dict[str, list[Sighting]] = {}

    def add(self, author: str, sighting: Sighting) -> None:
        self._all.append((author, sighting))
        self._by_author[author] = [*self._by_author.get(author, [])[1 - EARLIER_POSTS :], sighting]
        self._room -= sighting.size + _OVERHEAD_BYTES
        while self._room < 0:
            author, oldest = self._all.popleft()
            self._room += oldest.size + _OVERHEAD_BYTES
            if (own := self._by_author.get(author)) and own[0] is oldest:
                del own[0]
                if not own:
                    del self._by_author[author]

    def take(self, author: str | None) -> list[Sighting]:
        return self._by_author.pop(author or "", [])


@dataclass
class Chosen:
    arrivals: list[Arrival] = field(default_factory=list)
    waves: dict[str, WaveNews] = field(default_factory=dict)  # each one's latest counts
    verdicts: Counter[tuple[int, str]] = field(default_factory=Counter)  # by day and action
    unreadable: int = 0

    def store(self, db: Connection, now: float) -> None:
        for news in self.waves.values():
            waves.note(db, news, now)
        arrivals.store(db, self.arrivals, now)
        quality.count(db, [(day, action, quality.ANY, count) for (day, action), count in self.verdicts.items()])


class Selection:
    """Every flagged post, a random share of the allowed, samples of waves, and what a case's author said before."""

    def __init__(self, routes: Sequence[Route], decoders: Mapping[str, Decoder], audit_share: float) -> None:
        # A post that has a verdict has passed these tests already.
        self._routes = {route.input: route.model_copy(update={"only": {}, "models_field": ""}) for route in routes}
        self._decoders, self._audit_share = decoders, audit_share
        self._recent = RecentPosts()
        self._wave_sizes: OrderedDict[str, int] = OrderedDict()

    def choose(self, sightings: Sequence[Sighting], now: float) -> Chosen:
        """May raise `TryLater`, for a post whose schema has yet to come."""
        chosen = Chosen()
        for sighting in sightings:
            time = sighting.record.timestamp / 1000
            chosen.verdicts[quality.day_of(time if 0 < time < now else now), sighting.action] += 1
            draw = sighting.draw()
            audited = sighting.action != "review" and draw < self._audit_share
            if not (self._samples_wave(sighting, chosen) or audited or sighting.action != "allow"):
                if author := sighting.author(*self._reader(sighting)):
                    self._recent.add(author, sighting)
            elif not (arrival := sighting.arrival(*self._reader(sighting), now)):
                chosen.unreadable += 1
            else:
                if audited:  # anywhere among the scores that real cases have, so that its turn does not give it away
                    arrival.audit_score = 1 - draw / self._audit_share / 2
                if audited or sighting.action == "review":
                    earlier = (old.arrival(*self._reader(old), now) for old in self._recent.take(arrival.row["author"]))
                    chosen.arrivals += filter(None, earlier)
                chosen.arrivals.append(arrival)
        return chosen

    def _reader(self, sighting: Sighting) -> tuple[Route, Decoder]:
        topic = (sighting.source[0] if sighting.source else sighting.record.partition).topic
        if topic not in self._routes:
            self._routes[topic] = Route().model_copy(update={"input": topic})
        return self._routes[topic], self._decoders[self._routes[topic].format]

    def _samples_wave(self, sighting: Sighting, chosen: Chosen) -> bool:
        if not (wave := sighting.wave):
            return False
        chosen.waves[wave.id] = wave
        size = self._wave_sizes[wave.id] = self._wave_sizes.pop(wave.id, 0) + 1
        if len(self._wave_sizes) > _MOST_WAVES:
            self._wave_sizes.popitem(last=False)
        return size <= _WAVE_SAMPLES or size.bit_count() == 1 or wave.flagged >= _SUSPECT_SHARE * wave.posts
