"""Replay of tabular data, one row per round."""

from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator

from simlab import Adversary, InputError, key
from simlab.arrays import Examples, Floats, Integers, make_read_only
from simlab.delays import Period
from simlab.toolkit import (
    Bounds,
    SerializedFrame,
    StreamMetadata,
    TableMetadata,
    TableRequest,
    reject_value,
)
lazy from simlab.toolkit import (
    TableRounds,
    as_frame,
    check_example_size,
    read_rounds,
    resolve_ranges,
)


def _coerce_texts(value: Any) -> Any:
    """Convert a scalar or list `value` to text, since YAML parses 2020 or true as other types."""
    return list(map(_coerce_text, value)) if _is_list(value) else _coerce_text(value)


def _coerce_text(value: Any) -> str:
    if not isinstance(value, str | int | float | date | np.number):
        message = f"{value!r} is not text or a number. Quote the value as spelled in the file."
        reject_value(message, value)
    return str(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def _as_list(value: Any) -> Any:
    return list(value) if _is_list(value) else [value]


def _as_frame(data: Any) -> SerializedFrame | None:
    if data is None or isinstance(data, SerializedFrame):
        return data
    try:
        return as_frame(data)
    except InputError as error:
        reject_value(error.message, type(data).__name__)


Text = Annotated[str, BeforeValidator(_coerce_text)]
TextOrList = Annotated[str | list[str], BeforeValidator(_coerce_texts)]
FrameInput = Annotated[
    Any, PlainValidator(_as_frame, json_schema_input_type=dict[str, list[Any]] | None)
]
CalendarField = Literal["hour", "weekday", "day_of_year", "month"]
RowIndex = Annotated[int, Field(ge=0)]
# `simlab check` passes the example value of such a parameter, as if it were required.
_USE_EXAMPLE_IN_CHECK = {"x-usual": True}


class Replay(Adversary):
    """A replay of a table, one row per round.

    Examples and labels are committed. With no class and no Predictor, the game is a backtest, in
    which no later row affects an earlier prediction. Otherwise, an unset `label_range` or `bounds`
    is inferred from all rows, and the run reports this in a note. One range covers all `label`
    columns.

    Parameters
    ----------
    file : Path or list of Path, optional
        The table's path, relative to the scenario's directory. Several files are joined on `time`,
        or else by row number.
    data : DataFrame or dict, optional
        An alternative to `file` in Python: a pandas or Polars frame, or a dictionary of arrays.
    example : str or list of str, optional
        The column of examples, or a list of columns for vectors. Optional with `lags` or
        `calendar`.
    label : str or list of str
        The column of labels, or a list of columns for vectors.
    time : str, list of str or False, optional
        The column of dates or times, or a list such as [date, hour]. Rows are played in time order.
        `false` keeps the file's order.
    series : str or list of str
        The column or columns that identify each row's series.
    lags : list of int or str
        Earlier labels to append to the example, each as a row count or a duration such as 24h.
    calendar : list of str
        The fields of `time` to append to the example.
    categories : str or list of str
        Numeric columns of `example` to treat as categorical.
    experts : bool, optional
        Whether the `example` columns are forecasts of the label, so that an empty field is a
        sleeping expert. Default: whether the class combines the columns.
    label_time : str, list of str or False, optional
        The column of times at which the labels became known. Default: `time`, so labels are
        withheld from rows with the same time. `false` reveals each label immediately.
    complex_labels : bool
        Whether to read the `label` columns in pairs: a real part, then its imaginary part.
    forecast : str or list of str, optional
        For the `column` Predictor: the column that forecasts each `example` column, on the same
        row.
    missing : str or list of str
        Field values to treat as missing, in addition to empty fields, NaN and NA.
    keep_incomplete : bool, optional
        Whether to play rows with a missing `example` field or lag, which becomes NaN. Default: true
        in a backtest, if every learner accepts missing values.
    decimal : str, optional
        The decimal separator. Default: inferred from the fields. An ambiguous file is rejected.
    date_format : str, optional
        The format string of dates, such as "%d/%m/%Y". Default: inferred from the fields.
    time_zone : str, optional
        The time zone of the table's timestamps, such as Europe/Berlin.
    header : bool, optional
        Whether the first row is a header. With `false`, the columns are named 1, 2, …. With `true`,
        the header may be entirely numeric.
    sheet : str, optional
        The name of a workbook's sheet. Default: the first sheet.
    where : dict
        A row filter that maps each column name to the required value, or to a list of values.
    rows : pair of int, optional
        The range [start, stop] of usable rows to play, counted from 0 and excluding `stop`.
    bounds : pair of float, or list of pairs, optional
        The examples' range as [low, high], or one such pair per column. Default: inferred from the
        table.
    shuffle : bool
        Whether to play the rows in a random order, which differs for each replicate.

    Notes
    -----
    A table is parsed once per process, in time and memory linear in its size.

    Examples
    --------
    >>> data = {"day": ["2024-03-01", "2024-03-02", "2024-03-04", "2024-03-05"], "y": [5, 6, 8, 9]}
    >>> table = {"type": "replay", "data": data, "time": "day", "label": "y", "lags": ["1d"]}
    >>> game = simlab.play({"adversary": table, "learners": {"last": "last_label"}})
    >>> game.examples.tolist(), game.labels.tolist()
    ([5.0, nan, 8.0], [6.0, 8.0, 9.0])
    """

    default_learners: ClassVar[tuple[str, ...]] = ("auto", "last_label")

    file: Path | list[Path] | None = key(
        None, examples=["bikes.csv"], json_schema_extra=_USE_EXAMPLE_IN_CHECK
    )
    data: FrameInput = None
    example: TextOrList | None = key(
        None, examples=["temp"], json_schema_extra=_USE_EXAMPLE_IN_CHECK
    )
    label: TextOrList = key(..., examples=["bikers"])
    time: Literal[False] | TextOrList | None = None
    series: TextOrList = []
    lags: Annotated[list[Period], BeforeValidator(_as_list)] = []
    calendar: Annotated[list[CalendarField], BeforeValidator(_as_list)] = []
    categories: TextOrList = []
    experts: bool | None = None
    label_time: Literal[False] | TextOrList | None = None
    complex_labels: bool = False
    forecast: TextOrList | None = None
    missing: TextOrList = []
    keep_incomplete: bool | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    time_zone: str | None = None
    header: bool | None = None
    sheet: Text | None = None
    where: dict[Text, TextOrList] = {}
    rows: tuple[RowIndex, RowIndex | None] | None = None
    bounds: Bounds | None = None
    shuffle: bool = False

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return self._build_metadata(label_range, forecasts=bool(self.experts))

    def describe_experts(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        self.experts = self.experts is not False
        return self._build_metadata(label_range, forecasts=True)

    def _build_metadata(
        self, label_range: tuple[float, float] | None, *, forecasts: bool
    ) -> StreamMetadata:
        self._validate_parameters()
        rounds, request = self._rounds, self._request
        bounds, resolved_range, notes = resolve_ranges(
            rounds, request, self.bounds, label_range, forecasts=forecasts
        )
        span = self._row_slice
        if span.start >= span.stop:
            row_count = len(rounds.labels)
            raise InputError(f"`rows` selects none of the {row_count:,} usable rows.", ("rows",))
        tail = slice(span.start, None)
        count = len(request.label) // (1 + self.complex_labels)
        return StreamMetadata(
            bounds=bounds if len(bounds) > 1 else bounds[0],
            dimension=len(bounds),
            row_count=span.stop - span.start,
            label_range=resolved_range,
            label_shape=(count,) if count > 1 else (),
            complex_labels=self.complex_labels,
            has_recorded_forecasts=self.forecast is not None,
            notes=rounds.notes,
            hindsight_notes=tuple(notes),
            columns=tuple(coordinate.name for coordinate in rounds.coordinates),
            label_columns=request.label,
            timeline=None if self.shuffle else rounds.timeline and rounds.timeline.take(tail),
            columns_are_forecasts=bool(self.experts),
            sleeping=bool(np.isnan(rounds.encoded_examples[: len(rounds.labels)]).any()),
            label_delays=None if rounds.label_delays is None else rounds.label_delays[tail],
            lags=rounds.lags and rounds.lags.skip_rounds(span.start),
            table=self._build_table_metadata(label_range is None),
        )

    def _build_table_metadata(self, is_range_inferred: bool) -> TableMetadata:
        rounds, request, span = self._rounds, self._request, self._row_slice
        is_inferred = dict.fromkeys(request.example, self.bounds is None)
        is_inferred |= dict.fromkeys(request.label, is_range_inferred)
        early_rows = rounds.early_rows and rounds.early_rows.skip_rounds(span.start)
        # `encoded_examples` ends with the early rows, and `rows` may drop the first of those.
        first_early, first_kept = (
            len(rounds.encoded_examples) - (int(early.is_early.sum()) if early else 0)
            for early in (rounds.early_rows, early_rows)
        )
        indices = np.r_[span.start : first_early, first_kept : len(rounds.encoded_examples)]
        is_at_end = span.stop == len(rounds.labels)
        unlabelled = indices[span.stop - span.start :] if is_at_end else indices[:0]
        check_example_size(len(unlabelled), len(rounds.coordinates))
        history = rounds.history._replace(rows=rounds.history.rows[indices])
        has_inferred_bounds = [is_inferred.get(c.column or "", False) for c in rounds.coordinates]
        return TableMetadata(
            has_inferred_bounds=np.array(has_inferred_bounds),
            is_categorical=np.array([c.category_index is not None for c in rounds.coordinates]),
            lags=request.lags,
            series_columns=request.series,
            series_names=rounds.series_names,
            series_indices=history.series[history.rows] if request.series else None,
            unlabelled_examples=rounds.build_examples(unlabelled) if len(unlabelled) else None,
            history=history,
            early_rows=early_rows,
        )

    def check_game(self) -> None:
        check_example_size(self.game.horizon, self.game.dimension)

    def commit_examples(self) -> Examples:
        return _squeeze_column(self._rounds.build_examples(self._row_indices))

    def commit_labels(self, examples: Examples) -> Floats:
        labels = _squeeze_column(self._rounds.labels[self._row_indices])
        numbers: Any = labels.view(np.complex128) if self.complex_labels else labels
        return np.asarray(numbers).reshape(len(labels), *self.game.label_shape)

    def recorded_forecasts(self) -> Examples | None:
        if (forecasts := self._rounds.forecasts) is None:
            return None
        return make_read_only(_squeeze_column(forecasts[self._row_indices]))

    @property
    def _row_slice(self) -> slice:
        return slice(*slice(*self.rows or (None,)).indices(len(self._rounds.labels))[:2])

    @cached_property
    def _row_indices(self) -> Integers:
        start, stop = self._row_slice.start, self._row_slice.stop
        order = self.rng.permutation(stop - start) if self.shuffle else np.arange(stop - start)
        return np.asarray(start + order[: self.game.horizon])

    @cached_property
    def _rounds(self) -> TableRounds:
        sources = (self.data,) if self.file is None else _as_tuple(self.file)
        return read_rounds(sources, self._request)

    @cached_property
    def _request(self) -> TableRequest:
        game = getattr(self, "game", None)
        has_experts = game and game.columns_are_forecasts if self.experts is None else self.experts
        lists = ("example", "label", "forecast", "time", "label_time", "categories", "lags")
        more_lists = ("series", "calendar", "missing")
        scalars = ("decimal", "date_format", "time_zone", "header", "sheet", "shuffle")
        return TableRequest(
            **{name: _as_tuple(getattr(self, name)) for name in (*lists, *more_lists)},
            **{name: getattr(self, name) for name in scalars},
            where=tuple((name, _as_tuple(values)) for name, values in self.where.items()),
            ignore_dates=self.time is False,
            has_immediate_labels=self.label_time is False,
            has_experts=bool(has_experts),
            keep_incomplete=bool(self.keep_incomplete),
        )

    def _validate_parameters(self) -> None:
        request = self._request
        examples, labels, forecasts = map(len, (request.example, request.label, request.forecast))
        checks = [
            ("file", bool(self.file) == bool(self.data), "give either `file` or `data`."),
            ("label", not labels, "the list is empty. Name at least one column."),
            (
                "example",
                not (examples or self.lags or self.calendar),
                "no column is named. Name one, or use earlier labels as the example: `lags: [1]`.",
            ),
            (
                "label",
                self.complex_labels and labels % 2,
                f"complex labels need columns in pairs, but `label` has {labels}. List each real "
                "part, then its imaginary part.",
            ),
            (
                "forecast",
                self.forecast is not None and not 0 < forecasts == examples,
                f"{forecasts} given, and `example` has {examples}. Set one for each column.",
            ),
            (
                "forecast",
                forecasts and self.lags,
                "`forecast` cannot be combined with `lags`, which adds labels to the example that "
                "are not yet known at forecast time. Remove one of them.",
            ),
            (
                "shuffle",
                self.shuffle and (self.lags or self.label_time or self.series),
                "`lags`, `series` and `label_time` need the rows in time order. Drop them, or "
                "`shuffle`.",
            ),
            (
                "calendar",
                self.calendar and self.experts,
                "with `experts`, every coordinate must forecast the label. Remove `calendar`.",
            ),
            (
                "label_time",
                self.label_time and not self.time,
                "`label_time` requires `time`. Set `time` to the column of each row's own time.",
            ),
        ]
        for name, is_invalid, message in checks:
            if is_invalid:
                raise InputError(message, (name,))


def _squeeze_column(rows: Floats) -> Floats:
    return rows if rows.shape[1] > 1 else rows[:, 0]


def _as_tuple(value: Any) -> Any:
    """Convert a scalar or list `value` to a tuple. None and False give an empty tuple."""
    return () if value is None or value is False else tuple(_as_list(value))
