"""Nanoseconds, weeks, and the repeated hour in a table of several series."""

import io
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import simlab

ROW_ORDER = [3, 0, 4, 1, 2]
NANOSECOND_TIMES = np.datetime64("2024-05-01T10:00:00", "ns") + np.array(ROW_ORDER)
TIME_STRINGS = NANOSECOND_TIMES.astype(str).tolist()


def play_times(times, labels=ROW_ORDER, **parameters):
    table = {"type": "replay", "data": {"t": times, "y": labels}, "time": "t", "label": "y"}
    return simlab.play({"adversary": table | {"lags": 1} | parameters}, "last_label")


def get_timeline(tables, content, **parameters):
    return tables.build_replay(content, **parameters).describe(None).timeline


@pytest.mark.parametrize(
    ("times", "parameters"),
    [
        (TIME_STRINGS, {}),
        (TIME_STRINGS, {"time_zone": "Asia/Tokyo"}),
        (TIME_STRINGS, {"date_format": "%Y-%m-%dT%H:%M:%S.%f"}),
        ([text + "+02:00" for text in TIME_STRINGS], {}),
        ([f"1714557600.00000000{n}" for n in ROW_ORDER], {"date_format": "%s%.f"}),
        (NANOSECOND_TIMES, {}),
        (NANOSECOND_TIMES.view(np.int64), {}),
        (NANOSECOND_TIMES.view(np.int64).astype(str), {}),
        (pd.Series(NANOSECOND_TIMES), {}),
        (pd.Series(NANOSECOND_TIMES).dt.tz_localize("Europe/Paris"), {}),
        (pl.Series(NANOSECOND_TIMES).dt.replace_time_zone("Europe/Paris"), {}),
    ],
)
def test_nanosecond_times_are_sorted(times, parameters):
    game = play_times(times, **parameters)
    assert (game.examples.tolist(), game.labels.tolist()) == ([0, 1, 2, 3], [1, 2, 3, 4])


@pytest.mark.parametrize("write", ["write_csv", "write_parquet"])
@pytest.mark.parametrize("times", [NANOSECOND_TIMES, NANOSECOND_TIMES.view(np.int64)])
def test_nanosecond_times_are_preserved_in_predictions(tables, tmp_path, write, times):
    getattr(pl.DataFrame({"t": times, "y": ROW_ORDER}), write)(content := io.BytesIO())
    adversary = tables.build_config(content.getvalue(), time="t", example="t")
    scenario = {"adversary": adversary, "learners": {"it": "last_label"}}
    rows = simlab.run(scenario, tmp_path / "results", jobs=1, progress=False).predictions
    assert rows["label"].to_list() == sorted(ROW_ORDER)
    assert np.array_equal(rows["time"].to_numpy(), np.sort(times))


@pytest.mark.parametrize("convert", [str, pd.Timestamp, np.datetime64, int])
@pytest.mark.parametrize("step", [1, 1000])
def test_live_rows_keep_nanoseconds(convert, step):
    times = NANOSECOND_TIMES[1] + step * np.arange(-3, 1)
    live = simlab.learner(play_times(times.view(np.int64) if convert is int else times, range(4)))
    rows = [{"t": convert(times[-1] + np.timedelta64(n, "ns"))} for n in range(4)]
    live.update(rows[1], 7)
    live.update(rows[3], 9)
    with pytest.raises(simlab.InputError, match="in time order"):
        live.predict(rows[2])


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([f"1714557600.00000000{n}" for n in ROW_ORDER], "exceeds float precision"),
        ([text.replace("2024", "2924") for text in TIME_STRINGS], "1678 to 2261"),
    ],
)
def test_unrepresentable_nanoseconds_are_rejected(times, message):
    with pytest.raises(simlab.InputError, match=message):
        play_times(times)


MONDAYS = [date(2020, 11, 30) + timedelta(weeks=n) for n in range(16)]  # 2020 has a week 53.


@pytest.mark.parametrize(
    ("template", "date_format", "time"),
    [
        ("{}-W{:02},", "%G-W%V", "a"),
        ("{}-W{:02},", "%Y-W%V", "a"),
        ("{}{:02},", "%G%V", "a"),
        ("{}.{},", "%G.%V", "a"),
        ("{},{}", "%G %V", ["a", "b"]),
        ("{},{}", "%G-W%V", ["a", "b"]),
    ],
)
def test_iso_week_is_parsed_as_monday(tables, template, date_format, time):
    times = [(template.format(*day.isocalendar()), day) for day in MONDAYS]
    content = "a,b,x,y\n" + "".join(f"{text},0,{day.day}\n" for text, day in sorted(times))
    parameters = {"time": time, "date_format": date_format}
    assert (
        get_timeline(tables, content, **parameters).local_times.astype("M8[D]").tolist() == MONDAYS
    )
    game = simlab.play(
        {"adversary": tables.build_config(content, lags="1w", **parameters)}, "seasonal"
    )
    year, week, _ = (MONDAYS[-1] + timedelta(7)).isocalendar()
    row = dict(zip("ab", template.format(year, week).split(","), strict=True))
    assert simlab.learner(game).predict(row | {"x": 0}) == MONDAYS[-1].day


@pytest.mark.parametrize(("code", "weekday"), [("%U", 7), ("%W", 1)])
def test_other_week_numbers_start_on_their_first_day(tables, code, weekday):
    days = [date.fromisocalendar(2021, week, weekday) for week in range(2, 20)]
    content = "t,x,y\n" + "".join(f"{day:%Y-{code}},0,0\n" for day in days)
    timeline = get_timeline(tables, content, time="t", date_format=f"%Y-{code}")
    assert timeline.local_times.astype("M8[D]").tolist() == days


@pytest.mark.parametrize("name", ["week", "WeekOfYear", "iso_week", "KW", "day", "period", "half"])
@pytest.mark.parametrize("count", [2, 12, 40])
def test_second_column_of_another_unit_is_not_a_month(tables, name, count):
    content = f"year,{name},x,y\n" + "".join(f"2024,{n + 1},0,0\n" for n in range(count))
    assert '"%G %V" for ISO weeks' in tables.get_error(content, time=["year", name])


@pytest.mark.parametrize(
    ("name", "count", "date_format"), [("Monat", 3, None), ("p", 14, None), ("p", 3, "%Y %m")]
)
def test_month_column_is_detected_by_name_values_or_format(tables, name, count, date_format):
    rows = "".join(f"{2023 + n // 12},{n % 12 + 1},0,0\n" for n in range(count))
    parameters = {"time": ["year", name], "date_format": date_format}
    local_times = get_timeline(tables, f"year,{name},x,y\n{rows}", **parameters).local_times
    assert np.array_equal(local_times, np.datetime64("2023-01") + np.arange(count))


@pytest.mark.parametrize(
    "times",
    [
        "2021.8 2021.9 2021.10 2021.14",
        "2021.10 2021.14 2021.8 2021.9",
        "2021.9 2021.1 2021.11 2021.20",
        "2021.98 2021.99 2021.100 2021.101",
        "51.2021 52.2021 1.2022 2.2022",
        "2021-01 2021-02 2021-03",
    ],
)
def test_weeks_are_not_read_as_decimals_or_months(tables, times):
    content = "week,x,y\n" + "".join(f"{time},0,0\n" for time in times.split())
    assert "for ISO weeks" in tables.get_error(content, time="week")


def test_decimal_years_stay_numbers(tables):
    content = "t,x,y\n2021.5,0,2\n2021.75,0,3\n2021.25,0,1\n2022.0,0,4\n"
    assert tables.read_columns(content, time="t")[1] == [1, 2, 3, 4]


@pytest.mark.parametrize("minutes", [60, 15])
@pytest.mark.parametrize("layout", ["by series", "by time", "by clock", "newest first", "gap"])
def test_each_series_has_its_own_repeated_hour(tables, minutes, layout):
    start = datetime(2023, 10, 28, 22, tzinfo=UTC)
    instants = [start + timedelta(minutes=minutes * n) for n in range(300 // minutes)]
    rows = [
        (f"{instant.astimezone(ZoneInfo('Europe/Paris')):%F %R}", name, index)
        for index, instant in enumerate(instants)
        for name in "abc"
    ]
    if layout == "gap":
        rows.remove(("2023-10-29 02:00", "b", 120 // minutes))
    sort_keys = {"by series": lambda row: row[1], "by clock": lambda row: row[0]}
    rows.sort(key=sort_keys.get(layout, lambda row: row[2]), reverse=layout == "newest first")
    content = "t,id,x,y\n" + "".join(f"{time},{name},0,{index}\n" for time, name, index in rows)
    parameters = {"time": "t", "series": "id", "time_zone": "Europe/Paris"}
    labels = tables.read_columns(content, **parameters)[1]
    assert labels == sorted(row[2] for row in rows)
    actual = get_timeline(tables, content, **parameters).instants.tolist()
    assert actual == [instants[int(label)].replace(tzinfo=None) for label in labels]
    assert "is ambiguous or does not exist" in tables.get_error(
        content + "2023-10-29 02:00,a,0,0\n", **parameters
    )
