"""Times and typed numeric values are parsed correctly, or rejected with the actual cause."""

import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from support import make_setup


def make_csv(values):
    return "x;y\n" + "".join(f"{value};{row}\n" for row, value in enumerate(values))


def make_workbook(columns, number_formats=(), has_hidden_sheet=False, **options):
    """Return workbook bytes. `number_formats` maps column names to Excel number formats."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as workbook:
        hidden_sheet = workbook.add_worksheet() if has_hidden_sheet else None
        sheet = workbook.add_worksheet()
        for index, (name, values) in enumerate(columns.items()):
            style = workbook.add_format({"num_format": dict(number_formats).get(name, "General")})
            sheet.write_column(0, index, [name, *values], style)
        if hidden_sheet:
            hidden_sheet.write_column(0, 0, ["x", 7])
            hidden_sheet.write_column(0, 1, ["y", 7])
            sheet.activate()
            hidden_sheet.hide()
    return buffer.getvalue()


def read_times(tables, content, **parameters):
    parameters = {"time": "x", "example": None, "calendar": "hour", **parameters}
    return make_setup(adversary=tables.build_config(content, **parameters)).times.tolist()


def test_accumulated_excel_serials_round_to_exact_hours(tables):
    serials = np.cumsum([45292, *[1 / 24] * 8759])
    content = make_workbook({"x": serials, "y": range(8760)}, {"x": "yyyy-mm-dd hh:mm"})
    assert read_times(tables, content) == [
        datetime(2024, 1, 1) + timedelta(hours=h) for h in range(8760)
    ]


def test_workbook_preserves_fractional_seconds(tables):
    content = make_workbook(
        {"x": 45292 + np.array([0, 0.1, 1.2]) / 86400, "y": range(3)}, {"x": "d h"}
    )
    assert [time.microsecond for time in read_times(tables, content)] == [0, 100_000, 200_000]


@pytest.mark.parametrize("date_1904", [False, True])
def test_time_only_cells_are_added_to_date(tables, date_1904):
    columns = {"x": [date(2024, 1, 1)] * 3, "at": [0, 0.75, 1], "y": range(3)}
    content = make_workbook(columns, {"x": "dd/mm/yy", "at": "hh:mm"}, date_1904=date_1904)
    expected = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in (0, 18, 24)]
    assert read_times(tables, content, time=["x", "at"]) == expected


@pytest.mark.parametrize(
    ("values", "date_format"),
    [
        (["11.20", "12.20", "01.21"], "%m.%y"),
        (["01.21", "11.20", "12.20"], "%m.%y"),
        (["12.20", "1.21"], "%m.%y"),
        (["2020.8", "2020.9", "2020.10"], "%Y.%m"),
        (["2020.1", "2020.10", "2020.2"], "%Y.%m"),
    ],
)
def test_months_are_not_sorted_as_decimals(tables, values, date_format):
    assert f'"{date_format}"' in tables.get_error(make_csv(values), time="x")
    expected = sorted(datetime.strptime(value, date_format) for value in values)
    assert read_times(tables, make_csv(values), date_format=date_format) == expected


def test_numeric_cell_is_rejected_as_year_and_month(tables):
    content = make_workbook({"x": [2020.9, 2020.10], "y": [0, 1]})
    assert "may be a date" in tables.get_error(content, time="x")
    assert "stored as a number" in tables.get_error(content, time="x", date_format="%Y.%m")


def test_increasing_decimals_are_numeric_times(tables):
    assert tables.read_columns(make_csv(["1.25", "1.50", "2.00"]), time="x")[0] == [0, 0.25, 0.75]


QUARTERS = [datetime(2020 + quarter // 4, quarter % 4 * 3 + 1, 1) for quarter in range(9)]


@pytest.mark.parametrize(
    "format_string", ["%b-%y", "%a %d %b %Y", "%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y", "%F %H:%M"]
)
def test_descending_dates_are_detected_in_any_format(tables, format_string):
    def format_csv(days):
        hours = range(6 if "%H" in format_string else 1)
        return make_csv(
            f"{day + timedelta(hours=hour):{format_string}}" for day in days for hour in hours
        )

    parameters = {"example": None, "lags": 1}
    assert "newest to oldest" in tables.get_error(format_csv(QUARTERS[::-1]), **parameters)
    assert tables.read_columns(format_csv(QUARTERS), **parameters)[1][:2] == [1, 2]


@pytest.mark.parametrize("value", [1704139200, 1704139200.0])
def test_unix_timestamp_is_converted_to_time_zone(tables, value):
    parameters = {"time": "x", "date_format": "%s", "time_zone": "Asia/Tokyo", "example": None}
    parameters |= {"file": None, "data": {"x": [value], "y": [1]}, "calendar": ["weekday", "hour"]}
    assert tables.read_columns("", **parameters) == [[2], [5], [1]]


@pytest.mark.parametrize(
    ("value", "date_format", "expected"),
    [
        ("2021-01-01 10:00:00.500000", "%Y-%m-%d %H:%M:%S.%f", "2021-01-01 10:00:00.5"),
        ("2021-01-01 10:00:00,500000", "%Y-%m-%d %H:%M:%S,%f", "2021-01-01 10:00:00.5"),
        ("2021-01-31 24:00", None, "2021-02-01"),
        ("31.01.2021 24:00:00", "%d.%m.%Y %H:%M:%S", "2021-02-01"),
        ("3500-01-31", None, "3500-01-31"),
    ],
)
def test_fractional_seconds_hour_24_and_distant_years_are_parsed(
    tables, value, date_format, expected
):
    actual = read_times(tables, make_csv([value]), date_format=date_format)
    assert actual == [datetime.fromisoformat(expected)]


@pytest.mark.parametrize(
    ("first", "frequency", "starts"),
    [
        ("2021Q1", "Q-MAR", [(2020, 4, 1), (2020, 7, 1)]),
        ("2021-01-06", "W", [(2021, 1, 4), (2021, 1, 11)]),
    ],
)
def test_pandas_periods_are_parsed_as_start_times(tables, first, frequency, starts):
    data = pd.DataFrame({"y": [0, 1]}, pd.period_range(first, periods=2, freq=frequency, name="x"))
    assert read_times(tables, "", file=None, data=data) == [datetime(*start) for start in starts]


INTERVAL_TIMES = ["01.03.2021 00:00 - 01.03.2021 01:00"]
HOUR_ENDING_TIMES = [f"2021-11-07 0{hour}:00" for hour in (1, 2, 2, 3)]


@pytest.mark.parametrize(
    ("values", "parameters", "cause"),
    [
        (INTERVAL_TIMES, {}, "is an interval"),
        (INTERVAL_TIMES, {"date_format": "%d.%m.%Y %H:%M - %d.%m.%Y %H:%M"}, "is an interval"),
        (["2021-01-04/2021-01-10"], {}, "is an interval"),
        (["2021-03-01 06:00-07:00", "2021-03-01 07:00-08:00"], {}, "is an interval"),
        (["2021-03-01 06:00-18:00"], {}, "is an interval"),
        (HOUR_ENDING_TIMES, {"time_zone": "America/Chicago"}, "the end of an hour"),
        ([1704139200000], {"date_format": "%s"}, "not milliseconds"),
        ([1704139200], {"calendar": "hour"}, '"%s"'),
        ([45292, 45293], {"calendar": "weekday"}, "`calendar` requires dates"),
        ([1704139200000], {"calendar": "hour"}, "`calendar` requires dates"),
    ],
)
def test_unsupported_time_error_names_cause(tables, values, parameters, cause):
    message = tables.get_error(make_csv(values), time="x", **parameters)
    assert cause in message
    assert ('"%s"' in message) == (cause == '"%s"')


@pytest.mark.parametrize("hours", [(0, 0.25, 0.5), ("13.00", "13.30", "14.00")])
def test_ambiguous_hour_values_are_rejected(tables, hours):
    content = "x,t,y\n" + "".join(f"2021-01-01,{hour},1\n" for hour in hours)
    assert "not clearly a number of hours" in tables.get_error(content, time=["x", "t"])


TYPED_COLUMNS = {
    "workbook": [1.234, None, 2.345],
    "workbook with text": [1.234, "n/a", 2.345],
    "Float64": pd.Series([1.234, None, 2.345], dtype="Float64"),
    "Float32": pd.Series([1.234, None, 2.345], dtype="Float32"),
    "objects": pd.Series([Decimal("1.234"), "n/a", 2.345]),
    "list": [1.234, None, 2.345],
    "list with text": [1.234, "n/a", 2.345],
}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("column_type", TYPED_COLUMNS)
def test_typed_numbers_ignore_decimal_parameter(tables, column_type, decimal):
    data = {"x": TYPED_COLUMNS[column_type], "y": ["0,5", "1", "1,5"]}
    content, parameters = (
        (make_workbook(data), {}) if "book" in column_type else ("", {"file": None, "data": data})
    )
    columns = tables.read_columns(content, decimal=decimal, missing="n/a", **parameters)
    assert columns == [[1.234, 2.345], [0.5, 1.5]]


def test_na_is_valid_value_in_declared_category_column(tables):
    content = make_csv(["EU", "NA", ""])
    assert tables.play_game(content, categories="x").game.columns == ("x=EU", "x=NA")
    assert tables.read_columns(content, categories="x", missing="NA") == [[1], [0]]


def test_hidden_sheet_is_skipped(tables):
    assert tables.read_columns(make_workbook({"x": [1], "y": [2]}, has_hidden_sheet=True)) == [
        [1],
        [2],
    ]


def test_arff_row_with_extra_values_is_rejected(tables):
    header = (
        "@relation r\n@attribute x {'a,b',c,d}\n@attribute y numeric\n@data\n% 1,2,3\n'a,b',1\n"
    )
    assert tables.read_columns(header) == [[1], [1]]
    assert "line 7: this row has 3 values for 2" in tables.get_error(header + "c,1,5\n")


def test_encoding_comment_is_ignored(tables):
    content = "# encoding: windows-1252\nTempérature,y\n1,2\n"
    assert tables.read_columns(content, example="Température") == [[1], [2]]


PRICES_CSV = "Price,Close,Open\nTicker,ABC,ABC\nDate,,\n2020-01-02,1.5,2\n2020-01-03,2.5,3\n"
YEARS_CSV = "Country,2018,2019,2020\nChad,1.5,2,3\nPeru,4,5,6\nFiji,7,8,9\n"


@pytest.mark.parametrize(
    ("content", "parameters", "layout"),
    [
        (PRICES_CSV, {"label": "Close", "time": "Date"}, "header has several rows"),
        (PRICES_CSV, {"label": "Close", "time": "Price"}, "header has several rows"),
        (PRICES_CSV, {"label": "Close"}, "header has several rows"),
        (YEARS_CSV, {"label": "Peru"}, "years are columns"),
        (YEARS_CSV, {"label": "Peru", "time": "year"}, "years are columns"),
        (YEARS_CSV, {"label": "gdp", "where": {"Country": "Peru"}}, "years are columns"),
    ],
)
def test_unsupported_layout_error_names_layout(tables, content, parameters, layout):
    assert layout in tables.get_error(content, example=None, lags=1, **parameters)
