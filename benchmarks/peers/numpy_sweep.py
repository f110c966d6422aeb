"""An error-rate sweep without simlab: three learners as plain loops, and HiGHS for the best loss.

`python numpy_sweep.py STREAMS.npz` prints the regrets as JSON. The loss is absolute, examples and
labels are in [0, 1], and the examples are distinct.
"""

import json
import math
import sys

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

type Floats = NDArray[np.float64]
type Matrix = tuple[float, float, float, float]

VARIATION = 2


def play_dyadic_tree(examples: Floats, labels: Floats) -> float:
    """Return the total loss of `dyadic_tree`, which has a coin bettor on each dyadic interval."""
    depth = (len(labels) - 1).bit_length()
    leaves = np.minimum(examples * 2**depth + 1e-6, 2**depth - 1).astype(int) + 2**depth
    wealths = [0.5 / math.sqrt(2**level) for level in range(depth + 1) for _ in range(2**level)]
    weights, outcome_sums, visit_counts = ([0.0] * len(wealths) for _ in range(3))
    paths = (leaves[:, None] >> np.arange(depth + 1)) - 1
    total = 0.0
    for path, y in zip(paths.tolist(), labels.tolist(), strict=True):
        error = y - min(max(0.5 + sum([weights[node] for node in path]), 0.0), 1.0)
        total += abs(error)
        outcome = math.copysign(1, error) if abs(error) > 1e-12 else 0.0
        for node in path:
            wealths[node] += outcome * weights[node]
            outcome_sums[node] += outcome
            visit_counts[node] += 1
            weights[node] = wealths[node] * outcome_sums[node] / (visit_counts[node] + 1)
    return total


def multiply_matrices(left: Matrix, right: Matrix) -> Matrix:
    """Return the product of two 2×2 matrices, normalised to sum to 1."""
    (a, b, c, d), (e, f, g, h) = left, right
    a, b, c, d = a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h
    scale = 1 / (a + b + c + d)
    return a * scale, b * scale, c * scale, d * scale


def play_rank_tree(ranks: list[int], labels: list[float], horizon: int) -> float:
    """Return the total loss of `rank_tree`, tuned for `horizon`, on examples with these `ranks`.

    A segment tree of transition matrices gives the weight of the paths in O(log T) per round.
    """
    cell_count = 1 << math.ceil(math.log2(min(4 * math.sqrt(horizon), horizon)) - 1e-9)
    switch, edge_count = min(VARIATION / cell_count, 1.0), cell_count - 1
    complexity = math.log(2) - min(VARIATION, edge_count) * math.log(switch)
    rate = math.sqrt(8 * (complexity + edge_count * math.log1p(switch)) / horizon)
    tree, matrix = [], (1.0, switch, switch, 1.0)
    for level in reversed(range(cell_count.bit_length())):
        tree[:0], matrix = [matrix] * 2**level, multiply_matrices(matrix, matrix)
    tree.insert(0, matrix)  # Index 0 is unused: the children of node i are 2i and 2i + 1.
    log_odds, total = [0.0] * cell_count, 0.0
    for rank, y in zip(ranks, labels, strict=True):
        cell = rank * cell_count // horizon
        leaf = cell_count + cell
        left0 = left1 = right0 = right1 = 1.0
        for shift in reversed(range(cell_count.bit_length() - 1)):
            a, b, c, d = tree[(leaf >> shift) ^ 1]
            if leaf >> shift & 1:
                left0, left1 = left0 * a + left1 * c, left0 * b + left1 * d
            else:
                right0, right1 = a * right0 + b * right1, c * right0 + d * right1
        odds = left1 * (switch * right0 + right1) / (left0 * (right0 + switch * right1))
        prediction = odds * tree[leaf][3] / (odds * tree[leaf][3] + tree[leaf][0])
        total += abs(prediction - y)
        # The gradient step stops where the prediction reaches the label.
        limit = math.log(y / ((1 - y) * odds)) if 0 < y < 1 else math.copysign(math.inf, y - 0.5)
        log_odds[cell] = value = min(max(limit, log_odds[cell] - rate), log_odds[cell] + rate)
        low, high = (math.exp(-value), 1.0) if value > 0 else (1.0, math.exp(value))
        tree[leaf] = low, low * switch, high * switch, high
        while (leaf := leaf // 2) > 1:
            tree[leaf] = multiply_matrices(tree[2 * leaf], tree[2 * leaf + 1])
    return total


def play_restart(examples: Floats, labels: Floats, forecasts: Floats) -> float:
    """Return the total loss of `restart`, which starts a new `rank_tree` at each wrong forecast."""
    starts = [0, *(np.flatnonzero(forecasts[1:] != examples[1:]) + 1).tolist()]
    sequence, total = forecasts.copy(), 0.0
    for start, stop in zip(starts, [*starts[1:], len(labels)], strict=True):
        sequence[start] = examples[start]
        future, epoch = sequence[start:], sequence[start:stop]
        if len(epoch) < 16:  # For a short epoch, counting is faster than sorting.
            ranks = [int(np.count_nonzero(future < x)) for x in epoch]
        else:
            ranks = np.searchsorted(np.sort(future), epoch).tolist()
        total += play_rank_tree(ranks, labels[start:stop].tolist(), len(future))
    return total


def compute_best_loss(examples: Floats, labels: Floats) -> float:
    """Return the minimum total loss of a function whose variation is at most `VARIATION`.

    The variables are the positive and negative parts of each residual and of each increment.
    """
    n = len(labels)
    difference = sparse.eye_array(n - 1, n, k=1) - sparse.eye_array(n - 1, n)
    identity = sparse.eye_array(n - 1)
    is_residual = np.repeat([1.0, 0.0], [2 * n, 2 * (n - 1)])
    result = linprog(
        is_residual,
        A_ub=[1 - is_residual],
        b_ub=[VARIATION],
        A_eq=sparse.hstack([difference, -difference, identity, -identity]),
        b_eq=np.diff(labels[np.argsort(examples)]),
        method="highs-ipm",  # About twice as fast here as the default method.
    )
    return float(result.fun)


def run_sweep(examples: Floats, labels: Floats, forecasts: Floats) -> list[list[list[float]]]:
    """Return the regrets by replicate, error rate and learner (in alphabetical order).

    `examples` and `labels` have a row for each replicate, and `forecasts` has one for each
    replicate and error rate. Whatever ignores the forecast is computed once for each replicate.
    """
    regrets = []
    for x, y, forecasts_by_rate in zip(examples, labels, forecasts, strict=True):
        best, online = compute_best_loss(x, y), play_dyadic_tree(x, y)
        transductive = play_rank_tree(x.argsort().argsort().tolist(), y.tolist(), len(y))
        losses = [[online, transductive, play_restart(x, y, row)] for row in forecasts_by_rate]
        regrets.append((np.array(losses) - best).tolist())
    return regrets


if __name__ == "__main__":
    print(json.dumps(run_sweep(**np.load(sys.argv[1]))))
