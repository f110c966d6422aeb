"""Bounds on the minimax regret that follow from the complexity measures.

Theorems 3.2, 3.3 and 3.11 are those of "Transductive and Learning-Augmented Online Regression",
with explicit constants. Theorem 2 and Lemma 1 are Vovk's (2006).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simlab.complexity.entropy import compute_aggregating_bound
from simlab.complexity.random_labels import ExpectedRegret
from simlab.plugins.game import Game
from simlab.spaces.labels import has_squared_loss

DEFAULT_SCOPE = "these examples"


class RegretBound(NamedTuple):
    side: str
    regret: float
    reach: float | None
    """The half-width of the 95% confidence interval of a sampled bound."""
    source: str
    scale: float | None = None
    holds_for: str = DEFAULT_SCOPE


def is_absolute(game: Game) -> bool:
    return game.loss.shape() == (0.0, 1.0, 1.0)


def make_sampled_bound(
    side: str, estimate: ExpectedRegret, source: str, factor: float = 1.0
) -> RegretBound:
    """Return the conservative endpoint of `estimate`, times `factor`, as a bound on `side`."""
    last = estimate.regret[-1]
    regret, endpoint = (last.minimum, last.low) if side == "lower" else (last.maximum, last.high)
    half_width = factor * abs(float(endpoint - regret)) if estimate.sample_count else None
    return RegretBound(side, factor * float(regret), half_width, source)


def compute_shattering_bound(game: Game, scales: pl.DataFrame) -> Iterator[RegretBound]:
    """Yield the lower bound of Theorem 3.11, for absolute loss and members in the label range.

    The expected absolute sum of k random signs is at least √(k/2).
    """
    scale, fat = scales["scale"].to_numpy(), scales["fat_low"].to_numpy()
    regrets = scale * np.sqrt(game.horizon * fat) / 4
    if regrets.any():
        index, scope = regrets.argmax(), "the worst repeats of these examples"
        yield RegretBound("lower", regrets[index], None, "shattering (3.11)", scale[index], scope)


def compute_cover_bounds(game: Game, scales: pl.DataFrame) -> Iterator[RegretBound]:
    """Yield upper bounds from covers, for a convex loss, which clipping never increases."""
    scale, log_sizes = scales["scale"].to_numpy()[1:], scales["log_cover_high"].to_numpy()[1:]
    horizon, slope = game.horizon, game.loss.lipschitz()

    def select_tightest_bound(regrets: np.typing.ArrayLike, source: str) -> RegretBound:
        index = np.argmin(regrets)
        return RegretBound("upper", np.asarray(regrets)[index], None, source, scale[index])

    hedge_regret = game.loss.range() * np.sqrt(horizon * log_sizes / 2)
    yield select_tightest_bound(hedge_regret + slope * scale * horizon, "Hedge on a cover (3.2)")
    # Each cover vector is within the sum of both scales of the previous cover (Massart's lemma).
    links = (scale[1:] + scale[:-1]) * np.sqrt(2 * horizon * log_sizes[1:])
    chained_regret = slope * (scale * horizon + np.append(0, links.cumsum()))
    yield select_tightest_bound(chained_regret, "chained covers (3.3)")
    if has_squared_loss(game):
        regrets = [compute_aggregating_bound(game, *x) for x in zip(log_sizes, scale, strict=True)]
        yield select_tightest_bound(regrets, "aggregating on a cover")


def compute_entropy_bound(scales: pl.DataFrame) -> Iterator[RegretBound]:
    """Yield the minimum finite `entropy_bound` in `scales`, which holds under squared loss."""
    regrets = scales["entropy_bound"].fill_null(math.inf).to_numpy()
    if regrets[index := int(regrets.argmin())] < math.inf:
        source, scale = "entropy (Theorem 2)", scales["scale"][index]
        yield RegretBound("upper", regrets[index], None, source, scale, "any examples, online")


def build_bounds_table(bounds: list[RegretBound]) -> pl.DataFrame:
    dtypes = (pl.String, pl.Float64, pl.Float64, pl.String, pl.Float64, pl.String)
    rows = sorted(bounds, key=lambda bound: (bound.side, bound.regret))
    return pl.DataFrame(rows, dict(zip(RegretBound._fields, dtypes, strict=True)), orient="row")
