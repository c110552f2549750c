"""A map that keeps what was put into it lately."""

from collections.abc import Iterator
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Two generations of entries. When the young one is full or aged, the old one is dropped.

    That costs no memory for an order of use, which would double the size of a small entry.

    >>> recent = Recent(most=2, lifetime=60)
    >>> for key in range(5):
    ...     recent.turn(now=0)
    ...     recent.put(key, "seen")
    >>> sorted(key for generation in recent for key in generation)
    [2, 3, 4]
    """

    def __init__(self, most: int, lifetime: float) -> None:
        self.young: dict[int, Value] = {}
        self.old: dict[int, Value] = {}
        self.extra = 0  # what the young entries weigh beyond one each
        self._most, self._lifetime, self._born = most, lifetime, 0.0

    def turn(self, now: float) -> None:
        age = now - self._born
        if age >= self._lifetime or len(self.young) + self.extra >= self._most:
            self.old = self.young if age < 2 * self._lifetime else {}
            self.young, self.extra, self._born = {}, 0, now

    def put(self, key: int, value: Value, extra: int = 0) -> None:
        self.young[key] = value
        self.old.pop(key, None)
        self.extra += extra

    def __iter__(self) -> Iterator[dict[int, Value]]:
        return iter((self.young, self.old))
