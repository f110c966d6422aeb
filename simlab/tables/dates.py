"""Parse a column's fields as dates with Polars. One format must match the whole column."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal

import numpy as np
import polars as pl
from dateutil.parser import parse

from simlab.core.errors import InputError
from simlab.tables.columns import DATE_PATTERN
from simlab.tables.numbers import ColumnParser

_NUMERIC_ORDERS = ["Ymd", "dmY", "mdY", "dmy", "mdy", "ymd", "Ym", "mY"]
_MONTH_NAME_ORDERS = ["dBY", "dBy", "BdY", "BY", "YB"]
_DATE_FORMATS = [
    separator.join(f"%{code}" for code in order)
    for separators, orders in (
        ("-/", _NUMERIC_ORDERS),
        (".", ["Ymd", "dmY", "dmy"]),
        (" -/", _MONTH_NAME_ORDERS),
    )
    for separator in separators
    for order in orders
] + ["%B %d, %Y"]
_FORMATS_BY_LENGTH = {4: "%Y", 8: "%Y%m%d"}
_MAX_SHORT_YEAR = 2040  # Polars reads the years 00 to 69 as 2000 to 2069.
_TIME_FORMATS = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M"]
_TIME_FORMATS += [" %I:%M %p", " %I:%M:%S %p"]
_QUARTER_PATTERN = r"^(?:(\d{4})[-/ ]?(Q[1-4])|(Q[1-4])[-/ ]?(\d{4}))$"
_QUARTER_START_MONTHS = {"Q1": "01", "Q2": "04", "Q3": "07", "Q4": "10"}
_OFFSET_PATTERN = r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?( ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))$"
_INTERVAL_PATTERN = r"\d( - | to | ?– ?)\d|\d{4}.*[-/]\d{4}"
_INTERVAL_MESSAGE = "is an interval. Store only the interval's start time."
_FORMAT_HINT = (
    'Set `date_format`, such as "%d/%m/%Y %H:%M", or "%G-W%V" for ISO weeks. If the value is not '
    "a date, correct the value or list it under `missing`."
)
_ONE_DAY = timedelta(days=1)
_END_OF_DAY_PATTERN = r"([ T])24(:00[:.0]*)$"
_NANOSECOND_YEAR_RANGE = (1678, 2261)  # the range of 64-bit nanosecond timestamps

type _TimeUnit = Literal["us", "ns"]


def read_dates(
    column: ColumnParser, text: pl.Series, date_format: str | None
) -> tuple[pl.Series, pl.Series | None, str] | None:
    """Return the local times, the UTC offsets (None if absent) and the date format of `text`.

    `text` is the text of `column`, with null in the rows to skip. Return None if the column holds
    numbers and not dates.
    """
    text, offsets = _split_offsets(text)
    is_next_day = text.str.contains(_END_OF_DAY_PATTERN)
    text = text.str.replace(_END_OF_DAY_PATTERN, "${1}00$2") if is_next_day.any() else text
    if date_format and re.search(r"(%[A-Za-z]).*\1", date_format):
        column.reject_rows(text.is_not_null(), _INTERVAL_MESSAGE)
    try:
        candidates = _parse_best_formats(text, date_format)
    except pl.exceptions.PolarsError as error:
        message = str(error).splitlines()[0]
        raise InputError(
            f"`date_format` {date_format!r} cannot be used. {message}", ("date_format",)
        ) from None
    failed = min((d.is_null() for d in candidates.values()), key=pl.Series.sum, default=None)
    failed = text.is_not_null() if failed is None else failed & text.is_not_null()
    if failed.any():
        if date_format is None and text.str.contains(r"^[+-]?\d*[.,]?\d*$").all():
            return None
        has_two_dates = text.str.count_matches(r"\d{4}|\d:\d\d") > 1
        is_interval = has_two_dates & text.str.contains(_INTERVAL_PATTERN)
        column.reject_rows(failed & is_interval, _INTERVAL_MESSAGE)
        is_word = failed & ~text.str.contains(r"\d")
        expected = "the format of the column's other dates" if candidates else "any known format"
        expected = f"the format {date_format!r}" if date_format else expected
        expected += ", which counts whole seconds, and not milliseconds" * (date_format == "%s")
        hint = _FORMAT_HINT + column.get_header_hint(is_word.to_numpy())
        column.reject_rows(failed, f"does not match {expected}. {hint}", "date_format")
    (fmt, dates), *others = candidates.items()
    for other_fmt, other in others:
        for row in (dates != other).arg_true().head(1):
            raise InputError(
                f"{column.format_field(row)} is ambiguous, as are all the dates of the "
                f'column. Set `date_format: "{fmt}"` for {dates[row]:%d %B %Y}, or '
                f'`date_format: "{other_fmt}"` for {other[row]:%d %B %Y}.',
                ("date_format",),
            )
    if "%y" in fmt:
        message = "may be in this century or the last. Write the years with four digits."
        column.reject_rows(dates.dt.year() > _MAX_SHORT_YEAR, message)
    if offsets is not None:
        message = "has no time zone, and other rows have one. Add a UTC offset to this value."
        column.reject_rows(offsets.is_null() & text.is_not_null(), message)
        # In intervals such as 06:00-07:00 and 07:00-08:00, local time + "offset" is constant.
        sum_count = (dates + offsets).dt.time().n_unique()
        is_interval_like = offsets.n_unique() > sum_count <= 1 + text.has_nulls()
        min_offset = timedelta(0) if is_interval_like else -_ONE_DAY / 2
        column.reject_rows(offsets < min_offset, _INTERVAL_MESSAGE)
    elif "%s" in fmt:
        offsets = dates - dates  # Unix timestamps are in UTC.
    if "%9f" in fmt or text.str.contains(r"\.\d{6}0*[1-9]").any():
        message = "is outside the years {} to {}, which a column with nanoseconds is limited to."
        is_outside = ~dates.dt.year().is_between(*_NANOSECOND_YEAR_RANGE)
        column.reject_rows(is_outside, message.format(*_NANOSECOND_YEAR_RANGE))
        dates = _parse_dates(text, fmt, "ns")
    # Polars truncates a sum to the coarser of its operands' units.
    duration = (dates - dates).dtype
    dates += (is_next_day.cast(pl.Int64) * pl.Series([_ONE_DAY])).cast(duration)
    return dates, None if offsets is None else offsets.cast(duration), fmt


def is_mostly_descending(times: pl.Series) -> bool:
    """Return True if decreasing steps in `times` outnumber increasing ones by over 3 to 1."""
    steps = np.diff(times.drop_nulls().to_physical().to_numpy())
    return bool((steps < 0).sum() > 3 * (steps > 0).sum())


def is_newest_first(text: pl.Series) -> bool:
    """Return True if `text` holds dates in mostly descending order."""
    parsed = _parse_best_formats(_split_offsets(text)[0], None).values()
    candidates = [dates for dates in parsed if 2 * dates.count() > len(dates)]
    sample = list(filter(DATE_PATTERN.search, text.unique(maintain_order=True).head(200)))
    # A date such as Aug-21 may lack its day or its year.
    for prefix in ("", "1 ") if sample and not candidates else ():
        with suppress(ValueError, OverflowError):
            candidates.append(pl.Series([parse(prefix + field, ignoretz=True) for field in sample]))
    return any(is_mostly_descending(d) or is_mostly_descending(d.dt.date()) for d in candidates)


def _split_offsets(text: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    if not text.str.contains(_OFFSET_PATTERN).any():
        return text, None
    offset = text.str.extract(_OFFSET_PATTERN)
    epoch = "1970-01-01 00:00" + offset.str.replace("UTC|GMT", "Z")
    in_utc = epoch.str.to_datetime("%Y-%m-%d %H:%M%#z", time_unit="us", strict=False)
    offsets = (-in_utc.to_physical()).cast(pl.Duration("us"))
    return text.str.strip_suffix(offset.fill_null("")), offsets


def _parse_best_formats(text: pl.Series, date_format: str | None) -> dict[str, pl.Series]:
    """Parse `text` with each format that matches the most rows, and return the dates by format."""
    if text.drop_nulls().head(1).str.contains(_QUARTER_PATTERN).any():
        text = text.str.replace(_QUARTER_PATTERN, "$1$4-$2$3")
        text = text.str.replace_many(_QUARTER_START_MONTHS)
        date_format = None
    first = text.drop_nulls().head(1)
    days: Iterable[str]
    if date_format:
        fmt = re.sub(r" ?(%[:#]*z|Z)$", "", date_format)
        fmt = fmt.replace(".%f", "%.f").replace("%f", "%6f")  # Polars's %f is nanoseconds.
        # Typed dates from a workbook or a frame are in ISO format, whatever their display format.
        days = _match_formats(first, [fmt]) or _match_formats(first, _DATE_FORMATS[:1])
    elif text.str.contains(r"^\d+$").all():
        lengths = set(text.str.len_chars().drop_nulls().unique())
        days = [day for length, day in _FORMATS_BY_LENGTH.items() if lengths == {length}]
    else:
        days = _match_formats(first, _DATE_FORMATS)
    candidates = {day: _parse_dates(text, day) for day in days}
    min_nulls = min((dates.null_count() for dates in candidates.values()), default=0)
    candidates = {day: d for day, d in candidates.items() if d.null_count() == min_nulls}
    # Nearly any date such as 14/03/21 also parses as %y/%m/%d. That format is rare, so keep it only
    # if it makes the rows monotonic or gives the smallest mean step.
    steps = {day: np.diff(dates.drop_nulls().to_physical()) for day, dates in candidates.items()}
    return {
        day: candidates[day]
        for day, diffs in steps.items()
        if not day.startswith("%y")
        or (diffs >= 0).all()
        or (diffs <= 0).all()
        or all(abs(diffs).mean() <= abs(other).mean() for other in steps.values())
    }


def _add_time_formats(day_fmt: str) -> list[str]:
    """Return `day_fmt` with each time format appended, unless `day_fmt` includes a time."""
    return [day_fmt + t for t in ([""] if re.search("%-?[HIkRTXs]", day_fmt) else _TIME_FORMATS)]


def _build_parse_expr(fmt: str, time_unit: _TimeUnit = "us") -> pl.Expr:
    text, full_fmt = pl.first(), fmt
    if "%m" in fmt and not re.search("%-?[de]", fmt):  # Without a day, Polars parses 09 but not 9.
        text, full_fmt = text + "|1", fmt + "|%d"
    elif re.search("%-?[UVW]", fmt) and not re.search("%-?[aAdejuw]", fmt):
        # A week is parsed as its first day: Sunday for %U, otherwise Monday.
        text, full_fmt = text + ("|7" if re.search("%-?U", fmt) else "|1"), fmt + "|%u"
        full_fmt = full_fmt.replace("%Y", "%G") if re.search("%-?V", fmt) else full_fmt
    dates = text.str.to_datetime(full_fmt, time_unit=time_unit, strict=False, cache=False)
    return dates.dt.replace_time_zone(None).alias(fmt)


def _match_formats(field: pl.Series, day_formats: Sequence[str]) -> dict[str, str]:
    """Map each of `day_formats` that matches the one-row `field` to its full datetime format."""
    chars, year_first = set("".join(field)), "".join(field)[:4].isdecimal()
    formats = {
        fmt: day
        for day in day_formats
        if len(day_formats) == 1 or day.startswith("%Y") == year_first
        for fmt in _add_time_formats(day)
        if chars.issuperset(re.findall("[-/:,]", re.sub("%.", "", fmt)))
    }
    results = field.to_frame().select(map(_build_parse_expr, formats))
    return {formats[dates.name]: dates.name for dates in results if dates.count()}


def _parse_dates(text: pl.Series, day_fmt: str, time_unit: _TimeUnit = "us") -> pl.Series:
    """Parse `text` with `day_fmt` and any time format. A row without a time gets midnight."""
    dates, remaining = pl.Series(dtype=pl.Datetime(time_unit)).clear(len(text)), text
    preferred = _match_formats(text.drop_nulls().head(1), [day_fmt]).values()
    for fmt in dict.fromkeys([*preferred, *_add_time_formats(day_fmt)]):
        expr = _build_parse_expr(fmt, time_unit)
        dates = dates.fill_null(remaining.to_frame().select(expr).to_series())
        remaining = text.set(dates.is_not_null(), None)
        if not remaining.count():
            break
    # A digits-only value with a year after 2999 is more likely a step number than a date.
    max_year = 2999 if day_fmt in _FORMATS_BY_LENGTH.values() else 9999
    return dates.set(~dates.dt.year().is_between(1000, max_year).fill_null(True), None)
