"""The rule that decides whether an example deserves a unit of its own."""

import math
from dataclasses import dataclass, field


@dataclass
class Novelty:
    """An example is novel when its error is large, no centre is near, and the errors before it were large too.

    >>> rule = Novelty(least_error=0.5, least_rms=0.6, window=4, decay=0.5, farthest=2.0, closest=0.1)
    >>> [rule.admits(error, nearest=9.0) for error in (0.1, 0.1, 0.1, 1.0, 1.0)]
    [False, False, False, False, True]
    """

    least_error: float  # ε
    least_rms: float  # ξ
    window: int  # M
    decay: float  # γ
    farthest: float  # δmax
    closest: float  # δmin
    seen: int = 0
    errors: list[float] = field(default_factory=list)

    def admits(self, error: float, nearest: float) -> bool:
        """Notes the next example, by the size of its error and its distance to the nearest centre."""
        self.seen += 1
        self.errors = [*self.errors, error][-self.window :]
        reach = max(self.decay**self.seen * self.farthest, self.closest)
        rms = math.hypot(*self.errors) / math.sqrt(len(self.errors))
        return error > self.least_error and nearest > reach and rms > self.least_rms
