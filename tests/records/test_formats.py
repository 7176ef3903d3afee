import datetime as dt
import io
from decimal import Decimal

import pendulum
import pytest
from pydantic import BaseModel

from flowkit import FlowFile, Reject
from flowkit.records import CSV, Excel, JSONLines, Parquet, as_format, format_of, read, spell


@pytest.fixture(params=["csv", "tsv", "json", "jsonl", "parquet"])
def format(request):
    if request.param == "parquet":
        pytest.importorskip("pyarrow")
    return as_format(request.param)


def records(content, reader="csv"):
    return FlowFile(content).records(reader)


def through(format, given):
    return records(format.encode(given), format)


def test_cells_survive_every_format(format):
    text = (
        "zip,price,code,id,mixed,real,gaps,formula\n"
        "007,1.10,NA,12345678901234567890,2,2.0,,'=1+1\n"
        "12,2.50,no,1,2.5,0.25,3,+44 20\n"
        "13,,,2,,1.5,4,-\n"
    )
    assert CSV().encode(through(format, records(text))).decode() == text


@pytest.mark.parametrize("name", ["json", "jsonl", "parquet"])
def test_json_values_keep_their_spelling(name):
    if name == "parquet":
        pytest.importorskip("pyarrow")
    text = (
        b'{"a":1.10,"b":12345678901234567890,"c":1E3,"d":{"e":[0.10]},"f":"1","g":1.10}\n'
        b'{"a":2.50,"b":1,"c":0.1234567890123456789,"d":null,"f":1,"g":2.50}\n'
    )
    assert JSONLines().encode(through(as_format(name), records(text, "jsonl"))) == text


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
def test_any_number_of_records_is_ordinary(format, count):
    given = [{"id": number, "text": f'a"],\r\n{number}'} for number in range(count)]
    assert through(format, given) == given


@pytest.mark.parametrize("name", ["csv", "json", "jsonl", "parquet", "xlsx"])
def test_zero_bytes_hold_no_records(name):
    assert records(b"", name) == []


def test_a_field_that_appears_late_is_kept(format):
    stream = io.BytesIO()
    with format.writer(stream) as writer:
        writer.write([{"a": 1}])
        writer.write([{"b": 2}])
    found = records(stream.getvalue(), format)
    assert [(each.get("a"), each.get("b")) for each in found] == [(1, None), (None, 2)]


def test_values_have_a_stated_spelling():
    record = {"a": [1], "b": float("nan"), "c": dt.date(2024, 3, 1), "d": Decimal("1.10"), "e": b"hi", "f": True}
    assert JSONLines().encode([record]) == b'{"a":[1],"b":"NaN","c":"2024-03-01","d":1.10,"e":"aGk=","f":true}\n'
    assert CSV(header=False).encode([record]) == b"[1],nan,2024-03-01,1.10,aGk=,true\n"


def test_a_huge_field_is_read(format):
    given = [{"a": "x\n" * 200_000, "b": 1}]
    assert through(format, given) == given


@pytest.mark.parametrize(
    ("content", "reader", "message"),
    [
        (b'a,b\n"x\ny",1\n"open,2\n3,4\n', "csv", "line 4 has a quote that is not closed"),
        (b'"a,b\n1,2\n', "csv", "line 1 has a quote"),
        (b"a,b\n1,2\ncaf\xe9,3\n", "csv", r"Line 3 is not utf-8.*CSV\(encoding="),
        ("a,b\n1,2\n".encode("utf-16-le"), "csv", "Line 1 is not utf-8"),
        (b'{}\n{"a":"\xe9"}\n', "jsonl", "Line 2 is not utf-8"),
        (b"a,b;c\n1,2;3\n", "csv", "delimiter="),
        (b"Full name\nLee, Ann\nWu, Bo\n", "csv", "skip_lines=1"),
        (b"Exported,today\na,b,c\n1,2,3\n", "csv", "skip_lines=1"),
        (b'[{"a":1},\n{"a":}]', "json", "Line 2 is not valid JSON"),
        (b'[{"a":1}', "json", "Line 1 is not valid JSON"),
    ],
)
def test_a_bad_or_doubtful_file_fails_with_the_line_and_the_fix(content, reader, message):
    with pytest.raises(Reject, match=message):
        records(content, reader)


@pytest.mark.parametrize(
    ("text", "reader", "start"),
    [
        ('a,b\n"x\ny",1\n\n1,2,3\nz,2\n', "csv", "Line 5 has 3 cells"),
        ('{"a":1}\n\n{"a":\n{"a":2}\n', "jsonl", "Line 3 is not valid JSON"),
        ('{"a":1}\n[7]\n{"a":2}\n', "jsonl", "Line 2 is not a JSON object"),
        ('[{"a":1}, 7, {"a":2}]', "json", "Item 2 is not a JSON object"),
    ],
)
def test_a_bad_row_is_rejected_and_the_others_are_read(text, reader, start):
    (chunk,) = read(FlowFile(text), reader)
    (rejected,) = chunk.rejected
    assert (list(chunk.positions), rejected.position) == ([1, 3], 2)
    assert rejected.reason.startswith(start)


def test_the_format_follows_the_type_and_then_the_name():
    def name(**attributes):
        return format_of(FlowFile(b"", {key.replace("_", "."): value for key, value in attributes.items()})).name

    assert name(filename="A.CSV", mime_type="text/plain") == "csv"
    assert name(filename="a.csv", mime_type="application/json; charset=utf-8") == "json"
    assert name(filename="a.ndjson", mime_type="application/json") == "jsonl"
    with pytest.raises(Reject, match="reader="):
        name(filename="a.txt")


class Item(BaseModel):
    zip: str
    qty: int | None
    price: Decimal


def test_parquet_has_the_types_of_a_schema_or_of_its_source():
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    empty = parquet.read_schema(io.BytesIO(Parquet(schema=Item).encode([])))
    assert list(map(str, empty.types)) == ["string", "int64", "decimal128(38, 18)"]

    table = arrow.table({"a": arrow.array([1], "int8"), "b": [[{"c": 1.5}]], "d": [dt.datetime(2024, 3, 1, 12)]})
    parquet.write_table(table, stream := io.BytesIO())
    source = read(FlowFile(stream.getvalue()), "parquet")
    assert parquet.read_table(io.BytesIO(Parquet().encode(list(source.records()), source))).equals(table)


def test_a_sheet_is_read_below_its_title():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Stock"], [], ["zip", "qty", "day"], ["007", 2, dt.date(2024, 3, 1)], [], ["NA", None, None]):
        book.active.append(row)
    book.create_sheet("Notes").append(["hello"])
    book.save(stream := io.BytesIO())
    with pytest.raises(Reject, match="sheet="):
        records(stream.getvalue(), "xlsx")
    assert records(stream.getvalue(), Excel(sheet="Sheet")) == [
        {"zip": "007", "qty": 2, "day": dt.date(2024, 3, 1)},
        {"zip": "NA", "qty": None, "day": None},
    ]


@pytest.mark.parametrize(("name", "library"), [("parquet", "pyarrow"), ("xlsx", "python_calamine")])
def test_content_of_another_format_is_refused(name, library):
    pytest.importorskip(library)
    with pytest.raises(Reject, match="cannot be read as"):
        records(b"a,b\n1,2\n" * 5, name)


def test_a_record_with_no_values_is_not_lost(format):
    given = [{"a": "", "b": ""}, {"a": "x", "b": 'two\n"",\nlines'}, {"a": "", "b": ""}]
    assert through(format, given) == given


def test_pendulums_values_are_written_as_the_standard_librarys_are(format):
    plain = {"at": dt.datetime(2024, 3, 1, 12, tzinfo=dt.timezone(dt.timedelta(hours=1))), "on": dt.date(2024, 3, 1)}
    theirs = {"at": pendulum.datetime(2024, 3, 1, 12, tz="Europe/Paris"), "on": pendulum.date(2024, 3, 1)}
    assert records(format.encode([theirs]), format) == records(format.encode([plain]), format)


def test_a_time_of_day_keeps_its_zone(format):
    at = dt.time(9, 30, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    assert spell(through(format, [{"at": at}])[0]["at"]) == "09:30:00+02:00"
