"""Which feedback a model read and did not learn, as releases with no archive noted it. It is only ever read."""

from pydantic import BaseModel, RootModel


class Run(BaseModel):
    """Consecutive pieces of one model's feedback with one outcome. Other models' feedback may lie between them."""

    partition: int
    first: int
    end: int
    outcome: str | None  # None for feedback that was learned, `repeated`, or the reason of a dead letter


class Outcomes(RootModel[list[Run]]):
    """
    >>> outcomes = Outcomes([Run(partition=0, first=3, end=5, outcome="repeated")])
    >>> outcomes.of(0, 4), outcomes.of(0, 7)
    ('repeated', None)
    """

    root: list[Run] = []

    def of(self, partition: int, offset: int) -> str | None:
        """Why the feedback at that place was not learned, or None."""
        runs = (run for run in reversed(self.root) if run.first <= offset < run.end and run.partition == partition)
        return next((run.outcome for run in runs), None)
