"""A cell means the same whether it is read among few, in Python, or among many, by Arrow."""

import random

from flowkit import FlowFile
from flowkit.records import JSONLines, read

ODD = [
    "007",
    "+44",
    "-0",
    "-0.0",
    "0.00001",
    "0.0001",
    "1e3",
    "1.5e+20",
    "1" * 19,
    "9" * 18,
    "n/a",
    "",
    ".5",
    "5.",
    "-3",
]


def cell(chance, kind):
    if chance.random() < 0.02 * (kind % 2):
        return chance.choice(ODD)
    whole = str(chance.randrange(10 ** chance.randint(1, 11)))
    fraction = "".join(chance.choices("0001579", k=chance.randint(1, 9)))
    return (whole, f"{chance.choice([whole, '0', '-0', '-1'])}.{fraction}", "x" + whole)[kind // 2]


def test_many_cells_are_read_and_written_as_few_are():
    chance = random.Random(1)
    rows = [",".join(cell(chance, kind) for kind in range(6)) + "\n" for _ in range(3000)]
    header = "a,b,c,d,e,f\n"
    [chunk] = read(FlowFile(header + "".join(rows)), "csv")
    few = [it for at in range(0, 3000, 100) for it in FlowFile(header + "".join(rows[at : at + 100])).records("csv")]
    assert repr(chunk.records) == repr(few)
    assert JSONLines().encode(chunk) == JSONLines().encode(few)
