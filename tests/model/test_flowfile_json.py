from datetime import date
from decimal import Decimal

import pytest

from flowkit import FlowFile, Reject


def test_numbers_come_back_as_they_were_spelled():
    text = b'{"price":1.10,"id":123456789012345678901234567890,"fine":0.12345678901234567890123,"far":1e400,"z":-0.0}'
    value = FlowFile(b"\xef\xbb\xbf" + text).json()
    assert (value["price"] * 2, value["id"]) == (2.2, 123456789012345678901234567890)
    assert FlowFile().replace(json=value).content == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "null"),
        ("é", '"é"'),
        ([Decimal("0.10"), date(2024, 2, 29)], '[0.10,"2024-02-29"]'),
        ([float("nan"), None], '["NaN",null]'),
    ],
)
def test_replace_writes_a_value_and_sets_the_mime_type(value, text):
    flowfile = FlowFile("old", {"mime.type": "text/csv", "a": "1"}).replace(json=value, attributes={"b": "2"})
    assert (flowfile.text, flowfile.attributes) == (text, {"mime.type": "application/json", "a": "1", "b": "2"})


def test_a_mime_type_that_is_given_wins():
    assert FlowFile().replace(json=1, attributes={"mime.type": "a/b"}).attributes["mime.type"] == "a/b"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b'{"a":x}', r"not JSON: .*byte 5"),
        (b"{}\n{}", r"records\('jsonl'\)"),
        (b'"\xff"', "UTF-8"),
        (b"[NaN]", "not JSON"),
        (b"[" * 300 + b"]" * 300, "nested too deeply"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_content_that_is_not_json_is_rejected_with_the_cause(content, message):
    with pytest.raises(Reject, match=message):
        FlowFile(content).json()


def test_what_cannot_be_written_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        FlowFile().replace(json=loop)
    with pytest.raises(TypeError, match="type object has no spelling"):
        FlowFile().replace(json={"a": object()})
    with pytest.raises(TypeError, match="not both"):
        FlowFile().replace("a", json=1)
