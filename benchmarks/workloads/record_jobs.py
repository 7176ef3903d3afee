"""One job on records, chosen by JOB, with GetFile before it and PutFile after."""

import os
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field

from flowkit import Flow, processors, record_processor
from flowkit.processors import GetFile, PutFile


class Order(BaseModel):
    id: int
    customer: str
    city: str
    day: date
    qty: int
    price: Decimal = Field(max_digits=12, decimal_places=2)
    note: str | None


@record_processor
def add_total(order: dict) -> dict:
    order["total"] = order["qty"] * order["price"]
    return order


def with_polars():
    import polars

    from flowkit import table_processor

    @table_processor
    def with_total(orders: polars.DataFrame) -> polars.DataFrame:
        return orders.with_columns(total=polars.col("qty") * polars.col("price"))

    return with_total()


with Flow("record_jobs") as flow:
    files, out = GetFile("in"), PutFile("out")
    match os.environ["JOB"].split():
        case ["convert", writer]:
            files >> processors.ConvertRecord(writer=writer) >> out
        case ["partition"]:
            files >> processors.PartitionRecord("city") >> out
        case ["lookup"]:
            lookup = processors.LookupRecord("../customers.csv", key="customer")
            files >> lookup >> out
            lookup["unmatched"].drop()
        case ["function"]:
            files >> add_total() >> out
        case ["table"]:
            files >> with_polars() >> out
        case ["chain"]:
            check = processors.ValidateRecord(Order)
            files >> check >> add_total() >> processors.ConvertRecord(writer="parquet") >> out
            check["invalid"].drop()
