"""The jobs of workloads/record_jobs.py, as a user would write them without flowkit."""

import csv
import os
from pathlib import Path

job, (source,) = os.environ["JOB"].split(), Path("in").iterdir()
os.mkdir("out")

if source.suffix == ".xlsx":
    from python_calamine import CalamineWorkbook

    with open("out/a.csv", "w", newline="") as target:
        csv.writer(target).writerows(CalamineWorkbook.from_path(str(source)).get_sheet_by_index(0).to_python())
elif job in (["function"], ["chain"]):
    with source.open(newline="") as text, open("out/a.csv", "w", newline="") as target:
        orders = csv.DictReader(text)
        writer = csv.DictWriter(target, [*orders.fieldnames, "total"])
        writer.writeheader()
        for order in orders:
            order["total"] = int(order["qty"]) * float(order["price"])
            writer.writerow(order)
else:
    import polars

    frame = polars.read_csv(source) if source.suffix == ".csv" else polars.read_ndjson(source)
    match job:
        case ["convert", "parquet"]:
            frame.write_parquet("out/a.parquet", compression="snappy")
        case ["convert", "jsonl"]:
            frame.write_ndjson("out/a.jsonl")
        case ["convert", "csv"]:
            frame.write_csv("out/a.csv")
        case ["partition"]:
            for number, part in enumerate(frame.partition_by("city")):
                part.write_csv(f"out/{number}.csv")
        case ["lookup"]:
            frame.join(polars.read_csv("../customers.csv"), on="customer", maintain_order="left").write_csv("out/a.csv")
        case ["table"]:
            frame.with_columns(total=polars.col("qty") * polars.col("price")).write_csv("out/a.csv")
