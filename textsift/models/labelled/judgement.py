"""A moderator's labels for one post."""

from collections.abc import Sequence
from dataclasses import dataclass

from textsift.models.labelled.marks import Marks


@dataclass(frozen=True)
class Judgement:
    """What a moderator said of one text. Letter case makes no difference to a label.

    >>> Judgement(("hate",), unknown=("sexual",), id="f1").labels
    ('hate',)
    """

    labels: tuple[str, ...]  # all that apply: exactly one, unless the model is multi-label
    unknown: tuple[str, ...] = ()  # those that were not judged
    id: str | float = ""  # of the feedback, for the results that it changes
    entry_key: int = 0  # the feedback's key, by which it can be taken back
    marks: tuple[Marks, ...] = ()  # of the post, for each way in which a route may read it


def index_of(label: str, labels: Sequence[str]) -> int | None:
    """Where a label stands among a model's, in any letter case."""
    return next((i for i, known in enumerate(labels) if known.casefold() == label.casefold()), None)
