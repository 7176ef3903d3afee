"""Random typed tables go through random chains of record steps and formats, and come out as they went in."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch
from uuid import UUID

import pytest
from hypothesis import strategies as st
from pydantic import AwareDatetime, BaseModel, Field, create_model

from flowkit import Flow, FlowFile, record_processor, source
from flowkit.processors import (
    ConvertRecord,
    LookupRecord,
    MergeRecord,
    PartitionRecord,
    QueryRecord,
    SplitRecord,
    ValidateRecord,
)
from flowkit.records import CSV, JSONLines, Parquet, read
from flowkit.testing import run
from tests.fuzzing import fuzz

TEXTS = [
    "",
    " ",
    "a",
    "007",
    "12",
    "2.50",
    "true",
    "null",
    "2024-01-02",
    'a "b", c',
    "x\ny",
    "\r\n",
    "é😀",
    "=1+1",
    "[1]",
    '""',
    "\\N",
    "a;b",
]


class Item(BaseModel):
    sku: str
    price: Decimal = Field(max_digits=8, decimal_places=2)
    due: date | None


def money(chance):
    return Decimal(chance.randrange(-(10**7), 10**7)).scaleb(-2)


def day(chance):
    return date.fromordinal(chance.randrange(1, 3_652_059))


def moment(chance):
    return datetime(2024, 1, 1) + timedelta(
        seconds=chance.randrange(10**8), microseconds=chance.choice([0, 1, 250_000])
    )


def item(chance):
    return {"sku": chance.choice(TEXTS), "price": money(chance), "due": chance.choice([None, day(chance)])}


FIELDS = {
    "text": (str, lambda chance: chance.choice(TEXTS)),
    "whole": (int, lambda chance: chance.choice([0, -1, 7, 2**63 - 1, -(2**63)])),
    "real": (float, lambda chance: chance.choice([0.0, 3.0, 0.1, 1e-7, 1e300, -2.5, chance.random(), float("inf")])),
    "money": (Item.model_fields["price"].rebuild_annotation(), money),
    "exact": (Decimal, lambda chance: Decimal(chance.choice(["1", "1.10", "-0.000001", "123456789012345678.5"]))),
    "truth": (bool, lambda chance: chance.random() < 0.5),
    "day": (date, day),
    "local": (datetime, moment),
    "zoned": (AwareDatetime, lambda chance: moment(chance).replace(tzinfo=UTC)),
    "clock": (time, lambda chance: moment(chance).time()),
    "span": (timedelta, lambda chance: moment(chance) - datetime(2025, 1, 1)),
    "token": (UUID, lambda chance: UUID(int=chance.getrandbits(128))),
    "days": (list[date], lambda chance: [day(chance) for _ in range(chance.randrange(3))]),
    "item": (Item, item),
    "items": (list[Item], lambda chance: [item(chance) for _ in range(chance.randrange(3))]),
}
WRITERS = {"csv": CSV(), "semicolons": CSV(delimiter=";", header=False, encoding="utf-16"), "same": None}
WRITERS |= {name: name for name in ("tsv", "json", "jsonl", "parquet", "xml", "avro")}


@source
def given(*, files: object):
    yield from files


@record_processor
def copy(record):
    return dict(record)


@record_processor
def drop_some(record):
    if record["id"] % 3:
        yield record


STEPS = {
    "convert": ConvertRecord,
    "copy": copy,
    "drop": drop_some,
    "split": lambda **options: SplitRecord(7, **options),
    "split less": lambda **options: SplitRecord(300, **options),
    "merge": lambda **options: MergeRecord(10_000, **options),
    "query": lambda **options: QueryRecord({"success": "SELECT * FROM flowfile WHERE id >= 0"}, **options),
    "sort": lambda **options: QueryRecord({"success": "SELECT * FROM (FROM flowfile) ORDER BY id DESC"}, **options),
    "partition": lambda **options: PartitionRecord("group", **options),
    "lookup": lambda **options: LookupRecord("groups.jsonl", key="group", fields={"group": "group"}, **options),
}


def table(chance, names, count):
    nulls = {name: chance.choice([0, 0, 0.3, 1]) for name in names}
    return [
        {name: None if chance.random() < nulls[name] else FIELDS[name][1](chance) for name in names}
        | {"id": id, "group": chance.choice("abc")}
        for id in range(count)
    ]


def typed(value):
    if isinstance(value, dict):
        return {name: typed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    return (float if isinstance(value, float) else type(value)).__name__, value


@pytest.mark.parametrize("count", [12, 700])
@fuzz(
    st.integers(0, 1000),
    st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=5, unique=True),
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.sampled_from(list(WRITERS))), max_size=4),
    st.sampled_from(list(WRITERS)),
)
def test_values_types_and_origins_survive_any_chain(count, seed, names, steps, first_writer):
    model = create_model(
        "Row", **{name: (FIELDS[name][0] | None, ...) for name in names}, id=(int, ...), group=(str, ...)
    )
    rows = table(random.Random(seed), names, count)
    halves = {"a.jsonl": rows[: count // 2], "b.jsonl": rows[count // 2 :]}
    Path("groups.jsonl").write_bytes(JSONLines().encode([{"group": each} for each in "abc"]))
    with Flow("chain") as flow:
        # A blank line at the top, so that lines and positions differ.
        files = given(
            files=[FlowFile(b"\n" + JSONLines().encode(half), {"filename": name}) for name, half in halves.items()]
        )
        last = files >> ValidateRecord(model, writer=WRITERS[first_writer])
        last["invalid"].drop()
        for index, (kind, writer) in enumerate(steps):
            last = last >> STEPS[kind](writer=WRITERS[writer], name=f"step{index}")
            if kind == "lookup":
                last["unmatched"].drop()
                last.lookup.settle = 0
        end = last >> ConvertRecord(writer=Parquet(), name="end")
        end.drop()
    with (
        patch("flowkit.records.sql.table.LARGEST_INLINE", 10_000),
        patch("flowkit.records.delimited.format.LARGE_FILE", 2000),
        patch("flowkit.records.delimited.parsing.BLOCK", 20_000),
    ):
        out = run(flow)
        assert not out.held and not out["invalid"]
        chunks = [chunk for each in out[last][last.main_relationship()] for chunk in read(each)]
        in_parquet = [(reader := read(each), list(reader.records())) for each in out[end]["success"]]

    expected = [row for row in rows if row["id"] % 3 or "drop" not in dict(steps)]
    for found in (
        [record for chunk in chunks for record in chunk.records],
        [it for _, some in in_parquet for it in some],
    ):
        assert typed(sorted(found, key=lambda record: record["id"])) == typed(expected)
    places = {record["id"]: chunk.origins[index] for chunk in chunks for index, record in enumerate(chunk.records)}
    lines = {row["id"]: (name, at, at + 1) for name, half in halves.items() for at, row in enumerate(half, 1)}
    assert places == {row["id"]: lines[row["id"]] for row in expected}
    declared = read(FlowFile(), CSV(schema=model)).declared
    assert [reader.types for reader, _ in in_parquet] == [declared] * len(in_parquet)
