"""Error rates of the statistical tests for bounds in expectation, on known distributions."""

import numpy as np
import pytest

from simlab.analysis.expectation import (
    FALSE_POSITIVE_RATE,
    compute_betting_interval,
    estimate_required_games,
    is_bound_violated,
)

SEED_COUNT = 1000
LOSS_SAMPLERS = {  # Each has mean 1.
    "one lucky draw in 32": lambda rng, size: (rng.random(size) > 1 / 32) * 32 / 31,
    "one lucky draw in 1,000": lambda rng, size: (rng.random(size) > 0.001) / 0.999,
    "one unlucky draw in 32": lambda rng, size: (rng.random(size) < 1 / 32) * 32.0,
    "one coin": lambda rng, size: 2.0 * rng.integers(2, size=size),
    "a coin a round": lambda rng, size: rng.binomial(100, 0.5, size) / 50,
    "skewed, with no ties": lambda rng, size: rng.beta(5, 0.1, size) * 5.1 / 5,
}


def sample_losses(kind, game_count):
    return LOSS_SAMPLERS[kind](np.random.default_rng(0), (SEED_COUNT, game_count))


@pytest.mark.parametrize("game_count", [1, 10, 32, 300])
@pytest.mark.parametrize("kind", LOSS_SAMPLERS)
def test_tight_bound_respects_false_positive_rate(kind, game_count):
    losses = sample_losses(kind, game_count)
    # At `FALSE_POSITIVE_RATE`, more than 4 violations in 1,000 have probability 0.4%.
    assert (
        is_bound_violated(losses - 1, np.ones_like(losses)).sum()
        <= 4 * FALSE_POSITIVE_RATE * SEED_COUNT
    )


@pytest.mark.parametrize("kind", [kind for kind in LOSS_SAMPLERS if "unlucky" not in kind])
def test_false_bound_is_detected_near_estimated_game_count(kind):
    sample = sample_losses(kind, 20).ravel()
    game_count = estimate_required_games(sample - 0.8, np.full(len(sample), 0.8))
    losses = sample_losses(kind, 3 * int(game_count))
    assert is_bound_violated(losses - 0.8, np.full_like(losses, 0.8)).mean() > 0.9
    assert not is_bound_violated(losses[:, :4] - 0.8, np.full((SEED_COUNT, 4), 0.8)).any()


@pytest.mark.parametrize("kind", ["one lucky draw in 32", "one coin", "skewed, with no ties"])
def test_betting_interval_covers_mean(kind):
    low, high = np.transpose(
        [compute_betting_interval(row, 0, 2, 0.99) for row in sample_losses(kind, 10)[:200]]
    )
    # At a 1% error rate, more than 6 errors in 200 have probability 0.4%.
    assert ((low > 1) | (high < 1)).sum() <= 6
    assert np.ptp(compute_betting_interval(sample_losses(kind, 3).ravel(), 0, 2, 0.99)) < 0.2
