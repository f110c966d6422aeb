"""Build a game's examples and labels from a table's rows, with a cache in each process."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simlab.arrays import Booleans, Floats, Integers, make_read_only
from simlab.core import limits
from simlab.core.errors import InputError
from simlab.core.table_metadata import EarlyRows, LagMetadata, Timeline
from simlab.delays import count_rounds_until
from simlab.tables.columns import format_names
from simlab.tables.formats import open_sheet, read_table_bytes
from simlab.tables.lags import BEFORE_START, find_lag_rows
from simlab.tables.request import Names, SerializedFrame, TableRequest, TableSources
from simlab.tables.series import assign_series_indices, find_final_rows
from simlab.tables.sheet_reader import ParsedColumn
from simlab.tables.table import Table, read_table

CALENDAR_FEATURES = {
    "hour": ("hour", (0.0, 23.0)),
    "weekday": ("weekday", (1.0, 7.0)),
    "day_of_year": ("ordinal_day", (1.0, 366.0)),
    "month": ("month", (1.0, 12.0)),
}
"""The name of the Polars method and the bounds of each calendar feature."""
_MAX_CACHED_TABLES = 4


class Coordinate(NamedTuple):
    """One coordinate of the example vector."""

    name: str
    column: str | None = None
    """The numeric source column: one of `example` or, for a lag, one of `label`."""
    bounds: tuple[float, float] = (0.0, 1.0)
    """The bounds that apply if `column` is None."""
    category_index: int | None = None
    """For a one-hot coordinate, the index of its category within the source column."""


class TableHistory(NamedTuple):
    """The initial state of `LiveRowReader`, including both played and skipped rows."""

    request: TableRequest
    time_format: tuple[str, str]
    timeline: Timeline | None
    series: Integers
    labels: Floats
    """The labels of each row, with NaN for a missing value."""
    rows: Integers
    """The row index of each round."""


class TableRounds(NamedTuple):
    """The playable rows of a table, followed by the final rows that have no label yet.

    At least one row is playable. Games share the arrays, so do not modify them.

    Attributes
    ----------
    coordinates : list of Coordinate
        The name, source column and bounds of each coordinate of the example.
    encoded_examples : ndarray
        The examples, with a category index for each categorical column. See `build_examples`.
    column_indices : ndarray
        For each coordinate, the index of its column in `encoded_examples`.
    labels : ndarray
        The labels of the playable rows, with one column for each `label` column.
    forecasts : ndarray or None
        The forecasts of the playable rows' examples, if `forecast` is set.
    visible_columns : dict of str to ParsedColumn
        The values of each numeric column that a learner can see, including lagged labels.
    timeline : Timeline or None
        The time of each row, if `time` is set.
    label_delays : ndarray or None
        The delay of each label in rounds, if the table determines when labels arrive.
    lags : LagMetadata or None
        The use of labels as lag features, if `lags` is set.
    early_rows : EarlyRows or None
        The final rows of the series that end before the table does, if any.
    series_names : list of tuple of str
        The values of the `series` columns, for each series.
    history : TableHistory
        The state that a live learner needs to parse further rows.
    notes : tuple of str
        Messages for the user, such as the number of skipped rows.

    Examples
    --------
    >>> from simlab.toolkit import TableRequest, as_frame, read_rounds
    >>> frame = as_frame({"shop": ["a", "b"], "sales": [3, 5]})
    >>> rounds = read_rounds((frame,), TableRequest(example=("shop",), label=("sales",)))
    >>> [coordinate.name for coordinate in rounds.coordinates]
    ['shop=a', 'shop=b']
    >>> rounds.build_examples([1]).tolist()
    [[0.0, 1.0]]
    """

    coordinates: list[Coordinate]
    encoded_examples: Floats
    column_indices: Integers
    labels: Floats
    forecasts: Floats | None
    visible_columns: dict[str, ParsedColumn]
    timeline: Timeline | None
    label_delays: Integers | None
    lags: LagMetadata | None
    early_rows: EarlyRows | None
    series_names: list[Names]
    history: TableHistory
    notes: tuple[str, ...]

    def build_examples(self, rows: Integers) -> Floats:
        """Build the examples of `rows`, with one-hot encoding of categories.

        Parameters
        ----------
        rows : ndarray of int
            Row indices into `encoded_examples`.

        Returns
        -------
        ndarray
            One row for each index, and one column for each coordinate.
        """
        examples = self.encoded_examples[rows].take(self.column_indices, axis=1)
        for i, coordinate in enumerate(self.coordinates):
            if coordinate.category_index is not None:
                codes = examples[:, i]
                codes[:] = np.where(np.isnan(codes), np.nan, codes == coordinate.category_index)
        return examples


_rounds_cache: dict[tuple[object, ...], TableRounds] = {}


def read_rounds(sources: TableSources, request: TableRequest) -> TableRounds:
    """Read one or more tables as the rounds of a game. Recent results are cached by content.

    Parameters
    ----------
    sources : tuple of Path or SerializedFrame
        The tables. Several are joined on `request.time`, or else by row.
    request : TableRequest
        The columns to read, and the parsing options.

    Returns
    -------
    TableRounds
        The examples, labels and metadata, in playing order.

    Examples
    --------
    >>> from simlab.toolkit import TableRequest, as_frame, read_rounds
    >>> request = TableRequest(example=(), label=("sales",), lags=(1,))
    >>> rounds = read_rounds((as_frame({"sales": [3, 5, 4]}),), request)
    >>> rounds.encoded_examples.tolist(), rounds.labels.tolist()
    ([[3.0], [5.0]], [[5.0], [4.0]])
    """
    files = [
        (Path("data"), s) if isinstance(s, SerializedFrame) else (s, read_table_bytes(s))
        for s in sources
    ]
    # Hash the content, because an edit can leave a file's size and modification time unchanged.
    cache_key = (request, *((file, sha256(content).digest()) for file, content in files))
    # Parse the `series` columns like categorical `example` columns.
    extended = request._replace(example=(*request.example, *request.series))
    rounds = _rounds_cache.pop(cache_key, None) or _build_rounds(
        read_table([open_sheet(content, file, extended) for file, content in files], extended),
        request,
    )
    _rounds_cache[cache_key] = rounds
    for oldest in list(_rounds_cache)[:-_MAX_CACHED_TABLES]:
        _rounds_cache.pop(oldest, None)
    return rounds


def _build_rounds(table: Table, request: TableRequest) -> TableRounds:
    notes, file = [*table.notes], table.locations.file.name
    check_example_size(len(table.locations.numbers), len(request.lags) * len(request.label))
    _check_label_time_precision(table)
    series, series_names = _index_series(table, request)
    all_labels = _stack_columns([table.columns[name].numbers for name in request.label])
    missing = np.isnan(all_labels)
    labelled, unlabelled = np.asarray(~missing.any(axis=1)), np.asarray(missing.all(axis=1))
    if table.label_times is not None:
        labelled &= ~np.isnan(table.label_times)
    order = table.timeline.instants if table.timeline else np.arange(len(unlabelled))
    final = unlabelled & find_final_rows(series, order, labelled) & (not request.shuffle)
    is_early = final & (order < order[labelled].max(initial=order[0]))
    complete = _find_complete_rows(table, request, final, notes)
    table = _delay_simultaneous_labels(table, request, series, notes)
    sources = [_find_lag_sources(table, series, lag) for lag in request.lags]
    keep = _filter_rows_by_lags(table, request, complete, labelled, sources, notes)
    played = np.flatnonzero(keep)
    notes += _describe_unscored_series(file, series[played], series_names)
    timed_rows = np.concatenate([played, np.flatnonzero(final & ~is_early)])
    rows = np.concatenate([timed_rows, np.flatnonzero(is_early)])
    sources = [np.where(labelled[s.clip(0)], s, -1)[rows] for s in sources]
    timeline = table.timeline and table.timeline.take(timed_rows)
    if timeline and timeline.has_dates:
        first, last = np.datetime_as_string(timeline.local_times[[0, len(played) - 1]], "auto")
        notes.append(f"{file}: the usable rows run from {first} to {last}.")

    def get_numbers(name: str, indices: Integers = played) -> Floats:
        return table.columns[name].numbers[indices]

    calendar = list(_iter_calendar_features(table.timeline and table.timeline.take(rows), request))
    features = [
        (_build_coordinates(table, request, name, played, rows, notes), get_numbers(name, rows))
        for name in request.example
    ]
    features += calendar
    for lag, lag_rows in zip(request.lags, sources, strict=True):
        for name in request.label:
            values = np.where(lag_rows < 0, np.nan, get_numbers(name, lag_rows.clip(0)))
            features.append(([Coordinate(f"{name} lag {lag}", name)], values))
    if request.forecast and any(table.columns[name].categories for name in request.example):
        raise InputError(
            "categories have no forecast. Remove the categorical columns from `example`.",
            ("forecast",),
        )
    forecasts = [*map(get_numbers, request.forecast), *(v[: len(played)] for _, v in calendar)]
    is_visible = keep.copy()
    for lag_rows in sources:
        is_visible[lag_rows[lag_rows >= 0]] = True
    visible_rows = dict.fromkeys(request.example, played)
    visible_rows |= dict.fromkeys(request.label, np.flatnonzero(is_visible))
    early_rows = None
    if is_early.any():
        merged = np.flatnonzero(keep | is_early)
        merged_timeline = table.timeline and table.timeline.take(merged)
        early_rows = EarlyRows(is_early[merged], merged_timeline, _compute_delays(table, merged))
    timed_sources = [lag_rows[: len(timed_rows)] for lag_rows in sources]
    return TableRounds(
        coordinates=[coordinate for coordinates, _ in features for coordinate in coordinates],
        encoded_examples=_stack_columns([values for _, values in features]),
        column_indices=np.repeat(np.arange(len(features)), [len(c) for c, _ in features]),
        labels=make_read_only(all_labels[played]),
        forecasts=_stack_columns(forecasts) if request.forecast else None,
        visible_columns={
            name: ParsedColumn(get_numbers(name, ids), table.columns[name].locations.take(ids))
            for name, ids in visible_rows.items()
            if not table.columns[name].categories
        },
        timeline=timeline,
        label_delays=_compute_delays(table, timed_rows),
        lags=_build_lags(table, timed_rows, len(played), timed_sources) if sources else None,
        early_rows=early_rows,
        series_names=series_names,
        history=TableHistory(request, table.time_format, table.timeline, series, all_labels, rows),
        notes=tuple(notes),
    )


def _index_series(table: Table, request: TableRequest) -> tuple[Integers, list[Names]]:
    """Return each row's series index in `table` (-1 if missing), and the series names in order."""
    if not request.series:
        return np.zeros(len(table.locations.numbers), np.int64), []
    columns = [table.columns[name] for name in request.series]
    for name, column in zip(request.series, columns, strict=True):
        if np.isnan(column.numbers).all():
            message = f"{table.locations.file}: no row has a value in {name!r}."
            raise InputError(message, ("series",))
        if not column.categories:
            raise InputError(f"{name!r} cannot be in `series` and another parameter.", ("series",))
    series = assign_series_indices([column.numbers for column in columns])
    indices, first_rows = np.unique(series, return_index=True)
    rows = first_rows[indices >= 0]
    return series, [tuple(c.categories[int(c.numbers[row])] for c in columns) for row in rows]


def _describe_unscored_series(file: str, series: Integers, names: list[Names]) -> list[str]:
    """Return a note on `series` with at most one round, which may indicate a mistyped name."""
    counts = np.bincount(series, minlength=len(names))
    unscored = [", ".join(name) for name, count in zip(names, counts, strict=False) if count < 2]
    note = f"{file}: these series have too few usable rows to be scored: {format_names(unscored)}."
    return [note] if unscored else []


def _compute_delays(table: Table, rows: Integers) -> Integers | None:
    """Return the label delay of each of `rows`, or None if `table` has no label times."""
    if not table.timeline or table.label_times is None:
        return None
    timeline = table.timeline.take(rows)
    return count_rounds_until(timeline, np.fmax(table.label_times[rows], timeline.instants))


def _check_label_time_precision(table: Table) -> None:
    """Reject date-only label times in `table` that, parsed as midnight, precede the row's time."""
    timeline, label_times = table.timeline, table.label_times
    if label_times is None or not (timeline and timeline.has_dates):
        return
    instants, local_times = timeline
    since_midnight = local_times - local_times.astype("datetime64[D]")
    is_day = (label_times == instants - since_midnight) & (label_times < instants)
    time_of_day = (label_times - instants + since_midnight) % np.timedelta64(1, "D")
    # A daylight saving transition shifts midnight by one hour.
    is_midnight = np.isin(time_of_day[~np.isnan(label_times)] / np.timedelta64(1, "h"), (0, 1, 23))
    for row in np.flatnonzero(is_day & is_midnight.all())[:1].tolist():
        raise InputError(
            f"{table.locations.format_row(row)}: `label_time` has only a date, which would make "
            "the label available at midnight, before the row's own time. Add the time of "
            "day. For labels that arrive at the end of their day, write "
            "`timing: {label_delay: {type: batch, every: 1d}}` instead.",
            ("label_time",),
        )


def _delay_simultaneous_labels(
    table: Table, request: TableRequest, series: Integers, notes: list[str]
) -> Table:
    """Return `table` with label times that delay each label past rows with the same timestamp.

    Otherwise one series' label would leak into the predictions for the other series at that time.
    """
    if not table.timeline or np.diff(table.timeline.instants).all():
        return table
    has_time_lag = any(isinstance(lag, str) for lag in request.lags)
    duplicate = _find_duplicate_time(table.timeline, series)
    if duplicate and request.lags and (has_time_lag or not request.has_immediate_labels):
        hint = "" if has_time_lag else " If such rows follow each other, set `label_time: false`."
        unit, numbers = table.locations.unit, table.locations.numbers
        raise InputError(
            f"{table.locations.format_row(duplicate[1])}: this row has the time of {unit} "
            f"{numbers[duplicate[0]]}, so a lag could be another series' label. List the columns "
            "that identify the series in `series`, add the hour as in `time: [date, hour]`, or set "
            f"`time_zone` if daylight saving time ends at this row.{hint}",
            ("lags",),
        )
    file = table.locations.file.name
    if duplicate and not (request.has_immediate_labels or request.shuffle):
        notes.append(
            f"{file}: times repeat. If the table holds several series, name the columns that tell "
            "them apart as `series`, or `last_label` repeats another series' label."
        )
    if request.label_time or request.has_immediate_labels or request.shuffle:
        return table
    if duplicate:
        notes.append(
            f"{file}: rows that share a time get their labels together, after the last of them. "
            "If they follow each other, set `label_time: false`."
        )
    return table._replace(label_times=table.timeline.instants)


def _find_duplicate_time(timeline: Timeline, series: Integers) -> tuple[int, int] | None:
    """Return the indices of two rows with equal `series` and `timeline` values, or None."""
    order = np.argsort(series, kind="stable")
    series, times = series[order], timeline.instants[order]
    is_repeat = (times[1:] == times[:-1]) & (series[1:] == series[:-1]) & (series[1:] >= 0)
    repeats = np.flatnonzero(is_repeat)
    return (int(order[repeats[0]]), int(order[repeats[0] + 1])) if len(repeats) else None


def _stack_columns(columns: list[Floats]) -> Floats:
    return make_read_only(np.column_stack(columns).astype(np.float64, copy=False))


def check_example_size(count: int, width: int) -> None:
    """Raise `InputError` if `count` examples of `width` coordinates exceed the size limit.

    Parameters
    ----------
    count : int
        The number of examples.
    width : int
        The number of coordinates in each example.

    Examples
    --------
    >>> from simlab.toolkit import check_example_size
    >>> check_example_size(1000, 20)
    >>> check_example_size(10**6, 10**6)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    simlab.core.errors.InputError: ...1,000,000 examples of 1,000,000 coordinates exceed...
    """
    if count * width > (limit := limits.MAX_TABLE_BYTES // 8):
        raise InputError(
            f"{count:,} examples of {width:,} coordinates exceed the limit of {limit:,} "
            "numbers. Use fewer lags or categories. List a column of series identifiers "
            "under `series`, not `example`.",
            ("example",),
        )


def _find_complete_rows(
    table: Table, request: TableRequest, final: Booleans, notes: list[str]
) -> Booleans:
    """Return a mask of the non-`final` rows of `table` that have all required values.

    With `request.has_experts`, a row requires only one expert's forecast.
    """
    file, unit, lines = table.locations
    missing = {name: np.isnan(column.numbers) for name, column in table.columns.items()}
    if table.label_times is not None:
        missing[request.label_time[0]] = np.isnan(table.label_times)
    if request.example and not any(missing[name].all() for name in request.example):
        has_no_example = np.logical_and.reduce([missing[name] for name in request.example])
        for name in set(request.example).difference(request.forecast, request.series):
            if request.has_experts or request.keep_incomplete:
                missing[name] = has_no_example & request.has_experts
    missing = {name: mask & ~final for name, mask in missing.items()}
    dropped = np.logical_or.reduce(list(missing.values()))
    summaries = [f"{mask.sum():,} in {name!r}" for name, mask in missing.items() if mask.any()]
    counts = ", ".join(summaries[:10] + ["…"] * (len(summaries) > 10))
    if (dropped | final).all():
        message = f"{file}: every row lacks a value ({counts}). Select other columns."
        raise InputError(message, ("file",))
    if counts:
        notes.append(
            f"{file.name}: left out {dropped.sum():,} of {len(lines):,} rows for a missing value "
            f"({counts}; first on {unit} {lines[dropped].min()})."
        )
    if final.any():
        notes.append(f"{file.name}: {final.sum():,} final rows have no label, and are not scored.")
    return np.asarray(~dropped & ~final)


def _build_coordinates(
    table: Table,
    request: TableRequest,
    name: str,
    played: Integers,
    rows: Integers,
    notes: list[str],
) -> list[Coordinate]:
    """Return one coordinate for the column `name` if numeric, or else one for each category."""
    numbers, locations, categories = table.columns[name]
    file = locations.file.name
    if missing_count := np.isnan(numbers[played]).sum():
        if missing_count == len(played):
            raise InputError(f"{locations.file}: {name!r} is missing in every round.", ("example",))
        notes.append(
            f"{file}: the expert {name!r} sleeps in {missing_count:,} rows."
            if request.has_experts
            else f"{file}: {missing_count:,} rows are played without their {name!r}."
        )
    if not categories:
        return [Coordinate(name, name)]
    codes = np.unique(numbers[rows])
    used_codes = {categories[int(code)]: int(code) for code in codes[~np.isnan(codes)]}
    notes.append(f"{file}: the categories of {name!r} are {format_names(list(used_codes))}.")
    return [Coordinate(f"{name}={word}", category_index=code) for word, code in used_codes.items()]


def _require_dates(timeline: Timeline | None, parameter: str) -> Timeline:
    if not (timeline and timeline.has_dates):
        times = timeline and timeline.local_times
        is_unix_time = times is not None and ((times > 1e8) & (times < 1e10)).all()
        hint = (
            ' If `time` holds seconds since 1970, set `date_format: "%s"`.' if is_unix_time else ""
        )
        raise InputError(
            f"`{parameter}` requires dates, but `time` is numeric. Set `time` to a column of "
            f"dates (in a spreadsheet, with a date cell format).{hint}",
            (parameter,),
        )
    return timeline


def _iter_calendar_features(
    timeline: Timeline | None, request: TableRequest
) -> Iterator[tuple[list[Coordinate], Floats]]:
    for name in request.calendar:
        values = extract_calendar_feature(_require_dates(timeline, "calendar").local_times, name)
        yield [Coordinate(name, None, CALENDAR_FEATURES[name][1])], values


def extract_calendar_feature(local_times: NDArray[np.datetime64], name: str) -> Floats:
    method = getattr(pl.Series(local_times).dt, CALENDAR_FEATURES[name][0])
    return np.asarray(method().to_numpy(), np.float64)


def _find_lag_sources(table: Table, series: Integers, lag: int | str) -> Integers:
    instants = None if isinstance(lag, int) else _require_dates(table.timeline, "lags").instants
    return find_lag_rows(series, instants, lag)


def _filter_rows_by_lags(
    table: Table,
    request: TableRequest,
    complete: Booleans,
    labelled: Booleans,
    sources: list[Integers],
    notes: list[str],
) -> Booleans:
    """Return a mask of the `complete` rows that have all their lags.

    With `keep_incomplete`, drop only the rows with a lag before the start of the table. If `series`
    is also set, keep every complete row, because a series may be shorter than a lag.
    """
    keep, has_all_lags = complete.copy(), complete.copy()
    for lag, lag_rows in zip(request.lags, sources, strict=True):
        has_lag = (lag_rows >= 0) & labelled[lag_rows.clip(0)]
        has_all_lags &= has_lag
        if not request.keep_incomplete:
            keep &= has_lag
        elif not request.series:
            keep &= lag_rows != BEFORE_START
        if not (keep & has_lag).any():
            raise InputError(
                f"{table.locations.file}: no row has a label {lag} before it. Choose a shorter "
                "lag in `lags`, or a multiple of the interval between rows.",
                ("lags",),
            )
    file = table.locations.file.name
    if count := complete.sum() - keep.sum():
        notes.append(f"{file}: left out {count:,} rows that lack a lag.")
    if count := keep.sum() - has_all_lags.sum():
        notes.append(f"{file}: {count:,} rows are played without one of their lags.")
    return keep


def _build_lags(table: Table, rows: Integers, count: int, sources: list[Integers]) -> LagMetadata:
    """Build the metadata for `count` played rounds. Reject a lag whose label has not arrived."""
    _, unit, numbers = table.locations
    first_use = np.full(len(numbers), np.iinfo(np.int64).max)
    for lag_rows in sources:
        rounds = np.flatnonzero(lag_rows[:count] >= 0)
        np.minimum.at(first_use, lag_rows[rounds], rounds)
        if table.timeline and table.label_times is not None:
            is_leak = table.label_times[lag_rows[rounds]] >= table.timeline.instants[rows[rounds]]
            for t in rounds[is_leak][:1].tolist():
                raise InputError(
                    f"{table.locations.format_row(rows[t])}: a lag would show the label of {unit} "
                    f"{numbers[lag_rows[t]]}, which is not known before this row's time. Choose a "
                    "longer lag in `lags`.",
                    ("lags",),
                )
    latest = np.max(sources, axis=0)
    timeline = table.timeline and table.timeline.take(latest.clip(0))
    return LagMetadata(first_use[rows], timeline, latest >= 0)
