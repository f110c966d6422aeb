"""Least squares within a Euclidean ball, on each prefix of a stream."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import brentq

from simlab.arrays import Floats
from simlab.core.cost import CHECKPOINTS_HINT, Cost

_ROWS_PER_BLOCK = 8192


class LeastSquares(NamedTuple):
    """The loss ‖`design`·θ − `targets`‖², reduced to at most as many rows as columns."""

    design: Floats
    targets: Floats

    def compute_loss(self, weights: Floats) -> float:
        return float(((self.design @ weights - self.targets) ** 2).sum())

    def correlate_residuals(self, weights: Floats) -> Floats:
        """Return the features' inner products with the residuals at `weights`: −gradient/2."""
        return self.design.T @ (self.targets - self.design @ weights)

    def solve_in_ball(self, radius: float) -> Floats:
        """Return the minimiser over ‖θ‖ ≤ `radius`, by a search for the ridge parameter."""
        left, singular, right = np.linalg.svd(self.design * radius, full_matrices=False)
        moments = singular[:, None] * (left.T @ self.targets)
        norm = float(np.linalg.norm(moments))
        if not norm:
            return np.zeros((self.design.shape[1], self.targets.shape[1]))

        def solve_ridge(log_ridge: float) -> Floats:
            return np.asarray(moments / (singular[:, None] ** 2 + norm * math.exp(log_ridge)))

        def compute_excess(log_ridge: float) -> float:
            return math.log(np.linalg.norm(solve_ridge(log_ridge)))

        log_ridge = -200.0
        if not compute_excess(log_ridge) <= 0:
            log_ridge = brentq(compute_excess, log_ridge, 1, xtol=1e-14)
        scale = radius / max(1, math.exp(compute_excess(log_ridge)))
        return np.asarray(right.T @ solve_ridge(log_ridge) * scale)

    def compute_lower_bound(self, weights: Floats, support: float) -> float:
        """Return a lower bound on the loss of a convex class, from the tangent at `weights`.

        `support` is an upper bound on the inner product of a member's values with the residuals.
        """
        product = float(np.vdot(self.correlate_residuals(weights), weights))
        return max(self.compute_loss(weights) + 2 * (product - support), 0)


def estimate_qr_cost(feature_count: int, rounds: Sequence[int]) -> Cost:
    """Estimate the cost of `factorise_prefixes` and of `solve_in_ball` at each of `rounds`."""
    solve_seconds = sum(3e-4 + 5e-10 * feature_count * min(feature_count, n) ** 2 for n in rounds)
    rank = min(feature_count, rounds[-1])
    qr_seconds = rounds[-1] * feature_count * (1e-8 + 1e-10 * rank)
    memory = 8 * feature_count * (6 * rank + 4 * min(_ROWS_PER_BLOCK, rounds[-1]))
    hint = CHECKPOINTS_HINT if solve_seconds > qr_seconds else ""
    return Cost(solve_seconds + qr_seconds, memory, hint)


def factorise_prefixes(
    get_rows: Callable[[slice], tuple[Floats, Floats]], rounds: Sequence[int]
) -> Iterator[LeastSquares]:
    """Yield the least squares problem of the first n rounds, for each n in `rounds`.

    `get_rows` maps a slice of rounds to their features and targets. An incremental QR factor keeps
    small losses accurate, unlike sums of squares.
    """
    factor: Any = None
    for start, stop in pairwise([0, *rounds]):
        for first in range(start, stop, _ROWS_PER_BLOCK):
            design, targets = get_rows(slice(first, min(first + _ROWS_PER_BLOCK, stop)))
            block = np.hstack((design, targets))
            factor = np.linalg.qr(block if factor is None else np.vstack((factor, block)), mode="r")
        yield LeastSquares(factor[:, : design.shape[1]], factor[:, design.shape[1] :])
