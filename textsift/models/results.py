"""What the models say of a text. It imports nothing heavy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict  # the one that pydantic can make a schema of on Python 3.11

_GRAVE = re.compile(r"(?i)self[\W_]?(?:harm|injury)|suicid|violence|自杀|自残|自伤|暴力")


class Reason(TypedDict):
    """A word that led to a label. `start` and `end` count Unicode code points."""

    start: int
    end: int
    text: str
    weight: float  # its share of all that spoke for the label
    field: NotRequired[str]  # that it stands in, where a route reads several fields or markup


class Correction(TypedDict):
    """The feedback that did most to change a result, and the scores that the bundle alone gave the changed labels."""

    id: str | float
    base_scores: dict[str, float]


class Result(TypedDict):
    """One model's labels and best scores, likeliest first, and its version."""

    labels: list[str]
    scores: dict[str, float]
    model: str
    reasons: NotRequired[dict[str, list[Reason]]]
    correction: NotRequired[Correction]


class Likeness(NamedTuple):
    """Corrections of other posts have moved a model's scores for this one."""

    firm_scores: Mapping[str, float]  # without them, highest first
    may_lower: bool  # whether cleared posts have had all its link hosts and telephone numbers


def is_grave(label: str) -> bool:
    """Whether likeness may never lower it. A bundle of your own may spell it as `Self-Harm/intent`."""
    return _GRAVE.match(label) is not None


@dataclass(slots=True)
class Classification:
    """Every model's result for one text, by the model's name. The results may be shared, so never change one."""

    truncated: bool
    results: dict[str, Result]
    scores: dict[str, Mapping[str, float]]  # of every label, highest first; a result lists only the best
    likeness: dict[str, Likeness] = field(default_factory=dict)
    ruled: bool = False  # whether a moderator has corrected the very post
