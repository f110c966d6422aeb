"""Distribution-free tests and confidence intervals for an expectation.

One random draw may determine a whole game, so a sample can miss a rare game with low regret, and
the sample variance is unreliable. Only the minimum possible regret is known. These tests therefore
bet against the null hypothesis (Waudby-Smith and Ramdas, 2024). Under the null, the wealth reaches
1/α with probability at most α, for any distribution and any number of games.
"""

from typing import Any

import numpy as np

from simlab.analysis.estimates import compute_mean, compute_std, compute_t_quantile, count_games
from simlab.arrays import Booleans, Floats

FALSE_POSITIVE_RATE = 0.001
"""The maximum probability that any test in one command reports a true bound as violated."""
_MIN_E_VALUE = 100
_BET_FRACTIONS = 0.5 ** np.arange(10)
_BET_WEIGHTS = 1 / ((np.arange(10) + 1) * (np.arange(10) + 2))  # initial wealth of each bet
_BISECTION_STEPS = 50


def is_bound_violated(excess: Floats, max_deficit: Floats, test_count: int = 1) -> Booleans:
    """Test whether the expectation of `excess`, sampled along the last axis, is above 0.

    The excess of a game is at least −`max_deficit` for any random draws. `FALSE_POSITIVE_RATE` is
    divided among `test_count` tests. One infinite excess proves an infinite expectation. Nothing
    else does if `max_deficit` is infinite.

    >>> is_bound_violated(np.full(10, 3.0), max_deficit=np.full(10, 97.0)).item()
    False
    >>> is_bound_violated(np.full(300, 3.0), max_deficit=np.full(300, 97.0)).item()
    True
    """
    wealth = _compute_log_wealth(excess, max_deficit) + np.log(_BET_WEIGHTS)
    is_rejected = np.logaddexp.reduce(wealth, axis=-1) >= _compute_log_threshold(test_count)
    return np.asarray(is_rejected | np.isposinf(excess).any(axis=-1))


def estimate_required_games(excess: Floats, max_deficit: Floats, test_count: int = 1) -> float:
    """Estimate the sample size that `is_bound_violated` requires for `excess`; may be infinite."""
    growth = _compute_log_wealth(excess, max_deficit) / count_games(excess)
    log_target = _compute_log_threshold(test_count) - np.log(_BET_WEIGHTS)
    return float(np.ceil((log_target[growth > 0] / growth[growth > 0]).min(initial=np.inf)))


def is_endpoint_bound_violated(excess: Floats, round_loss: Any, test_count: int = 1) -> Booleans:
    """Test whether `excess` violates a bound, given independent draws at the label range's ends.

    `excess` is the expected excess of each game if no other value can be drawn. Each expected draw
    of another value lowers it by at most `round_loss`, the loss's `range()`. With m such expected
    draws, none occurs with probability at most exp(−m). The test uses the false positive rate that
    `_BET_WEIGHTS` leave unused.

    >>> [is_endpoint_bound_violated(np.full(n, 4.0), 1.0).item() for n in (2, 3)]
    [False, True]
    """
    max_draw_count = _compute_log_threshold(test_count) - np.log(1 - _BET_WEIGHTS.sum())
    return np.asarray((round_loss > 0) & (np.nansum(excess, axis=-1) > round_loss * max_draw_count))


def compute_betting_interval(
    values: Floats, lower: float, upper: float, confidence: float
) -> Floats:
    """Return a `confidence` interval for the expectation of `values` in [`lower`, `upper`]."""
    if np.isinf(mean := compute_mean(values)):
        return np.full(2, mean)

    def find_lower_end(values: Floats, lower: float) -> float:
        low, high = lower, float(compute_mean(values))
        for _ in range(_BISECTION_STEPS if lower > -np.inf else 0):
            middle = (low + high) / 2
            wealth = _compute_log_wealth(values - middle, np.array([middle - lower]))
            wealth += np.log(_BET_WEIGHTS)
            is_rejected = np.logaddexp.reduce(wealth) >= np.log(2 / (1 - confidence))
            low, high = (middle, high) if is_rejected else (low, middle)
        return low

    return np.array([find_lower_end(values, lower), -find_lower_end(-values, -upper)])


def is_significant(excess: Floats, round_loss: Any, horizon: Any, test_count: int) -> Booleans:
    """Test whether `excess` is above 0 by Student's t test or the Azuma–Hoeffding inequality."""
    n, alpha = count_games(excess), FALSE_POSITIVE_RATE / max(test_count, 1)
    statistic = compute_mean(excess) * np.sqrt(n)
    # Games can tie by chance, so a sample variance of 0 needs a floor.
    std = np.maximum(compute_std(excess), round_loss / 2)
    is_t_significant = statistic > compute_t_quantile(1 - alpha, np.maximum(n - 1, 0)) * std
    azuma_threshold = round_loss * np.sqrt(horizon * -np.log(alpha) / 2)
    return np.asarray(is_t_significant | ((round_loss > 0) & (statistic > azuma_threshold)))


def is_far_above_bound(regret: Floats, bound: Floats) -> Booleans:
    """Test whether `bound` could hold only through rare games with very negative `regret`.

    The average of the mean and the product of the ratios of regret to bound must be at least 100,
    which for non-negative regret has probability at most 1/100 by Markov's inequality.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.maximum(regret, 0) / np.maximum(bound, 0)
        e_value = np.nanprod(ratios, axis=-1) + compute_mean(ratios)
    return np.asarray(e_value / 2 >= _MIN_E_VALUE)


def _compute_log_wealth(excess: Floats, max_deficit: Floats) -> Floats:
    """Return the log wealth for each of `_BET_FRACTIONS`, which replace the last axis."""
    # Use the maximum over all games, because `max_deficit` can depend on the random draws.
    # An observed deficit corrects it if the minimum of a user's loss was overestimated.
    deficit = np.fmax(max_deficit, -excess)
    scale = np.fmax.reduce(deficit, axis=-1, keepdims=True, initial=np.finfo(float).tiny)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        returns = np.nan_to_num(excess / scale)
        return np.stack([np.log1p(bet * returns).sum(axis=-1) for bet in _BET_FRACTIONS], axis=-1)


def _compute_log_threshold(test_count: int) -> float:
    return float(np.log(max(test_count, 1) / FALSE_POSITIVE_RATE))
