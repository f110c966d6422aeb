"""Metadata of a replayed table's rows: their times, lags and series."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simlab.arrays import Booleans, Floats, Integers


class Timeline(NamedTuple):
    """The time of each row: `datetime64`, or floats if the table's time column is numeric.

    Values too large for floats are `timedelta64` in `instants` and integers in `local_times`.
    """

    instants: NDArray[Any]
    """The times that determine order and intervals, in UTC if the table has a time zone."""
    local_times: NDArray[Any]
    """The local wall-clock times, which determine the hour and the day."""

    @property
    def has_dates(self) -> bool:
        return self.instants.dtype.kind == "M"

    def take(self, rows: Integers | slice) -> Timeline:
        return Timeline(self.instants[rows], self.local_times[rows])


class LagMetadata(NamedTuple):
    """The use of labels as lag features of later examples. Each field has one entry per round."""

    first_use_rounds: Integers
    """The first round whose example holds this round's label, or a value beyond the last round."""
    latest_times: Timeline | None
    """The time of the latest label in this round's example."""
    has_lag: Booleans
    """Whether this round's example holds any label. If False, `latest_times` is arbitrary."""

    def skip_rounds(self, start: int) -> LagMetadata:
        latest = self.latest_times and self.latest_times.take(slice(start, None))
        return LagMetadata(self.first_use_rounds[start:] - start, latest, self.has_lag[start:])


class EarlyRows(NamedTuple):
    """The final rows of series that end before the table does, merged in order with its rounds."""

    is_early: Booleans
    """For each merged row, whether it is such a final row. Otherwise it is a round."""
    timeline: Timeline | None
    label_delays: Integers | None

    def skip_rounds(self, start: int) -> EarlyRows | None:
        """Drop the first `start` rounds and the rows among them. Return None if none is left."""
        suffix = slice(int(np.flatnonzero(~self.is_early)[start - 1]) + 1 if start else 0, None)
        delays = None if self.label_delays is None else self.label_delays[suffix]
        rows = EarlyRows(
            self.is_early[suffix], self.timeline and self.timeline.take(suffix), delays
        )
        return rows if rows.is_early.any() else None


class TableMetadata(NamedTuple):
    """The metadata that is needed to replay a table without look-ahead.

    Attributes
    ----------
    has_inferred_bounds : numpy.ndarray of bool
        For each coordinate, whether its bounds were inferred from the rows.
    is_categorical : numpy.ndarray of bool
        For each coordinate, whether it encodes a category.
    lags : tuple of int or str
        The configured lags of the label.
    series_columns : tuple of str
        The columns that identify a series.
    series_names : sequence of tuple of str
        For each series, its values in `series_columns`.
    series_indices : numpy.ndarray or None
        For each round, the index of its series in `series_names`.
    unlabelled_examples : numpy.ndarray or None
        The examples of the final rows that have no label yet. They follow the last round.
    history : TableHistory or None
        The state that a live learner needs to read further rows.
    early_rows : EarlyRows or None
        The positions of the rows of `unlabelled_examples` that precede the last round in time.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import TableMetadata
    >>> metadata = TableMetadata(np.array([True, False]), np.array([False, True]), lags=(1, 24))
    >>> metadata.is_categorical.tolist(), metadata.lags
    ([False, True], (1, 24))
    """

    has_inferred_bounds: Booleans
    is_categorical: Booleans
    lags: tuple[int | str, ...] = ()
    series_columns: tuple[str, ...] = ()
    series_names: Sequence[tuple[str, ...]] = ()
    series_indices: Integers | None = None
    unlabelled_examples: Floats | None = None
    history: Any = None
    early_rows: EarlyRows | None = None
