import pytest

from flowkit import Flow, FlowFile, Queue, Reject, processor, record_processor
from flowkit.processors import ConvertRecord, GetFile, SplitText
from flowkit.testing import run


@record_processor
def refuse(record):
    raise Reject("No.")


@record_processor
def thin_out(record):
    if record["n"] % 3:
        yield record


def rejected(content, name, *steps):
    """Each record's n, with its source, position and line. The short queue makes a split resume often."""
    with Flow("origins") as flow:
        last = source = GetFile("in")
        for step in steps:
            last >> Queue(max_count=70) >> step
            last = step
        last >> Queue(max_count=70) >> (end := refuse())

        end["success"].drop()
        end["failure"].drop()
    out = run(flow, {source: [FlowFile(content, {"filename": name})]})
    records = [each for flowfile in out[end["failure"]] for each in flowfile.records()]
    return [
        (it["record"]["n"] if isinstance(it["record"], dict) else None, it["source"], it["position"], it["line"])
        for it in records
    ]


def numbered(is_csv, ending="\n", blank=()):
    """A file in which n is each record's line, and what its rejections should say."""
    lines = [n for n in range(1 + is_csv, 300) if n not in blank]
    text = ["" if n in blank else f"{n},x" if is_csv else f'{{"n":{n}}}' for n in range(1 + is_csv, 300)]
    name = "a:b.csv" if is_csv else "a.jsonl"
    return ending.join(["n,text"] * is_csv + text), name, [(n, name, at, n) for at, n in enumerate(lines, 1)]


@pytest.mark.parametrize("is_csv", [True, False])
@pytest.mark.parametrize("options", [{}, {"lines": 7}, {"lines": 7, "remove_trailing_newlines": False}])
@pytest.mark.parametrize(("ending", "blank"), [("\n", ()), ("\r\n", (2, 3, 50, *range(70, 90)))])
def test_a_rejected_record_names_the_whole_file_and_its_line_there(is_csv, options, ending, blank):
    content, name, wanted = numbered(is_csv, ending, blank)
    assert rejected(content, name, SplitText(header_lines=int(is_csv), **options)) == wanted


def test_origins_outlast_a_second_split_and_later_record_steps():
    content, name, wanted = numbered(True, blank=(9,))
    steps = SplitText(40, header_lines=1, name="coarse"), SplitText(header_lines=1), ConvertRecord(writer="json")
    assert rejected(content, name, *steps) == wanted


@pytest.mark.parametrize("lines", [1, 7])
@pytest.mark.parametrize("writer", ["csv", "jsonl"])
@pytest.mark.parametrize("is_thinned", [True, False])
def test_the_pieces_of_a_file_that_a_step_wrote_name_the_first_file(lines, writer, is_thinned):
    content, name, wanted = numbered(True)
    first = (thin_out if is_thinned else ConvertRecord)(writer=writer)
    found = rejected(content, name, first, SplitText(lines, header_lines=int(writer == "csv")))
    assert found == [each for each in wanted if each[0] % 3 or not is_thinned]


def test_a_line_that_cannot_be_read_is_known_by_its_line_too():
    assert rejected('{"n":1}\n\n{"n":\n', "a.jsonl", SplitText())[1] == (None, "a.jsonl", 2, 3)


def test_a_piece_whose_content_was_changed_claims_no_origin():
    @processor
    def prepend(flowfile):
        return flowfile.replace(b'{"n":0}\n' + flowfile.content)

    assert "a.jsonl" not in [
        source for _, source, *_ in rejected('{"n":1}\n{"n":2}\n', "a.jsonl", SplitText(), prepend())
    ]


def test_a_written_file_with_a_line_break_in_a_cell_gives_no_wrong_origin():
    found = rejected(
        '{"n":1,"t":"a\\nb"}\n{"n":2,"t":"c"}\n', "a.jsonl", ConvertRecord(writer="csv"), SplitText(2, header_lines=1)
    )
    assert [n for n, *_ in found] == [1, 2]
    assert not {"a.jsonl", "a.csv"} & {source for _, source, *_ in found}


def test_other_text_pays_nothing():
    assert "text.origin" not in run(SplitText(), [FlowFile("a\nb", {"filename": "a.log"})])["splits"][0].attributes
