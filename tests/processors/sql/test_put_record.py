import json
from decimal import Decimal

import pytest

from flowkit import FlowFile
from flowkit.processors import ExecuteSQL, PutDatabaseRecord
from flowkit.testing import run


def csv(text, **attributes):
    return FlowFile(text, {"filename": "a.csv", **attributes})


def load(db, *flowfiles, table="t", **properties):
    return run(PutDatabaseRecord(table, connection=db.url, **properties), flowfiles, connections="real")


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("writer", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_values_survive_the_trip(db, writer, create):
    is_pg = db.engine.name == "postgresql"
    columns = f"n {'NUMERIC' if is_pg else 'TEXT'}, d DATE, z TIMESTAMPTZ, b {'BYTEA' if is_pg else 'BLOB'}, s TEXT"
    blob, no_blob = (r"'\x00ff'", "''") if is_pg else ("x'00ff'", "x''")
    texts = ["", '""', 'a,"",b', "\\N", "x\n\\N\n", "=1+1", " 007", "é\r\n"]
    db(
        f"CREATE TABLE a ({columns}, f FLOAT, ok BOOLEAN)",
        *[f"CREATE TABLE t ({columns}, f FLOAT, ok BOOLEAN)"] * (not create),
        f"INSERT INTO a VALUES ('12345678901234567890.10', '2024-02-29', "
        f"'2024-01-01 10:00:00.5+05:30', {blob}, NULL, 0.1, true)",
        "INSERT INTO a (n) VALUES (NULL)",
        *[f"INSERT INTO a (b, s) VALUES ({no_blob}, '{text}')" for text in texts],
    )
    results = run(ExecuteSQL("SELECT * FROM a", writer=writer, connection=db.url), connections="real")["success"]
    assert not load(db, *results, create_table=create)["failure"]
    assert repr(db("SELECT * FROM t")) == repr(db("SELECT * FROM a"))


def test_postgresqls_own_types_survive_csv(pg):
    pg(
        "CREATE TABLE a (j JSONB, l TEXT[], i INTERVAL, u UUID, r INT4RANGE, t TIME)",
        """INSERT INTO a VALUES ('{"a": [1.10]}', '{"x,y",NULL}', '1 mon 2 s', gen_random_uuid(), '[1,5)', '10:00')""",
        "CREATE TABLE t (LIKE a)",
    )
    load(pg, *run(ExecuteSQL("SELECT * FROM a", writer="csv", connection=pg.url), connections="real")["success"])
    assert pg("SELECT x::text FROM t x") == pg("SELECT x::text FROM a x")


@pytest.mark.parametrize(
    "last",
    [
        "9,,",
        '9,"",',
        '9,"a\n""b",2024-01-01',
        "9,'=1,",
        ",,",
        "\n9,x,",
        '9,5" nail,',
        "9,x,01/02/2024",
        "9,x",
        "9.0,x,",
        "\\.",
    ],
)
def test_a_large_csv_file_loads_as_a_small_one_does(pg, last):
    pg("CREATE TABLE t (id INT, s TEXT, d DATE)", "CREATE TABLE small (LIKE t)")
    large = load(pg, csv("id,s,d\n" + f"0,{'x' * 999},\n" * 200 + last), bad_rows="reject")
    small = load(pg, csv("id,s,d\n0,x,\n" + last), bad_rows="reject", table="small")
    assert pg("SELECT * FROM t")[200:] == pg("SELECT * FROM small")[1:]
    assert pg("SELECT count(*) FROM t WHERE id = 0") == [(200,)]
    assert large.counters.get("records rejected") == small.counters.get("records rejected")


def test_a_bad_row_fails_its_whole_file_and_no_other(db):
    db("CREATE TABLE t (id INT PRIMARY KEY)")
    out = load(db, csv("id\n1"), csv("id\n2\n1"), csv("ID\n3"), csv("id\n4\nfour"), csv("id,x\n5,5"))
    assert db("SELECT * FROM t") == [(1,), (3,)]
    twice, word, extra = (each.attributes["error.message"] for each in out["failure"])
    assert twice.startswith("Record 2") and "'four': it takes a whole number" in word and "no column 'x'" in extra


def test_bad_rows_can_be_rejected_while_the_rest_load(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, day DATE)")
    out = load(db, csv("id,day\n1,\n1,\n2,01/02/2024\n3,,x\n4,2024-01-02\n"), bad_rows="reject")
    assert db("SELECT id FROM t") == [(1,), (4,)]
    rejected = out["failure"][0].records()
    assert [each["position"] for each in rejected] == [2, 3, 4]
    assert rejected[1]["record"] == {"id": "2", "day": "01/02/2024"} and "ISO 8601" in rejected[1]["reason"]


def test_upsert_keeps_the_last_of_a_key_and_the_columns_that_a_record_lacks(db):
    later = FlowFile('{"id": 1, "a": "y"}\n{"id": 1, "a": "z"}\n{"id": 2}', {"filename": "b.jsonl"})
    load(db, csv("id,a,b\n1,x,x\n"), later, mode="upsert", key="id", create_table=True)
    assert db("SELECT * FROM t ORDER BY id") == [(1, "z", "x"), (2, None, None)]


def test_names_from_data_are_quoted_or_refused(db):
    record = {'a"); DROP TABLE x; --': 1, "5% :b (c)?": 2, "select": 3}
    files = [FlowFile(json.dumps(record), {"filename": "a.json", "to": to}) for to in ("Order 1", "a.b", "x;y")]
    out = load(db, *files, table="{{ to }}", create_table=True)
    assert len(out["failure"]) == 2
    query = f"SELECT * FROM {db.engine.dialect.identifier_preparer.quote('Order 1')}"
    assert run(ExecuteSQL(query, connection=db.url), connections="real")["success"][0].records() == [record]


def test_equal_flowfiles_are_no_repeats_and_leave_no_markers(db):
    load(db, *[csv("id\n1")] * 1200, create_table=True)
    assert db("SELECT count(*) FROM t") == [(1200,)]
    assert db("SELECT count(*) FROM flowkit_loads") == [(0,)]


def test_tiny_flowfiles_share_a_transaction(pg):
    load(pg, *[csv("id\n1")] * 50, create_table=True)
    assert pg("SELECT count(DISTINCT xmin::text) FROM t") == [(1,)]


def test_a_new_table_compares_prices_as_numbers_and_keeps_leading_zeros(db):
    load(db, csv("price,zip\n9.50,007\n10.00,123"), create_table=True)
    assert db("SELECT zip FROM t WHERE price < 10") == [("007",)]


def test_sqlite_does_not_round_a_decimal_silently():
    url = "sqlite:///a.db"
    step = PutDatabaseRecord("t", create_table=True, column_types={"n": "NUMERIC"}, connection=url)
    out = run(step, [csv("n\n1.10"), csv("n\n1.2345678901234567891")], connections="real")
    assert ["TEXT column" in each.attributes["error.message"] for each in out["failure"]] == [True]


@pytest.mark.parametrize("writer", ["csv", "jsonl", "json", "parquet"])
def test_nan_and_infinity_do_not_become_null(pg, writer):
    pg("CREATE TABLE s (id INT, d NUMERIC, f FLOAT8)")
    pg("INSERT INTO s VALUES (1, 1.5, 0.5), (2, 'NaN', '-Infinity'), (3, NULL, 'NaN')")
    out = run(ExecuteSQL("SELECT * FROM s", writer=writer, connection=pg.url), connections="real")
    assert load(pg, *out["success"], create_table=True)["success"]
    query = "SELECT d::text, f::text FROM {} ORDER BY id"
    assert pg(query.format("t")) == pg(query.format("s"))


def test_nan_is_a_bad_row_for_sqlite_which_would_store_null():
    step = PutDatabaseRecord("t", connection="sqlite:///a.db", create_table=True, column_types={"f": "REAL"})
    [failed] = run(step, [csv("f\n1.5\nNaN\n")], connections="real")["failure"]
    assert "no NaN" in failed.attributes["error.message"]


def test_each_file_tells_how_many_rows_were_loaded_and_rejected(db, caplog):
    db("CREATE TABLE t (id INT PRIMARY KEY CHECK (id > 0))")
    many = "\n".join(map(str, range(-3, 500)))
    out = load(db, csv(f"id\n{many}"), csv("id\n1\n2"), csv("id\nx"), csv("id\n"), mode="upsert", bad_rows="reject")
    counts = [(each.attributes["sql.rows.loaded"], each.attributes["sql.rows.rejected"]) for each in out["success"]]
    assert counts == [("499", "4"), ("2", "0"), ("0", "1"), ("0", "0")]
    assert [each for each in caplog.records if each.name == "psycopg"] == []


@pytest.mark.parametrize("odd", ["0000-00-00", "1234-56-78", "2023-02-29", "2024-01-01 25:00", "2024-01-01T10:00+99"])
def test_a_new_table_holds_text_that_only_looks_like_a_date(db, odd):
    assert not load(db, csv(f"id,made\n1,{odd}\n"), create_table=True)["failure"]
    assert db("SELECT made FROM t") == [(odd,)]


@pytest.mark.parametrize("fraction", ["1.5", "1.50"])
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_a_new_table_keeps_every_digit_of_a_long_integer_among_fractions(db, fraction):
    assert not load(db, csv(f"id,n\n1,12345678901234567\n2,{fraction}\n"), create_table=True)["failure"]
    assert db("SELECT CAST(n AS TEXT) FROM t ORDER BY id") == [("12345678901234567",), (fraction,)]


@pytest.mark.parametrize("number", ["1e400", "-1e400", "1e-400", "1" + "0" * 400], ids=lambda text: text[:6])
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_a_number_beyond_a_floats_range_becomes_neither_infinity_nor_zero(db, number):
    db("CREATE TABLE t (f FLOAT)")
    lines = FlowFile(f'{{"f": {number}}}', {"filename": "a.jsonl"})
    out = load(db, csv(f"f\n{number}"), lines, csv("f\n1e308\n0e-400\n-Infinity"))
    assert ["TEXT column" in each.attributes["error.message"] for each in out["failure"]] == [True, True]
    assert db("SELECT f FROM t ORDER BY f") == [(float("-inf"),), (0,), (1e308,)]


@pytest.mark.parametrize("column", ["NUMERIC", "JSON", "TEXT"])
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_a_huge_number_arrives_as_written_or_not_at_all(db, column):
    db(f"CREATE TABLE t (n {column})")
    out = load(db, FlowFile('{"n": 1e400}', {"filename": "a.jsonl"}))
    stored = [Decimal(text) for (text,) in db("SELECT CAST(n AS TEXT) FROM t")]
    assert stored == ([] if out["failure"] else [Decimal("1e400")])


@pytest.mark.parametrize("content", ["id\n1\nx\n3\n", '{"id": 1}\n{"id": "x"}\n{"id": 3}\n'])
def test_only_the_rows_that_were_loaded_go_to_loaded(db, content):
    db("CREATE TABLE t (id INT)")
    name = "a.csv" if content.startswith("id") else "a.jsonl"
    out = load(db, FlowFile(content, {"filename": name}), csv("id\n4\n"), csv("id\ny\n"), bad_rows="reject")
    assert sorted([record["id"] for record in each.records()] for each in out["loaded"]) == [[1, 3], [4]]
    assert {each.attributes["filename"] for each in out["loaded"]} == {name, "a.csv"}
    assert len(out["success"]) == 3


def test_update_and_delete_go_by_the_key(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    out = load(db, csv("id,v\n1,x\n9,y\n"), mode="update", bad_rows="reject")
    assert [each["record"]["id"] for each in out["failure"][0].records()] == ["9"]
    assert not load(db, csv("id,v\n2,whatever\n9,y\n"), mode="delete")["failure"]
    assert db("SELECT * FROM t ORDER BY id") == [(1, "x"), (3, "c")]


def test_a_file_that_fails_beside_a_new_table_takes_no_other_with_it(db):
    lines = [FlowFile(json.dumps({"id": id}), {"filename": "a.jsonl"}) for id in (1, 2, "x")]
    out = load(db, *lines, create_table=True)
    assert (len(out["success"]), len(out["failure"]), db("SELECT id FROM t ORDER BY id")) == (2, 1, [(1,), (2,)])


def test_rejected_rows_that_come_back_reach_loaded_as_rows(db):
    db("CREATE TABLE t (id INT)")
    (rejected,) = load(db, csv("id\n1\ntwo"), bad_rows="reject")["failure"]
    out = load(db, rejected.replace(content=rejected.content.replace(b'"two"', b"2")), bad_rows="reject")
    assert [each.records() for each in out["loaded"]] == [[{"id": 2}]]
