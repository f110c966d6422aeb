"""The expected regret against random binary labels, which no learner can avoid.

Under absolute loss it is the value of the transductive game, E sup Σ σ(t)·f(x(t)) (Cesa-Bianchi and
Shamir, 2011). Under another loss it is a lower bound on that game's value.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from simlab.analysis.estimates import Estimate, estimate_mean
from simlab.arrays import Booleans, Examples, Floats, make_read_only
from simlab.compiler import get_cpu_seconds
from simlab.complexity.best_loss import compute_best_losses
from simlab.core.seeds import Seed
from simlab.plugins.game import Game
from simlab.spaces.labels import to_point_rows
from simlab.spaces.series import Kernel, SeriesSpace

_MAX_SAMPLED_ROUNDS = 2**21
_MIN_TIMED_SAMPLES, _MIN_SAMPLES, _MAX_SAMPLES = 4, 16, 1024
_BLOCK_SIZE = 2**22  # feature values per block

type Scorer = Callable[[Booleans], tuple[Floats, Floats]]
"""A function from a mask of high labels to lower and upper regret bounds at each checkpoint."""


class SamplingBudget(NamedTuple):
    """A fixed `sample_count`, or if None a count based on the horizon, limited by `max_seconds`."""

    sample_count: int | None
    max_seconds: float
    estimate_count: int = 1
    """The number of estimates that share the budget."""

    def count_samples(self, horizon: int) -> int:
        default = min(_MAX_SAMPLED_ROUNDS // horizon, _MAX_SAMPLES) // self.estimate_count
        return self.sample_count or max(default, _MIN_SAMPLES)


class ExpectedRegret(NamedTuple):
    """An expected regret at each checkpoint."""

    regret: Estimate
    sample_count: int
    """The number of sampled label sequences, or 0 if all were enumerated."""
    is_truncated: bool = False


def compute_fair_probability(game: Game) -> float | None:
    """Return the probability of a high label at which the midpoint is an optimal prediction.

    Return None if the labels are not real, or the loss's `shape` does not determine it.
    """
    shape = game.loss.shape()
    if shape is None or not game.real_labels or (shape.curvature and shape.over != shape.under):
        return None
    return 0.5 if shape.curvature else shape.over / (shape.over + shape.under)


def make_best_loss_scorer(game: Game, examples: Examples, rounds: Sequence[int]) -> Scorer:
    """Return a scorer of the expected loss of the optimal midpoint, minus the best loss."""
    (low, high), probability = map(float, game.label_range), compute_fair_probability(game)
    assert probability is not None
    losses = game.loss.value(np.full(2, game.label_middle), np.array([low, high]))
    expected = np.array(rounds) * float(losses @ [1 - probability, probability])

    def score_labels(is_high: Booleans) -> tuple[Floats, Floats]:
        labels = make_read_only(np.where(is_high, high, low))
        upper, lower = compute_best_losses(game, examples, labels, rounds)
        return expected - upper, expected - lower

    return score_labels


def make_feature_scorer(space: SeriesSpace, examples: Examples) -> Scorer:
    """Return a scorer at the horizon, under absolute loss, for a ball centred in the label range.

    The supremum over a ball is its radius times ‖Σ σ(t)·φ(x(t))‖. The correlation overestimates a
    member that leaves the label range, so the lower bound uses the largest ball within the range.
    If `space` is not a `Kernel`, its ball only contains the class, so the lower bound uses the
    centre.
    """
    points, degree = to_point_rows(examples), space.choose_degree()
    low, high = space.game.label_range
    tail, inner_radius = space.compute_tail_bound(degree), 0.0
    max_norm = isinstance(space, Kernel) and float(space.compute_diagonal(points).max()) ** 0.5
    if max_norm:
        inner_radius = min(space.norm, min(high - space.centre, space.centre - low) / max_norm)
    block_length = max(_BLOCK_SIZE // space.count_features(degree), 1)
    first_block = space.compute_features(points[:block_length], degree)

    def score_labels(is_high: Booleans) -> tuple[Floats, Floats]:
        signs = 2.0 * is_high - 1
        total = signs[:block_length] @ first_block
        for start in range(block_length, len(points), block_length):
            block = slice(start, start + block_length)
            total += signs[block] @ space.compute_features(points[block], degree)
        length = np.array([total @ total]) ** 0.5
        # The truncated features add at most tail·√T to the mean.
        return inner_radius * length, space.norm * (length + tail * len(points) ** 0.5)

    return score_labels


def estimate_regret(
    get_scorer: Callable[[int], Scorer],
    stream_count: int,
    horizon: int,
    budget: SamplingBudget,
    seed: Seed,
    probability: float = 0.5,
) -> ExpectedRegret:
    """Estimate the mean regret over random labels and `stream_count` streams.

    Each label is high with `probability`. If `budget` allows a sample for every combination of
    stream and labels, enumerate them for an exact result.
    """
    sample_count = budget.count_samples(horizon)
    if horizon < 64 and stream_count * 2**horizon <= (budget.sample_count or _MAX_SAMPLES):
        cases = np.array(list(product((False, True), repeat=horizon)))
        weights = np.where(cases, probability, 1 - probability).prod(axis=1)
        scores = [list(map(get_scorer(stream), cases)) for stream in range(stream_count)]
        low, high = np.tensordot(weights, np.mean(scores, axis=0), 1)
        return ExpectedRegret(Estimate(low, high, low, high), 0)
    rng, start_time = seed.create_rng(), get_cpu_seconds()
    samples: list[tuple[Floats, Floats]] = []
    while len(samples) < sample_count:
        scorer = get_scorer(int(rng.integers(stream_count)))
        samples.append(scorer(rng.random(horizon) < probability))
        is_timed_out = get_cpu_seconds() - start_time > budget.max_seconds / budget.estimate_count
        if is_timed_out and budget.sample_count is None and len(samples) >= _MIN_TIMED_SAMPLES:
            break
    estimate = estimate_mean(*np.moveaxis(np.array(samples), 0, -1))
    return ExpectedRegret(estimate, len(samples), len(samples) < sample_count)
