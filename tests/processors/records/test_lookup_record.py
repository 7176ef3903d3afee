import os
import pickle
from pathlib import Path

import pytest

from flowkit import FlowFile
from flowkit.processors import LookupRecord
from flowkit.processors.lookups import LookupFile
from flowkit.records import CSV, read
from flowkit.testing import run


def save(text, name="shops.csv"):
    Path(name).write_text(text)
    os.utime(name, (0, 0))
    return name


def look_up(step, text):
    return run(step, [FlowFile(text, {"filename": "in.jsonl"})])


def test_keys_match_by_their_text_whether_number_or_not():
    step = LookupRecord(save("id,town\n7,Ash\n007,Elm\n,Oak\n"), key={"shop": "id"})
    out = look_up(step, '{"shop":7}\n{"shop":"7"}\n{"shop":7.0}\n{"shop":"007"}\n{"shop":""}\n{"shop":8}\n{}')
    assert [each["town"] for each in read(out["matched"][0]).records()] == ["Ash", "Ash", "Ash", "Elm"]
    assert out["unmatched"][0].text == '{"shop":""}\n{"shop":8}\n{}\n'


def test_a_key_of_several_fields_brings_the_named_columns():
    step = LookupRecord(save("a,b,price,x\n1,2,1.10,p\n1,3,5,q\n"), key=["a", "b"], fields={"cost": "price"})
    assert look_up(step, '{"a":1,"b":2}')["matched"][0].text == '{"a":1,"b":2,"cost":1.10}\n'


def test_a_key_with_different_rows_is_rejected_unless_one_is_chosen():
    path, text = save("id,town\n1,Ash\n2,Oak\n1,Elm\n2,Oak\n"), '{"id":1}\n{"id":2}'
    out = look_up(LookupRecord(path, "id"), text)
    assert out["matched"][0].text == '{"id":2,"town":"Oak"}\n'
    assert "different rows for the key '1'" in out["failure"][0].attributes["error.message"]
    for choice, town in ("first", "Ash"), ("last", "Elm"):
        assert town in look_up(LookupRecord(path, "id", duplicates=choice), text)["matched"][0].text


def test_a_value_is_replaced_only_if_fields_names_it():
    path, text = save("id,town\n1,Ash\n"), '{"id":1,"town":"Elm"}'
    assert "would replace" in look_up(LookupRecord(path, "id"), text)["failure"][0].attributes["error.message"]
    assert look_up(LookupRecord(path, "id", fields="town"), text)["matched"][0].text == '{"id":1,"town":"Ash"}\n'


def test_a_changed_file_is_read_again():
    lookup = LookupFile(save("id,town\n1,Ash\n"))
    assert "Ash" in look_up(LookupRecord(lookup, "id"), '{"id":1}')["matched"][0].text
    save("id,town\n1,Birch\n")
    assert "Birch" in look_up(LookupRecord(lookup, "id"), '{"id":1}')["matched"][0].text
    assert pickle.loads(pickle.dumps(lookup)).path == "shops.csv"


def test_a_file_that_changes_while_it_is_read_is_not_used(monkeypatch):
    lookup = LookupFile(save("id,town\n1,Ash\n"))
    look_up(LookupRecord(lookup, "id"), '{"id":1}')
    save("id,town\n1,Bi")
    chunks = CSV.chunks

    def with_a_writer_at_work(*given):
        yield from chunks(*given)
        save("id,town\n1,Birch\n")

    monkeypatch.setattr(CSV, "chunks", with_a_writer_at_work)
    assert "Ash" in look_up(LookupRecord(lookup, "id"), '{"id":1}')["matched"][0].text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "It is empty"),
        ("id,town\n1,Ash\n2", "Record 2"),
        ("Id,town\n1,Ash\n", "no column 'id'"),
    ],
)
def test_the_step_waits_while_the_file_cannot_be_used(text, cause, caplog):
    if text is not None:
        save(text)
    out = look_up(LookupRecord("shops.csv", "id"), '{"id":1}')
    assert (len(out.queued), out["unmatched"], out["failure"]) == (1, [], [])
    assert cause in caplog.text


def test_an_input_with_no_records_gives_an_empty_output_and_is_no_drop():
    out = run(LookupRecord(save("id,town\n7,Ash\n"), "id"), [FlowFile("id,qty\n", {"filename": "in.csv"})])
    assert [each.text for each in out["matched"]] == ["id,qty\n"]
    assert not out.dropped
