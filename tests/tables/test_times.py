"""Dates parse to the correct order and intervals, or raise an error that names the cause."""

import io
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from support import make_setup

DAYS = [datetime(2020, 12, 31), datetime(2021, 1, 2), datetime(2021, 3, 14), datetime(2021, 11, 5)]
HOURS = [day + timedelta(hours=18 - 6 * index, minutes=5) for index, day in enumerate(DAYS)]
MONTHS = [day.replace(day=1) for day in DAYS]
BERLIN_ZONE = ZoneInfo("Europe/Berlin")


def make_csv(fields, order=None):
    return "x;y\n" + "".join(f"{fields[row]};{row}\n" for row in order or range(len(fields)))


def get_expected_columns(times):
    days = [(time - times[0]) / timedelta(days=1) for time in times]
    return [pytest.approx(days, abs=1e-12), list(range(len(times)))]


@pytest.mark.parametrize(
    ("times", "format_string"),
    [(DAYS, day) for day in ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d"]]
    + [(DAYS, day) for day in ["%d %b %Y", "%B %d, %Y", "%m/%d/%y", "%d/%m/%y", "%d-%b-%y"]]
    + [(MONTHS, month) for month in ["%Y-%m", "%m/%Y", "%b %Y"]]
    + [(HOURS, f"%Y-%m-%d{clock}") for clock in [" %H:%M", "T%H:%M:%SZ", " %H:%M:%S.%f UTC"]]
    + [(HOURS, "%m/%d/%Y %I:%M %p"), (HOURS, "%d.%m.%Y %H:%M:%S")]
    + [([datetime(year, 1, 1) for year in (1880, 1881, 1900, 2020)], "%Y")],
)
def test_common_date_formats_are_detected(tables, times, format_string):
    fields = [f"{time:{format_string}}" for time in times]
    assert tables.read_columns(make_csv(fields, [2, 0, 3, 1]), time="x") == get_expected_columns(
        times
    )


def test_unpadded_dates_and_omitted_midnight_are_parsed(tables):
    fields = ["3/9/2021", "3/9/2021 6:00 PM", "3/14/2021", "3/14/2021 6:00"]
    assert tables.read_columns(make_csv(fields), time="x")[0] == [0, 0.75, 5, 5.25]


@pytest.mark.parametrize(
    ("date_format", "fields", "days"),
    [
        ("%d/%m/%Y", ["01/02/2021", "01/03/2021 12:00"], 28.5),
        ("%m/%d/%Y", ["01/02/2021", "01/03/2021"], 1),
        ("%s", ["1600000000", "1600043200"], 0.5),
        ("%d%m%Y %H:%M%z", ["01022021 00:00+0000", "01022021 07:00+0100"], 0.25),
    ],
)
def test_explicit_date_format_is_applied(tables, date_format, fields, days):
    assert tables.read_columns(make_csv(fields), time="x", date_format=date_format)[0] == [0, days]


@pytest.mark.parametrize("start", [datetime(2021, 3, 27, 23), datetime(2021, 10, 30, 23)])
@pytest.mark.parametrize("variant", ["offsets", "time_zone", "newest first", "from UTC", "Parquet"])
def test_daylight_saving_transition_keeps_order_and_intervals(tables, start, variant):
    instants = [start.replace(tzinfo=UTC) + timedelta(minutes=30 * step) for step in range(9)]
    local = [instant.astimezone(BERLIN_ZONE) for instant in instants]
    naive = [time.replace(tzinfo=None) for time in local]
    frame = pl.DataFrame({"x": instants, "y": range(9)})
    frame.with_columns(pl.col("x").dt.convert_time_zone(BERLIN_ZONE.key)).write_parquet(
        buffer := io.BytesIO()
    )
    content, zone = {
        "offsets": (make_csv(local), None),
        "time_zone": (make_csv(naive), BERLIN_ZONE.key),
        "newest first": (make_csv(naive, range(8, -1, -1)), BERLIN_ZONE.key),
        "from UTC": (make_csv(instants), BERLIN_ZONE.key),
        "Parquet": (buffer.getvalue(), None),
    }[variant]
    days, hours, rows = tables.read_columns(content, time="x", time_zone=zone, calendar="hour")
    assert [days, rows] == get_expected_columns(instants)
    assert hours == [time.hour for time in local]


def test_parquet_date_column_is_parsed(tables):
    frame = pl.DataFrame({"x": [date(2021, 2, 3), date(2021, 2, 1)], "z": [0, 0], "y": [1, 0]})
    frame.write_parquet(buffer := io.BytesIO())
    assert tables.read_columns(buffer.getvalue(), time="x") == [[0, 2], [0, 1]]
    assert "newest to oldest" in tables.get_error(buffer.getvalue(), example="z")


@pytest.mark.parametrize(
    ("content", "time"),
    [
        ("d,h,y\n14/03/2021,18,1\n14/03/2021,6,0\n15/03/2021,0,2\n", ["d", "h"]),
        ("d,h,y\n14/03/2021,6:00 PM,1\n14/03/2021,6:00 AM,0\n15/03/2021,0:00,2\n", ["d", "h"]),
        ("a,m,d,h,y\n2021,3,14,18,1\n2021,3,14,6,0\n2021,3,15,0,2\n", ["a", "m", "d", "h"]),
    ],
)
def test_multiple_time_columns_are_combined(tables, content, time):
    calendar = ["hour", "weekday", "day_of_year", "month"]
    columns = tables.read_columns(content, time=time, example=None, calendar=calendar)
    assert columns == [[6, 18, 0], [7, 7, 1], [73, 73, 74], [3, 3, 3], [0, 1, 2]]


def test_year_and_month_columns_are_combined(tables):
    content = "a,m,y\n2021,Feb,1\n2020,Dec,0\n"
    assert tables.read_columns(content, time=["a", "m"], example="a", calendar="month") == [
        [2020, 2021],
        [12, 2],
        [0, 1],
    ]


@pytest.mark.parametrize(
    "format_string", ["{0}-Q{1}", "{0}Q{1}", "Q{1} {0}", "{0};{1}", "{0};Q{1}"]
)
def test_quarters_are_parsed_as_first_month(tables, format_string):
    time = ["x", "Quarter"] if ";" in format_string else ["x"]
    quarters = [format_string.format(*pair) for pair in [(2021, 2), (2021, 1), (2020, 4)]]
    content = make_csv(quarters).replace("x", ";".join(time))
    columns = tables.read_columns(content, time=time, example=None, calendar="month", lags="3mo")
    assert columns == [[1, 4], [2, 1], [1, 0]]
    assert time[1:] or "newest to oldest" in tables.get_error(content, example=None, lags=1)


def test_numeric_times_are_sorted_numerically(tables):
    assert tables.read_columns(make_csv([9, 10, 12.5], [1, 2, 0]), time="x") == [
        [0, 1, 3.5],
        [0, 1, 2],
    ]


@pytest.mark.parametrize("order", [range(4), range(3, -1, -1)])
def test_rows_with_equal_time_keep_relative_order(tables, order):
    fields = ["2021-01-01", "2021-01-01", "2021-01-02", "2021-01-02"]
    assert tables.read_columns(make_csv(fields, order), time="x")[1] == [0, 1, 2, 3]


def test_rows_without_time_are_dropped_and_counted(tables):
    content = make_csv(["2021-01-01", "", "2021-01-03"])
    assert tables.read_columns(content, time="x") == [[0, 2], [0, 2]]
    assert "left out 1 rows that have no time" in tables.get_notes(content, time="x")
    times = make_setup(adversary=tables.build_config(content, time="x")).times
    assert times.tolist() == [datetime(2021, 1, 1), datetime(2021, 1, 3)]


@pytest.mark.parametrize(
    "format_string", ["%Y-%m-%d", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%MZ", "%Y-%m", "%Y%m%d"]
)
def test_descending_dates_require_time_parameter(tables, format_string):
    rows = "".join(
        f"{day:{format_string}},{index},{index}\n" for index, day in enumerate(DAYS[::-1])
    )
    content = f"when,x,y\n,,\nNA,,\n{rows}"
    message = tables.get_error(content)
    assert "`time: when`" in message
    assert "`time: false`" in message
    assert tables.read_columns(content, time=False)[1] == [0, 1, 2, 3]
    assert tables.read_columns(content, time="when")[1] == [3, 2, 1, 0]


DST_END_TIMES = [
    f"2021-10-31 {clock}" for clock in ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
]


@pytest.mark.parametrize(
    ("fields", "parameters", "fragments"),
    [
        (["01/01/2021", "01/02/2021"], {}, ["line 3", '"%d/%m/%Y"` for 01 February', "%m/%d/%Y"]),
        (["21-03-14", "21-03-15"], {}, ["is ambiguous", "%y-%m-%d"]),
        (["21-03-15", "21-03-14"], {}, ["is ambiguous", "%y-%m-%d"]),
        (["21-03-14", "21-03-15"] * 2, {}, ["is ambiguous", "%y-%m-%d"]),
        (["14/03/2021", "03/15/2021"], {}, ["line 3: '03/15/2021'", "`date_format`"]),
        (["2021-02-28", "2021-02-30"], {}, ["line 3: '2021-02-30'"]),
        (["soon", "2021-02-03"], {}, ["line 2: 'soon'"]),
        (["31/12/68", "31/12/71"], {}, ["line 2: '31/12/68'", "four digits"]),
        (["31122020", "01012021", "02012021"], {}, ["may be a date", "`date_format`"]),
        (["2021-01-01 00:00Z", "2021-01-01 01:00"], {}, ["line 3", "has no time zone"]),
        (["14/03/2021"], {"date_format": "%Y"}, ["line 2: '14/03/2021'", "'%Y'"]),
        (["2021-01-01 05"], {"date_format": "%Y-%m-%d %H"}, ["date_format: ", "cannot be used"]),
        (DST_END_TIMES, {}, ["line 5", "`time_zone`"]),
        (DST_END_TIMES, {"time_zone": "Berlin"}, ["'Berlin' is not a time zone"]),
        (["2021-03-28 02:30"], {"time_zone": BERLIN_ZONE.key}, ["line 2", "offset changes"]),
        (["2021-01-01"] * 2, {"lags": "1d"}, ["line 3: this row has the time of line 2"]),
        ([1, 2], {"lags": "1d"}, ["lags: `lags` requires dates"]),
        ([1, 2], {"calendar": "hour"}, ["calendar: `calendar` requires dates"]),
        (["", ""], {}, ["no row has a time"]),
    ],
)
def test_invalid_time_error_includes_cause(tables, fields, parameters, fragments):
    message = tables.get_error(make_csv(fields), time="x", **parameters)
    assert [fragment for fragment in fragments if fragment not in message] == [], message


@pytest.mark.parametrize("seed", range(8))
def test_random_instants_with_mixed_offsets_are_sorted(tables, seed):
    rng = random.Random(seed)
    instants = [datetime.fromtimestamp(s, UTC) for s in sorted(rng.sample(range(2 * 10**9), 30))]
    zones = [ZoneInfo(name) for name in ("UTC", "Asia/Kolkata", "America/New_York")]
    fields = [instant.astimezone(rng.choice(zones)).isoformat() for instant in instants]
    content = make_csv(fields, rng.sample(range(30), 30))
    assert tables.read_columns(content, time="x") == get_expected_columns(instants)


@pytest.mark.parametrize("shuffle", [False, True])
def test_dated_files_require_explicit_join_mode(tables, tmp_path, shuffle):
    (other := tmp_path / "other.csv").write_text("day,x\n2021-01-02,2\n2021-01-03,3\n")
    content, files = "day,y\n2021-01-01,1\n2021-01-02,2\n", [tables.file, other]
    assert "`time: false` to join by row" in tables.get_error(content, file=files, shuffle=shuffle)
    assert tables.read_columns(content, file=files, time="day") == [[2], [2]]
    assert tables.read_columns(content, file=files, time=False) == [[2, 3], [1, 2]]
