"""The default store. `count.lua` does the same in Valkey, so change the two together."""

import struct
import threading
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from textsift.context.stores.authors import Authors
from textsift.context.stores.recent import Recent
from textsift.context.stores.store import (
    AKIN,
    FLAGGED_AUTHORS,
    LEAST_KEPT,
    MOST_MEMBERS,
    NEAR,
    WAVE_AUTHORS,
    Bounds,
    Counts,
    Sighting,
    Wave,
)
from textsift.context.stores.timelines import Group, Member

# A band's mark begins with its leader's time and key, so that the earliest sorts first. The leader's sketch follows,
# and then that of the latest post to have the band, if it differs.
_LEADER = struct.Struct(">QQ")


class MemoryStore:
    """Nearly all that it holds is numbers, bytes and plain tuples, which the garbage collector need not follow."""

    def __init__(self, bounds: Bounds, clock: Callable[[], float] = time.monotonic) -> None:
        self._bounds, self._clock, self._lock = bounds, clock, threading.Lock()
        lifetime = bounds.idle / 1000
        self._authors = Authors(bounds.posts, lifetime)
        self._marks: Recent[Any] = Recent(bounds.marks, lifetime)  # a band's mark, or a small group's members
        self._groups: Recent[Group] = Recent(bounds.members, lifetime)  # those with enough posts for a wave
        self._answers: Recent[Counts] = Recent(bounds.answers, lifetime)
        self._carried = 0  # posts that groups have taken into the young generation

    def count(self, sightings: Sequence[Sighting]) -> list[Counts]:
        with self._lock:
            now = self._clock()
            for recent in (self._authors, self._marks, self._groups, self._answers):
                recent.turn(now)
            if not self._groups.young:
                self._carried = 0
            young, old = self._answers
            return [young.get(post.id) or old.get(post.id) or self._count(post) for post in sightings]

    def forget(self, author: int) -> int:
        with self._lock:
            for marks in self._marks:
                for key, members in marks.items():
                    if type(members) is tuple and any(member[1] == author for member in members):
                        marks[key] = tuple(member for member in members if member[1] != author)
            for groups in self._groups:
                for key, group in groups.items():
                    if len(kept := [m for m in group.members if m[1] != author]) < len(group.members):
                        groups[key] = Group(kept, group.announced)
            return self._authors.forget(author)

    def check(self) -> None:
        pass

    def _count(self, post: Sighting) -> Counts:
        stamp = -post.time if post.flagged else post.time
        first, last = post.time - self._bounds.window + 1, post.time + self._bounds.slack
        first = first if first > 0 else 1
        plain, flagged = self._authors.count(post.author, stamp, post.horizon, first, last)
        copies = self._lead(post) if post.key else 0
        groups = {**post.indicators, copies: post.weight} if copies else post.indicators
        wave = self._count_groups(groups, (stamp, post.author, post.source), post.horizon, first, last)
        counts = self._answers.young[post.id] = plain + flagged, flagged, copies, wave
        return counts

    def _lead(self, post: Sighting) -> int:
        """The key of the earliest leader whose group has a near copy of it, or else its own."""
        young, old, sketch = self._marks.young, self._marks.old, post.sketch
        key, mark, tried = post.key, _LEADER.pack(post.time, post.key) + sketch, []
        for band in post.bands:
            if (found := young.get(band) or old.get(band)) and found not in tried and type(found) is bytes:
                tried.append(found)
        for found in sorted(tried) if tried else ():
            leader = found[: len(mark)]
            kin = 1.0 if (same := leader.endswith(sketch)) else _similarity(leader[_LEADER.size :], sketch)
            if kin >= NEAR or (kin >= AKIN and _similarity(found[-len(sketch) :], sketch) >= NEAR):
                key, mark = _LEADER.unpack_from(found)[1], leader if same else leader + sketch
                break
        for band in post.bands:
            young[band] = mark
        return key

    def _count_groups(
        self, weights: dict[int, float], member: Member, horizon: int, first: int, last: int
    ) -> Wave | None:
        best, alone = None, (member,)
        marks, old_marks, groups, old_groups = self._marks.young, self._marks.old, self._groups.young, self._groups.old
        for key, weight in weights.items():
            if group := self._carry(key) if key in old_groups else groups.get(key):
                self._groups.extra += group.add(member, horizon)
            elif type(earlier := marks.get(key) or old_marks.pop(key, None)) is not tuple:  # as for most
                marks[key] = alone
                continue
            elif len(members := earlier + alone) < WAVE_AUTHORS:  # most never grow, so a group begins as a tuple
                marks[key] = members
                continue
            else:
                marks[key] = ()
                self._groups.put(key, group := Group(members), len(members) - 1)
            posts, authors, flagged, flagged_authors = group.count(first, last)
            if authors <= 1:  # it has died down, and would be news again
                group.announced = 0
            elif authors >= WAVE_AUTHORS:
                suspect = flagged_authors >= FLAGGED_AUTHORS and flagged >= 2 + self._bounds.share * posts
                if best is None or (suspect, weight * authors) > best[0]:
                    best = (suspect, weight * authors), group, key, posts, authors, flagged
        if best is None:
            return None
        (suspect, _), group, key, posts, authors, flagged = best
        if authors < 2 * group.announced:
            return Wave(key, posts, authors, flagged, suspect, None)
        group.announced = authors
        latest = (source for stamp, _, source in reversed(group.members) if first <= abs(stamp) <= last)
        return Wave(key, posts, authors, flagged, suspect, list(islice(latest, MOST_MEMBERS))[::-1])

    def _carry(self, key: int) -> Group:
        """Into the young generation. Large groups must not fill that at once, or it would drop every slower wave."""
        group = self._groups.old[key]
        group.shorten(max((self._bounds.members // 2 - self._carried) // 2, LEAST_KEPT))
        self._carried += len(group.members)
        self._groups.put(key, group, len(group.members) - 1)
        return group


def _similarity(sketch: bytes, other: bytes) -> float:
    return (int.from_bytes(sketch) ^ int.from_bytes(other)).to_bytes(len(sketch)).count(0) / len(sketch)
