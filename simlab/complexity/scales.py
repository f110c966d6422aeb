"""The table of a class's complexities, with a row for each scale."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from simlab.complexity.dimensions import ClassComplexity
from simlab.core.errors import GameError
from simlab.core.interval import ValueInterval
from simlab.plugins.game import Game

_MIN_HALVINGS, _MAX_HALVINGS = 6, 20


def build_scale_table(game: Game, complexity: ClassComplexity) -> pl.DataFrame:
    """Return the measures at scales from the label range's width down to about width/T.

    An unknown upper bound is null.
    """
    halvings = min(max(game.horizon.bit_length(), _MIN_HALVINGS), _MAX_HALVINGS)
    scales = [game.label_width / 2**step for step in range(halvings + 1)]
    measures: dict[str, Callable[[float], ValueInterval]] = {
        "fat": complexity.bound_fat_dimension,
        "sequential": complexity.bound_sequential_dimension,
        "log_cover": complexity.bound_log_cover,
    }
    measures = (measures if game.real_labels else {}) | {"entropy": complexity.bound_entropy}
    columns = {"scale": pl.Series(scales, dtype=pl.Float64)}
    for name, measure in measures.items():
        lows, highs = np.array([measure(scale) for scale in scales], np.float64).T
        # Every measure is non-decreasing as the scale decreases.
        lows, highs = np.maximum.accumulate(lows), np.minimum.accumulate(highs[::-1])[::-1]
        if (is_invalid := lows > highs * (1 + 1e-7) + 1e-9).any():
            raise GameError(
                f"{type(game.function_class).__name__} is inconsistent at scale "
                f"{scales[is_invalid.argmax()]:g}: its members differ by more than its nets, "
                "`greatest_change` or `greatest_variation` allow. Check both methods and `sample`."
            )
        is_unknown = np.isinf(highs) & np.isfinite(lows)
        dtype = pl.Int64 if name in ("fat", "sequential") else pl.Float64
        columns[f"{name}_low"] = pl.Series(np.minimum(lows, highs)).cast(dtype)
        highs = np.where(is_unknown, np.nan, highs)
        columns[f"{name}_high"] = pl.Series(highs, nan_to_null=True).cast(dtype)
    regrets = [math.inf, math.inf, *map(complexity.net_sizes.bound_regret, range(1, halvings))]
    finite = [regret if regret < math.inf else None for regret in regrets]
    return pl.DataFrame(columns | {"entropy_bound": pl.Series(finite, dtype=pl.Float64)})
