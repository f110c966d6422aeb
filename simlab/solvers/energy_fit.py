"""The best function on a line whose derivative has a bounded square integral."""

import math

import numpy as np
lazy from scipy.optimize import brentq

from simlab.arrays import Floats
from simlab.compiler import jit
from simlab.solvers.best import Best
from simlab.solvers.grouped_examples import GroupedExamples


def solve_sobolev(data: GroupedExamples, radius: float) -> Best:
    """Return the best loss over ∫F′² ≤ `radius`², by a search for a linear spline's penalty."""
    lengths = np.diff(data.points[:, 0])
    if not radius or not len(lengths):
        return Best(data.compute_loss(np.array(np.average(data.means, weights=data.counts))))
    span = lengths.sum()
    fractions, max_norm = lengths / span, radius * math.sqrt(span)

    def fit_spline(log_penalty: float) -> tuple[Floats, float]:
        return _run_kalman_smoother(fractions, data.counts, data.means, math.exp(log_penalty))

    def compute_excess(log_penalty: float) -> float:
        return math.log(max(math.sqrt(fit_spline(log_penalty)[1]) / max_norm, 1e-300))

    # The slope is at most Σ|residual|/penalty, so the fit at `high` meets the constraint.
    low, high = -200.0, math.log1p(data.counts.sum() * np.ptp(data.means) / max_norm) + 1
    log_penalty = low if compute_excess(low) <= 0 else brentq(compute_excess, low, high, xtol=1e-13)
    return Best(data.compute_loss(fit_spline(log_penalty)[0]))


@jit
def _run_kalman_smoother(
    lengths: Floats, counts: Floats, means: Floats, penalty: float
) -> tuple[Floats, float]:
    """Minimise loss + `penalty`·∫F′² by a Kalman filter and smoother. Return F and ∫F′²."""
    size = len(means)
    values, weights = np.empty(size), np.empty(size)
    values[0], weights[0] = means[0], counts[0]
    for i in range(1, size):
        prior = weights[i - 1] * penalty / (penalty + weights[i - 1] * lengths[i - 1])
        weights[i] = prior + counts[i]
        values[i] = means[i] + (values[i - 1] - means[i]) * prior / weights[i]
    energy = 0.0
    for i in range(size - 2, -1, -1):
        slope = (values[i + 1] - values[i]) * weights[i] / (penalty + weights[i] * lengths[i])
        values[i] = values[i + 1] - slope * lengths[i]
        energy += slope * slope * lengths[i]
    return values, energy
