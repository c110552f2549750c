"""Shares a limit fairly among callers."""

from collections.abc import Hashable


class FairShares:
    """Anyone may take room while there is some. Once there is none, a caller may still fill an equal share.

    So the limit is passed, but not far: the k-th caller adds at most 1/k of it.

    >>> shares = FairShares(100)
    >>> shares.add("bulk", 100)
    >>> shares.admits("bulk", 1), shares.admits("shop", 50), shares.admits("shop", 51)
    (False, True, False)
    """

    def __init__(self, limit: int) -> None:
        self._limit, self.total = limit, 0
        self._held: dict[Hashable, int] = {}  # by caller, for those that hold any

    @property
    def load(self) -> float:
        return self.total / self._limit

    def admits(self, caller: Hashable, size: int) -> bool:
        if self.total < self._limit:  # whatever the size, or small amounts could keep a large one out for ever
            return True
        callers = len(self._held) + (caller not in self._held)
        return self._held.get(caller, 0) + size <= self._limit / callers

    def add(self, caller: Hashable, size: int) -> None:
        """A negative size gives room back."""
        self.total += size
        if held := self._held.get(caller, 0) + size:
            self._held[caller] = held
        else:
            self._held.pop(caller, None)
