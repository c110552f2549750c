"""The few earlier states of a model that it can go back to, more of them recent than old."""

import math
from collections.abc import Callable, Mapping, Sequence

from textsift.state.snapshots import Progress, Saved, Snapshot, is_saved, saved

MOST_SAVED = 8
_SAVE_EVERY = 1000  # updates; and before feedback that follows a pause
_PAUSE_SECONDS = 1.0


class SavedStates:
    """`progress.saved` lists them. A model that can go back without a snapshot has only that note of each."""

    def __init__(
        self, progress: Progress, stored: Mapping[str, bytes], valid: bool, clock: Callable[[], float]
    ) -> None:
        """Unless they are `valid`, the stored ones are deleted."""
        self._progress, self._clock, self._last_update = progress, clock, -math.inf
        names = {state.updates: saved(state.updates) for state in progress.saved if valid}
        self.states = {updates: Snapshot.from_bytes(stored[name]) for updates, name in names.items() if name in stored}
        self._pending: dict[str, Snapshot | None] = {n: None for n in stored if is_saved(n) and n not in names.values()}

    def due(self) -> bool:
        """Whether to save before the next update. Ask once for each."""
        p, now = self._progress, self._clock()
        paused, self._last_update = now - self._last_update >= _PAUSE_SECONDS, now
        return p.updates - (p.saved[-1].updates if p.saved else 0) >= (1 if paused else _SAVE_EVERY)

    def save(self, state: Snapshot | None) -> None:
        p = self._progress
        p.saved.append(Saved(updates=p.updates, time=self._clock()))
        if state:
            self.states[p.updates] = self._pending[saved(p.updates)] = state
        if len(p.saved) > MOST_SAVED:
            spare = least_missed([each.updates for each in p.saved])
            self.drop(lambda updates: updates == spare)

    def drop(self, unwanted: Callable[[int], bool]) -> None:
        """By their numbers of updates."""
        for updates in list(filter(unwanted, self.states)):
            del self.states[updates]
            self._pending[saved(updates)] = None
        self._progress.saved = [each for each in self._progress.saved if not unwanted(each.updates)]

    def store_again(self) -> None:
        self._pending |= {saved(updates): state for updates, state in self.states.items()}

    def changes(self) -> dict[str, Snapshot | None]:
        snapshots, self._pending = self._pending, {}
        return snapshots


def least_missed(updates: Sequence[int]) -> int:
    """Of saved states, oldest first, the one whose loss leaves the smallest gap for its age. Never the newest.

    >>> least_missed([100, 800, 810, 990, 1000])
    800
    """
    gaps = zip([0, *updates], updates, updates[1:], strict=False)
    return min(gaps, key=lambda gap: (gap[2] - gap[0]) / (updates[-1] - gap[0]))[1]
