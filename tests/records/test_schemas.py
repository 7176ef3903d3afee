"""Schemas, and the options that say how a file spells its values."""

import io
import pickle
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from pydantic import AliasChoices, BaseModel, Field, SecretStr, create_model, field_validator, model_validator

from flowkit import FlowFile, Reject
from flowkit.processors import ConvertRecord, ValidateRecord
from flowkit.records import CSV, JSON, Excel, JSONLines, Parquet, read
from flowkit.testing import run

GERMAN = {"delimiter": ";", "decimal": ",", "thousands": "."}


class Item(BaseModel):
    zip: str
    qty: int | None
    price: Decimal


class Order(BaseModel):
    order_id: int
    note: str = "none"


@pytest.fixture(params=[1, 300], ids=["small", "large"])
def copies(request, monkeypatch):
    """A large file is read by Arrow, and checked by column."""
    monkeypatch.setattr("flowkit.records.delimited.format.LARGE_FILE", 1000)
    return request.param


def records(content, reader="csv"):
    return FlowFile(content).records(reader)


def outcome(content, reader):
    chunks = list(read(FlowFile(content), reader))
    return [it for chunk in chunks for it in chunk.records], [it for chunk in chunks for it in chunk.rejected]


def cell(text, kind, copies=1, **options):
    """What a cell is read as, or the reason why it is not."""
    schema = kind and create_model("Row", value=(kind, ...))
    good, bad = outcome("value|other\n" + f"{text}|some padding\n" * copies, CSV(schema=schema, **options))
    found = [record["value"] for record in good] + [each.reason for each in bad]
    assert found == found[:1] * copies
    return found[0]


def test_a_schema_fixes_types():
    assert records("zip,qty,price,other\n123,,1.10,5\n", CSV(schema=Item)) == [
        {"zip": "123", "qty": None, "price": Decimal("1.10"), "other": 5}
    ]
    assert CSV(schema=Item).encode([]) == b"zip,qty,price\n"


@pytest.mark.parametrize("kind", [CSV, JSON, JSONLines, Parquet])
@pytest.mark.parametrize("header", ["Order ID", "ORDER_ID", "orderId", "Order\u00a0 Id"])
def test_fields_match_headers_whatever_their_case_spaces_and_underscores(kind, header, copies):
    source = read(FlowFile(kind().encode([{"Other": "x", header: 7, "NOTE": "a"}] * copies)), kind(schema=Order))
    assert list(source.records()) == [{"order_id": 7, "note": "a", "Other": "x"}] * copies
    assert not {header, "NOTE"} & source.declared.keys()


def test_two_headers_for_one_field_are_refused():
    message = "Both 'order_id' and 'Order ID' match the schema's field 'order_id'"
    with pytest.raises(Reject, match=message):
        records("order_id,Order ID\n1,2\n", CSV(schema=Order))
    good, (bad,) = outcome('{"order_id":1,"Order ID":2}\n{"_order_id":3,"Order ID":4}\n', JSONLines(schema=Order))
    assert good == [{"order_id": 4, "note": "none", "_order_id": 3}] and message in bad.reason


def test_fields_that_differ_only_in_case_match_exactly():
    model = create_model("Row", id=(int, ...), ID=(str, ...))
    assert records("ID,id,Id\n1,2,3\n", CSV(schema=model)) == [{"id": 2, "ID": "1", "Id": 3}]


def test_aliases_match_as_names_do():
    class Row(BaseModel):
        zip: str = Field(validation_alias="Post Code")
        day: date = Field(validation_alias=AliasChoices("Day", "When"))

    (record,) = records("post_code,WHEN\n123,2 Jan 2024\n", CSV(schema=Row))
    assert (record["zip"], record["day"]) == ("123", date(2024, 1, 2))


def test_a_rejected_record_has_the_files_own_names_and_cells(copies):
    _, bad = outcome("Order ID,note\n" + '"1,5",some padding\n' * copies, CSV(schema=Order, decimal=","))
    assert bad[-1].record == {"Order ID": "1,5", "note": "some padding"}


def test_a_models_own_validators_get_what_the_file_has():
    class ByField(BaseModel):
        day: date

        @field_validator("day", mode="before")
        @classmethod
        def parse(cls, text):
            return datetime.strptime(text, "%d/%m/%Y").date()

    class ByRecord(BaseModel):
        order_id: int

        @model_validator(mode="before")
        @classmethod
        def rename(cls, record):
            return {"order_id": record["Order ID"]}

    days = records("day\n01/02/2024\n13/02/2024\n", CSV(schema=ByField))
    assert days == [{"day": date(2024, 2, 1)}, {"day": date(2024, 2, 13)}]
    assert records("Order ID\n7\n", CSV(schema=ByRecord)) == [{"order_id": 7}]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15",
        " 2024-03-15 ",
        "2024/3/15",
        "2024.03.15",
        "20240315",
        "15.03.2024",
        "15/3/2024",
        "3/15/2024",
        "15-03-2024",
        "15 Mar 2024",
        "15-MAR-2024",
        "15MAR2024",
        "March 15, 2024",
        "Mar. 15th, 2024",
        "Friday, 15 March 2024",
        "2024年3月15日",
        "2024-03-15 00:00:00",
        "3/15/2024 12:00 AM",
    ],
)
def test_a_date_that_can_mean_one_thing_is_read(text):
    assert cell(text, date) == date(2024, 3, 15)


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("3/15/2024 2:05 PM", datetime, datetime(2024, 3, 15, 14, 5)),
        ("15.03.2024 9:05:07,25", datetime, datetime(2024, 3, 15, 9, 5, 7, 250_000)),
        ("2024-03-15 14:05:00 UTC", datetime, datetime(2024, 3, 15, 14, 5, tzinfo=UTC)),
        ("2024-03-15 14:05:00+01", datetime, datetime(2024, 3, 15, 13, 5, tzinfo=UTC)),
        ("Fri, 15 Mar 2024 14:05:00 GMT", datetime, datetime(2024, 3, 15, 14, 5, tzinfo=UTC)),
        ("Fri Mar 15 14:05:00 2024", datetime, datetime(2024, 3, 15, 14, 5)),
        ("15/Mar/2024:14:05:00 -0130", datetime, datetime(2024, 3, 15, 15, 35, tzinfo=UTC)),
        ("20240315", datetime, datetime(2024, 3, 15)),
        ("20240315140500", datetime, datetime(2024, 3, 15, 14, 5)),
        ("1710511500", datetime, datetime(2024, 3, 15, 14, 5, tzinfo=UTC)),
        ("02/02/2024", date, date(2024, 2, 2)),
        ("9:05", time, time(9, 5)),
        ("12 a.m.", time, time(0)),
        ("2:05:09 pm +02:00", time, time(14, 5, 9, tzinfo=timezone(timedelta(hours=2)))),
    ],
)
def test_times_as_people_spell_them(text, kind, value, copies):
    assert cell(text, kind, copies) == value


@pytest.mark.parametrize(
    ("text", "kind", "options", "value"),
    [
        ("01/02/2024", date, {"date_format": "%d/%m/%Y"}, date(2024, 2, 1)),
        ("01/02/2024", date, {"date_format": "%m/%d/%Y"}, date(2024, 1, 2)),
        ("01.02.2024 10:30", datetime, {"date_format": "%d.%m.%Y"}, datetime(2024, 2, 1, 10, 30)),
        ("01.02.24 10h", datetime, {"date_format": ["%d.%m.%y", "%d.%m.%y %Hh"]}, datetime(2024, 2, 1, 10)),
        ("2024-02-01", date, {"date_format": "%d.%m.%Y"}, date(2024, 2, 1)),
        ("2024-01-02", date, {"date_format": "%Y-%d-%m"}, date(2024, 2, 1)),
        ("5-Jan-24", date, {"date_format": "%d-%b-%y"}, date(2024, 1, 5)),
        ("60", datetime, {"date_format": "%s"}, datetime(1970, 1, 1, 0, 1, tzinfo=UTC)),
        ("14.05", time, {"date_format": "%H.%M"}, time(14, 5)),
        ("1,50", Decimal, {"decimal": ","}, Decimal("1.50")),
        ("-1.234,5", float, {"decimal": ",", "thousands": "."}, -1234.5),
        ("1.234", Decimal, {"decimal": ",", "thousands": "."}, Decimal(1234)),
        ("1\u202f234", int, {"thousands": " "}, 1234),
        ("12,34,567.5", float, {"thousands": ","}, 1234567.5),
        ("1.000", int, {"decimal": "."}, 1),
        ("1,5", str, {"decimal": ","}, "1,5"),
        ("n/a", int | None, {"null": "n/a"}, None),
        ("-999", int | None, {"null": ["n/a", "-999"]}, None),
        ("NA", str | None, {"null": "NA"}, None),
        ("NA", str, {"null": "NA"}, "NA"),
        ("\u22125.10", Decimal, {}, Decimal("-5.10")),
        ("\uff11\uff12", int, {}, 12),
        ("  ", float | None, {}, None),
        ("1.234,50", None, {"decimal": ",", "thousands": "."}, 1234.5),
        ("1,234", None, {"thousands": ","}, 1234),
        ("1,23", None, {"thousands": ","}, "1,23"),
        ("007,5", None, {"decimal": ","}, "007,5"),
        ("a,b", None, {"decimal": ","}, "a,b"),
        ("NULL", None, {"null": "NULL"}, None),
    ],
)
def test_options_say_how_values_are_spelled(text, kind, options, value, copies):
    found = cell(text, kind, copies, delimiter="|", **options)
    assert found == value and isinstance(found, type(value))


@pytest.mark.parametrize(
    ("text", "kind", "options", "fix"),
    [
        ("01/02/2024", date, {}, "date_format='%d/%m/%Y' for 2024-02-01 or date_format='%m/%d/%Y' for 2024-01-02"),
        ("01.02.2024 10:30", datetime, {}, "date_format='%d.%m.%Y'"),
        ("15-Jan-24", date, {}, "date_format='%d-%b-%y'"),
        ("45366", datetime, {}, "date_format="),
        ("15 März 2024", date, {}, "date_format="),
        ("2024-03-15 14:05 CET", datetime, {}, "date_format="),
        ("01/13/2024", date, {"date_format": "%d/%m/%Y"}, "does not fit date_format='%d/%m/%Y'"),
        ("14.05", time, {}, "date_format="),
        ("1,5", float, {}, "decimal=',' for 1.5"),
        ("1,234", Decimal, {}, "decimal=',' for 1.234 or thousands=',' for 1234"),
        ("1.234,50", Decimal, {}, "decimal=',', thousands='.' for 1234.50"),
        ("1 234", int, {}, "thousands=' ' for 1234"),
        ("1.000", int, {}, "thousands='.' for 1000"),
        ("1.234", float, {"decimal": ","}, "thousands='.' for 1234"),
        ("1.5", Decimal, {"decimal": ",", "thousands": "."}, "decimal='.' for 1.5"),
        ("1.234", None, {"decimal": ","}, "thousands='.'"),
        ("n/a", int | None, {}, "null='n/a'"),
        ("n/a", date | None, {"null": "-"}, "null=['-', 'n/a']"),
    ],
)
def test_a_refusal_quotes_the_cell_and_names_the_option(text, kind, options, fix, copies):
    reason = cell(text, kind, copies, delimiter="|", **options)
    assert reason.startswith("value: ") and repr(text) in reason and fix in reason


@pytest.mark.parametrize("kind", [None, float, Decimal])
def test_a_point_is_not_taken_for_the_decimal_mark_in_a_file_with_decimal_commas(kind, copies):
    schema = kind and create_model("Row", weight=(kind, ...))
    text = "price;weight\n" + "1234,50;1200\n" * copies + "2,25;1.200\n"
    with pytest.raises(Reject, match=f"Line {copies + 2} has '1.200'.*thousands='.' to read it as 1200"):
        records(text, CSV(schema=schema))
    assert records(text, CSV(schema=schema, **GERMAN))[-1]["weight"] == 1200
    assert float(records(text, CSV(schema=schema, decimal="."))[-1]["weight"]) == 1.2
    assert records(text, CSV(schema=create_model("Row", weight=(str, ...))))[-1]["weight"] == "1.200"
    assert records("ids;weight\n1,2;0.5\n3,4;1.200\n")[-1]["weight"] == 1.2


def test_a_sheets_number_is_text_for_a_text_field_and_no_count_of_seconds_for_a_date():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["ZIP", "At"], [12345, "15.03.2024"], [1.5, None], [date(2024, 3, 15), None], [None, "-"], [1, 45366]):
        book.active.append(row)
    book.save(stream := io.BytesIO())
    model = create_model("Row", zip=(str, ...), at=(datetime | None, ...))
    good, (bad,) = outcome(stream.getvalue(), Excel(schema=model, null="-"))
    assert [each["zip"] for each in good] == ["12345", "1.5", "2024-03-15", ""]
    assert good[0]["at"] == datetime(2024, 3, 15) and "day number" in bad.reason
    assert outcome('{"zip":12345,"at":null}', JSON(schema=model))[0] == []


def test_a_refusal_does_not_quote_a_secret():
    model = create_model("Row", key=(SecretStr, Field(min_length=9)))
    assert "hunter2" not in outcome("key\nhunter2\n", CSV(schema=model))[1][0].reason


def test_a_date_is_never_read_by_its_neighbours(copies):
    model = create_model("Row", day=(date, ...))
    text = "day,other\n01/02/2024,x\n" + "13/02/2024,x\n" * copies + "01/02/2024,x\n"
    good, bad = outcome(text, CSV(schema=model))
    assert (len(good), [each.position for each in bad]) == (copies, [1, copies + 2])


def test_options_apply_to_the_text_in_json_and_not_to_its_numbers(copies):
    model = create_model("Row", a=(Decimal, ...), b=(Decimal, ...), c=(list[float], ...), d=(datetime, ...))
    line = '{"a":"1.234","b":1.234,"c":["1,5"],"d":20240315,"e":"2,50","f":1.234,"g":"12","h":"-"}\n'
    expected = {"a": 1234, "b": Decimal("1.234"), "c": [1.5], "d": datetime(2024, 3, 15)}
    expected |= {"e": 2.5, "f": 1.234, "g": "12", "h": None}
    reader = JSONLines(schema=model, decimal=",", thousands=".", null="-")
    assert records(line * copies, reader) == [expected] * copies


def test_the_numbers_of_a_large_json_file_have_no_marks():
    text = f'{{"a":1.234,"b":"1.234","c":"{"x" * 1000}"}}\n' * 3000
    found, _ = outcome(text, JSONLines(decimal=",", thousands="."))
    assert {(each["a"], each["b"]) for each in found} == {(1.234, 1234)}


@pytest.mark.parametrize("first", [None, "schema", "options"])
@pytest.mark.parametrize("has_schema", [False, True])
def test_marks_are_read_once_however_many_steps_are_given_them(first, has_schema, copies):
    model = create_model("Row", price=(Decimal, ...))
    reader = first and CSV(schema=model if first == "schema" else None, **GERMAN)
    given = FlowFile("price;other\n" + "1,234;1.234\n" * copies, {"filename": "a.csv"})
    (written,) = run(ConvertRecord(reader=reader, writer=CSV(delimiter=";")), [given])["success"]
    (written,) = run(ConvertRecord(writer=CSV(delimiter=";")), [written])["success"]
    found = written.records(CSV(schema=model if has_schema else None, **GERMAN))
    assert [(str(each["price"]), each["other"]) for each in found] == [("1.234", 1234)] * copies


def test_rejected_records_are_retried_with_the_readers_options():
    given = FlowFile("zip;qty;price\n1;1.234;1.234\n", {"filename": "a.csv"})
    strict = create_model("Strict", __base__=Item, qty=(int, Field(lt=5)))
    (rejected,) = run(ValidateRecord(strict, reader=CSV(**GERMAN), name="check"), [given])["invalid"]
    (valid,) = run(ValidateRecord(Item, reader=CSV(**GERMAN), name="check"), [rejected])["valid"]
    assert valid.records() == [{"zip": "1", "qty": 1234, "price": 1234}]


def test_a_retry_does_not_read_marks_that_an_earlier_step_has_read():
    reader = CSV(decimal=",", thousands=".")
    (plain,) = run(ConvertRecord(reader=reader), [FlowFile("zip;qty;price\n1;7;1,234\n")])["success"]
    strict = create_model("Strict", __base__=Item, qty=(int, Field(lt=5)))
    (rejected,) = run(ValidateRecord(strict, reader=reader, name="check"), [plain])["invalid"]
    (valid,) = run(ValidateRecord(Item, reader=reader, name="check"), [rejected])["valid"]
    assert valid.records() == [{"zip": "1", "qty": 7, "price": Decimal("1.234")}]


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": ";"},
        {"thousands": "."},
        {"decimal": ",", "thousands": ","},
        {"date_format": "dd.mm.yyyy"},
        {"date_format": "%d.%m."},
        {"null": [0]},
    ],
)
def test_options_that_make_no_sense_are_refused_at_once(options):
    with pytest.raises(ValueError, match=re.escape(f"{list(options)[-1]}=")):
        CSV(**options)


@pytest.mark.parametrize("options", [{"decimal": ","}, {"thousands": " "}, {"null": ["-"]}, {"date_format": "%d%m%Y"}])
def test_the_options_are_for_readers(options):
    format = CSV(**options)
    assert CSV().spells_plainly and not format.spells_plainly and pickle.loads(pickle.dumps(format)) == format
    with pytest.raises(Exception, match="Give it to reader="):
        ConvertRecord(writer=format)
