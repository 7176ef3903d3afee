"""What values are in SQL, and what becomes of their spelling, types and origins."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from pydantic import AwareDatetime, BaseModel, Field

from flowkit import FlowFile
from flowkit.processors import MergeRecord, QueryRecord, ValidateRecord
from flowkit.records import CSV, JSONLines, Parquet, read, spool
from flowkit.records.sql import table as sql_table
from flowkit.testing import run

ALL = "SELECT * FROM flowfile"
ORDERS = 'id,price,zip,note\n1,2.50,01234,""\n2,10,90210,\n3,2.5,10001,"two\nlines"\n4,3.125,90210,x\n'


@pytest.fixture(params=["inline", "streamed"], autouse=True)
def each_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(sql_table, "LARGEST_INLINE", -1)
        monkeypatch.setattr("flowkit.records.sql.fields.MANY", 1)
        monkeypatch.setattr("flowkit.records.sql.uses.MANY", 1)


def query(sql, content=ORDERS, name="in.csv", **properties):
    flowfile = content if isinstance(content, FlowFile) else FlowFile(content, {"filename": name, "p": "2.5"})
    return run(QueryRecord({"q": sql}, retries=0, **properties), [flowfile])


def result(*arguments, **properties):
    out = query(*arguments, **properties)
    assert [each.attributes["error.message"] for each in out["failure"]] == []
    return out["q"][0]


def rows(*arguments, **properties):
    return result(*arguments, **properties).text.split("\n")[1:-1]


def places(flowfile):
    return [tuple(chunk.origins[index]) for chunk in read(flowfile) for index in range(len(chunk))]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT id FROM flowfile WHERE price > 3", "2 4"),
        ("SELECT id FROM flowfile WHERE price = 2.5", "1 3"),
        ("SELECT id FROM flowfile WHERE price = $p", "1 3"),
        ("SELECT sum(price) FROM flowfile", "18.125"),
        ("SELECT price * $p, id * $p, greatest(id, $p) FROM flowfile WHERE id = 1", "6.250,2.5,2.5"),
        ("SELECT price || '$' FROM flowfile WHERE id < 4", "2.50$ 10$ 2.5$"),
        ("SELECT price::VARCHAR FROM flowfile WHERE price > 3 ORDER BY price", "3.125 10.000"),
        ("SELECT count(DISTINCT price) FROM flowfile", "3"),
        ("SELECT id * price FROM flowfile WHERE id = 3", "7.500"),
        ("SELECT max(price) AS price FROM flowfile", "10.000"),
        ("SELECT median(price) FROM flowfile", "2.8125"),
        ("SELECT if(id = 1, price * id, price * id * 0.95) FROM flowfile WHERE id = 4", "11.875"),
        ("SELECT if(id = 1, price * id, price * id * 0.95) FROM flowfile WHERE id = 3", "7.125"),
        ("SELECT if(count(*) > 9, sum(price), sum(price * 0.5)) FROM flowfile", "9.0625"),
        ("SELECT if(id = 1, 0.00001, price) FROM flowfile WHERE id = 1", "0.00001"),
        ("SELECT id FROM flowfile WHERE zip = '01234' OR zip LIKE '1%'", "1 3"),
        ("SELECT zip, count(*) FROM flowfile GROUP BY zip ORDER BY zip", "01234,1 10001,1 90210,2"),
        ("SELECT id FROM flowfile WHERE id = '01' OR id = 'A5'", ""),
        ("SELECT lpad(id, 3, '0') FROM flowfile WHERE price > 9", "002"),
        ("SELECT note IS NULL, note = '' FROM flowfile WHERE id < 3", "false,true true,"),
    ],
)
def test_a_number_is_exact_however_it_is_spelled_and_a_code_is_text(sql, expected):
    assert rows(sql) == expected.split()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("x\n0.1\n0.2\n", "a.csv"),
        ('{"x":0.1}\n{"x":0.2}\n', "a.jsonl"),
        ('{"x":0.1}\n{"x":0}\n{}\n{"x":0.2}', "a.jsonl"),
    ],
)
def test_sums_are_exact_also_at_the_next_step(content, name):
    for source in FlowFile(content, {"filename": name}), result(ALL, content, name):
        assert rows("SELECT sum(x) FROM flowfile", source, writer="csv") == ["0.3"]


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        ("1e-07 1.5", "1.5000001"),
        ("-0.123456789012345678901 1", "0.876543210987654321099"),
        ("0.12345678901234566 0", "0.12345678901234566"),
        ("999999999999999999 0.5", "999999999999999999.5"),
        ("999999999999999999 " * 10, "9999999999999999990"),
    ],
)
def test_long_and_tiny_numbers_add_up(cells, total):
    assert rows("SELECT sum(x) FROM flowfile", "\n".join(["x", *cells.split()])) == [total]


PASSING = [
    "SELECT price FROM flowfile WHERE price < 3 OR id = 2",
    "SELECT price AS p FROM flowfile ORDER BY id LIMIT 3",
    "SELECT f.* EXCLUDE (id, zip, note) FROM flowfile f WHERE id < 4",
    "SELECT p FROM (SELECT * RENAME (price AS p) FROM flowfile) WHERE p <> 3.125",
    "FROM flowfile SELECT price QUALIFY row_number() OVER (ORDER BY id) < 4 ORDER BY id",
    "WITH w(a, b) AS (FROM flowfile) SELECT b FROM w WHERE a < (SELECT max(a) FROM w) ORDER BY a",
    "WITH flowfile AS (FROM flowfile WHERE id < 4) SELECT price FROM flowfile",
    "SELECT price FROM flowfile WHERE id = 1 UNION ALL SELECT price FROM flowfile WHERE id IN (2, 3)",
    "SELECT price FROM (SELECT max(id) AS top FROM flowfile) m JOIN flowfile ON id < top ORDER BY id",
    "SELECT a.price FROM flowfile a JOIN flowfile b ON b.id = a.id + 1 ORDER BY a.id",
    "SELECT price FROM flowfile LEFT JOIN (VALUES (4, 'x')) v(id, tag) USING (id) WHERE tag IS NULL ORDER BY id",
    "SELECT DISTINCT ON (id) price FROM flowfile WHERE id < 4 ORDER BY id",
]


@pytest.mark.parametrize("sql", PASSING)
def test_what_a_query_passes_on_keeps_its_spelling_and_its_origin(sql):
    found = result(sql)
    assert found.text.split()[1:] == ["2.50", "10", "2.5"]
    assert places(found) == [("in.csv", 1, 2), ("in.csv", 2, 3), ("in.csv", 3, 4)]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT DISTINCT price FROM flowfile ORDER BY price", "2.50 3.125 10"),
        ("SELECT price, count(*) FROM flowfile GROUP BY ALL ORDER BY ALL", "2.50,2 3.125,1 10,1"),
        ("SELECT price, count(*) FROM flowfile GROUP BY ROLLUP (price) ORDER BY 1", "2.50,2 3.125,1 10,1 ,4"),
    ],
)
def test_a_group_is_spelled_as_its_first_row_and_has_no_origin(sql, expected):
    found = result(sql)
    assert found.text.split()[1:] == expected.split()
    assert "record.origin" not in found.attributes


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * REPLACE (b AS a, a AS b) FROM flowfile", "a,b 2,1"),
        ("SELECT b AS a, a AS b FROM flowfile", "a,b 2,1"),
        ("SELECT a + 5 AS a, * FROM flowfile", "a,a_1,b 6,1,2"),
        ("SELECT *, b AS a FROM flowfile", "a,b,a_1 1,2,2"),
        ("SELECT a, a, b AS a_1 FROM flowfile", "a,a_1,a_1_1 1,1,2"),
        ("SELECT * FROM (SELECT 7 AS a), flowfile", "a,a_1,b 7,1,2"),
        ("SELECT s.a FROM (SELECT {'a': b} AS s, a FROM flowfile)", "a 2"),
        ("SELECT unnest({'a': b}), a FROM flowfile", "a,a_1 2,1"),
        ("SELECT a FROM flowfile UNION ALL SELECT b FROM flowfile", "a 1 2"),
        ("SELECT a FROM flowfile UNION ALL SELECT sum(b) FROM flowfile", "a 1 2"),
        ("SELECT a FROM flowfile RIGHT JOIN (SELECT 5 AS a) USING (a)", "a 5"),
        ("SELECT len(json_keys(to_json(flowfile))) AS n FROM flowfile", "n 2"),
        ("SELECT COLUMNS(*) + 1 FROM flowfile", "a,b 2,3"),
        ("SELECT * FROM flowfile NATURAL JOIN flowfile other", "a,b 1,2"),
        ("SELECT * FROM (UNPIVOT flowfile ON a, b)", "name,value a,1 b,2"),
    ],
)
def test_a_column_is_never_taken_for_another_of_its_name(sql, expected):
    assert result(sql, "a,b\n1,2\n").text.split() == expected.split()


ODD = "id,price\n1,9\n2,n/a\n3,10.50\n4,n/a\n5,n/a\n6,n/a\n7,10.5\n"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT sum(price), count(*) FROM flowfile", "30.00,3"),
        ("SELECT max(price) AS price FROM flowfile", "10.50"),
        ("SELECT max(CASE WHEN id > 0 THEN price END) AS top FROM flowfile", "10.50"),
        ("SELECT min(p) AS p FROM (SELECT price AS p FROM flowfile)", "9.00"),
        ("SELECT min(b) FROM flowfile f(a, b)", "9.00"),
        ("SELECT id FROM flowfile WHERE price = $p", ""),
        ("SELECT id FROM flowfile UNION ALL SELECT price FROM flowfile ORDER BY id DESC LIMIT 1", "10.50"),
    ],
)
def test_odd_cells_are_rejected_by_a_query_that_needs_numbers(sql, expected):
    out = query(sql, ODD)
    assert out["q"][0].text.split()[1:] == expected.split()
    assert [each["line"] for each in out["failure"][0].records()] == [3, 5, 6, 7]


def test_odd_cells_pass_through_a_query_that_does_not():
    assert result(ALL, ODD).text == ODD
    assert [each["price"] for each in result(f"{ALL} LIMIT 2", ODD, writer="jsonl").records()] == [9, "n/a"]
    assert rows("SELECT price, count(*) AS n FROM flowfile GROUP BY 1 ORDER BY n", ODD) == ["9,1", "10.50,2", "n/a,4"]
    assert rows("SELECT count(*) FROM flowfile WHERE price = 'n/a'", ODD) == ["4"]
    assert rows("SELECT sum(TRY_CAST(price AS DECIMAL(9, 2))), count(*) FROM flowfile", ODD) == ["30.00,7"]
    assert rows("SELECT sum(price), count(*) FROM flowfile", ODD, reader=CSV(null="n/a")) == ["30.00,7"]
    sql = "SELECT max(price) AS price FROM (SELECT TRY_CAST(price AS DOUBLE) AS price FROM flowfile)"
    assert rows(sql, ODD) == ["10.5"]


def test_a_row_is_rejected_once_and_only_the_queries_that_need_its_number_miss_it():
    step = QueryRecord({"all": ALL, "high": f"{ALL} WHERE price > 9", "low": f"{ALL} WHERE price <= 9"})
    out = run(step, [FlowFile(ODD, {"filename": "in.csv"})])
    assert [len(out[name][0].records()) for name in ("all", "high", "low", "failure")] == [7, 2, 1, 4]


def test_text_in_json_stays_text_whichever_chunk_has_it():
    text = '{"x":"12"}\n' * 8000 + '{"x":12}\n' * 8000 + '{"x":1e3}\n'
    assert result(ALL, text, "a.jsonl").text == text
    out = query("SELECT sum(x) AS x FROM flowfile", text, "a.jsonl")
    assert (out["q"][0].records(), out["failure"][0].attributes["record.count"]) == ([{"x": 97_000}], "8000")


@pytest.mark.parametrize("part", ["o.p", "o['p']", "(o->'p')", "flowfile.o.p", "l[0]"])
def test_a_number_within_json_is_not_rounded_to_compare_it(part):
    text = "".join(f'{{"id":{id},"o":{{"p":{p}}},"l":[{p}]}}\n' for id, p in enumerate(["1.6", "2", "2.44", "30"]))
    for condition, ids in ("= 2", "1"), ("> 2.4", "2 3"), ("IN (2, 30)", "1 3"), ("BETWEEN -1 AND 2", "0 1"):
        assert rows(f"SELECT id FROM flowfile WHERE {part} {condition}", text, "a.jsonl", writer="csv") == ids.split()


def test_columns_keep_their_types_beside_a_struct_that_is_taken_apart():
    found = result("SELECT *, unnest({'x': 1, 'y': 2}) AS s FROM flowfile", '{"a":1,"b":[1.50],"c":"1"}', "a.jsonl")
    assert found.text == '{"a":1,"b":[1.50],"c":"1","x":1,"y":2}\n'


class Line(BaseModel):
    sku: str
    price: Decimal = Field(max_digits=24, decimal_places=2)


class Order(BaseModel):
    code: str
    price: Decimal = Field(max_digits=8, decimal_places=2)
    weight: float
    day: date
    at: AwareDatetime
    clock: time
    span: timedelta
    lines: list[Line]
    never: date | None


ORDER = {
    "code": "12",
    "price": Decimal("2.50"),
    "weight": 0.5,
    "day": date(2024, 1, 2),
    "at": datetime(2024, 1, 2, 3, tzinfo=UTC),
    "clock": time(3, 4),
    "span": -timedelta(days=1, seconds=1.5),
    "lines": [{"sku": "007", "price": Decimal("1234567890123456789.01")}],
    "never": None,
}


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def typed(request):
    given = FlowFile(JSONLines().encode([ORDER]), {"filename": "a.jsonl"})
    return run(ValidateRecord(Order, writer=request.param), [given])["valid"][0]


@pytest.mark.parametrize("sql", [ALL, "SELECT DISTINCT * FROM flowfile", f"{ALL} WHERE false"])
def test_carried_types_go_in_and_come_out(typed, sql):
    found = read(result(sql, typed, writer="parquet"))
    assert list(found.records()) == [ORDER] * ("false" not in sql)
    assert found.types == read(FlowFile(), CSV(schema=Order)).declared


def test_computed_columns_carry_their_types(typed):
    sql = """SELECT max(price) AS top, sum(price) AS total, max(day + 1) AS next, max(never) AS never, count(*) AS n,
        max(lines[1].price) AS line, max("at" + span) AS earlier, list(day) AS days, max(code) AS code,
        max(span) AS span, max(clock) AS clock, sum(weight) AS weight FROM flowfile"""
    found = read(result(sql, typed, writer="csv"))
    assert list(found.records()) == [
        {"top": ORDER["price"], "total": ORDER["price"], "next": date(2024, 1, 3), "n": 1, "days": [ORDER["day"]]}
        | {"line": ORDER["lines"][0]["price"], "earlier": ORDER["at"] + ORDER["span"]}
        | {name: ORDER[name] for name in ("never", "code", "span", "clock", "weight")}
    ]
    assert [found.types[name] for name in ("top", "total", "never")] == ["decimal(8,2)", "decimal(38,2)", "date"]


def test_a_total_has_one_type_whatever_scale_each_file_has():
    def type_of(sql, price):
        found = read(result(sql, f"price\n{price}\n", writer="parquet"))
        return type(next(found.records())["t"]), found.types["t"]

    total, cast = "SELECT sum(price) AS t FROM flowfile", "SELECT sum(price::DECIMAL(9, 3)) AS t FROM flowfile"
    assert type_of(total, "1.5") == type_of(total, "1.25") == (float, "any")
    assert type_of(cast, "1.5") == type_of(cast, "1.25") == (Decimal, "decimal(38,3)")


def test_nanoseconds_survive():
    sql = "SELECT '2024-01-02 03:04:05.123456789'::TIMESTAMP_NS AS t FROM flowfile LIMIT 1"
    for writer in "csv", Parquet():
        first = result(sql, writer=writer)
        assert rows("SELECT max(t) FROM flowfile", first, writer="csv") == ["2024-01-02T03:04:05.123456789"]


def test_a_later_reject_names_the_original_file_and_line():
    class Cheap(BaseModel):
        price: float = Field(lt=3)

    files = [FlowFile(ORDERS, {"filename": name}) for name in ("a.csv", "b.csv")]
    [merged] = run(MergeRecord(), files)["merged"]
    dearest = result(f"{ALL} WHERE id = 4 OR (id = 1 AND price > 0) ORDER BY price DESC", merged, writer="parquet")
    rejected = run(ValidateRecord(Cheap), [dearest])["invalid"][0].records()
    assert sorted((each["source"], each["position"], each["line"]) for each in rejected) == [
        ("a.csv", 4, 6),
        ("b.csv", 4, 6),
    ]


def test_records_that_do_not_fit_in_memory_can_be_joined_with_themselves(monkeypatch):
    monkeypatch.setattr(spool.Spool.__init__, "__defaults__", (1,))
    monkeypatch.setattr("flowkit.records.delimited.parsing.BLOCK", 20_000)
    text = "n,price\n" + "".join(f"{number},1.10\n" for number in range(20_000)) + "20000,n/a\n20001,2\n"
    out = query("SELECT a.* FROM flowfile a JOIN flowfile b USING (n) WHERE b.price > 0 ORDER BY n DESC LIMIT 2", text)
    assert out["q"][0].text == "n,price\n20001,2\n19999,1.10\n"
    assert places(out["q"][0]) == [("in.csv", 20_002, 20_003), ("in.csv", 20_000, 20_001)]
    assert [each["line"] for each in out["failure"][0].records()] == [20_002]


@pytest.mark.parametrize("each_way", ["inline"])
def test_a_small_file_loads_no_arrow(each_way):
    program = f"""
import sys
from flowkit import FlowFile
from flowkit.processors import QueryRecord
from flowkit.testing import run
out = run(QueryRecord({{"q": "{ALL} WHERE price > 3"}}), [FlowFile({ORDERS!r}, {{"filename": "a.csv"}})])
print(len(out["q"][0].records()), "pyarrow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 False\n"
