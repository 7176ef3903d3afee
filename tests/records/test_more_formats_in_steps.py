"""XML, Avro, fixed width, patterns and the manual's own format, in the record steps."""

import re
import runpy
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import pytest
from pydantic import BaseModel

from flowkit import Flow, FlowFile, Reject, record_processor, source
from flowkit.processors import ConvertRecord, MergeRecord, SplitRecord
from flowkit.records import XML, Avro, FixedWidth, Pattern, TextFormat, format_of, formats, read, register_format
from flowkit.testing import run

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/formats.md").read_text(), re.DOTALL)


class Row(BaseModel):
    zip: str
    price: Decimal


@pytest.fixture(autouse=True)
def registry():
    with patch.dict(formats.FORMATS), patch.dict(formats._BY_EXTENSION), patch.dict(formats._BY_MIME_TYPE):
        yield


def example(index):
    Path("example.py").write_text(EXAMPLES[index])
    return runpy.run_path("example.py")


def inputs(kind, count):
    """A reader, a file, and the line of its first record."""
    zips = range(10_000, 10_000 + count)
    if kind == "xml":
        return (
            XML("o", schema=Row),
            "<r>\n" + "".join(f"<o zip='{z}'><price>1.10</price></o>\n" for z in zips) + "</r>",
            2,
        )
    if kind == "avro":
        return Avro(schema=Row), Avro().encode([{"zip": str(zip), "price": "1.10"} for zip in zips]), None
    if kind == "pairs":
        return example(-1)["Pairs"](schema=Row), "".join(f"zip={zip} price=1.10\n" for zip in zips), 1
    text = "\n" + "".join(f"{zip} 1.10\n" for zip in zips)
    if kind == "fixed":
        return FixedWidth({"zip": 5, "price": 5}, schema=Row), text, 2
    return Pattern(r"(?P<zip>\d+) (?P<price>.*)", schema=Row), text, 2


@source
def given(*, content: object):
    yield FlowFile(content, {"filename": "in"})


@record_processor
def double(row):
    if row["zip"] == "10003":
        raise Reject("Not this one.")
    return row | {"price": 2 * row["price"]}


@pytest.mark.parametrize("count", [9, 600])
@pytest.mark.parametrize("kind", ["xml", "avro", "fixed", "pattern", "pairs"])
def test_types_and_origins_pass_every_step(kind, count):
    reader, content, line = inputs(kind, count)
    with Flow("steps") as flow:
        step = given(content=content) >> SplitRecord(count // 2, reader=reader) >> ConvertRecord() >> double()
        last = step >> MergeRecord(count)
        last.drop()
        step["failure"].drop()
    out = run(flow)
    (merged,) = out[last][last.main_relationship()]
    assert format_of(merged).name == {"pattern": "jsonl"}.get(kind, kind)
    expected = [{"zip": str(10_000 + at), "price": Decimal("2.20")} for at in range(count) if at != 3]
    assert repr(sorted(merged.records(), key=str)) == repr(expected)
    (rejected,) = out[step]["failure"][0].records()
    assert (rejected["source"], rejected["position"], rejected["line"]) == ("in", 4, line and line + 3)


def test_pieces_of_xml_keep_the_name_of_their_records():
    whole = FlowFile("<orders><order id='1'/><order id='2'/></orders>", {"filename": "a.xml"})
    assert [each.records(XML("order")) for each in run(SplitRecord(1), whole)["splits"]] == [[{"id": 1}], [{"id": 2}]]


@pytest.mark.parametrize("format", [XML(schema=Row), Avro(schema=Row)])
def test_a_file_with_no_records_keeps_its_fields(format):
    (out,) = run(ConvertRecord(reader=format.name, writer="csv"), format.encode([]))["success"]
    assert out.content == b"zip,price\n"


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({"filename": "A.XML"}, "xml"),
        ({"mime.type": "application/atom+xml"}, "xml"),
        ({"mime.type": "text/xml; charset=utf-8"}, "xml"),
        ({"mime.type": "text/xml", "filename": "a.json"}, "json"),
        ({"mime.type": "application/avro-binary"}, "avro"),
        ({"mime.type": "text/plain", "filename": "a.csv"}, "csv"),
    ],
)
def test_formats_are_known_by_name_and_type(attributes, name):
    assert format_of(FlowFile(b"", attributes)).name == name


def test_the_examples_of_the_manual_run():
    assert [example(index)["__name__"] for index in range(len(EXAMPLES))] == ["<run_path>"] * 4


def test_a_registered_format_is_known_by_name_extension_and_type():
    example(-1)
    newest = example(-1)["Pairs"]
    assert isinstance(format_of(FlowFile(b"", {"mime.type": "text/x-pairs"})), newest)
    out = run(ConvertRecord(writer="csv"), FlowFile("a=1 b='x y'\noops\n", {"filename": "in.pairs"}))
    assert (out["success"][0].attributes["filename"], out["success"][0].content) == ("in.csv", b"a,b\n1,x y\n")
    assert out["failure"][0].records()[0]["line"] == 2
    out = run(ConvertRecord(reader="jsonl", writer="pairs"), '{"a":"x y"}\n{"a":"x\\ny"}')
    assert list(read(out["success"][0]).records()) == [{"a": "x y"}]
    assert "line break" in out["failure"][0].records()[0]["reason"]


def test_worker_processes_know_a_registered_format():
    Path("pairs.py").write_text(EXAMPLES[-1])
    Path("flow.py").write_text(
        "import pairs\n"
        "from flowkit import Flow, FlowFile, source\n"
        "from flowkit.processors import ConvertRecord, PutFile\n"
        "@source\n"
        "def one():\n"
        "    yield FlowFile('a=1', {'filename': 'in.pairs'})\n"
        "with Flow('own') as flow:\n"
        "    one() >> ConvertRecord(writer='csv', workers=2) >> PutFile('out')\n"
    )
    subprocess.run([sys.executable, "-m", "flowkit", "run", "flow.py", "--drain"], check=True, timeout=60)
    assert Path("out/in.csv").read_text() == "a\n1\n"


def test_a_format_cannot_take_the_place_of_another():
    def format(**attributes):
        return type(
            "Own", (TextFormat,), {"name": "own", "mime_type": "text/csv", "extensions": (".csv",)} | attributes
        )

    with pytest.raises(ValueError, match="built-in"):
        register_format(format(name="CSV"))
    with pytest.raises(ValueError, match="extensions = "):
        register_format(format(extensions=".own"))
    register_format(format())
    assert format_of(FlowFile(b"", {"filename": "a.csv", "mime.type": "text/csv"})).name == "csv"
