from decimal import Decimal

from pydantic import BaseModel

from flowkit import FlowFile
from flowkit.records import CSV


def records(content, reader="csv"):
    return FlowFile(content).records(reader)


class Item(BaseModel):
    zip: str
    qty: int | None
    price: Decimal


def test_a_schema_fixes_types():
    assert records("zip,qty,price,other\n123,,1.10,5\n", CSV(schema=Item)) == [
        {"zip": "123", "qty": None, "price": Decimal("1.10"), "other": 5}
    ]
    assert CSV(schema=Item).encode([]) == b"zip,qty,price\n"
