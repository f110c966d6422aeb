"""Functions with one jump, from the bottom of the label range to the top."""

import math
from collections.abc import Sequence

import numpy as np

from simlab.arrays import Examples, Floats, Member
from simlab.classes.line import Line, iter_prefixes
from simlab.classes.line_class import sample_step_function
from simlab.core.interval import count_segments
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss
from simlab.solvers.sorted_rounds import FitResult


def fit_threshold(line: Line, loss: Loss, low: float, high: float) -> FitResult:
    """Fit the best function that is `low` below a threshold and `high` at or above it."""
    below = loss.value(np.full(len(line), low, np.float64), line.labels)
    above = loss.value(np.full(len(line), high, np.float64), line.labels)
    # Each side is summed from its own end: a difference of sums would cancel, or be ∞ − ∞.
    totals = np.zeros(len(line) + 1)
    np.cumsum(below, out=totals[1:])
    totals[:-1] += np.cumsum(above[::-1])[::-1]
    totals[1:][~line.is_group_end] = np.inf
    cut = int(totals.argmin())
    values = np.repeat([float(low), float(high)], [cut, len(line) - cut])
    return FitResult(values, float(below[:cut].sum() + above[cut:].sum()))


class Thresholds(FunctionClass):
    """Step functions that jump once, from the bottom of the label range to the top.

    A member takes the top value at its threshold. The two constant functions are members. Only the
    order of the examples matters, so they may be exact.

    Notes
    -----
    The best loss is exact under any loss, and costs a sort and one linear pass.

    Examples
    --------
    >>> game = simlab.play({
    ...     "horizon": 100,
    ...     "function_class": "thresholds",
    ...     "adversary": {"type": "stochastic", "examples": "grid", "target": "step"},
    ...     "learners": {"middle": "constant"},
    ... })
    >>> game.best_loss
    0.0
    """

    def check_game(self) -> None:
        self.game.require_line()

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float:
        return fit_threshold(Line.of(examples, labels), loss, *self.game.label_range).loss

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[float]:
        lines = iter_prefixes(examples, labels, rounds)
        return [fit_threshold(line, loss, *self.game.label_range).loss for line in lines][::-1]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats:
        line = Line.of(examples, labels)
        return line.by_round(fit_threshold(line, loss, *self.game.label_range).values)

    def sample(self, rng: np.random.Generator) -> Member:
        return sample_step_function(self.game, rng, np.array(self.game.label_range, np.float64))

    def greatest_variation(self) -> float:
        return self.game.label_width

    def compute_log_cover(self, points: int, scale: float) -> tuple[float, float]:
        """Bound ln of the sup-norm covering number at `scale`, on any `points` examples."""
        size = points + 1 if count_segments(self.game.label_width, 2 * scale) > 1 else 1
        return math.log(size), math.log(size)
