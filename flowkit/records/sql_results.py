"""A query's result: as records for any writer, or written by DuckDB itself where that gives the same records."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

from flowkit.records import cells
from flowkit.records.base import BLOCK, Format
from flowkit.records.chunk import Record
from flowkit.records.csv_format import CSV, TSV
from flowkit.records.json_formats import JSONLines
from flowkit.records.sql_database import literal, quoted
from flowkit.records.sql_query import Query
from flowkit.records.sql_table import NULL_TYPE, Column
from flowkit.records.values import decode_json

_COPY_OPTIONS: dict[Format, str] = {
    JSONLines(): "FORMAT json",
    CSV(): "FORMAT csv, HEADER true",
    TSV(): "FORMAT csv, HEADER true, DELIMITER '\t'",
}
_SPELLED_ALIKE = {"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DATE", NULL_TYPE}
_is_plain_name = re.compile(r"\w[^,;\t|\"\r\n]*").fullmatch
_MOST_ROWS = 2048


class Copy(NamedTuple):
    path: str
    records: int
    is_guarded: bool = False


def can_copy(format: Format) -> bool:
    return format in list(_COPY_OPTIONS)


def copy(query: Query, format: Format, path: str) -> Copy | None:
    """Have DuckDB write the file, unless it would spell a column otherwise than the format's writer."""
    described = query.execute("SELECT * FROM", "LIMIT 0").description
    names = [name for name, *_ in described]
    is_csv = isinstance(format, CSV)
    values = [_written(quoted(name), str(kind), query.origin_of(name), is_csv) for name, kind, *_ in described]
    if None in values or (is_csv and (len(names) < 2 or not all(map(_is_plain_name, names)))):
        return None
    listed = ", ".join(f"{value} AS {quoted(name)}" for name, value in zip(names, values, strict=True))
    options = f"{_COPY_OPTIONS[format]}, USE_TMP_FILE false"
    [(count,)] = query.execute(f"COPY (SELECT {listed} FROM", f") TO {literal(path)} ({options})").fetchall()
    if isinstance(format, CSV):
        return _checked(Copy(path, count), format.delimiter or ",", len(names))
    return None if _has_non_finite(path) else Copy(path, count)


def _has_non_finite(path: str) -> bool:
    """Whether the JSON may have a bare NaN or Infinity, which DuckDB writes and JSON does not allow."""
    with open(path, "rb") as file:
        while block := file.read(4 * BLOCK) + file.readline():
            if b'":NaN' in block or b"Infinity" in block:
                return True
    return False


def _checked(copy: Copy, delimiter: str, width: int) -> Copy | None:
    """None if the CSV has a record with no values, which reads as a filler, or a formula that had a `'` already."""
    filler = f"\n{delimiter * (width - 1)}\n".encode()
    guards = re.compile(rb"""'(?<![^%s"\n]')('*+)\s*+(?:[-=+@]|$)""" % delimiter.encode()).findall
    with open(copy.path, "rb") as file:
        while block := file.read(4 * BLOCK) + file.readline():
            further_quotes = guards(block)
            if filler in b"\n" + block or any(further_quotes):
                return None
            if further_quotes:
                copy = copy._replace(is_guarded=True)
    return copy


def _written(name: str, kind: str, origin: Column | None, is_csv: bool) -> str | None:
    if origin and origin.originals:
        return None
    if kind == "VARCHAR" and is_csv:
        is_formula = f"regexp_matches({name}, {literal('^' + cells.FORMULA)})"
        return f"CASE WHEN {is_formula} THEN '''' || {name} ELSE nullif({name}, '') END"
    if kind == "DOUBLE":
        if not (origin and origin.whole_as_integer):
            return name
        spelled = "VARCHAR" if is_csv else "JSON"
        is_whole = f"{name} = trunc({name}) AND abs({name}) <= {2**53}"
        return f"CASE WHEN {is_whole} THEN {name}::BIGINT::{spelled} ELSE {name}::{spelled} END"
    return name if kind == "VARCHAR" or kind in _SPELLED_ALIKE or re.fullmatch(r"DECIMAL\(.*\)", kind) else None


def fetch(query: Query) -> tuple[list[str], Iterator[list[Record]]]:
    """The result's columns, and its records some at a time."""
    result = query.result()
    names = [name for name, *_ in result.description]
    restorers = [_restorer(str(kind), query.origin_of(name)) for name, kind, *_ in result.description]

    def chunks() -> Iterator[list[Record]]:
        wanted = 16
        while rows := result.fetchmany(wanted):
            query.database.end_if_due()
            wanted = min(_MOST_ROWS, 4 * BLOCK // len(repr(rows[-1])) + 1)
            if any(restorers):
                columns = zip(restorers, zip(*rows, strict=True), strict=True)
                rows = zip(*(map(restore, column) if restore else column for restore, column in columns), strict=True)
            yield list(map(dict, map(zip, repeat(names), rows)))

    return names, chunks()


def _restorer(kind: str, origin: Column | None) -> Callable[[Any], Any] | None:
    if kind == "JSON":
        return _decoded
    if kind == "JSON[]":
        return lambda texts: texts and list(map(_decoded, texts))
    if origin and (originals := origin.originals) and kind.startswith(("DECIMAL", "DOUBLE")):
        return lambda value: originals.get(value, value)
    if origin and origin.whole_as_integer and kind == "DOUBLE":
        return lambda value: int(value) if value is not None and value.is_integer() and abs(value) <= 2**53 else value
    return None


def _decoded(text: str | None) -> Any:
    return None if text is None else decode_json(text)
