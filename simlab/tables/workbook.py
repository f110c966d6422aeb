"""Read a worksheet, preserving numeric types. Header detection is the same as for text tables."""

from pathlib import Path

import fastexcel
import polars as pl

from simlab.core.errors import InputError
from simlab.tables.columns import RawColumns, Sheet, format_choices, format_names, normalize_name
from simlab.tables.delimited import open_delimited
from simlab.tables.request import TableRequest


def open_workbook(content: bytes, file: Path, request: TableRequest) -> Sheet:
    try:
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        name = _select_sheet(book, request.sheet, file)
        views = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float", "boolean", "datetime", "duration")
        ]
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{file} cannot be read as a workbook ({str(error).splitlines()[0]}). Extract the "
            "table if the file is a zip archive, or save the table as CSV.",
            ("file",),
        ) from None
    columns = list(map(_merge_typed_columns, *views, strict=False))
    text = pl.DataFrame({str(i): fields.struct.field("text") for i, fields in enumerate(columns)})
    sheet = open_delimited(text.write_csv(include_header=False), file, request)

    def read_columns(indices: list[int]) -> RawColumns:
        raw = sheet.read(indices)
        rows = raw.locations.numbers - 1
        return raw._replace(columns={i: columns[i].gather(rows) for i in indices})

    hint = f" This is the sheet {name!r} of {format_names(names)}: set `sheet` to select another."
    return sheet._replace(read=read_columns, hint=sheet.hint + hint * bool(names[1:]))


def _select_sheet(book: fastexcel.ExcelReader, requested: str | None, file: Path) -> str:
    for name in book.sheet_names:
        if requested and normalize_name(name) == normalize_name(requested):
            return name
        if not requested and book.load_sheet(name).visible == "visible":
            return name
    hint = format_choices(str(requested), book.sheet_names, "sheets")
    raise InputError(f"{file} has no sheet {requested!r}. {hint}", ("sheet",))


def _merge_typed_columns(*views: pl.Series) -> pl.Series:
    """Merge `views`, the same column loaded with each dtype, into one `MIXED_DTYPE` column."""
    text, floats, booleans, dates, durations = views
    # fastexcel rounds a number's text to nine decimals.
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    text = floats.cast(pl.String).zip_with(rounded, text).str.replace_all(r"[\r\n]+", " ")
    dates = dates.set(durations.is_null(), None)
    # A spreadsheet's fill-down adds up to 0.4 µs of rounding error to the time in each row.
    drift = (dates - dates.dt.round("1s")).dt.total_milliseconds().abs()
    if (drift <= 10 + 0.0004 * len(dates)).all():
        dates, durations = dates.dt.round("1s"), durations + (dates.dt.round("1s") - dates)
    times = dates.dt.to_string("%F %T%.f")
    times = times.str.slice(11).zip_with(durations.dt.total_days() == 0, times)  # time of day only
    times = times.set(durations.dt.total_milliseconds() == 86_400_000, "24:00:00")
    is_number = booleans.is_not_null() & ~text.is_in(["true", "false"])
    fields = {"text": times.fill_null(text), "number": floats.set(~is_number, None)}
    return pl.DataFrame(fields).to_struct()
