"""Split CSV files, and have each replace a PostgreSQL table."""

import os

from flowkit import Flow
from flowkit.processors import GetFile, PutDatabaseRecord, SplitRecord, SplitText

with Flow("replace") as flow:
    split = SplitText(lines=10_000, header_lines=1) if os.environ["SPLIT"] == "SplitText" else SplitRecord(10_000)
    GetFile("in", after="delete") >> split >> PutDatabaseRecord("orders", mode="replace", connection="benchmark")
