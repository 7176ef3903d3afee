"""Whatever the bytes, a reader gives what the standard library would, or Reject."""

import csv
import gzip
import io
import json
import tarfile
import zipfile
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import pytest
import zstandard
from hypothesis import example
from hypothesis import strategies as st

from flowkit import FlowFile, Reject
from flowkit.expressions.nesting import DEEPEST, is_too_deep
from flowkit.processors.archives.expanding import Allowance
from flowkit.processors.archives.formats import CODECS, decompressed
from flowkit.processors.archives.reading import Options, package_entries, tar_entries
from flowkit.processors.archives.zip_reading import zip_entries
from flowkit.processors.text.json_scanner import Scanner
from flowkit.records import CSV, Parquet, read
from tests.fuzzing import damaged, fuzz, json_values, soup

JSON_PIECES = soup(*'[]{}",:\\ \n0-.e', "null", "NaN", "\\u12", most=2)
RECORDS = st.lists(st.dictionaries(st.sampled_from("abc"), json_values, max_size=2), max_size=3)
SPELLINGS = st.sampled_from([{}, {"indent": 1}, {"ensure_ascii": False, "separators": ",:"}])
CELLS = st.text("a1 ,;|\"'\t\r\né", max_size=4)
INVALID = object()


def loads(text):
    try:
        return json.loads(text, parse_constant=int)
    except ValueError:
        return INVALID


def arrays(items):
    return damaged(st.builds(lambda value, options: json.dumps(value, **options), items, SPELLINGS), JSON_PIECES)


def outcome(content, format):
    """The records and the positions of those rejected, or INVALID."""
    try:
        chunks = list(read(FlowFile(content), format))
    except Reject:
        return INVALID
    records = [record for chunk in chunks for record in chunk.records]
    return records, [each.position for chunk in chunks for each in chunk.rejected]


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@fuzz(json_values, st.integers(DEEPEST - 6, DEEPEST))
def test_depth_is_measured_exactly(value, outer):
    text, expected = json.dumps(value), outer + depth(value) > DEEPEST
    assert is_too_deep(text, outer) == is_too_deep("[" * outer + text + "]" * outer) == expected


@fuzz(arrays(st.lists(json_values, max_size=4)))
def test_the_scanner_agrees_with_json_at_every_window(text):
    expected, data = loads(text), text.encode()
    for window in range(17, min(len(data), 80) + 19):
        with patch("flowkit.processors.text.json_scanner._WINDOW", window):
            try:
                offset, first = Scanner(io.BytesIO(data), 0, 2**20).locate(())
            except ValueError:
                assert expected is INVALID
                continue
            assert expected is not INVALID
            if first == "[":
                elements, _ = Scanner(io.BytesIO(data), offset + 1, 2**20).elements(1000, 2**20)
                assert list(map(json.loads, elements)) == expected


@fuzz(arrays(RECORDS))
def test_the_json_reader_agrees_with_json_at_every_block(text):
    whole = outcome(text, "json")
    if isinstance(items := loads(text), list):
        others = [position for position, item in enumerate(items, 1) if not isinstance(item, dict)]
        assert whole == ([item for item in items if isinstance(item, dict)], others)
    for block in range(1, min(len(text), 60)):
        with patch("flowkit.records.json.formats.BLOCK", block):
            assert outcome(text, "json") == whole


@fuzz(damaged(RECORDS.map(lambda records: "\n".join(map(json.dumps, records))), JSON_PIECES))
@example("{\n}{}")
def test_the_json_lines_reader_agrees_with_json_at_every_block(text):
    values = [loads(line) for line in text.split("\n") if line.strip()]
    with suppress(UnicodeError):  # Half a surrogate pair is no text, though json takes it.
        json.dumps([value for value in values if value is not INVALID], ensure_ascii=False).encode()
        others = [position for position, value in enumerate(values, 1) if not isinstance(value, dict)]
        for block in (*range(1, min(len(text), 60)), 2**16):
            with patch("flowkit.records.json.formats.BLOCK", block):
                assert outcome(text, "jsonl") == ([value for value in values if isinstance(value, dict)], others)


@fuzz(soup(*'a1,,;\t|" \n\n\r\0\ufeff', "\r\n", '"",', "sep=;\n", "a,b\n", most=20))
def test_any_csv_reads_alike_at_every_block(text):
    whole = outcome(text, "csv")
    for block in range(1, len(text)):
        with patch("flowkit.records.delimited.parsing.SMALL_BLOCK", block):
            assert outcome(text, "csv") == whole


@fuzz(st.lists(st.fixed_dictionaries({"a": CELLS, "b": CELLS}), min_size=1, max_size=4), st.sampled_from(",;\t|"))
@example([{"a": "", "b": "\t"}] * 2, ",")
def test_written_csv_is_sniffed_and_read_back(records, delimiter):
    data = CSV(delimiter=delimiter, guard_formulas=False).encode(records)
    assert list(csv.DictReader(io.StringIO(data.decode(), newline=""), delimiter=delimiter)) == records
    assert outcome(data, CSV(all_text=True, delimiter=delimiter, trust_quotes=True)) == (records, [])
    try:
        assert FlowFile(data).records(CSV(all_text=True, trust_quotes=True)) == records
    except Reject as error:
        assert "could be separated by" in str(error)


@fuzz(st.sampled_from(list(CODECS)), st.lists(st.binary(max_size=40), min_size=1, max_size=3), st.data())
def test_members_are_all_read_and_a_cut_is_noticed(name, members, data):
    compressors = [CODECS[name].compressor(1) for _ in members]
    packed = [each.compress(member) + each.flush() for each, member in zip(compressors, members, strict=True)]
    whole, size = b"".join(packed), data.draw(st.integers(1, 60))

    def unpack(content):
        return b"".join(decompressed(name, (content[at : at + size] for at in range(0, len(content), size))))

    assert unpack(whole) == b"".join(members)
    with pytest.raises(Reject):
        unpack(whole[: -data.draw(st.integers(1, len(packed[-1]) - 1))])
    with suppress(Reject):
        unpack(data.draw(damaged(st.just(whole))))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def tarred(format):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=format) as archive:
        info = tarfile.TarInfo("é" * 60)
        info.size, info.mtime = 2, 1.5
        archive.addfile(info, io.BytesIO(b"hi"))
    return buffer.getvalue()[:2560]


TARS = [tarred(tarfile.PAX_FORMAT), tarred(tarfile.GNU_FORMAT)]
ARCHIVES = {
    zip_entries: [zipped({"a": "hello" * 9, "d/é": ""}, method) for method in (0, 8)],
    tar_entries: [*TARS, gzip.compress(TARS[0], mtime=0), zstandard.compress(TARS[0])],
    package_entries: [bytes.fromhex("4E694669464633 0001 000161 000162 0000000000000002 6869") * 2],
}


@pytest.mark.parametrize("entries", ARCHIVES)
@fuzz(st.data())
def test_a_damaged_archive_is_read_or_rejected(entries, data):
    content = data.draw(damaged(st.sampled_from(ARCHIVES[entries])))
    with suppress(Reject):
        for entry in entries(FlowFile(content), Options("utf-8", 100, Allowance(2**20, "max_size"))):
            assert len(b"".join(entry.pieces or ())) < 2**20


@cache
def workbook_parts():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["a", "b"], [1.5, "x"], [True, None]):
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name and "Props" not in name}


@fuzz(st.data())
def test_a_damaged_workbook_is_read_or_rejected(data):
    parts = workbook_parts()
    name = data.draw(st.sampled_from(sorted(parts)))
    part = data.draw(damaged(st.just(parts[name]), soup(*"09-xA", most=2).map(str.encode)))
    outcome(zipped(parts | {name: part}), "xlsx")
    outcome(data.draw(damaged(st.just(zipped(parts)))), "xlsx")


@fuzz(st.data())
def test_damaged_parquet_is_read_or_rejected(data):
    pytest.importorskip("pyarrow")
    content = Parquet(compression="none").encode([{"a": 1, "b": "x", "c": [1]}, {"a": None, "b": "y", "c": {}}])
    outcome(data.draw(damaged(st.just(content))), "parquet")
