import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import FlowFile
from flowkit.records import CSV, JSON, JSONLines, cells

SPECTRUM = sorted((Path(__file__).parents[3] / "shared/data/csv-spectrum/csvs").glob("*.csv"))
CLEAN = [{"name": "Ann", "qty": 1}, {"name": "Bo", "qty": 2}]
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def records(content, reader="csv"):
    return FlowFile(content).records(reader)


def through(format, given):
    return records(format.encode(given), format)


@pytest.mark.parametrize("path", SPECTRUM, ids=lambda path: path.stem)
def test_csv_spectrum(path):
    expected = json.loads((path.parents[1] / f"json/{path.stem}.json").read_bytes())
    assert records(path.read_bytes(), CSV(all_text=True)) == expected


def test_the_last_cell_of_a_large_file_decides_its_columns_type():
    found = records("a,b,c\n" + f"1,2,{'x' * 100}\n" * 12_000 + "007,3,y\n")
    assert (found[0]["a"], found[0]["b"]) == ("1", 2)


@seeded
@given(st.lists(st.text("0123456789.-", max_size=20), min_size=1, max_size=3))
def test_a_column_is_numbers_only_if_it_can_be_written_back(column):
    text = "a,b\n" + "".join(f"{cell},x\n" for cell in column)
    assert CSV().encode(records(text)).decode() == text


@seeded
@given(st.lists(st.text("a1 ,;|\"'=+(\t\r\n", max_size=6), min_size=1, max_size=4), st.booleans())
def test_any_text_survives_csv(column, alone):
    given = [{"a": cell} if alone else {"a": cell, "b": "x"} for cell in column]
    assert through(CSV(all_text=True, guard_formulas=False), given) == given


@seeded
@given(st.text("aZ1. '=+-@(|!", max_size=8))
def test_the_pattern_for_formulas_agrees_with_the_writer(cell):
    assert bool(re.match(cells.FORMULA, cell)) == cells.is_formula(cell)


def test_formulas_are_written_as_text():
    given = [{"a": each} for each in ["=1+1", "@SUM(A1)", "-2+A!B", "'=x", "+44 (0) 20", "-5 C", "@ann"]]
    assert CSV().encode(given) == b"a\n'=1+1\n'@SUM(A1)\n'-2+A!B\n'=x\n+44 (0) 20\n-5 C\n@ann\n"
    assert CSV(guard_formulas=False).encode(given[:1]) == b"a\n=1+1\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,qty\r\nAnn,1\r\nBo,2",
        "name,qty\rAnn,1\rBo,2\r",
        "name;qty\nAnn;1\nBo;2\n",
        "name\tqty\nAnn\t1\nBo\t2\n",
        '"name"|"qty"\n"Ann"|"1"\n"Bo"|"2"\n',
        "sep=;\nname;qty\nAnn;1\nBo;2\n",
        "Stock\n\nname,qty\nAnn,1\nBo,2\n",
        "Stock, March\n\nname;qty\nAnn;1\nBo;2\n",
        "Stock;\n;\nname;qty\nAnn;1\nBo;2\n",
        "\n" * 200 + "name,qty\n\nAnn,1\n,\n \nBo,2\n\n",
        "name,qty,,\nAnn,1,,\nBo,2\n",
        'name, qty\nAnn, 1\nBo, "2"\n',
        "name, qty\nAnn,1,\nBo,2,\n",
    ],
)
def test_csv_as_people_save_it(text):
    assert records(text) == CLEAN


def test_spaces_after_delimiters_are_skipped_only_where_every_cell_has_one():
    assert records('a, b\n1, x\n2,"y, z"\n3, "y, z"\n') == [
        {"a": 1, "b": "x"},
        {"a": 2, "b": "y, z"},
        {"a": 3, "b": "y, z"},
    ]
    assert records("a,b\n1, x\n") == [{"a": 1, "b": " x"}]


def test_duplicate_and_blank_names_lose_no_column():
    assert records(",a,a,a_2\n1,2,3,4\n") == [{"column_1": 1, "a": 2, "a_3": 3, "a_2": 4}]


def test_options_settle_what_is_in_doubt():
    assert records("x,y\na,b,c\n1,2,3\n", CSV(skip_lines=1)) == [{"a": 1, "b": 2, "c": 3}]
    assert records("Ann,1\nBo,2\n", CSV(header=False, columns=["name", "qty"])) == CLEAN
    for kind in (CSV, JSON, JSONLines):
        assert through(kind(encoding="utf-16"), CLEAN) == CLEAN


def test_a_record_with_no_values_survives_a_column_that_comes_later():
    with CSV().writer(stream := io.BytesIO()) as writer:
        writer.write([{"a": None, "b": None}])
        writer.write([{"c": 1}])
    assert records(stream.getvalue()) == [{"a": "", "b": "", "c": None}, {"a": "", "b": "", "c": 1}]


def test_filler_rows_are_no_records_whether_quoted_or_not():
    assert records('name,qty\nAnn,1\n,\n"",""\nBo,2\n') == CLEAN
