"""A CSV file gives the same rows whether it goes to COPY whole or is read record by record."""

import pytest

from flowkit.processors import ExecuteSQL
from flowkit.processors.sql import copying
from flowkit.processors.sql.target import Target
from flowkit.records import CSV
from flowkit.testing import run
from tests.processors.sql.test_put_record import csv, load

WIDE = "x" * 999
PLAIN = "a,n,b\n" + f"{WIDE},1,y\n" * 60
QUOTED = '"a","n","b"\n' + f'"{WIDE}","1",""\n' * 60


def loads_alike(pg, monkeypatch, flowfile, **properties):
    """Gives the rows."""
    pg("CREATE TABLE t (a TEXT, n INT, b TEXT)", "CREATE TABLE slow (LIKE t)")
    load(pg, flowfile, bad_rows="reject", **properties)
    with monkeypatch.context() as patch:
        patch.setattr(Target, "copy_whole", lambda *_: None)
        load(pg, flowfile, table="slow", bad_rows="reject", **properties)
    rows = pg("SELECT * FROM t")
    assert rows == pg("SELECT * FROM slow")
    return rows


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *((PLAIN + last, {}) for last in ('"",1,', 'x,"",""', '"",,', '"","",""', "x,007,", "x,+44,", 'x,"007",')),
        *((QUOTED + last, {}) for last in ('"","","x"', '"","",""')),
        (PLAIN + "NA,1,NA", {"null": "NA"}),
        (PLAIN + '"1,5",1,', {"decimal": ","}),
        (PLAIN + "1.000,1.000,", {"decimal": ",", "thousands": "."}),
        (PLAIN + ",1,", {"all_text": True}),
        (PLAIN + '"a\\"b",1,\\N', {}),
        (PLAIN + "\\N,,", {}),
        (PLAIN + '"a\\\\b",1,', {"escape": "\\"}),
        (PLAIN + '"a",1,', {"quote": None}),
        *((PLAIN + '"a,1,b\nc",2,d', {"trust_quotes": trusts}) for trusts in (False, True)),
        *((PLAIN.replace(",y", ',"1,5"') + "1.234,1,", {"all_text": is_text}) for is_text in (False, True)),
        (PLAIN, {"columns": ["b", "n", "a"]}),
    ],
    ids=lambda given: str(given)[-20:],
)
def test_a_partners_file_loads_alike(pg, monkeypatch, text, options):
    loads_alike(pg, monkeypatch, csv(text), reader=CSV(**options))


@pytest.mark.parametrize("last", ["'', NULL, NULL", "NULL, NULL, NULL", "'', NULL, ''", "'=1', 1, '\\N'", "'a', 1, ''"])
@pytest.mark.parametrize("options", [{}, {"delimiter": ";", "header": False}, {"encoding": "cp1252"}, {"quote": "'"}])
def test_a_result_loads_alike_and_as_it_was(pg, monkeypatch, last, options):
    pg(
        "CREATE TABLE a (a TEXT, n INT, b TEXT)",
        f"INSERT INTO a SELECT '{WIDE}', 1, 'Ã©' FROM generate_series(1, 60)",
        f"INSERT INTO a VALUES ({last})",
    )
    (result,) = run(ExecuteSQL("TABLE a", writer=CSV(**options), connection=pg.url), connections="real")["success"]
    assert loads_alike(pg, monkeypatch, result) == pg("TABLE a")


@pytest.mark.parametrize("text", [QUOTED + '"","","x"', PLAIN + '"","",x'], ids=["quoted", "plain"])
def test_quoted_empty_cells_do_not_keep_a_file_from_copy(pg, monkeypatch, text):
    monkeypatch.setattr(copying, "copy_rows", None)
    pg("CREATE TABLE t (a TEXT, n INT, b TEXT)")
    assert load(pg, csv(text))["success"]
    assert pg("SELECT a, n FROM t WHERE b = 'x'") == [(None if text.startswith('"') else "", None)]


@pytest.mark.parametrize("filler", [0, 100])
@pytest.mark.parametrize(
    ("names", "lines", "rows"),
    [
        (
            "a,b",
            '\\N,\n"\\N",\n"x\n\\N,",\n"",\n"",""\n,""\n',
            [(None, None), ("\\N", None), ("x\n\\N,", None), ("", None), ("", ""), (None, "")],
        ),
        ("a", '""\n\\N\n"\\N"\n', [("",), (None,), ("\\N",)]),
    ],
    ids=["two", "one"],
)
def test_a_result_from_a_store_of_the_earlier_format_keeps_null_and_empty_text_apart(db, filler, names, lines, rows):
    db("CREATE TABLE t (a TEXT, b TEXT)")
    above = (",".join([WIDE] * len(rows[0])) + "\n") * filler
    assert not load(db, csv(f"{names}\n{above}{lines}", **{"executesql.row.count": "1"}))["failure"]
    assert db(f"SELECT {names} FROM t")[filler:] == rows


def test_an_empty_cell_is_null_also_where_all_is_text(db):
    db("CREATE TABLE t (a TEXT, b TEXT)")
    load(db, csv('a,b\nx,\ny,""\n\\N,\n'), reader=CSV(all_text=True))
    assert db("SELECT * FROM t") == [("x", None), ("y", ""), (None, None)]
