import json
import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from flowkit import FlowFile
from flowkit.processors import ConvertRecord, EvaluateJsonPath, QueryRecord, RenderTemplate
from flowkit.records import CSV, JSON, JSONLines, Number, Parquet
from flowkit.testing import run

NUMBERS, NAMES = [math.nan, math.inf, -math.inf], ["NaN", "Infinity", "-Infinity"]


class Reading(BaseModel):
    x: float


@dataclass
class Point:
    x: float


class Scalar(float):
    pass


@pytest.mark.parametrize("format", [JSON(), JSONLines()])
@pytest.mark.parametrize(("number", "name"), list(zip(NUMBERS, NAMES, strict=True)))
def test_json_has_them_as_text_wherever_they_are(format, number, name):
    places = [
        (number, name),
        (Decimal(number), name),
        (Scalar(number), name),
        ([{"x": (None, number)}], [{"x": [None, name]}]),
        ({number}, [name]),
        (Reading(x=number), {"x": name}),
        (Point(number), {"x": name}),
        ([2**70, number], [2**70, name]),
    ]
    for value, expected in places:
        assert FlowFile(format.encode([{"a": value}])).records(format) == [{"a": expected}]


def test_the_values_beside_them_keep_their_spelling():
    record = {"a": Number("1.10"), "b": Decimal("2.50"), "c": date(2024, 3, 1), "d": b"hi", "e": None, "f": {1: "null"}}
    alone = JSONLines().encode([record | {"g": Number("1e999")}])
    assert JSONLines().encode([record | {"g": Number("1e999")}, {"x": math.nan}]) == alone + b'{"x":"NaN"}\n'


def test_a_schema_reads_them_back_as_numbers():
    written = FlowFile(JSONLines().encode([{"x": number} for number in NUMBERS]))
    assert repr([record["x"] for record in written.records(JSONLines(schema=Reading))]) == repr(NUMBERS)


@pytest.mark.parametrize("format", [CSV(), Parquet()])
def test_nested_json_in_other_formats_keeps_them(format):
    [record] = FlowFile(format.encode([{"a": NUMBERS}])).records(format)
    assert (json.loads(record["a"]) if isinstance(format, CSV) else record["a"]) == NAMES


@pytest.mark.parametrize("writer", ["json", "jsonl"])
def test_record_steps_keep_them(writer):
    table = FlowFile(Parquet().encode([{"x": x} for x in (*NUMBERS, None, 1.5)]), {"filename": "a.parquet"})
    for step in ConvertRecord(writer=writer), QueryRecord({"success": "SELECT x FROM flowfile"}, writer=writer):
        [result] = run(step, [table])["success"]
        assert [record["x"] for record in FlowFile(result.content).records(writer)] == [*NAMES, None, 1.5]
        assert [repr(record["x"]) for record in result.records()] == ["nan", "inf", "-inf", "None", "1.5"]


@pytest.mark.parametrize("name", NAMES)
def test_a_query_that_makes_them_keeps_them(name):
    step = QueryRecord({"success": f"SELECT x * '{name}'::DOUBLE AS x FROM flowfile"}, writer="jsonl")
    [result] = run(step, [FlowFile("x\n2\n2.5\n", {"filename": "a.csv"})])["success"]
    assert result.text == f'{{"x":"{name}"}}\n' * 2


def test_paths_and_templates_keep_them():
    [found] = run(EvaluateJsonPath({"total": "$.a.sum()"}), ['{"a": [1e308, 1e308]}'])["matched"]
    assert found.attributes["total"] == "Infinity"
    [rendered] = run(RenderTemplate("{{ [json.a * 10, json.b, json.c] | tojson }}"), ['{"a":1e308,"b":null,"c":1.10}'])[
        "success"
    ]
    assert rendered.text == '["Infinity", null, 1.10]'
