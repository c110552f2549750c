"""Counts posts by their times. A *stamp* is a post's time, negated if the post was flagged.

So one sorted array holds both kinds, each is counted by two bisections, and the oldest of both meet in its middle.
"""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable

from textsift.context.stores.store import MOST_COUNTED

Member = tuple[int, int, str]  # a post's stamp, author and source


def between(stamps: "array[int]", first: int, last: int) -> tuple[int, int]:
    """How many from the first time to the last were not flagged, and how many were.

    >>> between(array("q", [-9, -4, 1, 5, 6]), 4, 8)
    (2, 1)
    """
    plain = bisect_right(stamps, last) - bisect_left(stamps, first)
    return plain, bisect_right(stamps, -first) - bisect_left(stamps, -last) if stamps[0] < 0 else 0


def add(stamps: "array[int]", stamp: int, horizon: int) -> int:
    """Drops those up to the horizon and, if it is full, the oldest of the stamp's kind. Returns its growth."""
    before = len(stamps)
    if stamps[0] <= horizon:
        del stamps[bisect_left(stamps, -horizon) : bisect_right(stamps, horizon)]
    insort(stamps, stamp)
    if len(stamps) > MOST_COUNTED:
        del stamps[bisect_left(stamps, 0) - (stamp < 0)]
    return len(stamps) - before


class Group:
    """The posts that share an indicator, or that are near copies.

    >>> group = Group([(10, 1, ""), (-20, 1, ""), (30, 2, "")])
    >>> group.count(15, 40)
    (2, 2, 1, 1)
    """

    __slots__ = ("_authors", "_latest", "_posts", "announced", "members")

    def __init__(self, members: Iterable[Member], announced: int = 0) -> None:
        self.members: deque[Member] = deque()  # as they came
        self.announced = announced  # its authors when it was last announced
        self._posts, self._authors = array("q"), array("q")
        self._latest: dict[int, int] = {}  # by author their latest time, and by the negative their latest flagged stamp
        for member in members:
            self.add(member, 0)

    def add(self, member: Member, horizon: int) -> int:
        """Returns by how many posts it has grown."""
        members, grown = self.members, 1
        while members and (-horizon <= members[0][0] <= horizon or len(members) >= MOST_COUNTED):
            self._drop(members.popleft())
            grown -= 1
        members.append(member)
        stamp, author, _ = member
        insort(self._posts, stamp)
        self._advance(author, abs(stamp))
        if stamp < 0:
            self._advance(-author, stamp)
        return grown

    def shorten(self, most: int) -> None:
        """To the latest."""
        while len(self.members) > most:
            self._drop(self.members.popleft())

    def count(self, first: int, last: int) -> tuple[int, int, int, int]:
        """Its posts, authors, flagged posts and flagged authors between two times."""
        plain, flagged = between(self._posts, first, last)
        authors, flagged_authors = between(self._authors, first, last)
        return plain + flagged, authors, flagged, flagged_authors

    def _advance(self, who: int, stamp: int) -> None:
        if abs(stamp) > abs(latest := self._latest.get(who, 0)):
            if latest:
                del self._authors[bisect_left(self._authors, latest)]
            insort(self._authors, stamp)
            self._latest[who] = stamp

    def _drop(self, member: Member) -> None:
        stamp, author, _ = member
        del self._posts[bisect_left(self._posts, stamp)]
        for who, latest in ((author, abs(stamp)), (-author, stamp)):
            if self._latest.get(who) == latest:
                del self._latest[who], self._authors[bisect_left(self._authors, latest)]
