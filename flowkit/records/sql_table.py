"""Records of any format as the table `flowfile`, in types that give every value back as it went in."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain, repeat
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from flowkit.model.errors import Reject
from flowkit.records.base import Reader
from flowkit.records.chunk import Record, Rejected
from flowkit.records.sql_database import Database, literal, quoted
from flowkit.records.values import ENCODER, ZONED, Number, encode_json, kind_of, spell

_SIMPLE: dict[object, str] = {
    str: "VARCHAR",
    UUID: "VARCHAR",
    bool: "BOOLEAN",
    bytes: "BLOB",
    date: "DATE",
    time: "TIME",
    datetime: "TIMESTAMP",
    ZONED: "TIMESTAMPTZ",
}
_NUMBERS = {int, float, Number, Decimal}
_MOST_SPELLINGS = 100_000
_SMALLEST_BUFFER = 1024 * 1024
_LARGEST_INLINE = 32 * 1024
_plain_number = re.compile(r"-?([0-9]+)(?:\.([0-9]+))?").fullmatch
NULL_TYPE = '"NULL"'


class Column(NamedTuple):
    name: str
    type: str
    is_blank: bool = False
    """Whether it is text only because every cell is empty."""
    whole_as_integer: bool = False
    """Whether, as a DOUBLE, its whole values were written without a point."""
    originals: Mapping[Any, Any] | None = None
    """The numbers as they were written, where the type does not keep that."""

    @property
    def is_number(self) -> bool:
        return self.type.startswith(("BIGINT", "HUGEINT", "DOUBLE", "DECIMAL"))


class Inline(NamedTuple):
    """A small table as one value, so that a plan need not know of any file."""

    source: str
    """What follows FROM, where `$1` is `records`."""
    records: str


class Table(NamedTuple):
    columns: list[Column]
    values: list[str]
    """The SQL that gives each column."""
    source: str
    """What follows FROM."""
    inline: Inline | None = None

    def select(self, untyped: Iterable[str] = ()) -> str:
        """Its definition. The `untyped` columns are NULL throughout, which fits any use."""
        values = dict(zip((column.name for column in self.columns), self.values, strict=True))
        values |= dict.fromkeys(untyped, "NULL")
        listed = ", ".join(f"{value} AS {quoted(name)}" for name, value in values.items())
        return f"SELECT {listed or 'NULL AS empty'} FROM {self.source}"


def check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name or "\0" in name:
            raise Reject(f"A field is named {name!r}, which SQL cannot express. Rename it.")
        if (other := seen.setdefault(name.encode().lower().decode(), name)) != name:
            raise Reject(f"The fields {other!r} and {name!r} differ only in case, which SQL ignores. Rename one.")


def load(database: Database, source: Reader, reject: Callable[[Sequence[Rejected]], None]) -> Table:
    """Go through the records once, or twice if some column's values must travel as text."""
    surveys: defaultdict[str, _Survey] = defaultdict(_Survey)

    def surveyed() -> Iterable[list[Record]]:
        for chunk in source:
            reject(chunk.rejected)
            for name in dict.fromkeys(chain.from_iterable(chunk.records)):
                surveys[name].observe(list(map(dict.get, chunk.records, repeat(name))))
            yield chunk.records

    path, longest = _spool(database, surveyed())
    if not surveys:
        return Table([Column(name, NULL_TYPE) for name in source.columns], ["NULL"] * len(source.columns), "range(0)")
    check_names(surveys)
    if irregular := {name: _Irregular(survey) for name, survey in surveys.items() if not survey.column(name)}:
        path, longest = _spool(
            database,
            (
                [record | {name: each.text(record.get(name)) for name, each in irregular.items()} for record in records]
                for records in (chunk.records for chunk in source)
            ),
        )
    columns = [survey.column(name) or irregular[name].column(name) for name, survey in surveys.items()]
    read_as = {
        name: kind if kind in ("BIGINT", "DOUBLE", "BOOLEAN") and name not in irregular else "VARCHAR"
        for name, kind, *_ in columns
    }
    return Table(
        columns,
        [_cast(column) for column in columns],
        f"read_json({literal(path)}, format = 'newline_delimited', records = true, auto_detect = false, "
        f"hive_partitioning = false, maximum_object_size = {max(longest, _SMALLEST_BUFFER)}, "
        f"columns = {{{', '.join(f'{literal(name)}: {literal(kind)}' for name, kind in read_as.items())}}})",
        _inline(path, read_as) if os.path.getsize(path) <= _LARGEST_INLINE else None,
    )


def _inline(path: str, read_as: dict[str, str]) -> Inline:
    structure = literal(encode_json([read_as]).decode())
    records = b",".join(Path(path).read_bytes().splitlines()).decode()
    return Inline(f"(SELECT unnest(from_json($1::VARCHAR, {structure}), recursive := true))", f"[{records}]")


def _spool(database: Database, chunks: Iterable[list[Record]]) -> tuple[str, int]:
    """Write records where the database can read them. Gives the path, and a length that no line exceeds."""
    path, longest = database.path("records.jsonl"), 0
    with open(path, "xb") as file:
        for records in chunks:
            database.end_if_due()
            try:
                longest = max(longest, file.write(ENCODER.encode_lines(records)))
            except (TypeError, UnicodeError) as error:
                raise Reject(f"A record has a value that SQL cannot hold: {error}.") from None
    return path, longest


def _cast(column: Column) -> str:
    if column.type == "BLOB":
        return f"from_base64({quoted(column.name)})"
    return "NULL" if column.type == NULL_TYPE else f"{quoted(column.name)}::{column.type}"


class _Survey:
    """What a column's values have in common."""

    def __init__(self) -> None:
        self.kinds: set[object] = set()
        self._largest = 0
        self._has_text = self._has_whole_floats = self._has_infinity = False

    def observe(self, values: list[Any]) -> None:
        kinds: set[object] = set(map(type, values))
        if int in kinds:
            integers = values if len(kinds) == 1 else [value for value in values if type(value) is int]
            self._largest = max(self._largest, max(integers), -min(integers))
        if float in kinds:
            floats = values if len(kinds) == 1 else [value for value in values if type(value) is float]
            self._has_whole_floats = self._has_whole_floats or any(map(float.is_integer, floats))
            self._has_infinity = self._has_infinity or not all(map(isfinite, floats))
        if datetime in kinds or time in kinds:
            kinds = set(map(kind_of, values))
        self._has_text = self._has_text or any(values)
        self.kinds |= kinds - {type(None)}

    def column(self, name: str) -> Column | None:
        """The column, if the database can read its values from their JSON."""
        kinds = self.kinds
        if not kinds:
            return Column(name, NULL_TYPE)
        if len(kinds) == 1 and (simple := _SIMPLE.get(next(iter(kinds)))):
            return Column(name, simple, is_blank=kinds == {str} and not self._has_text)
        if kinds == {int} and self._largest < 2**63:
            return Column(name, "BIGINT")
        if kinds == {float} and not self._has_infinity:
            return Column(name, "DOUBLE")
        if kinds == {int, float} and self._largest <= 2**53 and not (self._has_whole_floats or self._has_infinity):
            return Column(name, "DOUBLE", whole_as_integer=True)
        return None


class _Irregular:
    """A column of nested or mixed values, or of numbers such as `1.10` whose spelling a DOUBLE would lose."""

    def __init__(self, survey: _Survey) -> None:
        self._kinds = survey.kinds
        self._is_numeric = survey.kinds <= _NUMBERS
        self._digits = 0
        self._scales: set[int | None] = set()
        self._spellings: dict[str, Any] = {}

    def text(self, value: Any) -> str | None:
        if value is None:
            return None
        if not self._is_numeric:
            return encode_json(value).decode()
        text = spell(value)
        plain = _plain_number(text)
        self._digits = max(self._digits, len(plain[1]) if plain else 0)
        self._scales.add(len(plain[2] or "") if plain else None)
        if len(self._spellings) <= _MOST_SPELLINGS:
            self._spellings[text] = value
        return text

    def column(self, name: str) -> Column:
        if not self._is_numeric:
            return Column(name, "JSON")
        if self._kinds == {float}:
            return Column(name, "DOUBLE")
        scale = max(each or 0 for each in self._scales)
        fits = None not in self._scales and self._digits + scale <= 38
        kind = "DOUBLE" if not fits else f"DECIMAL(38, {scale})" if scale else "HUGEINT"
        if fits and len(self._scales) == 1:
            return Column(name, kind)
        originals = {(Decimal(text) if fits else float(text)): value for text, value in self._spellings.items()}
        if len(originals) == len(self._spellings) <= _MOST_SPELLINGS:
            return Column(name, kind, originals=originals)
        # A schema or a Parquet file has said that these are decimals, whose scale is not part of their value.
        return Column(name, kind if fits and self._kinds == {Decimal} else "JSON")
