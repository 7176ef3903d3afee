import subprocess
import sys
from pathlib import Path

import pytest

from flowkit import FlowFile
from flowkit.model.errors import FlowError
from flowkit.processors import ExecuteSQL, LookupRecord, PutSQL
from flowkit.processors.sql import LookupTable
from flowkit.testing import run
from tests.servers import free_port

HOSTILE = "x'); DROP TABLE t; -- :a %s"


def test_values_are_bound_and_stay_text(db):
    db("CREATE TABLE t (id INT, name TEXT)")
    put = PutSQL("INSERT INTO t VALUES (:id, :name)", parameters={"id": lambda _: None}, connection=db.url)
    out = run(put, [FlowFile(b"", {"name": HOSTILE})], connections="real")
    assert out["success"][0].attributes["sql.update.count"] == "1"
    query = ExecuteSQL(
        "SELECT *, '5% :x' AS note FROM t WHERE name = :it", parameters={"it": "{{ name }}"}, connection=db.url
    )
    (result,) = run(query, [FlowFile(b"", {"name": HOSTILE})], connections="real")["success"]
    assert result.records() == [{"id": None, "name": HOSTILE, "note": "5% :x"}]


def test_a_template_in_the_sql_is_refused():
    with pytest.raises(FlowError, match="fixed text"):
        run(PutSQL("DELETE FROM t WHERE id = {{ id }}", connection="sqlite:///a.db"), [b""], connections="real")


def test_one_bad_flowfile_fails_alone_with_all_its_statements(db):
    db("CREATE TABLE log (id INT)", "CREATE TABLE t (id INT PRIMARY KEY)")
    put = PutSQL(["INSERT INTO log VALUES (:id)", "INSERT INTO t VALUES (:id)"], connection=db.url)
    out = run(put, [FlowFile(b"", {"id": id}) for id in "12134"], connections="real")
    assert [each.attributes["error.attempts"] for each in out["failure"]] == ["1"]
    assert db("SELECT id FROM log") == [(1,), (2,), (3,), (4,)]


def test_a_result_is_split_into_fragments_and_an_empty_one_keeps_its_header(db):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 25) SELECT i, i FROM n"
    parts = run(ExecuteSQL(numbers, max_rows=10, connection=db.url), connections="real")["success"]
    assert [len(part.records()) for part in parts] == [10, 10, 5]
    assert parts[2].records()[-1] == {"i": 25, "i_2": 25}
    assert len({part.attributes["filename"] for part in parts}) == int(parts[0].attributes["fragment.count"])
    (empty,) = run(ExecuteSQL(f"{numbers} WHERE i < 0", writer="csv", connection=db.url), connections="real")["success"]
    assert empty.content == b"i,i_2\n"


@pytest.mark.parametrize("kind", [PutSQL, ExecuteSQL])
def test_flowfiles_wait_while_the_database_is_down(kind):
    step = kind("SELECT 1", connection=f"postgresql://127.0.0.1:{free_port()}/none")
    out = run(step, [b"a", b"b"], advance=10, connections="real")
    assert len(out.queued) == 2 and not out["failure"]


def test_records_are_looked_up_in_a_table(db):
    db("CREATE TABLE shops (id INT, city TEXT)", "INSERT INTO shops VALUES (7, 'Oslo'), (8, 'Rome'), (8, 'Pisa')")
    orders = FlowFile("shop\n7\n007\nx'\n8\n99999999999999999999\n", {"filename": "a.csv"})
    step = LookupRecord(LookupTable("shops", connection=db.url), {"shop": "id"})
    out = run(step, [orders], connections="real")
    assert out["matched"][0].records() == [{"shop": 7, "city": "Oslo"}]
    assert len(out["unmatched"][0].records()) == 3
    assert "different rows" in out["failure"][0].records()[0]["reason"]


def test_a_sqlite_column_with_no_type_matches_numbers_and_text():
    tables = [
        "CREATE TABLE shops (id, floor, city)",
        "INSERT INTO shops VALUES (7, 1, 'Oslo'), ('8', 1, 'Rome'), (1.5, '2', 'Pisa')",
    ]
    run(PutSQL(tables, connection="sqlite:///a.db"), [b""], connections="real")
    orders = FlowFile("id,floor\n7,1\n8,1\n1.5,2\n007,1\n99999999999999999999,1\n", {"filename": "a.csv"})
    step = LookupRecord(LookupTable("shops", connection="sqlite:///a.db"), ["id", "floor"])
    out = run(step, [orders], connections="real")
    assert [record["city"] for each in out["matched"] for record in each.records()] == ["Oslo", "Rome", "Pisa"]


@pytest.fixture
def returning(db):
    if db.engine.name == "mysql" and "MariaDB" not in db("SELECT VERSION()")[0][0]:
        pytest.skip("MySQL has no RETURNING")


TAKE_ROWS = """
import os, sys
import sqlalchemy as sa
from flowkit import Flow
from flowkit.processors import AppendFile, ExecuteSQL, GetFile

url, fed, dies = sys.argv[1:]
if dies:
    # A connection goes back to its pool just after the database's commit.
    sa.event.listen(sa.Pool, "checkin", lambda *_: os._exit(9))
with Flow("take") as flow:
    take = ExecuteSQL("DELETE FROM t RETURNING id", connection=url)
    take >> AppendFile("out")
    if fed:
        GetFile("in", settle=0) >> take
        take["original"] >> AppendFile("done", name="done")
flow.run(drain=True)
"""


@pytest.mark.parametrize("fed", ["", "fed"])
@pytest.mark.parametrize("deaths", [[""], ["dies", ""]])
def test_rows_that_a_statement_takes_out_of_a_table_survive_a_crash(db, returning, fed, deaths):
    db("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)")
    Path("in").mkdir()
    Path("in/go").write_text("go")
    Path("take.py").write_text(TAKE_ROWS)
    for dies in deaths:
        assert subprocess.run([sys.executable, "take.py", db.url, fed, dies]).returncode == (9 if dies else 0)
    assert Path("out").read_text().split() == ['{"id":1}', '{"id":2}']
    assert db("SELECT * FROM t") == []
    assert not fed or Path("done").read_text() == "go\n"


def test_each_input_of_a_statement_that_takes_rows_goes_on_once_and_in_order(db, returning):
    db("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2), (3)")
    step = ExecuteSQL("DELETE FROM t WHERE id = :id RETURNING id", connection=db.url)
    out = run(step, [FlowFile(id, {"id": id}) for id in "312"], connections="real")
    assert [each.records() for each in out["success"]] == [[{"id": 3}], [{"id": 1}], [{"id": 2}]]
    assert [each.text for each in out["original"]] == list("312")
