from datetime import date, datetime
from decimal import Decimal
from io import BytesIO

import pandas
import polars
import pyarrow
import pyarrow.compute
import pyarrow.parquet
import pytest
from pydantic import BaseModel, Field

from flowkit import FlowError, FlowFile, Reject, record_processor, table_processor
from flowkit.records import CSV, tables
from flowkit.testing import run

ORDERS = "id,zip,qty,price,note\n1,007,2,2.50,a\n2,010,,3,n/a\n3,020,4,1.10,5\n"
KINDS = [polars.DataFrame, polars.LazyFrame, pandas.DataFrame, pyarrow.Table, pyarrow.RecordBatch]
col = polars.col


def file(content=ORDERS, name="orders.csv"):
    return FlowFile(content, {"filename": name})


def step_of(change, kind=polars.DataFrame, **properties):
    @table_processor
    def edit(table: kind):
        return change(table)

    return edit(**properties)


def output(change, content=ORDERS, kind=polars.DataFrame, name="orders.csv", **properties):
    out = run(step_of(change, kind, **properties), [file(content, name)])
    assert not out["failure"], out.errors
    return out["success"][0]


def origins(flowfile):
    @record_processor
    def refuse(record):
        raise Reject("No.")

    return [(each["source"], each["line"]) for each in run(refuse(), [flowfile])["failure"][0].records()]


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(tables, "_TABLE_BYTES", 1)
    monkeypatch.setattr(tables, "_IN_MEMORY", 1)


def with_double(table):
    if isinstance(table, pandas.DataFrame):
        table["double"] = table["qty"] * 2
        return table
    if isinstance(table, polars.DataFrame | polars.LazyFrame):
        return table.with_columns(double=col("qty") * 2)
    return table.append_column("double", pyarrow.compute.multiply(table["qty"], 2))


@pytest.mark.parametrize("kind", KINDS)
def test_the_annotation_chooses_the_library_and_untouched_columns_keep_their_spelling(kind):
    made = output(lambda table: with_double(table) if type(table) is kind else None, kind=kind)
    assert made.text == "id,zip,qty,price,note,double\n1,007,2,2.50,a,4\n2,010,,3,n/a,\n3,020,4,1.10,5,8\n"
    assert [each["note"] for each in made.records()] == ["a", "n/a", 5]
    assert origins(made) == [("orders.csv", 2), ("orders.csv", 3), ("orders.csv", 4)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_type_passes_an_identity_function(kind):
    table = pyarrow.table(
        {
            "big": [2**62 + 1, None],
            "ratio": [float("inf"), None],
            "price": pyarrow.array([Decimal("1.10"), None], pyarrow.decimal128(9, 2)),
            "day": [date(2024, 2, 29), None],
            "at": [datetime(2024, 1, 1, 1, 1, 1, 5), None],
            "tags": [["a"], None],
            "place": [{"city": "Oslo"}, None],
            "raw": [b"\xff", None],
            "none": [None, None],
        }
    )
    pyarrow.parquet.write_table(table, stream := BytesIO())
    for change, rows in (lambda it: it, [0, 1]), (lambda it: it[::-1], [1, 0]):
        made = output(change, stream.getvalue(), kind, "t.parquet")
        back = pyarrow.parquet.read_table(BytesIO(made.content))
        assert back.to_pylist() == table.take(rows).to_pylist()
        assert back.drop(["none"]).schema.types == table.drop(["none"]).schema.types


@pytest.mark.parametrize("kind", [polars.DataFrame, pandas.DataFrame, pyarrow.Table])
def test_each_chunk_of_a_file_has_the_same_columns_and_types(kind, small_tables):
    seen = []

    def note(table):
        seen.append(pyarrow.table(table).schema.remove_metadata())
        return table

    lines = '{"n":1,"code":1,"late":null}\n' * 6000 + '{"n":1.5,"code":"x","late":7,"new":true}\n'
    made = output(note, lines, kind, "e.jsonl")
    assert len(seen) > 1 and all(each == seen[0] for each in seen)
    assert [str(seen[0].field(name).type) for name in ("n", "late", "new")] == ["double", "int64", "bool"]
    assert made.text.startswith('{"n":1,"code":1,"late":null,"new":null}\n')
    assert made.text.endswith('{"n":1.5,"code":"x","late":7,"new":true}\n')


def test_a_schema_gives_the_types_and_rejects_the_rows_that_do_not_fit():
    class Order(BaseModel):
        qty: int
        price: Decimal = Field(max_digits=9, decimal_places=2)

    step = step_of(lambda it: it.with_columns(total=col("qty") * col("price")), reader=CSV(schema=Order))
    out = run(step, [file("qty,price\n3,0.10\nn/a,1\n")])
    assert out["success"][0].records() == [{"qty": 3, "price": Decimal("0.10"), "total": Decimal("0.30")}]
    assert [each["line"] for each in out["failure"][0].records()] == [3]


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        (lambda it: it.sort("price"), [4, 2, 3]),
        (lambda it: it.filter(col("id") > 1).with_columns(new=1), [3, 4]),
        (lambda it: it.select(col("zip").alias("code"), col("id") + 1), [2, 3, 4]),
        (lambda it: polars.concat([it.tail(1), it]), [4, 2, 3, 4]),
        (lambda it: it.sort("price").with_columns(id=polars.int_range(1, 4)), [None] * 3),
        (lambda it: it.head(2).select(col("id") + 1), [None] * 2),
        (lambda it: it.select(col("id").max()), [None]),
    ],
)
def test_a_row_has_its_own_origin_or_none(change, lines):
    unknown = "the output of edit for orders.csv"
    assert origins(output(change)) == [("orders.csv" if line else unknown, line) for line in lines]


def test_a_row_that_equals_several_has_no_origin():
    made = output(lambda it: it.unique(keep="last", maintain_order=True), "a,b\n1,x\n1,y\n1,x\n")
    assert [line for _, line in origins(made)] == [3, None]


def test_spelling_outlasts_a_filter_a_change_to_another_column_and_a_rename():
    assert (
        output(lambda it: it.filter(col("id") != 2).select("price", col("id") * 7)).text
        == "price,id\n2.50,7\n1.10,21\n"
    )
    assert output(lambda it: it.select(cost="price")).text == "cost\n2.50\n3\n1.10\n"


def test_cells_left_alone_in_a_mixed_column_keep_their_types():
    made = output(lambda it: it.select(col("note").str.to_uppercase()), writer="jsonl")
    assert made.text == '{"note":"A"}\n{"note":"N/A"}\n{"note":5}\n'


def test_pandas_may_change_its_frame_in_place_and_group_it():
    def change(table):
        table.loc[0, "price"] = 9.25
        table["odd"] = table["id"] % 2
        return table.groupby("odd")[["price"]].sum()

    assert output(change, kind=pandas.DataFrame).text == "odd,price\n0,3.0\n1,10.35\n"


def test_polars_may_change_its_frame_in_place():
    def change(table):
        table[0, "id"] = 9
        return table.select("id", col("note").cast(polars.Categorical))

    assert output(change).text == "id,note\n9,a\n2,n/a\n3,5\n"


def test_an_async_generator_routes_rows_and_takes_what_a_record_function_takes():
    @table_processor(relationships=["large", "small"], setup=lambda: 10)
    async def sort(orders: polars.DataFrame, factor, flowfile, *, limit: int = 0):
        yield (
            "large",
            orders.filter(col("qty") * factor > limit).select("id", name=polars.lit(flowfile.attributes["filename"])),
        )
        yield "small", orders.clear()
        yield "failure", orders.filter(col("qty").is_null())

    out = run(sort(limit=30), [file()])
    assert out["large"][0].text == "id,name\n3,orders.csv\n"
    assert not out["small"]
    assert [(each["line"], each["record"]["zip"]) for each in out["failure"][0].records()] == [(3, "010")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: None, "gave None"),
        (lambda it: it["id"], "gave Series, not a table"),
        (lambda it: ("other", it), "no relationship 'other'"),
        (lambda it: it.assign(mixed=[1, "a", 2]), "column 'mixed' has no one type"),
        (lambda it: it[["id", "id"]], "two columns named 'id'"),
        (lambda it: it["missing"], "KeyError"),
    ],
)
def test_a_function_that_fails_sends_the_whole_input_to_failure(change, message):
    out = run(step_of(change, pandas.DataFrame), [file()])
    assert [each.text for each in out["failure"]] == [ORDERS]
    assert message in out["failure"][0].attributes["error.message"]


def test_a_file_with_no_records_passes_without_a_call():
    assert output(lambda it: 1 / 0, "a,b\n").text == "a,b\n"


def test_a_function_must_say_which_table_it_takes():
    with pytest.raises(FlowError, match=r"annotated as polars\.DataFrame"):
        table_processor(lambda table: table)


def test_pandas_integers_work_with_its_other_columns_and_may_change_in_place():
    class Order(BaseModel):
        cost: Decimal = Field(max_digits=9, decimal_places=2)

    def change(table):
        table["qty"].array[0] = 5
        return table.assign(a=table["qty"] * table["price"], b=table["cost"] * table["qty"], c=table["id"] // 2)

    made = output(change, "cost,id,qty,price\n0.10,1,2,2.50\n1.00,2,,3\n", pandas.DataFrame, reader=CSV(schema=Order))
    assert made.text == "cost,id,qty,price,a,b,c\n0.10,1,5,2.50,12.5,0.50,0\n1.00,2,,3,,,1\n"
    doubled = output(lambda it: it.assign(a=it["a"] * 2), "a,b\n1,1\n2,\n", pandas.DataFrame)
    assert origins(doubled) == [("orders.csv", 2), ("orders.csv", 3)]
