"""Header detection and the resolution of column names."""

import io

import polars as pl
import pytest

import simlab
from simlab import InputError

CSV_BODY = "5,7,2\n6,8,3\n0,1,4\n9,3,5\n"


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    ("content", "example", "label"),
    [
        ("a,b,c\n" + CSV_BODY, 0, 1),
        ("A title\n\na,b,c\n" + CSV_BODY, 5, 7),
        (",a,b\n" + CSV_BODY, 0, 1),
        ("a,b,c\n5,7,NA\n6,8,3\n", 5, 7),
        ("a,b,c\n5,7,broken\n6,8,3\n", 5, 7),
        ("a,b,c\nWinter,7,1\nSpring,8,1\n", "Winter", 7),
        ("a,b,c\nWinter,true,1\nSpring,false,1\n", "Winter", True),
        ("a,b,c\n2019,2020,2021\n2000,2001,2002\n", 2019, 2020),
        ("a,b,c\n5,7,broken,\n6,8,3,\n", 5, 7),
        ("a b c\n" + CSV_BODY.replace(",", " "), 0, 1),
    ],
)
def test_data_row_is_not_detected_as_header(tables, content, example, label, header):
    message = tables.get_error(content, example=example, label=label, header=header)
    assert "there is no column" in message
    assert "The columns are 'a', 'b'" in message


@pytest.mark.parametrize(("example", "label"), [(0, 1), (5, 7), (1, 2), ("x", "y")])
def test_headerless_table_error_suggests_header_false(tables, example, label):
    for content in (CSV_BODY, "1,2,broken\n" + CSV_BODY):
        assert "`header: false`" in tables.get_error(content, example=example, label=label)


@pytest.mark.parametrize(
    "content",
    [
        CSV_BODY,
        CSV_BODY.replace(",", ";"),
        CSV_BODY.replace(",", "   "),
        "# 4 rows, 3 columns\nA title\n" + CSV_BODY,
    ],
)
def test_headerless_columns_are_selected_by_position(tables, content):
    assert tables.read_columns(content, header=False, example=3, label=1) == [
        [2, 3, 4, 5],
        [5, 6, 0, 9],
    ]


@pytest.mark.parametrize(
    ("header", "parameters"),
    [
        ("2019,2020,2021", {"example": 2019, "label": 2020}),
        ("400,410,y", {"example": 400, "label": 410}),
        ("0,1,2", {"example": 0, "label": 1, "header": True}),
        ("lat,lon\n52.5,13.4\n\nx,2020,z", {"label": 2020}),
    ],
)
def test_numeric_column_names_are_resolved(tables, header, parameters):
    assert tables.read_columns(f"{header}\n{CSV_BODY}", **parameters) == [
        [5, 6, 0, 9],
        [7, 8, 1, 3],
    ]


@pytest.mark.parametrize(("name", "value"), [("1.1", 1), ("1.10", 2), ("1e3", 3), ("1000", 4)])
def test_numeric_column_name_is_matched_as_text(write, name, value):
    write("t.csv", "1.1,1.10,1e3,1000,y\n1,2,3,4,5\n")
    adversary = f"{{type: replay, file: t.csv, example: [{name}], label: y}}"
    scenario = write("s.yaml", f"adversary: {adversary}\nlearners: {{c: constant}}")
    assert simlab.play(scenario).examples.tolist() == [value]


@pytest.mark.parametrize("name", ["^a$", "*", "^.*$", "0"])
@pytest.mark.parametrize("table_format", ["csv", "parquet", "data"])
def test_column_name_is_not_treated_as_pattern(tables, name, table_format):
    columns = {"a": ["1", "2"], name: ["3", "4"], "y": [5, 6]}
    getattr(pl.DataFrame(columns), f"write_{table_format}", print)(buffer := io.BytesIO())
    parameters = {"file": None, "data": columns} if table_format == "data" else {}
    assert tables.read_columns(buffer.getvalue(), example=name, **parameters) == [[3, 4], [5, 6]]


@pytest.mark.parametrize(
    "parameters",
    [
        {"example": "y"},
        {"example": ["x", " Y"]},
        {"label": ["y", "x"]},
        {"forecast": "y"},
        {"time": "y"},
        {"example": "my table.csv:y"},
    ],
)
def test_label_column_is_rejected_as_input(tables, parameters):
    message = tables.get_error("x,y\n1,2\n3,4\n", **parameters)
    assert "is the label" in message
    assert "`lags: [1]`" in message


def test_wide_table_keeps_requested_column_order(tables):
    names = [f"c{number}" for number in range(500)]
    content = f"{','.join(names)},y\n{','.join(map(str, range(501)))}\n"
    assert tables.read_columns(content, example=names[::-1]) == [
        [n] for n in [*range(499, -1, -1), 500]
    ]


@pytest.mark.parametrize("key_path", ["label_range", "adversary.bounds", "adversary.lags"])
def test_booleans_are_rejected_in_numeric_parameters(tables, key_path):
    scenario = {"adversary": tables.build_config("x,y\n0,1\n1,0\n"), "learners": {"c": "constant"}}
    with pytest.raises(InputError, match="false is not a number"):
        simlab.play(scenario, set={key_path: [False, True]})
