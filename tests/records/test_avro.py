import io
import json
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from unittest.mock import patch
from uuid import UUID

import fastavro
import pytest
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from flowkit import FlowFile, Reject, record_processor
from flowkit.processors import ConvertRecord, SplitRecord
from flowkit.records import CSV, Avro, JSONLines, read
from flowkit.testing import run
from tests.fuzzing import damaged, fuzz


def schema(**fields):
    return {"type": "record", "name": "shop.Order", "fields": [{"name": k, "type": it} for k, it in fields.items()]}


def logical(type, name, /, **more):
    return {"type": type, "logicalType": name, **more}


def foreign(schema, rows, **options):
    stream = io.BytesIO()
    fastavro.writer(stream, schema, rows, **options)
    return stream.getvalue()


def records(content, **options):
    return FlowFile(content).records(Avro(**options))


def stored(content):
    """The fields' types and the records, as another program sees them."""
    file = fastavro.reader(io.BytesIO(content))
    return {it["name"]: it["type"] for it in json.loads(file.metadata["avro.schema"])["fields"]}, list(file)


ORDER = schema(
    id="int",
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    price=logical("bytes", "decimal", precision=8, scale=2),
    at=["null", logical("long", "timestamp-millis")],
    extra={"type": "map", "values": ["string", "long"]},
    parent=["null", "shop.Order"],
)
FIRST = {"id": 1, "state": "NEW", "price": Decimal("2.50"), "at": None, "extra": {"a": 1, "b": "2"}, "parent": None}
ORDERS = [FIRST, FIRST | {"id": 2, "at": datetime(2024, 1, 2, tzinfo=UTC), "parent": FIRST}]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_files_of_other_programs_are_read(codec):
    reader = read(FlowFile(foreign(ORDER, ORDERS, codec=codec), {"filename": "a.avro"}))
    assert list(reader.records()) == ORDERS
    assert (reader.types["price"], reader.types["at"]) == ("decimal(8,2)", "timestamp[ms,UTC]")


@pytest.mark.parametrize("compression", ["none", "deflate", "snappy", "zstd", "bzip2", "xz"])
def test_the_same_records_give_the_same_bytes(compression):
    format = Avro(compression=compression)
    assert format.encode([{"a": 1}]) == format.encode([{"a": 1}])
    assert stored(format.encode([{"a": 1}]))[1] == [{"a": 1}]


def test_nanoseconds_and_months_are_kept():
    given = schema(at=logical("long", "timestamp-nanos"), span=logical("fixed", "duration", name="D", size=12))
    content = foreign(given, [{"at": 1_700_000_000_123_456_789, "span": bytes([1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0])}])
    line = b'{"at":"2023-11-14T22:13:20.123456789Z","span":{"months":1,"days":2,"milliseconds":3}}\n'
    assert JSONLines().encode(records(content)) == line
    assert JSONLines().encode(records(Avro().encode(records(content)))) == line
    (copy,) = run(ConvertRecord(), FlowFile(content, {"filename": "a.avro"}))["success"]
    assert stored(copy.content) == stored(content)


@pytest.mark.parametrize("rows", [[], [{"price": None, "due": None, "tags": [], "item": None}]])
def test_a_model_fixes_the_schema_whatever_the_values(rows):
    class Item(BaseModel):
        sku: str

    class Row(BaseModel):
        price: Decimal | None = Field(max_digits=8, decimal_places=2)
        due: date | None
        tags: list[int]
        item: Item | None

    types, found = stored(Avro(schema=Row).encode(rows))
    assert found == rows
    assert types["price"] == ["null", logical("bytes", "decimal", precision=8, scale=2)]
    assert types["due"] == ["null", logical("int", "date")]
    assert types["tags"] == ["null", {"type": "array", "items": ["null", "long"]}]
    assert types["item"][1]["fields"] == [{"name": "sku", "type": ["null", "string"], "default": None}]


def test_lists_and_dicts_from_json_are_arrays_and_records():
    rows = [{"tags": [1, 2], "to": {"zip": "007", "geo": [1.5]}}, {"tags": [], "to": None}]
    (out,) = run(ConvertRecord(reader="jsonl", writer="avro"), JSONLines().encode(rows))["success"]
    assert stored(out.content)[1] == rows


def test_cells_and_headers_keep_their_spelling():
    text = "zip,unit price,unit_price,1st,é,long,none\n007,1.10,3,n/a,1,0.12345678901234567890,\n12,2.50,2.5,4,2,1,\n"
    (out,) = run(ConvertRecord(reader="csv", writer="avro"), text)["success"]
    assert CSV().encode(records(out.content)).decode() == text
    assert stored(out.content)[1][0] | {"long": 0} == {
        "zip": "007",
        "unit_price_2": 1.1,
        "unit_price": 3.0,
        "_1st": "n/a",
        "_": 1,
        "long": 0,
        "none": None,
    }


VALUES = [None, "", "a", "12", 0, 2**63, -(10**90), 2.5, 1e300, float("inf"), True, [], [1], [[1, "a"]], {}, {"a": 1}]
VALUES += [{"a": "1"}, {"b": [None]}, 2**53 + 1]
TYPED = [Decimal("1.10"), Decimal("1e-40"), Decimal("1e200"), Decimal("Infinity"), date.min, datetime.max, time(1)]
TYPED += [time(1, tzinfo=UTC), timedelta.max, timedelta(-1, 0, 1), b"\xff", UUID(int=1), [{"a": date.max}]]
TYPED += [datetime.min.replace(tzinfo=timezone(timedelta(hours=5))), datetime.max.replace(tzinfo=UTC)]


def test_any_mix_of_values_reads_back():
    for seed in range(500):
        chance = random.Random(seed)
        rows = [{"a": chance.choice(VALUES), "b": TYPED[seed % len(TYPED)]} for _ in range(chance.randrange(1, 4))]
        stream = io.BytesIO()
        with Avro().writer(stream) as writer:
            for part in [rows] if seed % 2 else [[row] for row in rows]:
                writer.write(part)
        found = records(stream.getvalue())
        # JSON, which holds mixed values, has infinity only as text.
        assert [it | {"a": float("inf")} if it["a"] == "Infinity" else it for it in found] == rows


def test_steps_keep_the_schema_of_their_input_while_the_records_fit():
    @record_processor
    def later(order):
        return order | {"at": datetime(2024, 1, 2, 0, 0, 0, 1, UTC)}

    flowfile = FlowFile(foreign(ORDER, ORDERS), {"filename": "a.avro"})
    pieces = [stored(each.content) for each in run(SplitRecord(1), flowfile)["splits"]]
    assert pieces == [(stored(flowfile.content)[0], [order]) for order in ORDERS]
    (changed,) = run(later(), flowfile)["success"]
    assert [order["at"].microsecond for order in changed.records()] == [1, 1]


def test_a_given_schema_takes_cells_and_rejects_what_it_would_change():
    given = schema(zip="string", day=logical("int", "date"), price=logical("bytes", "decimal", precision=4, scale=2))
    given["fields"].append({"name": "n", "type": "int", "default": 7})
    good = {"zip": 12345, "day": "2024-01-02", "price": 2.5}
    faults = [{"price": 2.555}, {"price": 100}, {"day": "soon"}, {"zip": None}, {"n": 2**31}, {"n": True}, {"more": 1}]
    content = JSONLines().encode([good, *(good | fault for fault in faults)])
    out = run(ConvertRecord(reader="jsonl", writer=Avro(avro_schema=given)), content)
    assert out["success"][0].records() == [{"zip": "12345", "day": date(2024, 1, 2), "price": Decimal("2.50"), "n": 7}]
    reasons = [each["reason"] for each in out["failure"][0].records()]
    assert [reason.split()[5] for reason in reasons] == [next(iter(fault)) for fault in faults]
    assert reasons[0] == "The record cannot be written: price is 2.555, and the Avro schema has decimal(4,2)."


@pytest.mark.parametrize("given", ["order.avsc", '"string"', {"type": "record"}, schema(a="nothing")])
def test_a_bad_schema_is_refused_at_once(given):
    with pytest.raises(ValueError, match="avro_schema= takes"):
        Avro(avro_schema=given)


def test_a_file_that_is_cut_inside_a_block_fails():
    header = len(foreign(schema(a="long"), []))
    content = foreign(schema(a="long"), [{"a": 1}] * 100)
    for size in [*range(1, header), *range(header + 1, len(content))]:
        with pytest.raises(Reject, match="Avro"):
            records(content[:size])


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_a_block_past_the_limit_fails(codec):
    content = foreign(schema(a="string"), [{"a": "a" * 1_000_000}], codec=codec)
    assert len(records(content)[0]["a"]) == 1_000_000
    with patch("flowkit.records.avro.container.LARGEST_BLOCK", 200_000), pytest.raises(Reject, match="larger than"):
        records(content)


def test_a_changed_byte_under_a_checksum_fails():
    content = foreign(schema(a="string"), [{"a": "paid"}], codec="snappy")
    with pytest.raises(Reject, match="checksum"):
        records(content.replace(b"paid", b"void"))


def test_a_refused_record_has_no_say_in_the_schema():
    stream, refused = io.BytesIO(), []
    with Avro().writer(stream) as writer:
        writer.write([{"a": object()}, {"a": "\ud800"}, {"a": date.max}], lambda index, _: refused.append(index))
    assert (refused, stored(stream.getvalue())[1]) == ([0, 1], [{"a": date.max}])


def test_values_that_are_not_records_are_rejected():
    with pytest.raises(Reject, match="Item 1 is not an Avro record"):
        records(foreign("string", ["a"]))


@fuzz(damaged(st.just(foreign(ORDER, ORDERS, sync_marker=b"0123456789abcdef"))))
def test_damage_gives_records_or_a_rejection(content):
    try:
        assert all(isinstance(record, dict) for record in records(content))
    except Reject as error:
        assert "Avro" in str(error)
