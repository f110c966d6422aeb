"""Parse the `time` or `label_time` columns into one timestamp per row."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simlab.arrays import Booleans, Floats, Integers
from simlab.core.errors import InputError
from simlab.core.table_metadata import Timeline
from simlab.tables.columns import normalize_name
from simlab.tables.dates import is_mostly_descending, read_dates
from simlab.tables.numbers import ColumnParser
from simlab.tables.request import TableRequest

_ONE_HOUR = np.timedelta64(60, "m")
_DOTTED_DATE_PATTERN = (
    r"^((0?[1-9]|[12]\d|3[01])\.\d\d?|[0-5]?\d\.(19|20)\d\d|(0?[1-9]|[12]\d|3[01])\.\d{4}"
    r"|\d{4}\.(0?[1-9]|1[0-2]))$"
)
_YEAR_PERIOD_PATTERN = r"^((?:19|20)\d\d)[.,](\d{1,3})$"
_MAX_WEEK = 53
_FLOAT_DIGITS = 15
_UNIT_PATTERNS = {
    "week": r"week(?! ?day)|woche$|semaine|semana|settimana|\b(w|wk|ww|kw|cw|woy)\b",
    "month": r"month|monat|maand|月|\b(m|mm|mo|mon|mth|mnth|mois|mes|mês|mese)\b",
    "quarter": r"quarter|quartal|trimestre|\b(q|qtr)\b",
    "day": r"\b(day|dayofyear|doy|yday|weekday|tag|jour)\b",
    "hour": r"\b(hour|hr|stunde|heure)\b",
}
"""Patterns of the column names that identify a unit of time."""
_AMBIGUOUS_DATE_MESSAGE = (
    'may be a date, which sorts differently from a number. Set `date_format`, such as "%m.%y", '
    '"%Y.%m", "%d%m%Y", or "%G.%V" for ISO weeks. If these are plain numbers, '
)


class TimeColumn(NamedTuple):
    """The timestamp of each row, with NaT or NaN for a missing value."""

    timeline: Timeline
    kind: str
    """The type of the times, such as "dates". Only times of the same kind are comparable."""
    date_format: str = ""
    """The configured or inferred date format."""

    @property
    def missing_mask(self) -> Booleans:
        return np.asarray(np.isnan(self.timeline.instants))

    def sort_rows(self, used: Booleans) -> Integers:
        """Return the indices of the `used` rows that have a time, sorted by time.

        Ties keep their file order, which is reversed if the file is mostly descending.
        """
        rows = np.flatnonzero(used & ~self.missing_mask)
        if is_mostly_descending(pl.Series(self.timeline.instants[rows])):
            rows = rows[::-1]
        return rows[np.argsort(self.timeline.instants[rows], kind="stable")]


def to_number(durations: Any, *, has_dates: bool) -> Any:
    """Convert `durations` to days if `has_dates`, or else to the unit of the numeric times."""
    if durations.dtype.kind != "m":
        return durations
    return durations / np.timedelta64(1, "D" if has_dates else "ns")


def read_times(
    columns: list[ColumnParser],
    used: Booleans,
    request: TableRequest,
    parameter: str,
    series: Integers | None = None,
) -> TimeColumn:
    """Parse `columns` as one timestamp per row.

    `columns` is one column of times, a date and a time of day, or a year, month, day and so on.
    `parameter` is "time" or "label_time". `series` holds each row's series index, if any.
    """
    first = columns[0]
    used = used & ~np.logical_or.reduce([column.missing_mask.to_numpy() for column in columns])
    if not used.any():
        message = f"{first.locations.file}: no row has a time in {first.name!r}."
        raise InputError(message, (parameter,))
    text, date_format = _join_time_columns(columns, used, request.date_format)
    dates = read_dates(first, text, date_format)
    if dates is None:
        return _parse_numeric_times(first, used, request)
    local_times, offsets, fmt = dates
    if not date_format and re.fullmatch("%Y.%m|%m.%Y", fmt) and _get_unit(first) == "week":
        week_format = fmt.replace("%Y", "%G").replace("%m", "%V")
        message = (
            f'may be a week or a month. Set `date_format: "{week_format}"` for ISO weeks, or '
            f'`date_format: "{fmt}"` for months.'
        )
        first.reject_rows(used, message, "date_format")
    if len(columns) == 2 and (hours := _parse_hours(columns, used)) is not None:
        local_times = pl.Series(local_times.to_numpy() + hours)
    instants = local_times if offsets is None else local_times - offsets
    if request.time_zone:
        zone, is_utc = request.time_zone, offsets is not None
        zoned = _localize_times(first, instants, zone, parameter, series, is_utc=is_utc)
        local_times = zoned.dt.replace_time_zone(None)
        instants = zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif offsets is None and parameter == "time":
        _require_no_repeated_hour(first, local_times)
    kind = "dates with a time zone" if request.time_zone or offsets is not None else "dates"
    return TimeColumn(Timeline(instants.to_numpy(), local_times.to_numpy()), kind, fmt)


def _is_year(column: ColumnParser, used: Booleans) -> bool:
    return column.text.filter(used).str.contains(r"^\d{4}(\.0)?$").all()


def _join_time_columns(
    columns: list[ColumnParser], used: Booleans, date_format: str | None
) -> tuple[pl.Series, str | None]:
    first, texts = columns[0], [column.text for column in columns]
    native = first.native_numbers
    is_typed = first.is_numeric or (native is not None and native.count() > 0)
    if is_typed and date_format:
        message = "is stored as a number, which loses a final 0. Store a date or an integer."
        has_fraction = (first.to_floats(".") % 1).is_between(0, 1, "none")
        first.reject_rows(has_fraction, message, "date_format")
    if _is_year(first, used) or (is_typed and date_format):
        texts = [text.str.strip_suffix(".0") for text in texts]
    if _is_year(first, used):
        codes = re.findall("%-?[A-Za-z]", date_format or "")
        if len(texts) == 2 and normalize_name(columns[1].name) in ("quarter", "qtr", "q"):
            texts[1] = "Q" + texts[1].str.strip_prefix("Q")
        elif texts[1:] and len(codes) == len(texts) and codes[0] in ("%Y", "%G"):
            date_format = " ".join(codes)
        elif texts[1:]:
            _require_month_day_hour(columns, used)
            texts += [pl.Series([start]) for start in "__100"[len(texts) :]]
            month = "%m" if texts[1].filter(used)[0].isdecimal() else "%B"
            date_format = f"%Y {month} %d %H %M" + " %S" * (len(texts) > 5)
    elif len(columns) > 2:
        message = "`time` must list a day and a time of day, or a year, a month, a day and so on."
        raise InputError(message, ("time",))
    elif columns[1:]:
        day = texts[0].str.replace(r"[ T]00:00[:.0]*$", "")  # A workbook's dates include midnight.
        texts = [day, texts[1]] if _parse_hours(columns, used) is None else [day]
    text = texts[0]
    for suffix in texts[1:]:
        text = text + " " + suffix
    return text.zip_with(pl.Series(used), text.clear(len(text))), date_format


def _get_unit(column: ColumnParser) -> str | None:
    """Return the first unit of time in the name of `column`, such as "day" in `day_of_week`."""
    name = re.sub(r"[\W\d_]+", " ", normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name)))
    matches = {unit: re.search(pattern, name) for unit, pattern in _UNIT_PATTERNS.items()}
    starts = {unit: match.start() for unit, match in matches.items() if match}
    return min(starts, key=starts.__getitem__, default=None)


def _require_month_day_hour(columns: list[ColumnParser], used: Booleans) -> None:
    """Reject `columns` after the year whose unit is ambiguous, such as week numbers 1 to 12."""
    for column, expected in zip(columns[1:], ("month", "day", "hour"), strict=False):
        unit = _get_unit(column)
        if unit is None and expected == "month":
            numbers = column.to_floats(".").filter(used)
            years = columns[0].text.filter(used)
            # Month names, or a maximum of 12 over several years, identify months. A single row is
            # accepted because it is a live row.
            is_month = numbers.has_nulls() or (numbers.max() == 12 and years.n_unique() > 1)
            is_valid = is_month or len(numbers) == 1
        else:
            is_valid = unit in (None, expected)
        if not is_valid:
            message = (
                f"would be read as the {expected}, but the column may hold another unit. Set "
                '`date_format` with one code for each column of `time`: "%G %V" for ISO weeks, '
                '"%Y %m" for months, or "%Y %j" for days of the year.'
            )
            column.reject_rows(used, message, "date_format")


def _parse_hours(columns: list[ColumnParser], used: Booleans) -> np.ndarray | None:
    """Parse `columns[1]` as hours since midnight, or return None if the values are not hours."""
    day, hour = columns
    if _is_year(day, used) or hour.text.str.contains(":", literal=True).any():
        return None
    hours = np.nan_to_num(hour.parse_numbers(".", used))
    # 13.30 probably means 13:30, and values of at most 1 are probably fractions of a day.
    is_invalid = abs(hours * 12 - np.round(hours * 12)) > 0.05 if hours.max() > 1 else hours % 1 > 0
    message = "is not clearly a number of hours from 0 to 24. Use the format HH:MM, as in 13:30."
    hour.reject_rows((hours < 0) | (hours > 24) | is_invalid, message, "time")
    return np.round(hours * 3600).astype("timedelta64[s]")


def _parse_numeric_times(column: ColumnParser, used: Booleans, request: TableRequest) -> TimeColumn:
    """Parse `column` as numbers that define only the row order, such as step counts."""
    steps = column.parse_numbers(request.decimal or column.infer_decimal_mark(set(), ","), used)
    diffs, text = np.diff(steps[used]), column.text.filter(used)
    if abs(steps[used]).max() >= 2**53 and not text.cast(pl.Int64, strict=False).has_nulls():
        # A float would round them. timedelta64 is an exact integer with a missing value, NaT.
        integers = column.text.cast(pl.Int64, strict=False).set(pl.Series(~used), None)
        instants = integers.cast(pl.Duration("ns")).to_numpy()
        timeline = Timeline(instants, instants.view(np.int64))
        return TimeColumn(timeline, "integers of 16 or more digits")
    message = _AMBIGUOUS_DATE_MESSAGE + "sort the rows by this column."
    if text.str.contains(_DOTTED_DATE_PATTERN).all():
        is_padded = text.str.starts_with("0").any() or text.n_unique() > len(set(steps[used]))
        column.reject_rows(used & (is_padded or (diffs < 0).any()), message, "date_format")
    elif (diffs < 0).any() and (diffs > 0).any() and text.str.contains(r"^\d{5,8}$").all():
        column.reject_rows(used, message, "date_format")
    if _has_other_order_as_periods(text, steps[used]):
        message = _AMBIGUOUS_DATE_MESSAGE + "write every value with four decimals."
        column.reject_rows(used, message, "date_format")
    _require_distinct_floats(column, steps, used)
    return TimeColumn(Timeline(steps, steps), "numbers")


def _has_other_order_as_periods(text: pl.Series, steps: Floats) -> bool:
    """Return True if `text` may encode a year and a week or day, as in 2023.7 and 2023.10."""
    if not text.str.contains(_YEAR_PERIOD_PATTERN).all():
        return False
    year, period = (text.str.extract(_YEAR_PERIOD_PATTERN, n).cast(int).to_numpy() for n in (1, 2))
    periods = 1000 * year + period
    if pl.Series(periods).rank("dense").equals(pl.Series(steps).rank("dense")):
        return False
    is_more_sorted = (np.diff(periods) < 0).sum() < (np.diff(steps) < 0).sum()
    return bool(period.max() <= _MAX_WEEK or is_more_sorted)


def _require_distinct_floats(column: ColumnParser, steps: Floats, used: Booleans) -> None:
    """Reject distinct times in `column` that round to the same float in `steps`."""
    is_long = used & (column.text.str.len_bytes() > _FLOAT_DIGITS).to_numpy()
    if is_long.any():
        digits = column.text.str.replace_all(r"[eE].*|\D", "").str.strip_chars("0")
        rows = pl.DataFrame({"step": steps, "digits": digits})
        is_rounded = rows.select(pl.col("digits").n_unique().over("step") > 1).to_series()
        message = (
            f"differs from another time only after {_FLOAT_DIGITS} digits, which exceeds float "
            "precision. Store the times as dates or as integers."
        )
        column.reject_rows(is_long & is_rounded.to_numpy(), message, "time")


def _localize_times(
    column: ColumnParser,
    times: pl.Series,
    zone: str,
    parameter: str,
    series: Integers | None,
    *,
    is_utc: bool,
) -> pl.Series:
    try:
        if is_utc:
            return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        early, late = (
            times.dt.replace_time_zone(zone, ambiguous=choice, non_existent="null")
            for choice in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError:
        message = f"{zone!r} is not a time zone. Use a name such as Europe/Berlin."
        raise InputError(message, ("time_zone",)) from None
    if parameter == "label_time":  # These are unordered. The later instant cannot leak a label.
        early = late
    message = (
        f"is ambiguous or does not exist in {zone}, whose UTC offset changes then. Check  "
        "`time_zone`, set `series` if the table has several series, or add UTC offsets. If the "
        "timestamp marks the end of an hour, use the start of the hour."
    )
    column.reject_rows(early.is_null() & times.is_not_null(), message, "time_zone")
    if not (early != late).any():
        return early
    rows = pl.DataFrame({"time": times, "early": early, "late": late}).with_columns(
        series=0 if series is None else pl.Series(series)
    )
    instants = _resolve_repeated_hour(rows)
    column.reject_rows(instants.is_null() & times.is_not_null(), message, "time_zone")
    return instants


def _resolve_repeated_hour(rows: pl.DataFrame) -> pl.Series:
    """Select the `early` or `late` instant for each of `rows`; null for excess duplicates."""
    time, early, late = pl.col("time"), pl.col("early"), pl.col("late")
    step = time.to_physical().forward_fill().diff().over("series")
    is_reversed = rows.select((step < 0).sum() > 3 * (step > 0).sum()).item()
    is_ambiguous = early != late
    rows = (rows.reverse() if is_reversed else rows).with_columns(
        occurrence=pl.int_range(pl.len()).over("series", "time"),
        count=pl.len().over("series", "time"),
        # If times mark the end of an hour, the duplicate time is just after the repeated hour.
        is_after=~is_ambiguous & time.is_in(time.filter(is_ambiguous).dt.offset_by("1h").implode()),
    )
    is_first, is_after = pl.col("occurrence") == 0, pl.col("is_after")
    is_extra = is_after & ~is_first & (is_after.sum() > is_ambiguous.sum()).over("series")
    is_extra |= is_ambiguous & (pl.col("occurrence") > 1)
    # An ambiguous time that occurs once in a series is late if the sorted file order implies it.
    is_single = is_ambiguous & (pl.col("count") == 1)
    by_occurrence = pl.when(is_first).then(early).otherwise(late)
    resolved = pl.when(~is_single).then(by_occurrence).forward_fill()
    is_sorted = (resolved >= resolved.shift()).all()
    is_late = ~is_first | (is_single & is_sorted & (resolved > early))
    instant = pl.when(~is_extra).then(pl.when(is_late).then(late).otherwise(early))
    instants = rows.select(instant).to_series()
    return instants.reverse() if is_reversed else instants


def _require_no_repeated_hour(column: ColumnParser, local_times: pl.Series) -> None:
    """Reject `local_times` that repeat an hour at the end of daylight saving time."""
    rows = local_times.is_not_null().arg_true().to_numpy()
    rows = rows[::-1] if is_mostly_descending(local_times) else rows
    times = local_times.to_numpy()[rows]
    backsteps = -np.diff(times)
    is_duplicate = local_times.is_duplicated().to_numpy()[rows[1:]]
    is_repeat = is_duplicate & (backsteps >= _ONE_HOUR / 2) & (backsteps < _ONE_HOUR)
    for row in rows[1:][is_repeat][:1].tolist():
        raise InputError(
            f"{column.format_field(row)} occurs twice, as when daylight saving time ends. Set "
            "`time_zone`, such as Europe/Berlin, or UTC for a fixed offset.",
            ("time_zone",),
        )
