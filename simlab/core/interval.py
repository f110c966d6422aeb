"""A quantity that is known to lie between two numbers."""

import math
from typing import NamedTuple

RELATIVE_TOLERANCE = 1e-12
"""The relative difference below which distances are equal, so that 0.3 − 0.2 equals 0.1."""
STRICT_MARGIN = 1e-6
"""The relative change of a scale that makes an inequality strict despite any tolerance."""


class ValueInterval(NamedTuple):
    """Lower and upper bounds on a value, by default [0, ∞]. Equal bounds give the exact value."""

    low: float = 0.0
    high: float = math.inf

    def intersect(self, *others: ValueInterval) -> ValueInterval:
        """Return the intersection of this interval and `others`."""
        lows, highs = zip(self, *others, strict=True)
        return ValueInterval(max(lows), min(highs))


def count_segments(length: float, segment_length: float) -> int:
    """Return ⌈`length` / `segment_length`⌉ within `RELATIVE_TOLERANCE`, and at least 1."""
    return max(math.ceil(length / segment_length * (1 - RELATIVE_TOLERANCE)), 1)
