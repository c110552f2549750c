"""Where each mark of a chart goes. The template draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from textsift.evaluation.intervals import Estimate

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 350, 10, 140  # of the plot, in a picture of 360 by 165


class Point(NamedTuple):
    name: str
    said: str  # its value in words
    x: float
    y: float
    low: float
    high: float


class Chart(NamedTuple):
    points: list[Point]
    levels: list[tuple[str, float]]  # the grid's lines
    ends: tuple[str, str]  # of the time axis


def _round_top(most: float, steps: Sequence[float]) -> float:
    """
    >>> _round_top(130, ()), _round_top(0, ()), _round_top(500, (60, 600, 3600))
    (200, 2, 600)
    """
    tens = 10 ** math.floor(math.log10(max(most, 1)))
    return next(top for top in (*steps, 2 * tens, 4 * tens, 6 * tens, 10 * tens) if top >= most)


def chart(
    series: Sequence[tuple[str, Estimate | float | None]], say: Callable[[float], str], tops: Sequence[float] = ()
) -> Chart:
    """`series` has a name and a value for each period. `tops` are the preferred ends of the value axis."""
    given = {i: v if isinstance(v, Estimate) else Estimate(v, v, v) for i, (_, v) in enumerate(series) if v is not None}
    top = _round_top(max((value.high for value in given.values()), default=0), tops)

    def height(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / top, 1)

    points = [
        Point(
            series[i][0],
            say(v.value) + (f" ({say(v.low)} to {say(v.high)})" if v.low < v.high else ""),
            round(_LEFT + (_RIGHT - _LEFT) * (i + 0.5) / len(series), 1),
            *map(height, v),
        )
        for i, v in given.items()
    ]
    return Chart(points, [(say(level), height(level)) for level in (0, top / 2, top)], (series[0][0], series[-1][0]))
