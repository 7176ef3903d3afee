import io
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from flowkit import FlowFile, Reject
from flowkit.processors import ConvertRecord
from flowkit.records import Excel, read
from flowkit.testing import run

pytest.importorskip("python_calamine")
pytest.importorskip("xlsxwriter")
openpyxl = pytest.importorskip("openpyxl")

TEXTS = ["=1+1", "{=A1}", "http://example.com", "007", "12", "true", "", " a ", "a\r\nb\0", "_x000D_", "<r>a</r>", "😀"]
KINDS = {
    "text": TEXTS,
    "int": [0, -7, 10**14, 10**15 + 1, 2**63 - 1],
    "huge": [10**30, 1],
    "float": [0.1 + 0.2, 3.0, 1e22, 1e-7, 5e-324, 1.7976931348623157e308, float("inf")],
    "decimal": [Decimal("1.25"), Decimal(3), Decimal("12345678901234567.89")],
    "bool": [True, False],
    "date": [date(2024, 2, 29), date(1900, 3, 1), date(1900, 1, 1), date.min, date.max],
    "moment": [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 678_000), datetime.min, datetime.max],
    "zoned": [datetime(2024, 1, 2, 3, tzinfo=UTC)],
    "time": [time(0), time(23, 59, 59, 999_000), time(1, 2, 3, 4)],
    "duration": [timedelta(0), timedelta(hours=36, milliseconds=1), timedelta(seconds=-1), timedelta(microseconds=1)],
    "bytes": [b"\0\xff", b""],
    "uuid": [UUID(int=1)],
    "list": [[1, 2], []],
    "dates": [[date(2024, 1, 2)]],
    "mixed": [1, "a", "12", True, {"a": [1]}, 2.5],
    " ": [None],
}


def written(records, format=Excel()):  # noqa: B008
    with format.writer(stream := io.BytesIO()) as writer:
        writer.write(records)
    attributes = writer.attributes(FlowFile(stream.getvalue()).checksum)
    return FlowFile(stream.getvalue(), {name: value for name, value in attributes.items() if value})


def cells(content):
    return [cell for (cell,) in openpyxl.load_workbook(io.BytesIO(content)).active.iter_rows(min_row=2)]


def converted(name, content, **options):
    return run(ConvertRecord(**{"writer": "xlsx"} | options), [FlowFile(content, {"filename": name})])


@pytest.mark.parametrize("seed", range(8))
def test_a_written_workbook_reads_back_with_the_same_values_and_types(seed):
    chance = random.Random(seed)
    names = chance.sample(sorted(KINDS), len(KINDS) if seed < 2 else 2)
    records = [{name: chance.choice([None, *KINDS[name]]) for name in names} for _ in range(100)]
    records += [dict.fromkeys(names)] * (seed % 3)
    assert list(map(repr, written(records).records())) == list(map(repr, records))


def test_text_is_never_a_formula_a_link_or_a_number():
    content = written([{"=a": text, "b": 1} for text in TEXTS]).content
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} <= {("s", None), ("inlineStr", None)}
    assert [record["=a"] for record in FlowFile(content).records("xlsx")] == TEXTS


def test_another_program_finds_typed_cells():
    values = [1, 0.1 + 0.2, True, datetime(2024, 1, 2, 3), time(4, 5), timedelta(hours=30)]
    found = cells(written([{"a": each} for each in [*values, date(2024, 1, 2), Decimal("1.10")]]).content)
    assert [cell.value for cell in found] == [*values, datetime(2024, 1, 2), 1.1]
    assert [cell.number_format for cell in found[-2:]] == ["yyyy-mm-dd", "0.00"]


def test_what_a_cell_would_change_is_written_as_text():
    values = [
        10**15 + 1,
        Decimal("0.1234567890123456"),
        float("nan"),
        date(1899, 1, 1),
        datetime(2024, 1, 2, tzinfo=UTC),
    ]
    expected = ["1000000000000001", "0.1234567890123456", "nan", "1899-01-01", "2024-01-02T00:00:00Z"]
    assert [cell.value for cell in cells(written([{"a": each} for each in values]).content)] == expected


def test_a_schemas_types_and_the_origins_pass_through_a_workbook():
    class Order(BaseModel):
        price: Decimal | None = Field(max_digits=6, decimal_places=2)

    content = b'{"price": 1.10}\n\n{"price": null}\n{"price": 3.00}\n'
    (out,) = converted("a.jsonl", content, writer=Excel(schema=Order, sheet="Prices"))["success"]
    (chunk,) = read(out, Excel(sheet="Prices"))
    assert out.attributes["filename"] == "a.xlsx"
    assert [str(record["price"]) for record in chunk.records] == ["1.10", "None", "3.00"]
    assert [tuple(chunk.origins[at]) for at in range(3)] == [("a.jsonl", 1, 1), ("a.jsonl", 2, 3), ("a.jsonl", 3, 4)]


def test_the_header_has_every_field_even_with_no_records():
    with Excel().writer(stream := io.BytesIO()) as writer:
        writer.write([{"a": 1}])
        writer.write([{"b": 2}])
    assert FlowFile(stream.getvalue()).records("xlsx") == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    (empty,) = converted("a.csv", b"a,b\n")["success"]
    assert run(ConvertRecord(), [empty])["success"][0].text == "a,b\n"


def test_a_workbook_with_macros_is_not_named_as_one_afterwards():
    assert converted("a.xlsm", written([{"a": 1}]).content)["success"][0].attributes["filename"] == "a.xlsx"


@pytest.mark.parametrize(
    ("text", "reason"),
    [("x" * 32_768, "a cell holds 32,767"), ("😀" * 16_384, "a cell holds 32,767"), ("_x0041_x0042_", "escaped")],
    ids=["long", "long in UTF-16", "escape"],
)
def test_text_that_a_cell_would_change_rejects_its_record(text, reason):
    out = converted("a.json", json.dumps([{"note": "x" * 32_767}, {"note": text}]).encode())
    assert out["success"][0].records() == [{"note": "x" * 32_767}]
    rejected = json.loads(out["failure"][0].text)
    assert rejected["position"] == 2
    assert "'note'" in rejected["reason"] and reason in rejected["reason"]


def test_more_rows_or_columns_than_a_sheet_has_are_refused():
    with pytest.raises(Reject, match="holds 1,048,575 records"):
        Excel().encode([{"a": None}] * 1_048_576)
    with pytest.raises(Reject, match="holds 16,384 columns"):
        Excel().encode([dict.fromkeys(map(str, range(16_385)))])


@pytest.mark.parametrize("name", ["", "a/b", "x" * 32, "'a"])
def test_a_name_that_excel_refuses_for_a_sheet_is_refused_at_once(name):
    with pytest.raises(Exception, match="as a sheet's name"):
        ConvertRecord(writer=Excel(sheet=name))
