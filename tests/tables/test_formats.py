"""Workbooks, gzip, ARFF, data frames, joined files and non-numeric fields."""

import gzip
import io
import json
from datetime import datetime, time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import simlab
from simlab import InputError
from simlab.core import limits

X_VALUES = [1 / 3, 1.25e-12, 123456789.125]
DAYS = [datetime(2021, 3, day, 6, 30) for day in (1, 2, 5)]


def make_workbook(**sheets):
    with xlsxwriter.Workbook(
        buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy"}
    ) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 1, row)
    return buffer.getvalue()


def test_workbook_sheet_is_selected_and_parsed(tables):
    rows = [[], ["A title\nin two lines"], ["day", "x", 2020, "y"]]
    rows += zip(DAYS, X_VALUES, [True, False, True], [1, "2", 3], strict=True)
    content = make_workbook(Notes=[["Read me"]], Data=rows)
    parameters = {"sheet": "data", "example": ["day", "x", 2020], "time": "day"}
    expected = [[0, 1, 4], X_VALUES, [1, 0, 1], [1, 2, 3]]
    assert tables.read_columns(content, **parameters) == expected
    assert tables.read_columns(content, **parameters, date_format="%d/%m/%y") == expected
    assert "line 6: 3 in column 'y'" in tables.get_error(content, (0, 2), **parameters)
    assert "sheet 'Notes' of 'Notes', 'Data'" in tables.get_error(content)
    assert "The sheets are 'Notes', 'Data'" in tables.get_error(content, sheet="Other")
    assert "the row 'Total'" in tables.get_error(make_workbook(A=[*rows, ["Total", 1, 1, 6]]))


def test_workbook_date_and_time_columns_are_combined(tables):
    rows = [["day", "at", "y"], *([datetime(2021, 3, 1), time(h), h] for h in (18, 6))]
    parameters = {"time": ["day", "at"], "example": None, "calendar": "hour"}
    assert tables.read_columns(make_workbook(A=rows), **parameters) == [[6, 18], [6, 18]]


def test_gzip_is_decompressed_within_size_limit(tables, monkeypatch):
    content = gzip.compress(b"x;y\n" + b"1,5;2\n" * 1000)
    assert tables.read_columns(content) == [[1.5] * 1000, [2] * 1000]
    assert "corrupt gzip" in tables.get_error(content[:-9])
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 1000)
    assert "the limit for a table is 1,000" in tables.get_error(content, label="Y")


def test_arff_file_is_parsed(tables):
    header = "% a comment\n@RELATION r\n@attribute day date yyyy-MM-dd\n@attribute x {up,down}\n"
    body = "@attribute y numeric\n@data\n2021-01-03,up,1\n2021-01-01,down,2\n2021-01-02,?,3\n"
    assert tables.read_columns(header + body, time="day") == [[1, 0], [0, 1], [2, 1]]
    assert "cannot be read as ARFF" in tables.get_error(header + "@attribute s string\n@data\n")


COLUMNS = {
    "day": DAYS,
    "x": X_VALUES,
    "kind": ["b", "a", "b"],
    "on": [True, False, True],
    "y": [1, 2, 3],
}
BERLIN_INDEX = pd.DatetimeIndex(DAYS, name="day", tz="Europe/Berlin")
FRAMES = {
    "lists": COLUMNS,
    "arrays": {name: np.array(v, "M8[s]" if v is DAYS else None) for name, v in COLUMNS.items()},
    "polars": pl.DataFrame(COLUMNS).with_columns(pl.col("kind").cast(pl.Categorical)),
    "pandas": pd.DataFrame(COLUMNS).astype({"kind": "category"}),
    "pandas's own types": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas index": pd.DataFrame(COLUMNS).drop(columns="day").set_index(BERLIN_INDEX),
}


@pytest.mark.parametrize("frame_type", FRAMES)
def test_in_memory_frames_are_parsed(tables, frame_type):
    parameters = {"example": ["day", "x", "kind", "on"], "time": "day", "calendar": "hour"}
    columns = tables.read_columns("", file=None, data=FRAMES[frame_type], **parameters)
    assert columns == [[0, 1, 4], X_VALUES, [0, 1, 0], [1, 0, 1], [1, 0, 1], [6, 6, 6], [1, 2, 3]]


@pytest.mark.parametrize(
    "x",
    [
        [1, None, 3],
        np.array([1, np.nan, 3]),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
    ],
)
def test_in_memory_missing_values_are_dropped(tables, x):
    assert tables.read_columns("", file=None, data={"x": x, "y": [4, 5, 6]}) == [[1, 3], [4, 6]]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"data": {"x": [1, 2], "y": [1]}}, "one value per row"),
        ({"data": {"x": [1, 2], "y": 1}}, "one value per row"),
        ({"data": {"x": np.eye(2), "y": [1, 2]}}, r"shape \(2, 2\)"),
        ({"data": pd.DataFrame([[1, 2, 3]], columns=["x", "y", "y"])}, "a unique name"),
        ({"data": "t.csv"}, "use `file`"),
        ({"data": COLUMNS, "file": "t.csv"}, "either `file` or `data`"),
        ({}, "either `file` or `data`"),
    ],
)
def test_invalid_data_parameter_is_rejected(parameters, cause):
    adversary = {"type": "replay", "example": "x", "label": "y", **parameters}
    with pytest.raises(InputError, match=cause):
        simlab.play({"adversary": adversary, "learners": {"c": "constant"}})


def test_in_memory_data_is_sent_to_workers_and_cached_by_content(tmp_path):
    def run_backtest(labels):
        data = pd.DataFrame({"x": [1, 2, 3], "y": labels})
        adversary = {"type": "replay", "data": data, "example": "x", "label": "y"}
        scenario = {"adversary": adversary, "learners": {"a": "last_label", "b": "last_label"}}
        results = simlab.run(scenario, tmp_path / "out", jobs=2, progress=False)
        games = json.loads((tmp_path / "out" / "manifest.json").read_text())["games"]
        return results.summary["learner_loss"].to_list(), games["played"]

    assert run_backtest([0, 4, 1]) == ([7, 7], 2)
    assert run_backtest([0, 4, 1]) == ([7, 7], 0)
    assert run_backtest([0, 4, 2]) == ([6, 6], 2)


@pytest.fixture
def write_second_file(tables):
    def write_file(content):
        (file := tables.file.with_name("b.csv")).write_text(content)
        return {"file": [file, tables.file]}

    return write_file


def test_files_join_on_time(tables, write_second_file):
    labels = "day,y\n2021-03-13,1\n2021-03-14,2\n2021-03-15,3\n"
    other = write_second_file(
        "A title\nDay;x;y\n16.03.2021;9;0\n15.03.2021;7,5;0\n13.03.2021;5;0\n"
    )
    parameters = {**other, "time": "day", "label": "my table.csv:y"}
    assert tables.read_columns(labels, **parameters) == [[5, 7.5], [1, 3]]
    assert tables.read_columns(labels, **parameters, example="day") == [[0, 1, 2], [1, 2, 3]]
    assert "bounds taken from b.csv" in tables.get_notes(labels, **parameters)
    assert "left out 1 of 3 rows" in tables.get_notes(labels, **parameters)
    assert "b.csv, line 4: 7.5" in tables.get_error(labels, **parameters, bounds=[0, 6])
    assert "both have a column 'y'" in tables.get_error(labels, **other, time="day")
    for content, cause in [
        ("day,x\n2021-03-13,1\n2021-03-13,2\n", "line 3: this row has the time of line 2"),
        ("day,x\n2021-03-13T00:00Z,1\n", "cannot be compared"),
        ("date,x\n2021-03-13,1\n", "b.csv, line 1: there is no column 'day'"),
    ]:
        assert cause in tables.get_error(labels, **write_second_file(content), time="day")


def test_files_join_by_row(tables, write_second_file):
    assert tables.read_columns("y\n1\n2\n3\n", **write_second_file("x\n4\n\n6\n")) == [
        [4, 6],
        [1, 3],
    ]
    assert "cannot be joined by row" in tables.get_error("y\n1\n2\n", **write_second_file("x\n4\n"))


def test_booleans_and_percentages_are_parsed_as_numbers(tables):
    assert tables.read_columns("x;y\nTRUE;5,5%\nfalse;10 %\n;3%\n") == [[1, 0], [5.5, 10]]


def test_categories_are_one_hot_encoded(tables):
    content = "x,n,y\nWinter,1.10,1\nspring,1.1,2\n,1.1,3\n winter,1.1,4\n"
    game = tables.play_game(content, example=["x", "n"], categories="n")
    assert game.game.columns == ("x=spring", "x=Winter", "n=1.1", "n=1.10")
    assert game.examples.tolist() == [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 1, 0]]
    assert tables.read_columns(content, example="n", categories="n", where={"n": "1.10"}) == [
        [1],
        [1],
    ]


@pytest.mark.parametrize(
    "fields",
    [["1", "n/a"], ["5 kg", "6 kg"], ["$5", "$6"], ["true", "n/a"], ["2021-01-01", "2021-01-02"]],
)
def test_malformed_numbers_are_not_inferred_as_categories(tables, fields):
    message = tables.get_error("x,y\n" + "".join(f"{field},1\n" for field in fields))
    assert "is not a number" in message
    assert "`categories`" in message
