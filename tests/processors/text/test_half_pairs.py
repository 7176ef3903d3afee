"""JSON in which a text was cut in the middle of an emoji."""

import json

import polars
import pytest

from flowkit import Flow, FlowFile, Reject, record_processor, table_processor
from flowkit.processors import (
    ConvertRecord,
    EvaluateJsonPath,
    GetFile,
    MergeContent,
    PartitionRecord,
    RenderTemplate,
    SplitJson,
    SplitRecord,
    UpdateRecord,
)
from flowkit.testing import run

HALVES = [r"see you \ud83d", r"\uDE00 b", r"\ud83d\ud83d\ude00\ude00", r"\\ud83d \\\ud83d\n"]


def items(text, padding=0):
    return ['{"id":1,"text":"fine"}'] * (1 + padding) + [f'{{"id":2,"text":"{text}"}}', '{"id":3,"text":"fine"}']


def page(text=HALVES[0], padding=0, name="page.json"):
    lines = items(text, padding)
    return FlowFile(f"[{','.join(lines)}]" if name.endswith("json") else "\n".join(lines), {"filename": name})


@pytest.mark.parametrize("text", HALVES)
@pytest.mark.parametrize(("path", "padding"), [("$", 0), ("$", 20_000), ("$[?@.id > 0]", 0)])
def test_split_json_gives_every_element(text, path, padding):
    splits = [each.text for each in run(SplitJson(path), [page(text, padding)])["split"]]
    assert list(map(json.loads, splits)) == list(map(json.loads, items(text, padding)))
    assert path != "$" or splits == items(text, padding)


def test_a_string_keeps_the_escape_and_is_put_back_as_it_was():
    content = rb'["a \ud83d",{"\udc00":"\ud83d"},"b"]'
    with Flow("halves") as flow:
        split, merge = SplitJson(), MergeContent(strategy="defragment")
        GetFile("in") >> split >> merge
        merge["merged"].drop()
    out = run(flow, {"get_file": [content]})
    assert out[split["split"]][0].content == rb"a \ud83d"
    assert out[merge["merged"]][0].content == content


def test_paths_and_templates_read_such_a_document():
    paths = {"id": "$[2].id", "text": "$[1].text", "all": "$[*].text"}
    attributes = run(EvaluateJsonPath(paths, return_type="json"), [page()])["matched"][0].attributes
    assert [attributes[name] for name in paths] == ["3", HALVES[0], f'["fine","{HALVES[0]}","fine"]']
    out = run(RenderTemplate("{{ json[1].text }} {{ json[1] }}"), [page()])
    assert out["success"][0].text == f'{HALVES[0]} {{"id": 2, "text": "{HALVES[0]}"}}'


@pytest.mark.parametrize("text", HALVES)
def test_a_function_reads_and_writes_it(text):
    value = page(text).json()
    assert value == json.loads(page(text).text) == json.loads(FlowFile().replace(json=value).text)


def test_another_fault_is_still_reported_at_its_byte():
    with pytest.raises(Reject, match="byte 10"):
        FlowFile(rb'["\ud83d",x]').json()


@pytest.fixture
def large_blocks_are_small(monkeypatch):
    monkeypatch.setattr("flowkit.records.json.formats._LARGE_BLOCK", 8192)


@pytest.mark.usefixtures("large_blocks_are_small")
@pytest.mark.parametrize("name", ["page.json", "page.jsonl"])
@pytest.mark.parametrize("padding", [0, 1000])
@pytest.mark.parametrize(
    "step",
    [
        lambda **given: ConvertRecord(**given),
        lambda **given: SplitRecord(600, **given),
        lambda **given: PartitionRecord("id", **given),
        lambda **given: UpdateRecord({"text": "{{ text | trim }}"}, **given),
        lambda **given: record_processor(lambda record: record)(name="same", **given),
    ],
)
@pytest.mark.parametrize("writer", ["jsonl", "csv", "parquet"])
def test_record_steps_keep_it_in_json_and_otherwise_reject_that_record_alone(step, name, padding, writer):
    made = step(writer=writer)
    out = run(made, [page(padding=padding, name=name)])
    texts = [record["text"] for each in out[made.relationships[0]] for record in each.records()]
    rejected = [record["record"]["text"] for each in out["failure"] for record in each.records()]
    assert texts.count("fine") == 2 + padding
    assert ([each for each in texts if each != "fine"], rejected) == (
        (["see you \ud83d"], []) if writer == "jsonl" else ([], ["see you \ud83d"])
    )


@pytest.mark.parametrize("name", ["page.json", "page.jsonl"])
@pytest.mark.parametrize("padding", [0, 1000])
def test_a_table_and_a_folder_name_cannot_hold_it(name, padding):
    @table_processor
    def same(table: polars.DataFrame):
        return table

    for step in same(), PartitionRecord("text", hive=True):
        out = run(step, [page(padding=padding, name=name)])
        assert [len(each.records()) for each in out["success"]] == [2 + padding]
        assert [each["position"] for each in out["failure"][0].records()] == [2 + padding]
