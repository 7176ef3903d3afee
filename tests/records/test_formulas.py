import pytest

from flowkit import FlowFile
from flowkit.processors import ConvertRecord, MergeRecord, PartitionRecord, QueryRecord, SplitRecord
from flowkit.testing import run

STEPS = {
    "convert": (ConvertRecord, "success"),
    "split": (lambda: SplitRecord(1), "splits"),
    "partition": (lambda: PartitionRecord(["n"]), "success"),
    "merge": (MergeRecord, "merged"),
    "query": (lambda: QueryRecord({"all": "SELECT * FROM flowfile"}), "all"),
}
every_step = pytest.mark.parametrize("name", STEPS)


def csv(text):
    return FlowFile(text, {"filename": "a.csv"})


def after(name, flowfiles):
    step, relationship = STEPS[name]
    return run(step(), flowfiles)[relationship]


def texts(flowfiles):
    return [record["s"] for each in flowfiles for record in each.records()]


@every_step
def test_a_quote_that_came_with_the_file_is_read_and_written_as_it_stands(name):
    given = csv("n,s\n1,'=x\n")
    [out] = after(name, after(name, [given]))
    assert (out.content, texts([given, out])) == (given.content, ["'=x", "'=x"])


@every_step
def test_a_formula_gets_one_quote_that_later_steps_do_not_see(name):
    out = after(name, after(name, [csv("n,s\n1,plain\n2,=x\n")]))
    assert out[-1].content.endswith(b"\n2,'=x\n")
    assert texts(out) == ["plain", "=x"]


def test_a_formula_in_the_header_does_too():
    [out] = after("convert", after("convert", [csv("n,=s\n1,2\n")]))
    assert (out.content, out.records()) == (b"n,'=s\n1,2\n", [{"n": 1, "=s": 2}])


def test_a_file_with_both_keeps_just_its_own_quotes():
    assert texts(after("convert", after("convert", [csv("n,s\n1,=x\n2,'=y\n")]))) == ["=x", "'=y"]


def test_the_attribute_goes_when_the_quotes_do():
    [out] = run(ConvertRecord(writer="jsonl"), after("convert", [csv("n,s\n1,=x\n")]))["success"]
    assert (texts([out]), "csv.guarded" in out.attributes) == (["=x"], False)


@pytest.mark.parametrize("cell", ["=x", "'=x", "'-5"])
def test_a_large_query_keeps_the_cell_too(cell):
    [out] = after("query", after("query", [csv("n,s\n" + f"1,{'a' * 999}\n" * 2000 + f"2,{cell}\n")]))
    assert out.content.endswith(f"2,'{cell.lstrip(chr(39))}\n".encode())
    assert texts([out])[-1] == cell
