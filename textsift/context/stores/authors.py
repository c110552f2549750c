"""Each author's stamps, in about twenty bytes a post.

An entry of a dict takes a hundred bytes with one stamp, and two hundred with more. So only a busy author has one, and
the others share *buckets*: strings of bytes, in which an author's name and number of stamps come before the stamps.
"""

import struct
from array import array
from typing import Any

from textsift.context.stores import timelines
from textsift.context.stores.recent import Recent

_BUSY = 16  # stamps, from which an author has an entry
_SHARING = 16  # posts in a bucket, when a generation is full
_WORD = 8  # bytes of a stamp, and of a name with its number
_TAG = 1 << 54  # in a name, so that it is like no stamp
_HEAD, _LONE = struct.Struct("7sB"), struct.Struct("7sBq")


class Authors:
    """Two generations of at most `most` posts each, as in `Recent`.

    >>> authors = Authors(most=1000, lifetime=60)
    >>> [authors.count(7, stamp, horizon=0, first=15, last=40) for stamp in (20, -30, 10)], authors.forget(7)
    ([(1, 0), (1, 1), (1, 1)], 3)
    """

    def __init__(self, most: int, lifetime: float) -> None:
        self._recent: Recent[Any] = Recent(most, lifetime)  # buckets by their negative numbers, and arrays by author
        self._buckets = -max(most // _SHARING, 1)
        self._roomy = most // 50  # entries, below which any author with a second post gets one, since that is quicker
        self._posts = 0  # in the young generation

    def turn(self, now: float) -> None:
        recent = self._recent
        recent.extra = self._posts - len(recent.young)
        recent.turn(now)
        self._posts = recent.extra + len(recent.young)

    def count(self, author: int, stamp: int, horizon: int, first: int, last: int) -> tuple[int, int]:
        """Adds a post. Returns how many from the first time to the last were not flagged, and how many were."""
        young, old = self._recent.young, self._recent.old
        if (stamps := young.get(author)) is not None:
            self._posts += timelines.add(stamps, stamp, horizon)
            return timelines.between(stamps, first, last)
        name, place = (author | _TAG).to_bytes(7, "little"), author % self._buckets
        bucket = young.get(place, b"")
        if (at := bucket.find(name)) >= 0 and (taken := _take(bucket, name, at)):
            stamps, bucket = taken
        elif old and (stamps := self._pop(old, author, name)):
            self._posts += len(stamps)
        else:
            young[place] = bucket + _LONE.pack(name, 1, stamp)
            self._posts += 1
            return (0, 1) if stamp < 0 else (1, 0)
        self._posts += timelines.add(stamps, stamp, horizon)
        if len(stamps) >= _BUSY or len(young) < self._roomy:
            young[place], young[author] = bucket, stamps
        else:
            young[place] = bucket + _HEAD.pack(name, len(stamps)) + stamps
        return timelines.between(stamps, first, last)

    def forget(self, author: int) -> int:
        """Returns the number of the author's posts."""
        name = (author | _TAG).to_bytes(7, "little")
        young, old = (len(self._pop(generation, author, name) or ()) for generation in self._recent)
        self._posts -= young
        return young + old

    def _pop(self, generation: dict[int, Any], author: int, name: bytes) -> "array[int] | None":
        bucket = generation.get(place := author % self._buckets, b"")
        if (at := bucket.find(name)) >= 0 and (taken := _take(bucket, name, at)):
            stamps, generation[place] = taken
            return stamps
        return generation.pop(author, None)


def _take(bucket: bytes, name: bytes, at: int) -> "tuple[array[int], bytes] | None":
    """An author's stamps, and the rest of the bucket. The name was first found `at` that place."""
    while at > 0 and at % _WORD:  # the end of one word and the start of the next
        at = bucket.find(name, at + 1)
    if at < 0:
        return None
    start = at + _WORD
    end = start + _WORD * bucket[start - 1]
    return array("q", bucket[start:end]), bucket[:at] + bucket[end:]
