"""Parse the live rows that follow a replayed table, and compute their calendar and lags."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simlab.arrays import Booleans, Floats, Integers
from simlab.core.errors import InputError
from simlab.core.table_metadata import TableMetadata, Timeline
from simlab.delays import shift_times
from simlab.tables.categories import normalize_categories
from simlab.tables.columns import RowLocations
from simlab.tables.lags import BEFORE_START, NO_ROW, find_lag_rows
from simlab.tables.numbers import ColumnParser, extract_numbers
from simlab.tables.request import Names, TableRequest
from simlab.tables.rounds import CALENDAR_FEATURES, TableHistory, extract_calendar_feature
from simlab.tables.series import find_final_rows
from simlab.tables.times import TimeColumn, read_times, to_number

_MISSING_TOKENS = ("", "none", "nan", "nat", "<na>")
_MONTH_LAG_MARGIN = np.timedelta64(62, "D")  # A lag in months needs the whole target month.


class LiveRow(NamedTuple):
    """A parsed row that has not yet been passed to `LiveRowReader.add_row`."""

    series: Names
    timestamp: Any
    fields: dict[str, Any]
    """The user's fields, and the coordinates that are derived from the time."""
    needs_lags: bool
    """Whether the lags must be computed, because `fields` lacks at least one."""


@dataclass
class _LabelHistory:
    """The first row of a series, and the recent rows that a future lag can reference."""

    times: NDArray[Any]
    labels: Floats
    row_ids: Integers
    """Unique identifiers, which distinguish rows that have the same time."""


class LiveRowReader:
    """A live-row parser consistent with `replay`. Only `add_row` and `set_label` mutate state."""

    def __init__(self, table: TableMetadata, arrived: Booleans) -> None:
        """Load the history of `table`. `arrived` flags the played rounds whose label arrived."""
        history: TableHistory = table.history
        self.request = request = history.request
        self._series_indices = {name: i for i, name in enumerate(table.series_names or [()])}
        timeline = history.timeline
        self._uses_local_time = bool(timeline and timeline.instants is timeline.local_times)
        times = timeline.instants if timeline else np.zeros(len(history.series))
        self._first_time, self._has_dates = times[0], times.dtype.kind == "M"
        self._time_kind, self._date_format = history.time_format
        self._histories: dict[Names, _LabelHistory] = {}
        self._pending_rows: dict[tuple[Names, Any], list[tuple[int, int | None]]] = {}
        """The ID and the round (or None) of each row that awaits a label, by series and time."""
        self._next_row_id = len(times)
        if not request.lags:
            return
        names, series, labels = list(self._series_indices), history.series, history.labels.copy()
        played, unplayed = history.rows[: len(arrived)], history.rows[len(arrived) :]
        unplayed = unplayed[~np.isnan(labels[unplayed]).any(axis=1)]
        labels[unplayed[0] if len(unplayed) else len(labels) :] = np.nan
        labelled = ~np.isnan(labels).any(axis=1)
        order = times if timeline else np.arange(len(times))
        is_past = (labelled | ~find_final_rows(series, order, labelled)) & (series >= 0)
        for t in np.flatnonzero(~arrived).tolist():
            row = int(played[t])
            self._pending_rows.setdefault((names[series[row]], times[row]), []).append((row, t))
        labels[played[~arrived]] = np.nan
        self._last_label_time = times[~np.isnan(labels).any(axis=1)].max(initial=times[0])
        rows = np.flatnonzero(is_past)
        rows = rows[np.argsort(series[rows], kind="stable")]
        for group in np.split(rows, np.flatnonzero(np.diff(series[rows])) + 1):
            label_history = _LabelHistory(times[group], labels[group], group)
            self._histories[names[series[group[0]]]] = self._trim_history(label_history)

    def read_row(self, values: Mapping[str, Any]) -> LiveRow:
        request = self.request
        fields = {name: None if self.is_missing(name, v) else v for name, v in values.items()}
        for name in request.series:
            if fields.get(name) is None:
                raise InputError(f"the row has no '{name}', which identifies its series.")
        series = self._find_series(tuple(as_category(fields[name]) for name in request.series))
        needs_lags = not all(name in fields for name in self._get_lag_names())
        if not (request.time and all(name in fields for name in request.time)):
            if request.time and needs_lags:
                raise InputError(f"the row has no '{request.time[0]}', which its lags require.")
            self._check_calendar_bounds(fields)
            return LiveRow(series, 0.0, fields, needs_lags)
        timeline = self._parse_timeline([fields[name] for name in request.time])
        instant = (timeline.local_times if self._uses_local_time else timeline.instants)[0]
        for name in request.calendar:
            fields[name] = extract_calendar_feature(timeline.local_times, name)[0]
        is_numeric = isinstance(fields[request.time[0]], int | float | np.number)
        if len(request.time) == 1 or not is_numeric:
            elapsed = instant - self._first_time
            fields[request.time[0]] = to_number(elapsed, has_dates=self._has_dates)
        return LiveRow(series, instant, fields, needs_lags)

    def is_missing(self, name: str, value: Any) -> bool:
        text, missing = str(value).strip().lower(), self.request.missing
        if isinstance(value, str) and text in ("none", "nat", "<na>"):
            return text in map(str.lower, missing)
        if text in (*_MISSING_TOKENS, *map(str.lower, missing)):
            return True
        if text == "na":
            return name not in (*self.request.categories, *self.request.series)
        return isinstance(value, int | float | np.number) and value in extract_numbers(missing)

    def get_series_index(self, row: LiveRow) -> int:
        return self._series_indices.get(row.series, len(self._series_indices))

    def find_pending_round(self, row: LiveRow) -> tuple[bool, int | None]:
        """Return whether `row` was added and awaits its label, and its round or None."""
        pending = self._pending_rows.get((row.series, row.timestamp)) if row.needs_lags else None
        return (True, pending[0][1]) if pending else (False, None)

    def compute_lags(self, row: LiveRow) -> tuple[dict[str, float], bool]:
        """Return the lags of `row` by name, and whether `replay` would skip `row`.

        A lag before the series starts skips `row`, unless `series` and `keep_incomplete` are set.
        """
        if not row.needs_lags:
            return {}, False
        series = self._get_history(row)
        times, sources = np.append(series.times, row.timestamp), []
        for lag in self.request.lags:
            sources.append(int(find_lag_rows(np.zeros(len(times), np.int64), times, lag)[-1]))
            self._check_label_arrival(row, series, lag, sources[-1])
        empty = np.full(len(self.request.label), np.nan)
        values = np.concatenate([empty if index < 0 else series.labels[index] for index in sources])
        keeps_early_rows = self.request.series and self.request.keep_incomplete
        is_early = BEFORE_START in sources and not keeps_early_rows
        return dict(zip(self._get_lag_names(), values.tolist(), strict=True)), is_early

    def add_row(self, row: LiveRow, t: int | None) -> None:
        """Record that `row` awaits its label. `t` is its round, or None if it is not played."""
        self._series_indices.setdefault(row.series, len(self._series_indices))
        if not row.needs_lags:
            return
        if self._is_duplicate(row):
            pending = self._pending_rows[row.series, row.timestamp]
            pending[0] = pending[0][0], t
            return
        series, empty = self._get_history(row), np.full((1, len(self.request.label)), np.nan)
        times, row_id = np.append(series.times, row.timestamp), self._next_row_id
        labels, row_ids = np.vstack([series.labels, empty]), np.append(series.row_ids, row_id)
        self._histories[row.series] = self._trim_history(_LabelHistory(times, labels, row_ids))
        self._pending_rows.setdefault((row.series, row.timestamp), []).append((row_id, t))
        self._next_row_id += 1

    def set_label(self, row: LiveRow, label: Floats | None) -> None:
        """Store the `label` of the pending `row`. None marks the label as missing."""
        if not row.needs_lags:
            return
        pending, series = self._pending_rows[row.series, row.timestamp], self._histories[row.series]
        series.labels[series.row_ids == pending.pop(0)[0]] = np.nan if label is None else label
        if not pending:
            del self._pending_rows[row.series, row.timestamp]
        self._last_label_time = max(self._last_label_time, row.timestamp)

    def _find_series(self, names: Names) -> Names:
        """Return the existing series name that matches `names` when normalized, or else `names`."""
        if names in self._series_indices:
            return names
        candidates = list(self._series_indices)
        is_match, columns = np.ones(len(candidates), bool), zip(names, *candidates, strict=True)
        for column, fields in zip(self.request.series, columns, strict=True):
            words = pl.Series(fields)
            words = words if column in self.request.categories else normalize_categories(words)
            is_match &= (words[1:] == words[0]).to_numpy()
        return candidates[is_match.argmax()] if is_match.any() else names

    def _get_lag_names(self) -> list[str]:
        return [f"{name} lag {lag}" for lag in self.request.lags for name in self.request.label]

    def _allows_ties(self) -> bool:
        return self.request.has_immediate_labels or not self.request.time

    def _is_duplicate(self, row: LiveRow) -> bool:
        return (row.series, row.timestamp) in self._pending_rows and not self._allows_ties()

    def _get_history(self, row: LiveRow) -> _LabelHistory:
        """Return the rows that precede `row` in its series. Reject a `row` that is out of order."""
        if (series := self._histories.get(row.series)) is None:
            empty = np.empty((0, len(self.request.label)))
            return _LabelHistory(np.array([row.timestamp])[:0], empty, np.empty(0, np.int64))
        if self._is_duplicate(row):
            stop = np.searchsorted(series.times, row.timestamp)
            return _LabelHistory(series.times[:stop], series.labels[:stop], series.row_ids[:stop])
        last = series.times[-1]
        if row.timestamp < last or (row.timestamp == last and not self._allows_ties()):
            raise InputError(
                f"this row has the time {_format_time(row.timestamp)}, and its series already has "
                f"a row of {_format_time(last)}. Pass each row once, and in time order."
            )
        return series

    def _check_label_arrival(
        self, row: LiveRow, series: _LabelHistory, lag: int | str, index: int
    ) -> None:
        """Reject `row` if the label at `index`, which `lag` needs, has not yet arrived.

        If a later row's label has arrived, the earlier label is treated as missing.
        """
        if index == NO_ROW:
            time = shift_times(np.array([row.timestamp]), f"-{lag}")[0]
            is_due = time > self._last_label_time
        elif index >= 0:
            time = series.times[index]
            pending = self._pending_rows.get((row.series, time), [])
            is_pending = series.row_ids[index] in dict(pending)
            is_due = is_pending and np.isnan(series.labels[index:]).all()
        if index != BEFORE_START and is_due:
            description = f"of {_format_time(time)}" if self.request.time else f"{lag} rows before"
            raise InputError(
                f"the lag {lag} needs the label {description}, which has not arrived. Call "
                "update(row, label), or update(row, None) for a missing label. To predict "
                "further ahead, replay with longer lags: predictions are not used as labels."
            )

    def _trim_history(self, series: _LabelHistory) -> _LabelHistory:
        start = len(series.times)
        for lag in self.request.lags:
            if isinstance(lag, int):
                start = min(start, len(series.times) - lag - 1)
            else:
                margin = _MONTH_LAG_MARGIN * lag.endswith(("mo", "y"))
                oldest = shift_times(series.times[-1:], f"-{lag}") - margin
                start = min(start, int(np.searchsorted(series.times, oldest)[0]) - 1)
        rows = np.r_[0, max(start, 1) : len(series.times)]
        return _LabelHistory(series.times[rows], series.labels[rows], series.row_ids[rows])

    def _parse_timeline(self, values: list[Any]) -> Timeline:
        if None in values:
            raise InputError(f"the row has no time in '{self.request.time[0]}'.")
        if not self._has_dates:
            try:
                if self._first_time.dtype.kind == "m":
                    integers = np.array([int(values[0])])
                    return Timeline(integers.view("timedelta64[ns]"), integers)
                return Timeline(*np.array([values, values], np.float64))
            except TypeError, ValueError:
                message = (
                    f"the time {values[0]!r} is not a number, but the `time` column is numeric."
                )
                raise InputError(message) from None
        request = self.request
        if isinstance(values[0], date | np.datetime64):
            request = request._replace(date_format=None)
        elif self._date_format.startswith(("%d", "%m", "%y")):  # One date alone is ambiguous.
            request = request._replace(date_format=request.date_format or self._date_format)
        times = _parse_time(tuple(map(as_category, values)), request)
        if times.kind != self._time_kind:
            problem = f"the table's times are {self._time_kind}, but the row's time is"
            raise InputError(f"{problem} {values[0]!r}. Use the format of the `time` column.")
        return times.timeline

    def _check_calendar_bounds(self, fields: dict[str, Any]) -> None:
        for name in self.request.calendar:
            value, (low, high) = fields.get(name), CALENDAR_FEATURES[name][1]
            if isinstance(value, int | float | np.number) and not low <= value <= high:
                raise InputError(
                    f"the {name} {value} is not within {low:g} to {high:g}. Pass the row's "
                    f"'{self.request.time[0]}' instead, from which `calendar` is computed."
                )


def as_category(value: Any) -> str:
    """Format `value` as a table's text. 7.0 becomes "7", since a frame may cast 7 to a float."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


@lru_cache(maxsize=64)
def _parse_time(texts: Names, request: TableRequest) -> TimeColumn:
    locations = RowLocations(Path("the row"), "row", np.ones(1, np.int64))
    pairs = zip(request.time, texts, strict=True)
    columns = [ColumnParser(name, pl.Series([text]), locations, ()) for name, text in pairs]
    return read_times(columns, np.ones(1, bool), request, "time")


def _format_time(time: Any) -> str:
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, "auto"))
    return str(time.astype(int)) if isinstance(time, np.timedelta64) else f"{time:g}"
