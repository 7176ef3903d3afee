import re
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from pydantic import BaseModel

from flowkit import FlowFile, Reject
from flowkit.processors import ConvertRecord
from flowkit.records import Pattern, Syslog, read
from flowkit.testing import run

LINE = r"(?P<level>[A-Z]+) (?P<code>\d+) (?P<message>.*)"
TRACE = "stray\nERROR 1 failed\nTraceback:\n  File x\n\nKeyError\n\nINFO 2 fine\n"


def parsed(content, format):
    chunks = list(read(FlowFile(content), format))
    return [it for chunk in chunks for it in chunk.records], [it for chunk in chunks for it in chunk.rejected]


def test_groups_are_fields_and_other_lines_are_rejected_with_their_numbers():
    out = run(
        ConvertRecord(reader=Pattern(LINE)), FlowFile("INFO 7 up\r\n\r\nnoise\r\nWARN 007 ", {"filename": "a.log"})
    )
    assert out["success"][0].attributes["filename"] == "a.log.jsonl"
    assert out["success"][0].records() == [
        {"level": "INFO", "code": 7, "message": "up"},
        {"level": "WARN", "code": "007", "message": None},
    ]
    (rejected,) = out["failure"][0].records()
    assert (rejected["source"], rejected["line"], rejected["record"]) == ("a.log", 3, "noise")
    assert rejected["reason"].startswith("Line 3 does not match")


def test_the_end_of_a_line_is_never_dropped():
    rows, (rejected,) = parsed("ab\nab cd", Pattern(re.compile("(?P<word>[A-Z]+)", re.IGNORECASE)))
    assert rows == [{"word": "ab"}]
    assert "only up to character 2" in rejected.reason


def test_a_schema_types_the_groups():
    class Row(BaseModel):
        code: str
        message: float

    rows, (rejected,) = parsed("A 12 1\nA 1 x", Pattern(LINE, schema=Row))
    assert rows == [{"code": "12", "message": 1.0, "level": "A"}]
    assert rejected.place("").line == 2


def test_further_lines_join_a_group_or_make_a_field():
    rows, (stray,) = parsed(TRACE, Pattern(LINE, multiline="message"))
    assert [row["message"] for row in rows] == ["failed\nTraceback:\n  File x\n\nKeyError", "fine"]
    assert stray.line == 1
    rows, rejected = parsed(TRACE, Pattern(LINE, multiline="trace", continuation=r"\s|Traceback"))
    assert [(row["message"], row["trace"]) for row in rows] == [("failed", "Traceback:\n  File x"), ("fine", None)]
    assert [each.line for each in rejected] == [1, 6]


def test_entries_span_blocks_but_have_a_limit():
    content = "".join(f"E {number} a\n  b\n  c\n" for number in range(30_000))
    chunks = list(read(FlowFile(content), Pattern(LINE, multiline="message")))
    assert len(chunks) > 1
    assert {row["message"] for chunk in chunks for row in chunk.records} == {"a\n  b\n  c"}
    assert chunks[-1].origins[len(chunks[-1]) - 1][1:] == (30_000, 89_998)
    with patch("flowkit.records.pattern.LARGEST_RECORD", 100), pytest.raises(Reject, match="line 1 is larger"):
        parsed("E 1 a\n" + "  b\n" * 100, Pattern(LINE, multiline="message"))


def test_bytes_that_are_not_text_cost_only_their_line():
    rows, (rejected,) = parsed(b"A 1 \xff\nA 2 b", Pattern(LINE))
    assert (len(rows), rejected.record) == (1, r"A 1 \xff")
    assert "encoding=" in rejected.reason


def test_a_pattern_that_takes_too_long_fails_the_file():
    with patch("flowkit.expressions.bounded.SECONDS", 0.01), pytest.raises(Reject, match="took more than"):
        parsed("a" * 60 + "!", Pattern(r"(?P<word>(a|aa)+)"))


def test_mistakes_are_refused_at_once():
    for regex, message in (("(a", "not a regular expression"), (r"(\w+)", "no named group")):
        with pytest.raises(ValueError, match=message):
            Pattern(regex)
    with pytest.raises(Exception, match="read but not written"):
        ConvertRecord(writer="syslog")


COMMON = '2001:db8::1 - ann lee [02/Jan/2024:03:04:05 +0100] "GET /a?b=1 HTTP/1.1" 200 512'
REQUEST = {
    "host": "2001:db8::1",
    "ident": None,
    "user": "ann lee",
    "time": datetime(2024, 1, 2, 2, 4, 5, tzinfo=UTC),
    "request": "GET /a?b=1 HTTP/1.1",
    "status": 200,
    "bytes": 512,
    "method": "GET",
    "path": "/a?b=1",
    "protocol": "HTTP/1.1",
}


@pytest.mark.parametrize("count", [1, 300])
def test_access_logs_are_typed_all_the_way(count):
    lines = f'{COMMON} "-" "7 \\"x\\""\n' * count
    for writer in ("parquet", "jsonl", "csv"):
        (out,) = run(ConvertRecord(reader="combined_log", writer=writer), lines)["success"]
        assert out.records() == [REQUEST | {"referer": None, "user_agent": '7 \\"x\\"'}] * count


def test_odd_requests_are_kept_and_odd_lines_rejected():
    junk = COMMON.replace("GET /a?b=1 HTTP/1.1", r"\x16\x03").replace("512", "-")
    rows, rejected = parsed("\n".join([junk, COMMON.replace("02/", "32/"), f'{COMMON} "-" "-"']), "common_log")
    assert rows == [REQUEST | {"request": r"\x16\x03", **dict.fromkeys(["bytes", "method", "path", "protocol"])}]
    assert "is not a time" in rejected[0].reason
    assert "reader='combined_log'" in rejected[1].reason


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (
            '<165>1 2024-01-02T03:04:05.003Z web1 shop 77 ID4 [a@1 k="x\\]\\"" k="2"][b] \ufeffup [ok]',
            {"facility": 20, "severity": 5, "time": datetime(2024, 1, 2, 3, 4, 5, 3000, UTC), "host": "web1"}
            | {"timestamp": "2024-01-02T03:04:05.003Z", "app": "shop", "pid": "77", "message_id": "ID4"}
            | {"data": {"a@1": {"k": ['x]"', "2"]}, "b": {}}, "message": "up [ok]"},
        ),
        ("<0>1 - - - - - -", {"facility": 0, "severity": 0}),
        (
            "<34>Jan  2 03:04:05 web1 postfix/smtpd[9]: a: b",
            {"facility": 4, "severity": 2, "timestamp": "Jan  2 03:04:05", "host": "web1", "app": "postfix/smtpd"}
            | {"pid": "9", "message": "a: b"},
        ),
        ("Jan 12 03:04:05 cron: 12", {"timestamp": "Jan 12 03:04:05", "app": "cron", "message": "12"}),
        ("Jan 12 03:04:05 ::1 -- MARK --", {"timestamp": "Jan 12 03:04:05", "host": "::1", "message": "-- MARK --"}),
        (
            "2024-01-02T03:04:05+00:00 web1 kernel: up",
            {"time": datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), "timestamp": "2024-01-02T03:04:05+00:00"}
            | {"host": "web1", "app": "kernel", "message": "up"},
        ),
    ],
)
def test_syslog_of_both_kinds(line, fields):
    (row,) = FlowFile(line).records("syslog")
    assert {name: value for name, value in row.items() if value is not None} == fields


def test_syslog_rejects_what_is_not_and_can_join_lines():
    rows, rejected = parsed("<999>1 - - - - - -\nJan 12 03:04:05 h a: b\n  c", Syslog(multiline="message"))
    assert [row["message"] for row in rows] == ["b\n  c"]
    assert "above 191" in rejected[0].reason


@pytest.mark.parametrize("reader", ["combined_log", "syslog"])
@pytest.mark.parametrize("start", ["", "a b ", "<1>1 - a b c d [a", "Jan 12 03:04:05 "])
def test_a_long_odd_line_does_not_hang(reader, start):
    for filler in (" ", "a ", ' a="b"', "a[", "\\"):
        assert sum(map(len, parsed(start + filler * 100_000 + "x", reader))) == 1
