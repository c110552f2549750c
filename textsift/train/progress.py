"""Progress bars, on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")


def track(steps: Sequence[T], description: str) -> Iterable[T]:
    return rich.progress.track(steps, description, console=Console(stderr=True), update_period=0.5)
