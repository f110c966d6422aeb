"""An array representation of every forecast that a Predictor could issue on a committed stream.

With these arrays, the kernel finds all mistakes of a game without calling the Predictor.
"""

from functools import cached_property

import numpy as np

from simlab.arrays import Booleans, Example, Examples, Floats, Integers, make_read_only
from simlab.compiler import jit, uncompiled
from simlab.compiler.values import get_row
from simlab.core.exact import compute_stand_ins
from simlab.forecasts.ranks import (
    WaveletMatrix,
    count_below_linear,
    count_rank_below,
    find_insertion_index,
)
from simlab.forecasts.sequences import (
    ArraySequence,
    ChainedSequence,
    CyclicSequence,
    ExampleSequence,
)
from simlab.forecasts.versions import ForecastStore

_MAX_SCAN_LENGTH = 768  # Up to this length, a linear scan is faster than querying the index.


@jit
class ForecastTable(ForecastStore):
    """The forecasts that a Predictor would issue in each round, stored as arrays.

    The forecast issued in round s is `short_range[t]` for each round t with s < t < `ends[s]`, and
    `long_range[t]` for later rounds.

    Parameters
    ----------
    true_examples : numpy.ndarray
        The committed examples, one per round.
    short_range : numpy.ndarray
        The short-range forecast of each round.
    ends : numpy.ndarray, optional
        For each round of issue, the round at which the short-range forecast ends. An end beyond the
        horizon, which is the default, makes the forecast a view of `short_range`. All such
        forecasts count as one version.
    long_range : numpy.ndarray, optional
        The long-range forecast of each round. If omitted, the last `period` entries of
        `short_range` before `ends[s]` repeat, and the last of them replaces any entry before round
        0.
    period : int
        The number of entries that repeat if `long_range` is omitted.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import ForecastTable
    >>> examples = np.array([0.1, 0.2, 0.3, 0.4])
    >>> table = ForecastTable(examples, examples, ends=np.arange(1, 5))  # Repeats the last example.
    >>> table.get_forecast(1)[:]
    array([0.2, 0.2])
    """

    def __init__(
        self,
        true_examples: Examples,
        short_range: Examples,
        ends: Integers | None = None,
        long_range: Examples | None = None,
        period: int = 1,
    ) -> None:
        horizon = len(true_examples)
        self.true_examples = true_examples
        self.short_range = ArraySequence(short_range)
        self.ends = np.full(horizon, horizon + 1) if ends is None else np.array(ends, np.int64)
        self.long_range = None if long_range is None else ArraySequence(long_range)
        self.period = period
        self.periods = np.full(horizon, period if long_range is None else 0)
        self.has_vectors = true_examples.ndim > 1
        arrays = [short_range] if long_range is None else [short_range, long_range]
        self._entries = make_read_only(np.concatenate(arrays))
        self._unique_values, self._levels = np.empty(0), np.empty((0, 0), np.int64)

    @property
    def is_view(self) -> Booleans:
        """For each round of issue, whether the forecast is a view of `short_range`."""
        return self.ends > len(self.true_examples)

    def get_forecast(self, version: int) -> Examples | ExampleSequence:
        """Return one forecast, in the form that `Predictor.forecast` returns.

        Parameters
        ----------
        version : int
            The round in which the forecast is issued.

        Returns
        -------
        numpy.ndarray or ExampleSequence
            The forecast examples of the rounds after `version`.
        """
        is_view = self.ends.item(version) > len(self.true_examples)
        return self.short_range.array[version + 1 :] if is_view else self.get_sequence(version)

    def get_sequence(self, version: int) -> ExampleSequence:
        horizon = len(self.true_examples)
        end = min(self.ends.item(version), horizon)
        head = self.short_range.get_window(version + 1, end)
        if end == horizon:
            return head
        if self.long_range is not None:
            return ChainedSequence(head, self.long_range.get_window(end, horizon))
        indices = np.arange(end - self.period, min(end, horizon - self.period))
        pattern = self.short_range.array[np.where(indices < 0, end - 1, indices)]
        return ChainedSequence(head, CyclicSequence(pattern, horizon - end))

    @cached_property
    def stand_in_table(self) -> ForecastTable:
        """This table with stand-ins for exact examples."""
        return self._replace_examples(compute_stand_ins(self._all_examples))

    def round_to_floats(self) -> ForecastTable:
        """Round a table of exact examples.

        Returns
        -------
        ForecastTable
            A table with the nearest float of each example and forecast.
        """
        stand_ins = self.stand_in_table._all_examples
        _, indices, ranks = np.unique(stand_ins, return_index=True, return_inverse=True)
        return self._replace_examples(self._all_examples[indices].astype(np.float64)[ranks])

    def _replace_examples(self, values: Floats) -> ForecastTable:
        """Return a copy with `values` in place of `_all_examples`."""
        rows = make_read_only(values.reshape(-1, len(self.true_examples)))
        examples, short_range, *remaining = rows
        long_range = remaining[0] if remaining else None
        return ForecastTable(examples, short_range, self.ends, long_range, self.period)

    def estimate_break_even(self, version: int, start: int, stop: int) -> int:
        return 512 + (stop - start) // 8

    @property
    def _all_examples(self) -> Examples:
        return np.concatenate([self.true_examples, self._entries])

    def _get_entry(self, version: int, index: int) -> Example:
        return get_row(self._entries, index)

    def _count_entries_below(self, version: int, start: int, stop: int, value: float) -> int:
        if stop - start <= _MAX_SCAN_LENGTH:
            return count_below_linear(self._entries[start:stop], value)
        if not len(self._unique_values):
            self._build_index()
        rank = find_insertion_index(self._unique_values, value)
        return count_rank_below(self._levels, len(self._entries), rank, start, stop)

    @uncompiled
    def _build_index(self) -> None:
        index = WaveletMatrix(self._entries)
        self._unique_values, self._levels = index.unique_values, index.levels
