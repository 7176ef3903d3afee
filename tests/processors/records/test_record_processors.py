import pytest
from pydantic import BaseModel

from flowkit import FlowError, FlowFile, Reject, Unavailable, record_processor
from flowkit.processors import ConvertRecord, LookupRecord, PythonProcessor, ValidateRecord
from flowkit.testing import run


def file(content, name="orders.csv"):
    return FlowFile(content, {"filename": name})


def test_convert_names_types_and_counts_its_output():
    out = run(ConvertRecord(writer="jsonl"), [file("a,b\n007,1\n")])
    (flowfile,) = out["success"]
    assert flowfile.content == b'{"a":"007","b":1}\n'
    named = [flowfile.attributes[name] for name in ("filename", "mime.type", "record.count")]
    assert named == ["orders.jsonl", "application/x-ndjson", "1"]
    assert not out.dropped


def test_a_file_with_no_records_keeps_its_header():
    assert run(ConvertRecord(), [file("a;b\n")])["success"][0].content == b"a,b\n"


def test_a_file_that_breaks_late_fails_whole_and_unchanged():
    content = b'[{"a":"%s"}' % (b"x" * 1000) + b',{"a":1}' * 100_000 + b",oops"
    out = run(ConvertRecord(writer="jsonl"), [file(content, "a.json"), file("a\n1\n")])
    assert [(each.content, each.attributes["filename"]) for each in out["failure"]] == [(content, "a.json")]
    assert [each.records() for each in out["success"]] == [[{"a": 1}]]


@pytest.mark.parametrize(("writer", "message"), [("jsnl", "Did you mean 'jsonl'"), ("xls", "not written")])
def test_a_wrong_format_is_reported_at_once(writer, message):
    with pytest.raises(FlowError, match=message):
        ConvertRecord(writer=writer)


def test_validate_types_the_good_and_explains_the_bad():
    class Order(BaseModel):
        zip: str
        qty: int | None

    out = run(ValidateRecord(Order, writer="json"), [file("zip,qty\n123,\n124,x\n1,2,3\n125,4\n")])
    assert out["valid"][0].records() == [{"zip": "123", "qty": None}, {"zip": "125", "qty": 4}]
    wrong, ragged = out["invalid"][0].records()
    assert wrong.pop("reason").startswith("qty: Input should be a valid integer")
    assert wrong == {
        "source": "orders.csv",
        "position": 2,
        "line": 3,
        "step": "validate_record",
        "record": {"zip": "124", "qty": "x"},
    }
    assert (ragged["position"], ragged["record"]) == (3, "1,2,3")


def test_a_function_routes_records_and_leaves_other_values_alone():
    @record_processor(relationships=["a", "b"], setup=lambda: 2)
    def scale(record, factor, flowfile, *, more: int = 0):
        record["n"] = record["n"] * factor + more
        record["from"] = flowfile.attributes["filename"]
        return record.pop("kind"), record

    out = run(scale(more=1), [file('{"kind":"a","n":1,"p":1.10}\n{"kind":"b","n":2}\n', "e.jsonl")])
    assert [(each.attributes["filename"], each.content) for each in out["a"] + out["b"]] == [
        ("e.a.jsonl", b'{"n":3,"p":1.10,"from":"e.jsonl"}\n'),
        ("e.b.jsonl", b'{"n":5,"from":"e.jsonl"}\n'),
    ]


def spoil(record):
    record["tags"].append("touched")
    if record["n"] == 1:
        raise Reject("Odd.")
    return {2: None, 3: ("nowhere", record), 4: {"x": object()}}.get(record["n"], record)


async def spoil_async(record):
    return spoil(record)


@pytest.mark.parametrize("function", [spoil, spoil_async])
def test_a_bad_record_is_rejected_as_it_was_read(function):
    lines = "".join(f'{{"n":{n},"tags":[]}}\n' for n in range(5000))
    out = run(record_processor(function)(), [file(lines, "e.jsonl")])
    assert [each["n"] for each in out["success"][0].records()] == [0, *range(5, 5000)]
    rejected = out["failure"][0].records()
    assert [(each["position"], each["record"]) for each in rejected] == [
        (n + 1, {"n": n, "tags": []}) for n in range(1, 5)
    ]
    for each, cause in zip(rejected, ["Odd.", "gave None", "no relationship", "cannot be written"], strict=True):
        assert cause in each["reason"]


def repeat(record):
    for index in range(record["n"]):
        record["index"] = index
        yield record
    if record["n"] == 3:
        raise ValueError("late")


async def repeat_async(record):
    for each in repeat(record):
        yield each


@pytest.mark.parametrize("function", [repeat, repeat_async])
def test_a_generator_gives_all_of_a_records_results_or_none(function):
    out = run(record_processor(function)(), [file("n\n0\n2\n3\n")])
    assert out["success"][0].text == "n,index\n2,0\n2,1\n"
    assert [each["record"] for each in out["failure"][0].records()] == [{"n": 3}]


def test_unavailable_waits_and_rejects_nothing():
    outages = [Unavailable("down")]

    @record_processor
    def enrich(record):
        if record["n"] == 2 and outages:
            raise outages.pop()
        return record

    out = run(enrich(), [file("n\n1\n2\n")])
    assert [each.text for each in out["success"]] == ["n\n1\n2\n"]
    assert not out["failure"]


def test_rejected_records_can_be_tried_again():
    @record_processor
    def divide(record, *, offset: int):
        return {"n": 6 // (record["n"] + offset)}

    first = run(divide(offset=0, reader="csv"), [file("n\n1\n0\n1,2\n")])
    again = run(divide(offset=2, reader="csv"), [FlowFile(each.content, each.attributes) for each in first["failure"]])
    (mended,) = again["success"]
    assert (mended.attributes["filename"], mended.text) == ("orders.divide.rejected.csv", "n\n3\n")
    assert "error.message" not in mended.attributes
    assert again["failure"][0].records() == first["failure"][0].records()[1:]


TRANSFORM = """
from nifiapi.recordtransform import RecordTransform, RecordTransformResult

class Invert(RecordTransform):
    def transform(self, context, record, schema, attributemap):
        return RecordTransformResult(record={"n": 6 // record["n"]} if record["n"] != 1 else None)
"""


def test_a_record_transform_drops_none_and_fails_whole_on_an_exception(tmp_path):
    (path := tmp_path / "invert.py").write_text(TRANSFORM)
    step = PythonProcessor(path, properties={"Record Reader": "CSVReader"}, writer="jsonl")
    out = run(step, [file("n\n1\n2\n", "a"), file("n\n2\n0\n", "b")])
    assert [each.text for each in out["success"]] == ['{"n":3}\n']
    assert [each.text for each in out["original"] + out["failure"]] == ["n\n1\n2\n", "n\n2\n0\n"]


@pytest.mark.parametrize("include_empty", [False, True])
def test_a_file_whose_records_all_go_another_way_leaves_an_empty_one_if_asked(include_empty, tmp_path):
    class Order(BaseModel):
        id: int

    @record_processor
    def refuse(record):
        raise Reject("No.")

    (lookup := tmp_path / "ids.csv").write_text("id,name\n1,a\n")
    for step, main in [
        (ValidateRecord(Order, include_empty=include_empty), "valid"),
        (LookupRecord(lookup, "id", include_empty=include_empty), "matched"),
        (refuse(include_empty=include_empty), "success"),
    ]:
        assert [each.records() for each in run(step, [file("id,n\nx,1\n")])[main]] == [[]] * include_empty
