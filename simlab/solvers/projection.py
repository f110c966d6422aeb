"""Projection on the unit ball of ℓp, in a diagonal metric."""

import math

import numpy as np

from simlab.arrays import Floats


class BallProjection:
    """The minimiser of Σ `metric`·(θ − v)² over the unit ball of the ℓ-`power` norm.

    Each call is warm-started from the penalty of the previous call.
    """

    def __init__(self, metric: Floats, power: float) -> None:
        self._log_metric = np.log(metric)
        self._exponent = power
        self._log_penalty = float(self._log_metric.max(initial=-700))

    def __call__(self, vector: Floats) -> Floats:
        power = self._exponent
        if power == math.inf:
            return vector.clip(-1, 1)
        magnitudes = np.maximum(abs(vector), 1e-300)
        if not len(magnitudes) or (magnitudes.max() <= 1 and (magnitudes**power).sum() <= 1):
            return vector
        low, high, max_step = -math.inf, math.inf, 1.0
        for _ in range(100):  # Newton's method on the penalty, kept within a bracket
            shrunk, slopes = self._apply_shrinkage(magnitudes)
            largest = float(shrunk.max()) or 1.0
            terms = (shrunk / largest) ** power
            total = float(terms.sum()) or 1e-300
            excess = math.log(largest) + math.log(total) / power
            if abs(excess) < 1e-10:
                break
            low, high = (self._log_penalty, high) if excess > 0 else (low, self._log_penalty)
            step = excess * total / max(float(terms @ slopes), 1e-300)
            max_step *= 2
            self._log_penalty += min(max(step, -max_step), max_step)
            if not low < self._log_penalty < high:
                self._log_penalty = (low + high) / 2
        return np.copysign(shrunk / math.exp(max(excess, 0)), vector)

    def _apply_shrinkage(self, magnitudes: Floats) -> tuple[Floats, Floats]:
        """Solve θ + (penalty/metric)·θ^(p−1) = `magnitudes`. Return θ and −d ln θ/d ln penalty."""
        log_rates, exponent = self._log_penalty - self._log_metric, self._exponent - 1
        if exponent in (0, 1):
            rates = np.exp(np.minimum(log_rates, 600))
            if exponent:
                return magnitudes / (1 + rates), rates / (1 + rates)
            shrunk = np.maximum(magnitudes - rates, 0)
            return shrunk, rates / np.where(shrunk > 0, shrunk, np.inf)
        # The equation is convex in z = ln(θ/magnitude), so Newton's method converges from above.
        log_rates += (exponent - 1) * np.log(magnitudes)
        logs = np.minimum(-log_rates / exponent, 0)
        for _ in range(50):
            linear, nonlinear = np.exp(logs), np.exp(log_rates + exponent * logs)
            total, slope = linear + nonlinear, linear + exponent * nonlinear
            logs -= np.log(total) * total / slope
            if total.max() < 1 + 1e-6:
                break
        return magnitudes * np.exp(logs), nonlinear / slope
