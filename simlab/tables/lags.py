"""Find the earlier row of the same series that supplies each row's lag."""

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Integers
from simlab.delays import shift_times

NO_ROW = -1
"""The sentinel index for a lagged time at which the series has no row."""
BEFORE_START = -2
"""The sentinel index for a lag that precedes the first row of the series."""
_MONTHLY_TOLERANCE = np.timedelta64(7, "D")


def find_lag_rows(
    series: Integers, instants: NDArray[np.datetime64] | None, lag: int | str
) -> Integers:
    """Return the index of the row that is `lag` before each row, or `NO_ROW` or `BEFORE_START`.

    The rows must be in time order. `lag` is a row count, or a duration if `instants` is given.
    """
    order = np.argsort(series, kind="stable")
    series = series[order]
    starts = np.searchsorted(series, series)
    if isinstance(lag, int):
        sources = np.arange(len(order)) - lag
        sources[sources < starts] = BEFORE_START
    else:
        assert instants is not None
        times = instants[order]
        targets = shift_times(times, f"-{lag}")
        if series[0] == series[-1]:
            next_rows = np.searchsorted(times, targets)
        else:  # Search all the series at once, with keys that combine series index and time rank.
            offsets = series * len(order)
            keys, queries = (offsets + np.searchsorted(instants, t) for t in (times, targets))
            next_rows = np.searchsorted(keys, queries)
        sources = np.where(targets < times[starts], BEFORE_START, NO_ROW)
        if lag.endswith(("mo", "y")):
            sources = _match_monthly_rows(series, times, targets, next_rows, sources)
        sources = np.where(times[next_rows] == targets, next_rows, sources)
    rows = np.empty_like(order)
    rows[order] = np.where(sources < 0, sources, order[sources.clip(0)])
    return rows


def _match_monthly_rows(
    series: Integers,
    times: NDArray[np.datetime64],
    targets: NDArray[np.datetime64],
    next_rows: Integers,
    sources: Integers,
) -> Integers:
    """Return `sources`, updated with approximate matches for series that have one row per month.

    Such a row, for example the last business day, matches a target in its month within 7 days.
    """
    months = times.astype("datetime64[M]")
    changes = (months[1:] != months[:-1]) | (series[1:] != series[:-1])
    is_month_start = np.append(True, changes)
    is_only_row = is_month_start & np.append(changes, True)
    for rows in ((next_rows - 1).clip(0), next_rows):
        is_near = abs(times[rows] - targets) <= _MONTHLY_TOLERANCE
        is_near &= (months[rows] == targets.astype("datetime64[M]")) & (series[rows] == series)
        sources = np.where(is_month_start & is_only_row[rows] & is_near, rows, sources)
    return sources
