import random
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, create_model

from flowkit import FlowFile, Reject
from flowkit.processors import ConvertRecord
from flowkit.records import FixedWidth, JSONLines, read
from flowkit.testing import run
from tests.records.test_chains import FIELDS, table, typed

WIDTHS = {"id": 4, "name": 6, "price": 6}


def test_fields_are_cut_by_width_and_lose_their_padding():
    content = "\ufeffID  Name   Price\r\n   1Zoë     2.50\r\n\r\n0002Bob\r\n"
    (chunk,) = read(FlowFile(content), FixedWidth(WIDTHS))
    assert chunk.records == [{"id": 1, "name": "Zoë", "price": 2.5}, {"id": "0002", "name": "Bob", "price": None}]
    assert [chunk.origins[at].line for at in range(2)] == [2, 4]


def test_a_schema_and_the_spelling_options_apply():
    class Row(BaseModel):
        id: int
        due: date
        price: Decimal

    format = FixedWidth({"id": 4, "due": 8, "price": 5}, schema=Row, date_format="%d%m%Y", decimal=",", skip_lines=1)
    out = run(ConvertRecord(reader=format, writer="jsonl"), "Report\n000702012024 1,50\n")
    assert out["success"][0].records() == [{"id": 7, "due": date(2024, 1, 2), "price": Decimal("1.50")}]


@pytest.mark.parametrize(
    ("line", "reason"),
    [("   1Ann     2.50x", "has 17 characters"), ("1\tAnn", "has a tab"), ("   1Ann     2.", "ends inside the number")],
)
def test_a_line_that_does_not_fit_is_rejected(line, reason):
    (chunk,) = read(FlowFile(f"   1Ann     2.50   \n{line}\n"), FixedWidth(WIDTHS))
    assert len(chunk) == 1
    assert [(it.line, it.record, it.reason.startswith(f"Line 2 {reason}")) for it in chunk.rejected] == [
        (2, line, True)
    ]


def test_numbers_are_written_on_the_right_unless_told():
    rows = [{"id": 1, "name": "Zoë", "price": Decimal("2.50")}, {"id": 22, "name": "7"}]
    assert FixedWidth(WIDTHS).encode(rows).decode() == "   1Zoë     2.50\n  227           \n"
    format = FixedWidth(WIDTHS, align={"id": "left"}, line_ending="\r\n", encoding="cp1252")
    assert format.encode(rows[:1]) == b"1   Zo\xeb     2.50\r\n"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"id": 12345}, "id is '12345', which has 5 characters for a width of 4"),
        ({"name": "a\nb"}, "cannot hold"),
        ({"id": 1, "other": 1}, "'other' has no width"),
        ({"id": None}, "no values"),
    ],
)
def test_a_value_that_does_not_fit_is_rejected_and_never_cut(row, reason):
    out = run(ConvertRecord(reader="jsonl", writer=FixedWidth(WIDTHS)), JSONLines().encode([row, {"id": 2}]))
    assert out["success"][0].content == b"   2            \n"
    (rejected,) = out["failure"][0].records()
    assert reason in rejected["reason"]


@pytest.mark.parametrize("count", [12, 300])
def test_later_steps_know_the_layout_and_every_type(count):
    model = create_model("Row", **{name: (kind | None, ...) for name, (kind, _) in FIELDS.items()}, id=(int, ...))
    rows = table(random.Random(count), list(FIELDS), count)
    rows = [row | {"text": (row["text"] and "".join(row["text"].split())) or None} for row in rows]
    step = ConvertRecord(reader=JSONLines(schema=model), writer=FixedWidth(dict.fromkeys(rows[0], 150)))
    (written,) = run(step, JSONLines().encode(rows))["success"]
    (again,) = run(ConvertRecord(), written)["success"]
    assert again.content == written.content
    assert typed(again.records()) == typed(rows)


def test_the_widths_are_asked_for():
    with pytest.raises(Reject, match=r"reader=FixedWidth\("):
        FlowFile("1", {"filename": "a.fwf"}).records()
    with pytest.raises(Exception, match=r"writer=FixedWidth\("):
        ConvertRecord(writer="fixed")
    for widths in ({"a": 0}, [6, 20], {"a": "6"}):
        with pytest.raises(ValueError, match="width from 1"):
            FixedWidth(widths)
