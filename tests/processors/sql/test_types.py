"""Types and origins go from a database into records, and from records into a database."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from uuid import UUID

import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel, Field

from flowkit import FlowFile
from flowkit.processors import (
    ConvertRecord,
    ExecuteSQL,
    LookupRecord,
    MergeRecord,
    PutDatabaseRecord,
    QueryDatabaseTable,
    SplitRecord,
)
from flowkit.processors.sql import LookupTable
from flowkit.records import CSV
from flowkit.testing import run
from tests.processors.sql.test_put_record import csv, load

COMMON = {
    "INT": ("7", "int64"),
    "DECIMAL(12, 2)": ("1.5", "decimal128(12, 2)"),
    "DOUBLE PRECISION": ("2", "double"),
    "DATE": ("'2024-02-29'", "date32[day]"),
    "VARCHAR(9)": ("'12'", "string"),
}
TYPES = {
    "sqlite": {"TIMESTAMP": ("'2024-01-01 10:00'", "string"), "NUMERIC": ("3", "decimal128(38, 18)")},
    "postgresql": {
        "NUMERIC": ("3", "decimal128(38, 18)"),
        "BOOLEAN": ("true", "bool"),
        "BYTEA": ("'a'", "binary"),
        "TIME": ("'10:00'", "time64[us]"),
        "TIMESTAMP": ("'2024-01-01'", "timestamp[us]"),
        "TIMESTAMPTZ": ("'2024-01-01 10:00+02'", "timestamp[us, tz=UTC]"),
        "JSONB": ("'[5]'", "extension<arrow.json>"),
        "INET": ("'::1'", "string"),
        "UUID": ("gen_random_uuid()", "string"),
        "INT[]": ("'{}'", "list<element: int64>"),
        "NUMERIC(5, 1)[]": ("'{1, NULL}'", "list<element: decimal128(5, 1)>"),
        "DATE[]": ("'{2024-01-01}'", "list<element: date32[day]>"),
    },
    "mysql": {
        "BLOB": ("'a'", "binary"),
        "TEXT": ("'a'", "string"),
        "DECIMAL(5)": ("1", "decimal128(5, 0)"),
        "TIME": ("'10:00'", "time64[us]"),
        "DATETIME": ("'2024-01-01'", "timestamp[us]"),
        "TIMESTAMP NULL": ("'2024-01-01'", "timestamp[us, tz=UTC]"),
    },
}


def real(step, *flowfiles):
    return run(step, *[flowfiles] * bool(flowfiles), connections="real")


def query(db, sql, **properties):
    return real(ExecuteSQL(sql, connection=db.url, **properties))["success"]


def parquet_types(flowfile):
    return [str(field.type) for field in pq.read_schema(io.BytesIO(flowfile.content))]


def typed_table(db):
    """Its first and last rows are NULL. Gives its columns' types in Parquet."""
    types = COMMON | TYPES[db.engine.name]
    db(
        f"CREATE TABLE a (id INT PRIMARY KEY, {', '.join(f'c{at} {sql}' for at, sql in enumerate(types))})",
        "INSERT INTO a (id) VALUES (1), (3)",
        f"INSERT INTO a VALUES (2, {', '.join(value for value, _ in types.values())})",
    )
    return ["int64", *(type for _, type in types.values())]


def check_schemas(db, writer):
    expected = typed_table(db)
    options = {"writer": writer, "max_rows": 1}
    files = [
        *query(db, "SELECT * FROM a WHERE id > :least ORDER BY id;", parameters={"least": 0}, **options),
        *query(db, "SELECT * FROM a WHERE id < 0", **options),
        *real(QueryDatabaseTable("a", connection=db.url, **options))["success"],
    ]
    if writer != "parquet":
        files = real(ConvertRecord(writer="parquet"), *files)["success"]
    assert list(map(parquet_types, files)) == [expected] * 7


@pytest.mark.parametrize("writer", ["parquet", "csv", "jsonl"])
def test_every_file_of_a_query_has_the_declared_types(db, writer):
    check_schemas(db, writer)


def test_both_of_mysqls_drivers_tell_the_types(my):
    check_schemas(my, "parquet")


@pytest.mark.parametrize("rows", [1, 300])
def test_a_lookup_gives_the_declared_types(db, rows):
    expected = typed_table(db)
    step = LookupRecord(LookupTable("a", connection=db.url), "id", writer="parquet")
    out = real(step, csv("id\n" + "1\n" * rows), csv("id\n" + "2\n" * rows))
    assert list(map(parquet_types, out["matched"])) == [expected] * 2


def test_a_value_that_does_not_fit_its_declared_type_is_kept(pg):
    days = "SELECT CASE WHEN i = 30 THEN 'infinity' ELSE date '2024-01-01' END AS d FROM generate_series(1, 40) i"
    (result,) = query(pg, days, writer="parquet")
    assert parquet_types(result) == ["string"]
    assert {record["d"] for record in result.records()} == {"2024-01-01", "infinity"}


@pytest.mark.parametrize("writer", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_sqlite_may_hold_anything_in_any_column(db, writer):
    db(
        "CREATE TABLE a (n INT, p DECIMAL(4, 2), d DATE)",
        "INSERT INTO a VALUES (1, 1.5, 'soon'), ('n/a', 1234.567, '')",
    )
    (result,) = query(db, "SELECT *, count(*) OVER () AS c FROM a", writer=writer)
    assert [list(record.values()) for record in result.records()] == [
        [1, Decimal("1.5"), "soon", 2],
        ["n/a", Decimal("1234.567"), "", 2],
    ]


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("writer", ["parquet", "csv", "jsonl"])
def test_bare_json_values_are_copied_as_they_are(pg, writer, create):
    documents = ['"123"', "123", '""', '"a"', '"true"', "true", r'"{\"a\": 1}"', '"null"', "1.10"]
    pg(
        "CREATE TABLE a (id SERIAL, j JSONB)",
        *["CREATE TABLE t (LIKE a)"] * (not create),
        *(f"INSERT INTO a (j) VALUES ('{each}')" for each in documents),
    )
    assert not load(pg, *query(pg, "SELECT * FROM a", writer=writer, max_rows=1), create_table=create)["failure"]
    assert pg("SELECT j::text FROM t ORDER BY id") == [(each,) for each in documents]


@pytest.mark.parametrize("writer", ["parquet", "csv"])
def test_a_moment_from_before_time_zones_keeps_its_seconds(pg, writer):
    pg.url += "%20-cTimeZone%3DEurope/Berlin"
    (result,) = query(pg, "SELECT timestamptz '1850-01-01 10:00Z' AS t", writer=writer)
    assert result.records() == [{"t": datetime(1850, 1, 1, 10, tzinfo=UTC)}]


class Order(BaseModel):
    zip: str
    price: Decimal = Field(max_digits=9, decimal_places=3)
    weight: float
    closed: date | None
    token: UUID | None
    tags: list[str] | None


@pytest.mark.parametrize(
    ("writer", "rows"), [*product([None, "parquet", "csv"], ["", "90210,2,3,,,\n"]), ("jsonl", "90210,2,3,,,\n")]
)
def test_a_new_table_has_the_declared_or_carried_types(pg, writer, rows):
    orders, reader = csv("zip,price,weight,closed,token,tags\n" + rows), CSV(schema=Order)
    if writer:
        (orders,), reader = real(ConvertRecord(reader=reader, writer=writer), orders)["success"], None
    assert not load(pg, orders, reader=reader, create_table=True)["failure"]
    columns = pg(
        "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"
    )
    assert [type for (type,) in columns] == ["text", "numeric(9,3)", "double precision", "date", "uuid", "json"]


def test_a_copy_made_from_a_row_of_nulls_takes_the_later_rows(db):
    expected = typed_table(db)[: 1 + len(COMMON)]
    parts = query(db, "SELECT id, c0, c1, c2, c3, c4 FROM a ORDER BY id", writer="csv", max_rows=1)
    assert [load(db, part, create_table=True)["failure"] for part in parts] == [[]] * 3
    assert parquet_types(query(db, "SELECT * FROM t", writer="parquet")[0]) == expected


def test_rejected_and_loaded_rows_keep_their_origins_and_types(db):
    db(
        "CREATE TABLE t (id INT CHECK (id != 3), price TEXT, day DATE)",
        "CREATE TABLE later (id INT CHECK (id != 4), price TEXT, day DATE)",
        "CREATE TABLE days (id INT, day DATE)",
        "INSERT INTO days VALUES (2, NULL), (3, NULL), (4, '2024-01-01')",
    )
    files = [csv('id,price\n1,"a\nb"\n\n2,2.50\n3,1\n'), csv("id,price\n4,007\n", filename="b.csv")]
    pieces = real(SplitRecord(1), *files)["splits"]
    merged = run(MergeRecord(max_age=1), pieces, advance=5)["merged"]
    matched = real(LookupRecord(LookupTable("days", connection=db.url), "id"), *merged)["matched"]
    out = load(db, *matched, bad_rows="reject")
    again = load(db, *out["loaded"], table="later", bad_rows="reject")
    places = [
        (it["source"], it["position"], it["line"]) for each in (out, again) for it in each["failure"][0].records()
    ]
    assert places == [("a.csv", 3, 6), ("b.csv", 1, 2)]
    assert out["loaded"][0].records() == [
        {"id": 2, "price": 2.5, "day": None},
        {"id": 4, "price": "007", "day": date(2024, 1, 1)},
    ]
    assert db("SELECT price FROM later") == [("2.50",)]
    assert load(db, *matched)["failure"][0].attributes["error.message"].startswith("Record 3 (a.csv, line 6)")


@pytest.mark.parametrize("column", ["INT", "NUMERIC(12, 2)", "DOUBLE PRECISION"])
def test_a_number_column_refuses_a_code_unless_a_schema_calls_it_a_number(db, column):
    class Month(BaseModel):
        v: int

    db(f"CREATE TABLE t (v {column})")
    codes = [csv(f"v\n{code}") for code in ("02134", "+4455", "-01", "00", " 07")]
    out = load(db, *codes, FlowFile('{"v": "02134"}', {"filename": "a.jsonl"}), csv("v\n0\n10"))
    assert ["leading zero" in each.attributes["error.message"] for each in out["failure"]] == [True] * 6
    assert not load(db, csv("v\n03"), reader=CSV(schema=Month))["failure"]
    assert db("SELECT v FROM t ORDER BY v") == [(0,), (3,), (10,)]


def test_a_partition_may_be_named_with_a_leading_zero(db):
    db("CREATE TABLE t (month INT, v INT)")
    load(db, csv("v\n1", month="03"), mode="replace", partition={"month": "{{ month }}"})
    assert db("SELECT * FROM t") == [(3, 1)]


def test_times_are_loaded_in_any_spelling_that_has_one_meaning(db):
    good = [
        *(f"2024-03-01 10:00:00.25{zone}" for zone in (" UTC", " GMT", " Z", "0 +0000 UTC", "0000 +00:00")),
        "2024-03-01 11:00:00.250 Europe/Berlin",
        "2024/03/01 02:00:00.25 -0800",
        "01-MAR-2024 10:00:00.25 AM UTC",
    ]
    bad = ["2024-03-01 10:00 CST", "03/01/2024 10:00", "2024-10-27 02:30 Europe/Berlin", "2024-03-01 10:00 No/Where"]
    db(f"CREATE TABLE t (v {'DATETIME(6)' if db.engine.name == 'mysql' else 'TIMESTAMP'})")
    out = load(db, csv("\n".join(["v", *good, *bad])), bad_rows="reject")
    assert [each["record"]["v"] for each in out["failure"][0].records()] == bad
    shown = "strftime('%Y-%m-%d %H:%M:%f', v) || '000'" if db.engine.name == "sqlite" else "v"
    assert [str(value) for (value,) in db(f"SELECT {shown} FROM t")] == ["2024-03-01 10:00:00.250000"] * len(good)


def test_the_readers_date_format_settles_a_date_for_its_column(db):
    db("CREATE TABLE t (d DATE, s TEXT)")
    load(db, csv("d,s\n01/02/2024,01/02/2024"), reader=CSV(date_format="%d/%m/%Y"))
    assert [tuple(map(str, row)) for row in db("SELECT * FROM t")] == [("2024-02-01", "01/02/2024")]


@pytest.mark.parametrize(
    ("column", "stored", "same", "others"),
    [
        ("CHAR(6)", "AB1", ["AB1", "AB1 ", "AB1   "], [" AB1", "ab1"]),
        ("NUMERIC(9, 2)", "1.5", ["1.5", "1.50", "1.500"], ["01.5", "1.501"]),
        ("INT", "1000", ["1000", "1000.0"], ["01000", "1E3", "+1000"]),
        ("TIMESTAMP", "2024-01-01 10:00", ["2024-01-01 10:00:00", "2024-01-01T10:00"], ["2024-01-01"]),
        ("UUID", "a" * 32, [str(UUID("a" * 32)), str(UUID("a" * 32)).upper()], ["a"]),
    ],
)
def test_a_key_matches_however_its_column_spells_it(pg, column, stored, same, others):
    pg(f"CREATE TABLE a (id {column}, v INT)", f"INSERT INTO a VALUES ('{stored}', 1)")
    out = real(LookupRecord(LookupTable("a", connection=pg.url), "id"), csv("\n".join(["id", *same, *others])))
    assert out["matched"][0].text.splitlines()[1:] == [f"{key},1" for key in same]


def test_a_lookup_on_mysql_gives_a_whole_float_and_matches_a_padded_key(my):
    my("CREATE TABLE a (id CHAR(6), v FLOAT)", "INSERT INTO a VALUES ('AB1', 1234567)")
    out = real(LookupRecord(LookupTable("a", connection=my.url), "id"), csv("id\nAB1   \nab1"))
    assert out["matched"][0].records() == [{"id": "AB1   ", "v": 1234567}]


def test_the_step_takes_no_type_from_content_that_was_changed(db):
    db("CREATE TABLE a (v DATE)")
    (result,) = query(db, "SELECT * FROM a", writer="csv")
    assert not real(PutDatabaseRecord("t", create_table=True, connection=db.url), result.replace(content="v\nx"))[
        "failure"
    ]
    assert db("SELECT * FROM t") == [("x",)]
