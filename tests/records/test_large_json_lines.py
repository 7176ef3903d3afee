"""Large JSON Lines files are read by column, which must give just what reading line by line gives."""

import json
import random

import pytest

from flowkit import FlowFile
from flowkit.records import CSV, JSONLines, Parquet, read
from flowkit.records.json import formats as json_formats

KINDS = [
    ["1", "-20", "null"],
    ["2.50", "3", "0.1", "1.5e+20"],
    ["1E3", "-0.0", "12345678901234567890123"],
    ['"a"', '""', '"12"', '"null"', '"é 東"', "null", '"}{"', '":"'],
    [r'"say \"a\",\"b\":1"', r'"\u00fc\n"', r'"\\"'],
    ["true", "false", "null"],
    ["null"],
    ["1", '"1"', "true"],
]
RARE = ['"a,"', '"a, "', "[1]", '{"a":1}', "01", "NaN", r'"\x"', '"\t"', '1,"more":2', "1}\n{", ""]


def lines(chance):
    names = chance.sample(["a", "ab", "é", 'q"', ",", "", "x y"], chance.randint(1, 4))
    kinds, space = [chance.choice(KINDS) for _ in names], chance.choice(["", " "])
    for _ in range(600):
        order = list(zip(names, kinds, strict=True))
        if chance.random() < 0.002:
            order = chance.sample(order, chance.randint(0, len(order)))
        fields = [
            f"{json.dumps(name, ensure_ascii=False)}:{space}{chance.choice(RARE if chance.random() < 0.001 else kind)}"
            for name, kind in order
        ]
        yield "{" + f",{space}".join(fields) + "}"


def chunks(text, by_record):
    source = read(FlowFile(text), "jsonl")
    source.by_record = by_record
    return list(source)


def seen(chunks):
    places = [chunk.origins[index] for chunk in chunks for index in range(len(chunk))]
    return (
        repr([record for chunk in chunks for record in chunk.records]),
        places,
        [each for chunk in chunks for each in chunk.rejected],
    )


def test_columns_and_lines_agree(monkeypatch):
    monkeypatch.setattr(json_formats, "_LARGE_BLOCK", 6000)
    by_column = 0
    for seed in range(80):
        text = "\n".join(lines(random.Random(seed))) + "\n" * (seed % 2)
        found = chunks(text, False)
        assert seen(found) == seen(chunks(text, True)), seed
        by_column += sum(chunk.is_columnar for chunk in found)
    assert by_column > 50


@pytest.mark.parametrize("format", [CSV(), JSONLines(), Parquet()], ids=lambda each: each.name)
def test_they_are_written_alike(format, monkeypatch):
    monkeypatch.setattr(json_formats, "_LARGE_BLOCK", 60000)
    text = '{"id":1,"price":2.50,"note":"a \\"b\\"","ok":true,"none":null,"zip":"12","empty":""}\n' * 600
    [columns], [records] = chunks(text, False), chunks(text, True)
    assert columns.is_columnar and not records.is_columnar
    assert format.encode(columns) == format.encode(records)
