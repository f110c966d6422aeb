"""An invalid or ambiguous table is rejected with the error location and a hint."""

import pytest

from simlab import InputError
from simlab.adversaries.replay import Replay
from simlab.core import limits

INVALID_CASES = {
    "text": ("x,y\n1,2\n3,n/a\n", {}, ["missing: FILE, line 3: 'n/a' in column 'y'", "`missing`"]),
    "text after multiline field": (
        'Title\r\n\r\na,x,y\r\n"b\r\nc",1,2\r\n\r\nd,?,4\r\n',
        {},
        ["FILE, line 7: '?' in column 'x'"],
    ),
    "ambiguous mark": ("x;y\n1;7\n2;1,234\n", {}, ["decimal: FILE, line 3: '1,234'", "for 1.234"]),
    "ambiguous point": ("x\ty\n1\t1.234\n", {}, ["decimal: FILE, line 2: '1.234'"]),
    "ambiguous quoted mark": ('x,y\n1,"1,234"\n', {}, ["decimal: FILE, line 2: '1,234'"]),
    "ambiguous mark, conflicting columns": (
        "x;z;y\n1,5;2.5;1,234\n",
        {"example": ["x", "z"]},
        ["decimal: FILE, line 2: '1,234'"],
    ),
    "missing marker does not disambiguate": (
        "x;y\n1;1,234\n2;-9.9\n",
        {"missing": -9.9},
        ["is ambiguous"],
    ),
    "both marks": ("x;y\n1;1.5\n2;2,5\n", {}, ["line 3: '2,5'", "'1.5' on line 2"]),
    "against decimal": ("x;y\n1;2,5\n", {"decimal": "."}, ["line 2: '2,5'", '`decimal: ","`']),
    "bare decimal commas": ("x,y\n1,2\n1,5,2\n", {}, ["line 3: this row has 3", "decimal comma"]),
    "shifted into an empty cell": ("x,y,a\n1,5,2,\n1,2,\n", {}, ["line 2: this row has 4"]),
    "shifted once": ("x,y,a\n1,2,b\n3,4,c\n5,1,200,\n", {}, ["line 4: this row has 4"]),
    "shifted at first": ("x,y,a\n5,1,200,\n1,2,b\n", {}, ["line 2: this row has 4"]),
    "shifted into unnamed columns": ("x,y,,\n1,5,2,5,,\n", {}, ["line 2: this row has 6"]),
    "open quote": ('x,y,a\n1,2,b\n3,4,"c\n5,6,d\n', {}, ["line 3: a value opens a quote"]),
    "two open quotes": ('x,y,a\n1,2,"b\n3,4,"c\n5,6,d\n', {}, ["line 2: a value opens a quote"]),
    "comment or row": ("a,x,y\n1,1,2\n#2,3,4\n3,5,6\n", {}, ["line 3: this may be a comment"]),
    "short row, with spaces": ("x a y\n1 2 3\n4   6\n", {}, ["line 3: this row has 2"]),
    "row names, with spaces": ('x y\n"a" 1 2\n"b" 3 4\n', {}, ["line 2: this row has 3"]),
    "totals": ("a,x,y\nb,1,2\nc,3,4\nTotal,4,6\n", {}, ["line 4: the row 'Total'", "`missing`"]),
    "unknown column": (
        "Bikes, hourly, by city\nx;riders;2020\n1,5;2,5;3,5\n",
        {"label": "ridres"},
        ["label: FILE, line 2", "Did you mean 'riders'?", "are 'x', 'riders', '2020'."],
    ),
    "no known column": ("Title\na;b\n1,5;2,5\n3,5;4,5\n", {}, ["example: ", "are 'a', 'b'."]),
    "duplicate columns": ("x,y,y\n1,2,3\n", {}, ["label: FILE, line 1: columns 2 and 3"]),
    "empty": ("\n\n", {}, ["FILE is empty"]),
    "no bytes": ("", {}, ["FILE is empty"]),
    "no rows": ("x,y\n", {}, ["no rows"]),
    "no complete row": ("x,y\n1,\n2,NA\n", {}, ["every row lacks a value (2 in 'y')"]),
    "workbook": (b"PK\x03\x04\x14\x00", {}, ["workbook", "save the table as CSV"]),
    "not text": (b"\x89PNG\x81\x8d\x00", {}, ["not text in UTF-8"]),
    "where no value": ("a,x,y\nb,1,2\n", {"where": {"a": "c"}}, ["where.a: ", "values are 'b'."]),
    "where no column": ("x,y\n1,2\n", {"where": {"a": 1}}, ["where.a: ", "no column 'a'"]),
    "where no row": ("x,y\n1,2\n3,4\n", {"where": {"x": 1, "y": 4}}, ["no row meets all"]),
    "label outside": (
        "x,y\n1,\n1,1\n2,1.5\n",
        {"label_range": (0, 1)},
        ["line 4: 1.5 in column 'y' is outside `label_range`, [0, 1]", "spans [1, 1.5]"],
    ),
    "example outside": ("x,y\n0,1\n-2,1\n", {"bounds": [0, 1]}, ["bounds: FILE, line 3: -2 in"]),
    "too many bounds": ("x,y\n0,1\n", {"bounds": [[0, 1], [0, 1]]}, ["bounds: 2 given"]),
    "too many forecasts": ("x,y\n0,1\n", {"forecast": ["x", "x"]}, ["forecast: 2 given"]),
    "no example": ("x,y\n0,1\n", {"example": []}, ["example: no column is named", "`lags: [1]`"]),
}


@pytest.mark.parametrize("case", INVALID_CASES)
def test_invalid_table_error_includes_location_and_hint(tables, case):
    content, parameters, fragments = INVALID_CASES[case]
    message = tables.get_error(content, **parameters)
    assert [fragment for fragment in fragments if fragment not in message] == [], message


@pytest.mark.parametrize(
    "field",
    ["inf", "1e999", "12%", "$5", "(3)", "1 2", "1_000", "0x10", "10²", "5.1.2024", "1,23,4"],
)
def test_number_like_text_is_rejected(tables, field):
    assert f"line 3: {field!r} in column 'y' is not a" in tables.get_error(f"x;y\n1;2\n3;{field}\n")


def test_table_above_size_limit_is_rejected(tables, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 7)
    assert "has 8 bytes, and the limit for a table is 7" in tables.get_error("x,y\n1,2\n")


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "does not exist"), ("", "not a file")])
def test_missing_file_or_directory_is_rejected(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        Replay(file=tmp_path / name, example="x", label="y").describe(None)
