import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkit import Flow, FlowFile, processor, source
from flowkit.processors import ConvertRecord, MergeContent, SplitJson, SplitRecord, SplitText
from flowkit.records import CSV
from flowkit.testing import run

TABLE = "id,name\n1,a\n2,b\n"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["[1]", "{}", "null", "1", "a\n"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


def rejoined(content, filename, *steps, **options):
    """The merged texts, and the reasons for failure."""

    @source
    def feed():
        yield FlowFile(content, {"filename": filename})

    with Flow("f") as flow:
        last = feed()
        for step in (*steps, merge := MergeContent(strategy="defragment", **options)):
            last >> step
            last = step
        merge["merged"].drop()
    result = run(flow)
    out = result[merge]
    assert not any(name.startswith("json.") for each in out["merged"] for name in each.attributes)
    return [each.text for each in out["merged"]], {each.attributes["error.message"] for each in result.held}


def changing(change):
    @processor
    def changed(flowfile):
        return flowfile.replace(change(flowfile.text))

    return changed()


@given(st.lists(VALUES, min_size=1, max_size=4), st.sampled_from(["", "null"]))
def test_an_array_comes_back_with_the_same_elements(values, null):
    [merged], _ = rejoined(json.dumps(values), "a.json", SplitJson(null=null))
    assert repr(json.loads(merged)) == repr(values)


@pytest.mark.parametrize(
    ("content", "change", "expected"),
    [
        ("[1.10, 2]", str, "[1.10,2]"),
        ('["a", "b"]', str.upper, '["A","B"]'),
        ('["a", "b"]', '{{"id":"{}"}}'.format, '[{"id":"a"},{"id":"b"}]'),
        ("[1, 2]", "line {}\n".format, "line 1\nline 2\n"),
        (f'["{"x" * 3_000_000}", 2]', str, f'["{"x" * 3_000_000}",2]'),
    ],
    ids=["as spelled", "strings", "documents", "lines", "large"],
)
def test_elements_that_a_step_changed_stay_apart(content, change, expected):
    assert rejoined(content, "a.json", SplitJson(), changing(change)) == ([expected], set())


@pytest.mark.parametrize(
    ("steps", "options", "expected"),
    [
        (lambda: [SplitRecord(writer="jsonl")], {}, '{"id":1,"name":"a"}\n{"id":2,"name":"b"}\n'),
        (lambda: [SplitRecord(writer=CSV(header=False))], {}, "1,a\n2,b\n"),
        (lambda: [SplitText(header_lines=1), ConvertRecord(writer="csv")], {}, TABLE),
        (lambda: [SplitRecord(5)], {}, TABLE),
        (lambda: [SplitRecord()], {"demarcator": ""}, "id,name\n1,a\nid,name\n2,b\n"),
        (lambda: [ConvertRecord(writer="csv"), SplitText(header_lines=1)], {}, TABLE),
        (lambda: [ConvertRecord(writer="json"), SplitJson()], {}, '[{"id":1,"name":"a"},{"id":2,"name":"b"}]'),
    ],
)
def test_records_that_make_one_file_in_a_row_are_joined(steps, options, expected):
    assert rejoined(TABLE, "a.csv", *steps(), **options) == ([expected], set())


@pytest.mark.parametrize(
    "steps",
    [
        *(lambda writer=writer: [SplitRecord(writer=writer)] for writer in ("csv", "tsv", "json", "parquet")),
        lambda: [SplitText(header_lines=1), ConvertRecord(writer="json")],
        lambda: [ConvertRecord(writer="json"), SplitJson(), ConvertRecord(writer="csv", name="back")],
        lambda: [ConvertRecord(writer="json"), SplitJson(), changing("<{}>".format)],
    ],
)
def test_fragments_that_would_make_no_valid_file_fail(steps):
    merged, [reason] = rejoined(TABLE, "a.csv", *steps())
    assert not merged and "MergeRecord" in reason
