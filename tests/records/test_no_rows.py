"""A day with no rows must not spoil the days that have some."""

import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel

from flowkit import FlowFile, record_processor
from flowkit.processors import PutDatabaseRecord, QueryRecord
from flowkit.records import CSV
from flowkit.testing import run


class Order(BaseModel):
    id: int


@record_processor
def add_total(order):
    return order | {"total": 2.5}


def totalled(text):
    return run(add_total(reader=CSV(schema=Order)), [FlowFile(text, {"filename": "a.csv"})])["success"]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_title_and_a_header_are_no_record(delimiter):
    assert FlowFile(f"Orders in March\n\nid{delimiter}zip\n").records("csv") == []


def test_a_query_may_use_a_field_that_a_function_would_have_added():
    pytest.importorskip("duckdb")
    out = run(QueryRecord({"sums": "SELECT count(*) AS n, sum(total) AS t FROM flowfile"}), totalled("id\n"))
    assert out["sums"][0].records() == [{"n": 0, "t": None}]


@pytest.mark.parametrize("is_bare", [False, True])
def test_the_table_is_made_from_the_first_file_with_rows(is_bare, tmp_path):
    empty = [FlowFile("id,total\n", {"filename": "a.csv"})] if is_bare else totalled("id\n")
    step = PutDatabaseRecord("orders", create_table=True, connection="shop")
    shop = {"shop": f"sqlite:///{tmp_path}/a.db"}
    assert len(run(step, [*empty, *totalled("id\n1\n")], connections=shop)["success"]) == 2
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        assert database.execute("SELECT * FROM orders").fetchall() == [(1, 2.5)]
