"""The minimum pinball loss within a budget of total variation, by a search for its penalty.

The penalty is the budget's Lagrange multiplier, and the best path under it is a tangent to the
concave dual function. The path `above` exceeds the budget and the path `below` does not. Once both
are optimal at one penalty, a convex combination of them is the minimiser.
"""

import math
from typing import NamedTuple

from simlab.arrays import Floats
from simlab.solvers.loss_shape import LossShape
from simlab.solvers.penalised_path import PenalisedPathSolver
from simlab.solvers.sorted_rounds import (
    FitResult,
    SortedRounds,
    compute_variation,
    normalise_slopes,
    sum_losses,
)

_ROUNDING_TOLERANCE = 1e-13  # a relative gap below this is rounding error
_MAX_PROBES = 200
_MAX_LOG_STEP = 20.0  # maximum change of ln(penalty) in one step


class _PenaltyProbe(NamedTuple):
    """A path that is optimal at every penalty from `min_penalty` to `max_penalty`."""

    values: Floats
    loss: float
    variation: float
    min_penalty: float
    max_penalty: float

    @property
    def penalty(self) -> float:
        return (self.min_penalty + self.max_penalty) / 2


class _SearchPoint(NamedTuple):
    penalty: float
    variation: float


def _estimate_exponent(
    first: _SearchPoint | _PenaltyProbe, second: _SearchPoint | _PenaltyProbe
) -> float:
    """Return k such that variation ∝ penalty^−k passes through `first` and `second`."""
    log_ratio = math.log(first.variation) - math.log(second.variation)
    return log_ratio / (math.log(second.penalty / first.penalty) or math.inf)


class PenaltySearch:
    """A solver for one variation budget, warm-started from the penalties of earlier fits."""

    def __init__(self, shape: LossShape, budget: float) -> None:
        self._shape = shape
        self._max_variation = budget
        self._over_slope, self._under_slope = normalise_slopes(shape)
        # With integer slopes, the best path changes only at penalties that are multiples of ½.
        self._has_integer_slopes = self._over_slope.is_integer() and self._under_slope.is_integer()
        self._history: list[tuple[int, float]] = []
        self._exponent = 0.0

    def fit(self, line: SortedRounds) -> FitResult:
        above, below, gap = self._find_bracket(line)
        values, labels = below.values, line.labels
        if above is None:
            loss = sum_losses(values, labels, *self._shape)
        else:
            weight = self._compute_weight(above, below)
            self._record_penalty(len(line), above, below, weight)
            # Work relative to `below`, so that a label offset does not reduce precision.
            change = above.values
            change -= values
            change *= weight
            loss = sum_losses(change, labels - values, *self._shape)
            values += change
        return FitResult(values, loss, gap * self._shape.over / self._over_slope)

    def _find_bracket(
        self, line: SortedRounds
    ) -> tuple[_PenaltyProbe | None, _PenaltyProbe, float]:
        """Return paths above and below the budget, and the duality gap of their combination."""
        solver = PenalisedPathSolver(line, self._over_slope, self._under_slope)
        # At this penalty the best path is constant.
        flat_penalty = len(line) * min(self._over_slope, self._under_slope) + 1
        above: _PenaltyProbe | None = None
        below: _PenaltyProbe | None = None
        penalty, log_step = self._estimate_penalty(line)
        probes: list[_SearchPoint] = []
        while True:
            probe = self._evaluate_penalty(solver, line, min(penalty, flat_penalty))
            probes.append(_SearchPoint(probe.penalty, probe.variation))
            if probe.variation > self._max_variation:
                above = probe
            else:
                below = probe
            if below is not None:
                gap = self._compute_gap(above, below)
                if gap == 0 or len(probes) >= _MAX_PROBES:
                    return above, below, gap
            if above is None or below is None:
                penalty = self._extrapolate_penalty(
                    probe, probes, log_step * 2 ** (len(probes) - 1)
                )
            else:
                penalty = self._interpolate_penalty(above, below, probes)

    def _evaluate_penalty(
        self, solver: PenalisedPathSolver, line: SortedRounds, penalty: float
    ) -> _PenaltyProbe:
        values = solver.solve(penalty, penalty)
        loss = sum_losses(values, line.labels, 0.0, self._over_slope, self._under_slope)
        low = high = penalty
        if self._has_integer_slopes:
            low, high = math.floor(2 * penalty) / 2, math.ceil(2 * penalty) / 2
        return _PenaltyProbe(values, loss, compute_variation(values), low, high)

    def _compute_weight(self, above: _PenaltyProbe, below: _PenaltyProbe) -> float:
        return (self._max_variation - below.variation) / (above.variation - below.variation)

    def _compute_gap(self, above: _PenaltyProbe | None, below: _PenaltyProbe) -> float:
        """Return the duality gap of combining `above` and `below`, or 0 within rounding error."""
        upper = scale = below.loss
        budget = self._max_variation
        lower = max(0.0, below.loss - below.min_penalty * (budget - below.variation))
        if above is not None:
            if above.max_penalty >= below.min_penalty:
                return 0.0
            weight = self._compute_weight(above, below)
            upper = weight * above.loss + (1 - weight) * below.loss
            lower = max(lower, above.loss + above.max_penalty * (above.variation - budget))
            scale = upper + above.max_penalty * budget
        return upper - lower if upper - lower > _ROUNDING_TOLERANCE * scale else 0.0

    def _round_penalty(self, penalty: float) -> float:
        """Round `penalty` to the midpoint of an interval on which the best path is constant."""
        if self._has_integer_slopes:
            return math.floor(2 * penalty) / 2 + 0.25
        return penalty if penalty > min(self._over_slope, self._under_slope) / 64 else 0.0

    def _record_penalty(
        self, count: int, above: _PenaltyProbe, below: _PenaltyProbe, weight: float
    ) -> None:
        if 0 < above.penalty < below.penalty and below.variation > 0:
            self._history.append((count, weight * above.penalty + (1 - weight) * below.penalty))
            self._exponent = _estimate_exponent(above, below)

    def _estimate_penalty(self, line: SortedRounds) -> tuple[float, float]:
        """Return an initial penalty for `line`, and the expected error of ln(penalty)."""
        if self._max_variation == 0:
            return math.inf, 1.0
        # The standard deviation of the loss's slope at a noisy label.
        deviation = math.sqrt(self._over_slope * self._under_slope)
        if history := self._history:
            # Penalties grow as a power of the rounds: ⅓ if the budget fits noise, and at most 1.
            count, penalty = history[-1]
            first_count, first_penalty = history[0] if len(history) > 2 else (1, deviation)
            power = math.log(penalty / first_penalty) / (math.log(count / first_count) or 1)
            penalty *= (len(line) / count) ** min(max(power, 1 / 3), 1)
            return self._round_penalty(penalty), 0.1
        excess = min(compute_variation(line.labels) / self._max_variation, len(line))
        return self._round_penalty(0.8 * deviation * max(excess - 1, 0) ** (1 / 3)), 0.4

    def _take_secant_step(self, probes: list[_SearchPoint]) -> float | None:
        """Return the penalty where a power law through the last two `probes` meets the budget."""
        last = probes[-1]
        if any(0 in point for point in probes[-2:]):
            return None
        exponent = _estimate_exponent(*probes[-2:]) if len(probes) > 1 else self._exponent
        if exponent <= 0:
            return None
        step = (math.log(last.variation) - math.log(self._max_variation)) / exponent
        return last.penalty * math.exp(min(max(step, -_MAX_LOG_STEP), _MAX_LOG_STEP))

    def _extrapolate_penalty(
        self, probe: _PenaltyProbe, probes: list[_SearchPoint], log_step: float
    ) -> float:
        """Return the next penalty while all `probes` are on one side of the budget."""
        if estimate := self._take_secant_step(probes):
            # Overshoot by a growing margin, to obtain a path on the other side of the budget.
            distance = abs(math.log(estimate / probe.penalty)) * (1 + 2.0 ** len(probes) / 32)
            log_step = min(distance, 2 * log_step)
        factor = math.exp(min(log_step, _MAX_LOG_STEP))
        if probe.variation > self._max_variation:
            floor = min(self._over_slope, self._under_slope) / 32
            return self._round_penalty(max(probe.penalty * factor, probe.max_penalty, floor))
        ceiling = max(probe.min_penalty - self._has_integer_slopes / 4, 0)
        return self._round_penalty(min(probe.penalty / factor, ceiling))

    def _interpolate_penalty(
        self, above: _PenaltyProbe, below: _PenaltyProbe, probes: list[_SearchPoint]
    ) -> float:
        """Return the secant penalty, or the tangents' intersection if convergence is slow."""
        *earlier, last = probes
        penalty = self._take_secant_step(probes)
        is_stalled = any(point.variation == last.variation for point in earlier)
        limit = abs(earlier[-1].penalty - earlier[-2].penalty) / 2 if len(earlier) > 1 else math.inf
        if (
            is_stalled
            or penalty is None
            or not above.penalty < penalty < below.penalty
            or abs(penalty - last.penalty) > limit
        ):
            penalty = (below.loss - above.loss) / (above.variation - below.variation)
        if not self._has_integer_slopes:
            return min(max(penalty, above.max_penalty), below.min_penalty)
        penalty = round(4 * penalty) / 4 if is_stalled else self._round_penalty(penalty)
        return min(max(penalty, above.max_penalty + 0.25), below.min_penalty - 0.25)
