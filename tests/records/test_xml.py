import random
import tracemalloc
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch
from uuid import UUID
from xml.etree import ElementTree

import pytest
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from flowkit import FlowFile, Reject
from flowkit.records import CSV, XML, JSONLines, read
from tests.fuzzing import damaged, fuzz

ORDERS = """<?xml version="1.0"?>
<export at="2024-01-02">
  <note>Not an order</note>
  <order id="1">
    <zip>01234</zip><price currency="EUR">2.50</price>
    <item><sku>12</sku></item>
    <item><sku>b</sku></item>
  </order>
  <order id="2"><zip>98765</zip><price>3</price><item><sku>c &amp; <![CDATA[<d>]]></sku></item></order>
  <order id="3"><zip/></order>
</export>
"""


def records(content, *given, **options):
    return FlowFile(content).records(XML(*given, **options))


def typed(value):
    if isinstance(value, dict):
        return {name: typed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    return float if isinstance(value, float) else type(value), value


def test_attributes_and_children_are_fields_with_one_shape_in_the_whole_file():
    assert records(ORDERS, "order") == [
        {"id": 1, "zip": "01234", "price": {"currency": "EUR", "value": 2.5}, "item": [{"sku": 12}, {"sku": "b"}]},
        {"id": 2, "zip": 98765, "price": {"value": 3}, "item": [{"sku": "c & <d>"}]},
        {"id": 3, "zip": None, "item": []},
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_each_record_has_its_line(ending):
    (chunk,) = read(FlowFile(ORDERS.replace("\n", ending), {"filename": "a.xml"}), XML("order"))
    assert [chunk.origins[at] for at in range(3)] == [("a.xml", 1, 4), ("a.xml", 2, 9), ("a.xml", 3, 10)]


def test_lists_names_elements_that_are_lists_in_every_file():
    assert records("<a><b><c>1</c></b></a>", lists=["c"]) == [{"c": [1]}]


def test_a_schema_decides_types_and_shapes_at_every_level():
    class Item(BaseModel):
        sku: str
        unit_price: Decimal

    class Order(BaseModel):
        zip: str
        note: str | None
        rush: bool = False
        tags: list[str]
        items: list[Item]
        part: list[Item]

    item = "<SKU>12</SKU><UnitPrice> 1.10 </UnitPrice>"
    content = f"""<r><o zip="12345"><tags><tag>1</tag></tags><items><item>{item}</item></items><part>{item}</part></o>
        <o zip=""><tags/></o></r>"""
    items = [{"sku": "12", "unit_price": Decimal("1.10")}]
    assert records(content, schema=Order) == [
        {"zip": "12345", "note": None, "rush": False, "tags": ["1"], "items": items, "part": items},
        {"zip": "", "note": None, "rush": False, "tags": [], "items": [], "part": []},
    ]


def test_a_schema_reads_the_same_whatever_else_is_in_the_file():
    class Row(BaseModel):
        price: Decimal
        tags: list[str] = ["none"]

    plain, full = "<o><price>1</price><tags/></o>", "<o><price in='EUR'>2</price><tags><tag>a</tag></tags></o>"
    assert records(f"<r>{plain}</r>", schema=Row) == [{"price": 1, "tags": []}]
    assert records(f"<r>{plain}{full}</r>", schema=Row) == [{"price": 1, "tags": []}, {"price": 2, "tags": ["a"]}]
    with pytest.raises(Reject, match="tags"):
        records(f"<r>{full}<o><price>1</price><tags>b</tags></o></r>", schema=Row)


def test_with_a_schema_an_odd_record_is_rejected_alone():
    class Row(BaseModel):
        id: int = Field(alias="Nr")

    (chunk,) = read(FlowFile("<r>\n<o><nr>1</nr></o>\n<o><nr>2</nr><nr>3</nr></o></r>"), XML(schema=Row))
    assert chunk.records == [{"Nr": 1}]
    assert [(each.place("").line, each.record) for each in chunk.rejected] == [(3, {"Nr": ["2", "3"]})]


def test_numbers_follow_the_marks_that_are_given():
    content = "<r><o><a>1.234</a><b>1,5</b><c>7</c></o></r>"
    assert records(content, decimal=",", thousands=".") == [{"a": 1234, "b": 1.5, "c": 7}]


def test_namespaces_are_left_off_unless_names_would_clash():
    content = """<f:feed xmlns:f="urn:f" xmlns="urn:d" xmlns:a="urn:a" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
      <entry id="x" i:schemaLocation="s"><a:link>1</a:link><link>2</link><a:by i:nil="true"/><id>y</id></entry>
      <entry xmlns:b="urn:a"><b:link>3</b:link><a:by i:type="xs:string">Ann</a:by></entry></f:feed>"""
    expected = [{"@id": "x", "a:link": 1, "link": 2, "by": None, "id": "y"}, {"a:link": 3, "by": "Ann"}]
    assert records(content, "entry") == records(content, "feed/d:entry") == records(content) == expected


def test_text_keeps_its_spaces_but_not_its_indentation():
    content = (
        "<r><o><a> x </a><b>\n  y\n</b><c xml:space='preserve'>\nz</c><d>1<!-- -->2</d><p>a <i>b</i> c</p></o></r>"
    )
    assert records(content) == [{"a": " x ", "b": "y", "c": "\nz", "d": 12, "p": {"i": "b", "value": "a b c"}}]


def test_a_path_picks_among_elements_of_one_name():
    content = "<o><open><o n='1'><o>inner</o></o></open><done><o n='2'/></done></o>"
    assert records(content, "open/o") == [{"n": 1, "o": "inner"}]
    assert records("<o><n>1</n></o>", "o") == [{"n": 1}]


@pytest.mark.parametrize(
    ("content", "advised"),
    [
        (ORDERS, "order"),
        ("<order><id>1</id><name>a</name></order>", "order"),
        ("<order id='1'/>", "order"),
        ("<export><orders><order id='1'/><order id='2'/></orders></export>", "order"),
        ("<order id='1'><item n='1'/><item n='2'/></order>", "item"),
    ],
)
def test_without_record_anything_but_a_plain_list_asks_for_it(content, advised):
    with pytest.raises(Reject, match=rf"XML\(record='{advised}'\)"):
        records(content)


def test_a_name_that_is_not_there_is_no_empty_file():
    with pytest.raises(Reject, match=r"no element 'Order'.*record='order'"):
        records(ORDERS, "Order")
    assert records("<orders/>", "order") == records("<orders> </orders>") == records("") == []
    assert records("<x><at>1</at><orders/></x>", "orders/order") == []


@pytest.mark.parametrize(
    ("declared", "actual"),
    [(it, it) for it in ("utf-16", "utf-16-be", "utf-32", "shift_jis", "koi8-r", "windows-1251")]
    + [("utf-8", "utf-8-sig"), ("utf-16", "utf-8")],
)
def test_the_declared_encoding_is_read(declared, actual):
    content = f'<?xml version="1.0" encoding="{declared}"?><r><o a="Жук"/></r>'.encode(actual)
    assert records(content) == [{"a": "Жук"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<r>\n<o a='\xe9'/></r>", "Line 2 is not utf-8 text.*encoding="),
        (b"<?xml version='1.0' encoding='klingon'?><r/>", "unknown encoding 'klingon'"),
        (b"<r>\n<o a='1'/>\n<o>", "Line 3 is not valid XML.*ends too early"),
        (b"<r><o>a & b</o></r>", "Line 1 .*&amp;"),
        (b"<r>" + b"<a>" * 5000, "nested past"),
        (b"<!DOCTYPE r SYSTEM 'r.dtd'>\n<r><o a='M&uuml;ller'/></r>", "Line 2 .*undefined entity"),
        (b"<!DOCTYPE r [<!ENTITY a 'aa'><!ENTITY b '&a;&a;'>]><r><o>&b;</o></r>", "entity 'b'"),
        (b"<!DOCTYPE r [<!ENTITY a 'aa'><!ENTITY b '&#38;a;&#38;a;'>]><r><o>&b;</o></r>", "entity 'b'"),
        (b"<!DOCTYPE r [<!ENTITY a '" + b"a" * 2000 + b"'>]><r/>", "entity 'a'"),
        (b"<!DOCTYPE r [<!ATTLIST o a CDATA '" + b"a" * 2000 + b"'>]><r/>", "default attributes"),
        (b"<!DOCTYPE r [<!ENTITY % p SYSTEM 'own.txt'>%p;]><r/>", "entity 'p'"),
        (b"<!DOCTYPE r [<!ENTITY a SYSTEM 'own.txt'>]><r><o><v>&a;</v></o></r>", "entity 'a'"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_bad_document_fails_with_its_cause(content, message):
    Path("own.txt").write_text("private")
    with pytest.raises(Reject, match=message):
        records(content)


def test_a_short_entity_of_plain_text_is_read():
    assert records("<!DOCTYPE r [<!ENTITY co 'A &amp; B'>]><r><o><v>&co;</v></o></r>") == [{"v": "A & B"}]


@pytest.mark.parametrize("huge", ["<o><a>{}</a></o>", "<o a='{}'/>", "<!--{}-->"])
def test_nothing_grows_past_the_largest_record(huge):
    with patch("flowkit.records.xml.parsing.LARGEST_RECORD", 200_000):
        assert len(records("<r>" + "<o a='1'/>" * 50_000 + "</r>")) == 50_000
        with pytest.raises(Reject, match="line 2 is larger"):
            records("<r><o a='1'/>\n" + huge.format("x" * 500_000) + "</r>", "o")


def test_memory_does_not_follow_the_file():
    flowfile = FlowFile("<r>" + f"<o><a>{'x' * 2000}</a></o><other>{'y' * 2000}</other>" * 4000 + "</r>")
    assert records("<r/>") == []
    tracemalloc.start()
    count = sum(map(len, read(flowfile, XML("o"))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < flowfile.size / 8


def test_written_records_are_plain_elements():
    content = XML("order", root="orders").encode([{"id": 1, "zip": "123", "tag": ["a", "<b>"], "unit price": 2.5}])
    assert content.decode().splitlines()[2:] == [
        "<orders>",
        "  <order><id>1</id><zip>123</zip><tag>a</tag><tag>&lt;b&gt;</tag>"
        "<unit_x0020_price>2.5</unit_x0020_price></order>",
        "</orders>",
    ]


SCALARS = [None, "", " ", "\n a\r\n", "12", "007", "true", "]]>&<", "é😀", 0, -5, 10**30, 2.5, 1e-7, float("inf"), True]
SCALARS += [Decimal("1.10"), date(1, 2, 3), datetime(2024, 1, 2, tzinfo=UTC), time(1), timedelta(1), b"\0", UUID(int=1)]
KEYS = ["a", "item", "", "a b", "a_x0020_b", "1", "x:y", "é", "😀", "?>", "a><b"]


def value(chance, depth):
    kind = chance.randrange(4 if depth else 2)
    if kind == 2:
        return [value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return {key: value(chance, depth - 1) for key in KEYS[:2]} if kind == 3 else chance.choice(SCALARS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "ascii", "cp1252"])
def test_any_values_read_back_from_the_bytes_alone(encoding):
    for seed in range(60):
        chance = random.Random(seed)
        given = [{key: value(chance, 3) for key in KEYS} for _ in range(4)]
        content = XML(encoding=encoding).encode(given)
        assert len(ElementTree.fromstring(content)) == 4
        assert typed(records(content)) == typed(given)


def test_cells_keep_their_spelling():
    text = "zip,price,odd\n007,1.10,3\n12,2,n/a\n"
    assert CSV().encode(records(XML().encode(FlowFile(text).records("csv")))).decode() == text
    line = b'{"a":1E3,"b":{},"c":[[]],"d":[null]}\n'
    assert JSONLines().encode(records(XML().encode(FlowFile(line).records("jsonl")))) == line


def test_a_written_file_that_was_edited_is_read_as_any_other():
    content = XML().encode([{"a": date(2024, 1, 2)}])
    assert records(content.replace(b"2024-01-02", b"soon")) == [{"a": "soon"}]
    assert records(content.replace(b"</a>", b"</a><b>1</b>")) == [{"a": "2024-01-02", "b": 1}]
    assert records(content.replace(b"</a>", b"</a><a>1</a>")) == [{"a": ["2024-01-02", 1]}]


def test_what_xml_cannot_hold_is_refused_and_leaves_no_trace():
    refused = []
    with Path("a.xml").open("wb") as stream, XML().writer(stream) as writer:
        writer.write([{"l": [1], "a": "\0"}, {"a": "b"}, {1: 2}], lambda *refusal: refused.append(refusal))
    assert records(Path("a.xml").read_bytes()) == [{"a": "b"}]
    assert [index for index, _ in refused] == [0, 2]
    assert "XML cannot hold" in refused[0][1]


@pytest.mark.parametrize("options", [{"record": "a b"}, {"record": ""}, {"root": "a><b"}, {"lists": "item"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}= takes"):
        XML(**options)


@fuzz(damaged(st.sampled_from([ORDERS.encode(), XML("order").encode([{"a": [1, "b"], "c": {"d": date.max}}])])))
def test_damage_gives_records_or_a_rejection(content):
    try:
        assert all(isinstance(record, dict) for record in records(content, "order"))
    except Reject as error:
        assert str(error).endswith(".")
