"""Gives each post that has an author its context, and goes on without while the store is away."""

import hashlib
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from statistics import median_low

from textsift.config.settings import ContextSettings
from textsift.context.indicators import WEIGHTS, Indicator, Traits, traits_of
from textsift.context.sketches import sketches_of
from textsift.context.stores.memory import MemoryStore
from textsift.context.stores.store import Bounds, Counts, Sighting, Store, StoreAway, Wave
from textsift.decision.policy import ACTIONS
from textsift.decision.rules.subject import Subject
from textsift.messages.context import Context, Decided, WaveCounts, WaveDecision, WaveMessage, wave_id, wave_key
from textsift.messages.origins import milliseconds, name_at
from textsift.messages.paths import field_at
from textsift.messages.posts import Post
from textsift.messages.records import source_of

log = logging.getLogger(__name__)

ONLY_A_PART = (
    "each worker process counts context in its own memory, and so sees only its part of an author's or a wave's posts; "
    "set context.url to share the counts"
)

_RETRY_SECONDS = 1.0
_LATEST = 10**14  # milliseconds; a producer may stamp a record with any number
_HASHER = hashlib.blake2b(digest_size=7)  # a copy costs half as much as a new one
_COPIES = Indicator("copies", "")


def digest(text: str) -> int:
    """What stands for an author, a post or an indicator in a store. It has 52 bits, which Lua's numbers hold."""
    hasher = _HASHER.copy()
    hasher.update(text.encode("utf-8", "replace"))
    return int.from_bytes(hasher.digest()) >> 4 or 1


class Tracker:
    """Any thread may call it.

    >>> tracker = Tracker.open(ContextSettings(), "textsift")
    >>> subjects = [Subject(Post(id, "hello", [], {"author": "u42"})) for id in ("p1", "p2")]
    >>> [context.message for context in tracker.observe(subjects, flagged=[True, False])]
    [{'author': {'posts': 1, 'flagged': 1}}, {'author': {'posts': 2, 'flagged': 1}}]
    """

    def __init__(self, settings: ContextSettings, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.store, self._clock = store, clock
        self.in_memory, self.away = isinstance(store, MemoryStore), False
        self._decisions: dict[int, WaveDecision] = {}
        self._decision_seconds = settings.decision_hours * 3600
        self._kept = 2 * Bounds.of(settings).window  # the second window is for partitions that lag
        self._times: deque[int] = deque(maxlen=101)
        self._lock = threading.Lock()

    @classmethod
    def open(cls, settings: ContextSettings, group: str) -> "Tracker":
        """The workers of one consumer `group` share a Valkey's counts. Raises `UsageError`."""
        if not settings.url:
            return cls(settings, MemoryStore(Bounds.of(settings)))
        from textsift.context.stores.valkey import ValkeyStore

        bounds = Bounds.of(settings)
        return cls(settings, ValkeyStore(bounds, settings.url, group, settings.timeout_seconds, settings.password_file))

    def take_decisions(self, decisions: Iterable[WaveDecision]) -> None:
        """All that are in force, oldest first."""
        self._decisions = {wave_key(decision.wave): decision for decision in decisions}

    def observe(self, subjects: Sequence[Subject], flagged: Sequence[bool]) -> list[Context | None]:
        """Counts the posts in order. `flagged` is each one's verdict without context. May wait for the store."""
        contexts: list[Context | None] = [None] * len(subjects)
        authors = {i: name for i, s in enumerate(subjects) if (name := name_at(s.post, s.post.route.author_field))}
        if authors and not self.away:
            traits = traits_of([subjects[i] for i in authors])
            sightings = self._sightings([(subjects[i].post, name, flagged[i]) for i, name in authors.items()], traits)
            try:
                for i, sighting, own, counts in zip(
                    authors, sightings, traits, self.store.count(sightings), strict=True
                ):
                    contexts[i] = self._context(sighting, own, counts)
                return contexts
            except StoreAway as error:
                self._wait_for_store(error)
        for i in authors:
            contexts[i] = Context({"unavailable": True})
        return contexts

    def _sightings(self, posts: Sequence[tuple[Post, str, bool]], traits: Sequence[Traits]) -> list[Sighting]:
        now = round(self._clock() * 1000)
        times = [_time_of(post, now) + 1 for post, _, _ in posts]
        with self._lock:
            self._times.extend(times)
            present = min(median_low(self._times), now)  # which a few wrong times do not move
        sketches = iter(sketches_of([each.wording for each in traits if each.wording]))
        sightings = []
        for (post, author, flagged), own, at in zip(posts, traits, times, strict=True):
            source = post.record.place if post.record else ""
            # The author and the text tell two posts apart where a remade topic or a caller uses one name for both.
            name = source or post.retry_id
            id = digest(f"{name}\0{author}\0{post.text[:60]}") if name else random.getrandbits(52)
            weights: dict[int, float] = {}
            for form, (kind, _) in own.indicators.items():
                weights[digest(form)] = WEIGHTS[kind]
            if own.runs.keys:
                weights.update(zip(own.runs.keys, own.runs.weights, strict=True))
            horizon = (at if at < present else present) - self._kept
            sighting = Sighting(id, digest(author), at, horizon if horizon > 0 else 0, flagged, source, weights)
            if own.wording:
                sighting.key, sighting.sketch, sighting.bands = next(sketches)
                sighting.weight = WEIGHTS["copies"]
            sightings.append(sighting)
        return sightings

    def _context(self, sighting: Sighting, traits: Traits, counts: Counts) -> Context:
        posts, flagged, copies, wave = counts
        context = Context({"author": {"posts": posts, "flagged": flagged}})
        if wave:
            shown = WaveCounts(id=wave_id(wave.key), posts=wave.posts, authors=wave.authors, flagged=wave.flagged)
            context.message["wave"], context.suspect = shown, wave.suspect
            if wave.members is not None:
                context.announcement = _announcement(wave, _shared(wave.key, sighting, traits), shown)
        if self._decisions:
            context.decided = self._decided(sighting, traits, copies, wave)
        return context

    def _decided(self, sighting: Sighting, traits: Traits, copies: int, wave: Wave | None) -> Decided | None:
        """The most severe decision on any wave that the post is or would be in, even if that has no five authors here.

        Clearing one wave does not clear another, suspect one.
        """
        decisions, since = self._decisions, self._clock() - self._decision_seconds
        found = [
            Decided(decision, *_shared(key, sighting, traits))
            for key in (*sighting.indicators, copies, sighting.key)
            if key and (decision := decisions.get(key)) and decision.sent > since
            if decision.action != "allow" or not (wave and wave.suspect and wave.key != key)
        ]
        return max(found, key=lambda decided: ACTIONS.index(decided.decision.action), default=None)

    def _wait_for_store(self, error: StoreAway) -> None:
        """Another thread does the waiting, so that an outage costs the posts one timeout in all."""

        def wait() -> None:
            while self.away:
                time.sleep(_RETRY_SECONDS)
                with suppress(StoreAway):
                    self.store.check()
                    self.away = False
            log.info("the context store is back")

        with self._lock:
            if not self.away:
                self.away = True
                log.error("the context store is away, so verdicts go on without context: %s", error)
                threading.Thread(target=wait, name="context-store", daemon=True).start()


def _time_of(post: Post, now: int) -> int:
    if (path := post.route.time_field) and (given := milliseconds(field_at(post.fields, path))) is not None:
        return given
    return post.record.timestamp if post.record and 0 <= post.record.timestamp < _LATEST else now


def _shared(key: int, sighting: Sighting, traits: Traits) -> Indicator:
    """What the post has in common with one of its groups."""
    if key in traits.runs.keys:
        return Indicator("word", traits.runs.spelt(key, traits.wording))
    return dict(zip(sighting.indicators, traits.indicators.values(), strict=False)).get(key, _COPIES)


def _announcement(wave: Wave, indicator: Indicator, counts: WaveCounts) -> WaveMessage:
    kind = indicator.kind.replace("styled", "word")
    members = [source_of(place) for place in wave.members or () if place]
    return {"schema": 1, **counts, "kind": kind, "indicator": indicator.shown or None, "members": members}
