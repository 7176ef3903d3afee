import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from flowkit import FlowFile, Reject, el
from flowkit.dags.execution import xcom
from flowkit.dags.store.new_runs import new_run
from flowkit.expressions import TemplateError
from flowkit.expressions.nesting import DEEPEST
from flowkit.processors import ConvertRecord, EvaluateJsonPath, QueryRecord, RenderTemplate, SplitJson, SplitRecord
from flowkit.records import read
from flowkit.testing import run

WORDING = {
    "nesting": "is nested too deeply, past 256 levels. Flatten it.",
    "record": "is larger than 64.0 MB. Check the format",
    "split": "MB. Raise max_size=.",
    "line": "A line is longer than 4.0 MB. Raise max_size=.",
    "whole": "Split it first, or raise max_size=.",
    "columns": "Line 1 has more than 1,000,000 cells.",
    "expansion": "The content expands to more than",
    "response": "is over 20.0 MB. Raise max_size=.",
    "layers": "is compressed more than once.",
}


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is Linux's.")
def test_input_past_a_limit_fails_unchanged_under_a_memory_cap():
    # Each thread's own heap would count against the cap long after its memory was freed.
    environment = {**os.environ, "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, Path(__file__).with_name("oversized.py")]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    said = json.loads(child.stdout)
    assert {label.partition(":")[0] for label in said} == set(WORDING)
    for label, errors in said.items():
        assert [kind for kind, _ in errors] == ["Reject"], (label, errors)
        assert WORDING[label.partition(":")[0]] in errors[0][1], label


def nested(levels, leaf='"[{"'):
    return '{"a":' * levels + leaf + "}" * levels


PADDING = f'"{"x" * 100_000}",' * 3
NESTING = {
    "plain path": (lambda: EvaluateJsonPath("$.a"), "a", nested),
    "scan": (lambda: EvaluateJsonPath("$..b"), "a", nested),
    "template": (lambda: RenderTemplate("{{ json | tojson }}"), "a", nested),
    "split": (SplitJson, "a", lambda levels: f"[{nested(levels - 1)}]"),
    "streamed split": (SplitJson, "a", lambda levels: f"[{PADDING}{nested(levels - 1)},{PADDING}1]"),
    "wide split": (SplitJson, "a", lambda levels: f"[{nested(levels - 2, f'[{PADDING}1]')}]"),
    "json to csv": (lambda: ConvertRecord(writer="csv"), "a.json", nested),
    "pieces": (lambda: SplitRecord(1), "a.jsonl", nested),
    "parquet": (lambda: ConvertRecord(writer="parquet"), "a.jsonl", nested),
    "query": (lambda: QueryRecord({"all": "SELECT * FROM flowfile"}), "a.jsonl", nested),
}


@pytest.mark.parametrize("case", NESTING)
def test_every_step_takes_json_at_the_limit_and_no_deeper(case):
    step, name, make = NESTING[case]
    at, past = (run(step(), [FlowFile(make(levels), {"filename": name})]) for levels in (DEEPEST, DEEPEST + 1))
    assert any(at.values()) and not at["failure"]
    assert WORDING["nesting"] in past["failure"][0].attributes["error.message"]


def test_expressions_take_json_at_the_limit_and_no_deeper():
    edit = el("${text:jsonPathDelete('$..b')}")
    assert edit.evaluate({"text": nested(DEEPEST)}) == nested(DEEPEST)
    with pytest.raises(TemplateError, match="past 256 levels"):
        edit.evaluate({"text": nested(DEEPEST + 1)})


def test_a_replacement_is_refused_before_it_is_made():
    with pytest.raises(TemplateError, match="the limit is 16,777,216"):
        el("${a:replace('x', ${a})}").evaluate({"a": "x" * 5000})


@pytest.mark.parametrize("levels", [DEEPEST + 1, 5000])
def test_xcoms_and_conf_have_the_same_limit(levels):
    value = json.loads(nested(DEEPEST))
    assert xcom.decode(xcom.encode(value)) == value
    for _ in range(levels - DEEPEST):
        value = {"a": value}
    with pytest.raises(ValueError, match="The XCom is nested too deeply"):
        xcom.encode(value)
    with pytest.raises(ValueError, match="conf is nested too deeply"):
        new_run("a", "manual", None, None, value)


@pytest.mark.parametrize(
    ("format", "before", "after"), [("csv", 'a\n"x\n', '"\n'), ("jsonl", '{"a":"', '"}\n'), ("json", '[{"a":"', '"}]')]
)
def test_a_record_just_under_the_limit_is_read(format, before, after):
    size = 64 * 2**20 - 100
    [record] = FlowFile(before + "a" * size + after).records(format)
    assert record["a"].count("a") == size


def test_a_value_that_parquet_stores_once_is_not_loaded_for_every_row():
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    column = arrow.DictionaryArray.from_arrays([0] * 200, ["x" * 2**20])
    parquet.write_table(arrow.table({"a": column}), buffer := io.BytesIO(), store_schema=False)
    assert len(next(iter(read(FlowFile(buffer.getvalue()), "parquet"))).records) == 1


def test_a_cell_far_from_a_sheets_table_is_refused():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"], book.active["A7"] = "a", 1
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<c r="A7"', b'<c r="XFD1048576"'))
    with pytest.raises(Reject, match=r"needs more than 512\.0 MB of memory"):
        FlowFile(changed.getvalue()).records("xlsx")
