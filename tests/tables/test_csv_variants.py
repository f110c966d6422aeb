"""Common CSV variants parse to the same values as the canonical file."""

import csv
import io
import math
import random
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

CANONICAL_CSV = "x,y\n-1.5,1200\n0.25,7.5\n3,1234567.5\n"
EXPECTED_VALUES = [[-1.5, 0.25, 3], [1200, 7.5, 1234567.5]]
CSV_VARIANTS = {
    "clean": CANONICAL_CSV,
    "crlf": CANONICAL_CSV.replace("\n", "\r\n"),
    "cr": CANONICAL_CSV.replace("\n", "\r"),
    "no last newline": CANONICAL_CSV.strip(),
    "byte-order mark before a quote": '\ufeff"x"' + CANONICAL_CSV[1:],
    "tabs": CANONICAL_CSV.replace(",", "\t"),
    "bars": CANONICAL_CSV.replace(",", " | "),
    "semicolons": CANONICAL_CSV.replace(",", ";"),
    "decimal commas": "x;y\n-1,5;1200\n,25;7,5\n3;1234567,5\n",
    "quoted decimal commas": 'x,y\n"-1,5",1200\n"0,25","7,5"\n3,"1234567,5"\n',
    "a mark for each column": "x;y\n-1.5;1200\n0.25;7,5\n3;1234567,5\n",
    "sep line": "sep=;\nx;y\n-1,5;1.200\n0,25;7,5\n3;1.234.567,5\n",
    "thousands commas": 'x,y\n-1.5,"1,200"\n0.25,7.5\n3,"1,234,567.5"\n',
    "lakhs": 'x,y\n-1.5,"1,200"\n0.25,7.5\n3,"12,34,567.5"\n',
    "thousands spaces": "x;y\n-1,5;1\u00a0200\n0,25;7,5\n3;1\u202f234 567,5\n",
    "thousands apostrophes": "x;y\n-1.5;1'200\n0.25;7.5\n3;1’234’567.5\n",
    "signs and exponents": "x,y\n−1.5,1.2E+03\n+.25,75e−1\n3.,1234567.5\n",
    "padded cells": 'x , y\n -1.5 ,\u00a01200\u00a0\n0.25, "7.5"\n"3" ,1234567.5\n',
    "row names from R": '"","x","y"\n"1",-1.5,1200\n"2",0.25,7.5\n"3",3,1234567.5\n',
    "header from NumPy": "# " + CANONICAL_CSV,
    "another case": " X ,\u00a0Y" + CANONICAL_CSV[3:],
    "titles": 'Counts; by x, hourly\n\n"Saved by\nhand",,\nx is a number,\n' + CANONICAL_CSV,
    "empty rows": "\nx,y\n\n-1.5,1200\n,\n  \n0.25,7.5\n,,,\n3,1234567.5\n\n,\n",
    "empty trailing columns": CANONICAL_CSV.replace("\n", ",,\n"),
    "separator after each row": "x,y\n-1.5,1200,\n0.25,7.5,\n3,1234567.5,\n",
    "separator after the header": "x,y," + CANONICAL_CSV[3:],
    "remark in an unnamed column": "x,y,\n-1.5,1200,check\n0.25,7.5,\n3,1234567.5,\n",
    "empty cells trimmed": "x,y,note\n-1.5,1200\n0.25,7.5,wet\n3,1234567.5\n",
    "quotes in text": 'a,x,y\n5" nail,-1.5,1200\n"b,\n""c""",0.25,7.5\n"Big" Al,3,1234567.5\n',
    "unused duplicate columns": "a,a,y,x\n,,1200,-1.5\n,,7.5,0.25\n,,1234567.5,3\n",
    "exact match has precedence": "X,x,y\n0,-1.5,1200\n0,0.25,7.5\n0,3,1234567.5\n",
    "comments": '# x, y\nx,y\n# a, "b\n-1.5,1200\n#no comma\n0.25,7.5\n3,1234567.5\n# 4,5',
    "cells that start with #": "a,x,y\n#N/A,-1.5,1200\n#f00,0.25,7.5\nb,3,1234567.5\n",
    "# inside a cell": 'a,x,y\n"b\n# c",-1.5,1200\n"d",0.25,7.5\ne,3,1234567.5\n',
    "a tab after each row": "x\ty\n-1.5\t1200\t\n0.25\t7.5\t\n3\t1234567.5\t\n",
    "numbered with #": "a,x,y\n#1,-1.5,1200\n#2,0.25,7.5\n#3,3,1234567.5\n",
    "spaces": "y against x\n   x     y\n-1.5  1200 \n0.25\t7.5\n#\n   3 1234567.5\n",
    "spaces from NumPy": "# " + CANONICAL_CSV.replace(",", " "),
    "total as a category": "a,x,y\nTotal,-1.5,1200\nMen,0.25,7.5\nTotal,3,1234567.5\n",
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_parses_to_canonical_values(tables, variant):
    assert tables.read_columns(CSV_VARIANTS[variant]) == EXPECTED_VALUES
    assert "left out" not in tables.get_notes(CSV_VARIANTS[variant])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["t (°C)", "Température", "Größe", "año", "µg/m³", "coût €"])
def test_non_ascii_header_is_decoded(tables, encoding, name):
    assert (
        tables.read_columns(CANONICAL_CSV.replace("x", name).encode(encoding), example=name)
        == EXPECTED_VALUES
    )


def test_short_utf8_is_not_decoded_as_windows_1252(tables):
    content = "Température,count\n1.125,1200\n2.250,15300\n−3.375,980\n4.500,2500\n"
    examples, _ = tables.read_columns(content, example="Température", label="count")
    assert examples == [1.125, 2.25, -3.375, 4.5]


def test_numeric_and_multiline_column_names_are_resolved(tables):
    content = '2020,"Load\n(MW)"' + CANONICAL_CSV[3:]
    assert tables.read_columns(content, example=2020, label="load (MW)") == EXPECTED_VALUES


def test_single_column_with_decimal_commas_is_parsed(tables):
    assert tables.read_columns("y\n1,5\n2,25\n\n3\n4\n", example=None, lags=1) == [
        [1.5, 3],
        [2.25, 4],
    ]


def test_point_is_decimal_mark_in_comma_separated_file(tables):
    assert tables.read_columns("x,y\n1,1.234\n2,5.678\n") == [[1, 2], [1.234, 5.678]]


def test_other_columns_disambiguate_decimal_mark(tables):
    assert tables.read_columns("x;y\n0,5;1,234\n") == [[0.5], [1.234]]
    assert tables.read_columns("x;y\n0,5;1.234\n") == [[0.5], [1234]]
    assert "'1.234' in column 'y' is read as 1234" in tables.get_notes("x;y\n0,5;1.234\n")


@pytest.mark.parametrize(("decimal", "value"), [(".", 1234), (",", 1.234)])
def test_decimal_parameter_disambiguates_decimal_mark(tables, decimal, value):
    assert tables.read_columns("x;y\n1;1,234\n", decimal=decimal) == [[1], [value]]


def test_incomplete_rows_are_dropped_and_counted(tables):
    content = "x;y;z\n1;2,5;\n;3;a\n\n4;NaN;\nna;NA;\n5;***;\n6;-99,90;\n7\n8;9;?\n"
    parameters = {"missing": ["***", -99.9]}
    assert tables.read_columns(content, **parameters) == [[1, 8], [2.5, 9]]
    notes = tables.get_notes(content, **parameters)
    assert "left out 6 of 8 rows" in notes
    assert "2 in 'x', 5 in 'y'; first on line 3" in notes
    assert "fewer fields than the header" in notes


def test_summary_rows_listed_in_missing_are_dropped(tables):
    content = "a,x,y\nb,1,2\nc,3,4\n,,\nTotal,4,6\nMean,2,3\n"
    assert tables.read_columns(content, missing=["total", "Mean"]) == [[1, 3], [2, 4]]
    assert "'Total' on line 5" in tables.get_notes(content, missing=["total", "Mean"])


STATIONS_CSV = """id;city;day;open;x;y
1;Bern ;2024-01-05;TRUE;1;10
1,0;Genf;2024-01-06;FALSE;2;20
10;Bern;2024-01-06;TRUE;3;30
9007199254740993;Chur;2024-01-07;TRUE;4;40
9007199254740992;Sion;2024-01-07;TRUE;5;broken
"""


@pytest.mark.parametrize(
    ("where", "examples"),
    [
        ({"id": 1}, [1, 2]),
        ({"id": 9007199254740993}, [4]),
        ({"City": "bern"}, [1, 3]),
        ({"city": ["Genf", "Chur"]}, [2, 4]),
        ({"city": "Bern", "day": date(2024, 1, 6)}, [3]),
        ({"open": False}, [2]),
        ({"x": 3.0}, [3]),
    ],
)
def test_where_filters_rows(tables, where, examples):
    assert tables.read_columns(STATIONS_CSV, where=where) == [examples, [10 * x for x in examples]]
    assert f"keeps {len(examples)} of 5 rows" in tables.get_notes(STATIONS_CSV, where=where)


def test_parquet_columns_are_parsed_or_rejected_by_type(tables):
    frame = pl.DataFrame(
        {
            "nested": [[1]] * 5,
            "X": pl.Series([0.1, None, 1.234, -99.9, 5], dtype=pl.Float32),
            "y": [1.234, 2, 1 / 3, 4, float("nan")],
            "text": ["1,5", "2", "3", None, "5"],
            "money": [Decimal("1.10")] * 5,
            "day": [date(2024, 1, day) for day in (1, 1, 2, 2, 2)],
        }
    )
    frame.write_parquet(buffer := io.BytesIO())
    content = buffer.getvalue()
    assert tables.read_columns(content, missing=-99.9) == [[0.1, 1.234], [1.234, 1 / 3]]
    first_day = {"example": "text", "label": "money", "where": {"day": "2024-01-01"}}
    assert tables.read_columns(content, **first_day) == [[1.5, 2], [1.1, 1.1]]
    assert "row 1: '2024-01-01' in column 'day' is not a" in tables.get_error(content, label="day")
    assert "'nested' holds List" in tables.get_error(content, label="nested")
    assert "The columns are 'nested', 'X'" in tables.get_error(content, label="w")
    assert "corrupt Parquet" in tables.get_error(content[:-20])


@pytest.mark.parametrize("seed", range(24))
def test_random_tables_round_trip_exactly(tables, seed):
    rng = random.Random(seed)
    decimal_mark, texts = (
        rng.choice(".,"),
        rng.choice([["a", ""], ['5"', "é"], ["a,b;c\t", "a\nb", ""]]),
    )
    writer = csv.writer(
        buffer := io.StringIO(),
        delimiter=rng.choice(",;\t"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    writer.writerows([["A title"]] * rng.randrange(3) + [["a", "y", "x", "b"]])
    columns = [[rng.gauss(0, 1) * 10 ** rng.randint(-9, 18) for _ in range(9)] for _ in "xy"]
    lines = []
    for pair in zip(*columns, strict=True):
        lines.append(buffer.getvalue().count("\n") + 1)
        x, y = (repr(value).replace(".", decimal_mark) for value in pair)
        writer.writerow([rng.choice(texts), y, x, rng.choice(texts)])
    assert tables.read_columns(buffer.getvalue()) == columns
    row = columns[1].index(max_label := max(columns[1]))
    label_range = (min(columns[1]), math.nextafter(max_label, -math.inf))
    assert f"line {lines[row]}:" in tables.get_error(buffer.getvalue(), label_range)
