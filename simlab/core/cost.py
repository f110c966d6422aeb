"""Estimates of the time and memory that a game needs."""

from dataclasses import dataclass
from typing import NamedTuple

CHECKPOINTS_HINT = "Each checkpoint is solved from scratch: lower `record.checkpoints`."


@dataclass(frozen=True)
class Cost:
    """An estimate of CPU time and peak memory, each accurate to within a small factor.

    Costs can be added, and multiplied by a number.

    Attributes
    ----------
    seconds : float
        CPU seconds on a typical core.
    memory : float
        Peak memory in bytes.
    remedy : str
        A sentence that tells the user how to reduce the cost, other than by a shorter horizon.

    Examples
    --------
    >>> simlab.Cost(seconds=0.5, memory=100) * 4 + simlab.Cost(seconds=1.0)
    Cost(seconds=3.0, memory=400.0, remedy='')
    """

    seconds: float = 0.0
    memory: float = 0.0
    remedy: str = ""

    def __add__(self, other: Cost) -> Cost:
        """Return the sum with `other`, keeping the `remedy` of the operand with more `seconds`."""
        slower = self if self.seconds >= other.seconds else other
        return Cost(self.seconds + other.seconds, self.memory + other.memory, slower.remedy)

    def __mul__(self, count: float) -> Cost:
        """Return the cost of `count` instances that are in memory at the same time."""
        return Cost(count * self.seconds, count * self.memory, self.remedy)


class ExecutionProfile(NamedTuple):
    """The expected execution pattern of a game, which is the argument of `rough_cost`.

    Attributes
    ----------
    single : bool
        Whether Python calls `predict` and `update` in each round.
    mistakes : float
        The expected number of the Predictor's mistakes.
    is_precomputed : bool
        Whether all of the Predictor's mistakes are computed before the game starts.

    Examples
    --------
    >>> from simlab.toolkit import ExecutionProfile
    >>> ExecutionProfile(mistakes=10)
    ExecutionProfile(single=False, mistakes=10, is_precomputed=False)
    """

    single: bool = False
    mistakes: float = 0
    is_precomputed: bool = False
