"""Build the table of means over replicates."""

import numpy as np
import polars as pl

from simlab.analysis.games import GameArrays
from simlab.arrays import Floats

_OPTIONAL_COLUMNS = ("mean_absolute_error", "rmse", "mistakes", "restarts", "bound")


def build_means_table(games: GameArrays) -> pl.DataFrame:
    """Return a frame with one row for each sweep point and learner variant of `games`.

    The column of a learner's swept parameter is null in the rows of other learners.
    """
    variants = games.list_variants()
    points = games.iter_points(skip_axes=games.axis_owners)
    indices = [variant.get_index(point) for point in points for variant in variants]
    columns = []
    for n, axis in enumerate(games.axes):
        owners = games.axis_owners.get(n, range(len(games.learners)))
        for name, values in axis.items():
            data = [values[i[n]] if i[-1] in owners else None for i in indices]
            columns.append(pl.Series(name, data, games.results.summary[name].dtype))
    index = tuple(np.transpose(indices))
    columns.append(pl.Series("learner", [games.learners[i[-1]] for i in indices], pl.String))
    columns.append(pl.Series("games", games.finished_counts[index], pl.Int64))
    numbers: dict[str, Floats] = {}
    for name in dict.fromkeys(["learner_loss", games.score_column]):
        y = games.get_means(name)[index]
        numbers |= {name: y.minimum, f"{name}_low": y.low, f"{name}_high": y.high}
    if games.score_column == "regret":
        numbers["regret_upper"] = games.get_means("regret").maximum[index]
    for name in _OPTIONAL_COLUMNS:
        if not np.isnan(games[name]).all():
            numbers[name] = games.get_means(name).minimum[index]
    columns += [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
    return pl.DataFrame(columns)
