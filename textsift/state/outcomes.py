"""Which feedback a model read and did not learn, and why. `feedback list` and `feedback send` report from it."""

from pydantic import BaseModel, RootModel

REPEATED = "repeated"  # any other outcome is the reason of a dead letter

_MOST_RUNS = 5000


class Run(BaseModel):
    """Consecutive pieces of one model's feedback with one outcome. Other models' feedback may lie between them."""

    partition: int
    first: int
    end: int
    outcome: str | None  # None for feedback that was learned


class Outcomes(RootModel[list[Run]]):
    """The runs, oldest first. Beyond `_MOST_RUNS` the oldest are dropped, and their feedback counts as learned.

    >>> outcomes = Outcomes()
    >>> for offset, outcome in [(0, None), (3, "repeated"), (4, "repeated"), (7, None)]:
    ...     outcomes.note(0, offset, outcome)
    >>> len(outcomes.root), outcomes.of(0, 4), outcomes.of(0, 7)
    (3, 'repeated', None)
    """

    root: list[Run] = []

    def note(self, partition: int, offset: int, outcome: str | None) -> None:
        """In each partition, offsets must come in order."""
        last = next((run for run in reversed(self.root) if run.partition == partition), None)
        if last and last.outcome == outcome and last.end <= offset:
            last.end = offset + 1
        else:
            self.root.append(Run(partition=partition, first=offset, end=offset + 1, outcome=outcome))
            del self.root[:-_MOST_RUNS]

    def of(self, partition: int, offset: int) -> str | None:
        """Why the feedback at that place was not learned, or None."""
        runs = (run for run in reversed(self.root) if run.first <= offset < run.end and run.partition == partition)
        return next((run.outcome for run in runs), None)

    def cut(self, partition: int, offset: int) -> None:
        """Forgets what was noted from that offset on."""
        self.root = [run for run in self.root if run.partition != partition or run.first < offset]
        for run in self.root:
            if run.partition == partition:
                run.end = min(run.end, offset)
