"""A query's result as columns, with the types that they have in records."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from flowkit.records.columns import Column, Native, Spelled, Tokens, Values, arrow
from flowkit.records.types import ANY, JSON, NAIVE, STRING, ZONED, Type, family
from flowkit.records.values import decode_json, spell

_INTEGERS = {"tinyint": "int8", "smallint": "int16", "integer": "int32", "bigint": "int64"}
_NANOSECONDS = {"timestamp_ns": "timestamp[ns]", "timestamptz_ns": "timestamp[ns,UTC]"}
_SAME_IN_ARROW: dict[str, Type] = {
    **_INTEGERS,
    **{f"u{name}": f"u{type}" for name, type in _INTEGERS.items()},
    **_NANOSECONDS,
    "hugeint": "int64",
    "boolean": "bool",
    "double": "float64",
    "varchar": STRING,
    "blob": "bytes",
    "date": "date",
    "time": "time[us]",
    "timestamp": NAIVE,
    "timestamp with time zone": ZONED,
}
_OTHERS: dict[str, Type] = {"float": "float64", "interval": "duration[us]", "uuid": "uuid", "enum": STRING}
_CHUNK_BYTES = 256 * 1024
_MOST_ROWS = 2048
_BATCH_BYTES = 2 * 1024 * 1024
_MOST_BATCH_ROWS = 32_768
Fetched = tuple[dict[str, Column], list["array[int]"]]
"""Some rows: the outputs, and the columns of numbers that follow them."""


class Output(NamedTuple):
    name: str
    type: Type | None
    kind: Any
    """DuckDB's type; or "passed", for the cells of a field as they came."""
    native: Any = None
    places: int | None = None
    """Beyond so many, a number's last zeros are left out."""

    @property
    def is_passed(self) -> bool:
        return isinstance(self.kind, str)


def type_of(kind: Any) -> Type | None:
    if str(kind) == "JSON":
        return JSON
    if kind.id == "decimal":
        return "decimal({precision},{scale})".format_map(dict(kind.children))
    if kind.id == "list":
        item = type_of(kind.child)
        return JSON if item in (None, JSON) else [item or JSON]
    if kind.id == "struct":
        fields = {name: type_of(child) or JSON for name, child in kind.children}
        return JSON if JSON in fields.values() or "" in fields else fields
    return _SAME_IN_ARROW.get(kind.id) or _OTHERS.get(kind.id)


def is_best_as_arrow(outputs: Sequence[Output], *, is_small: bool) -> bool:
    """Python's datetime has no nanoseconds, and Arrow has other forms for JSON, intervals and the like."""
    kinds = {output.kind.id for output in outputs if not output.is_passed}
    return kinds <= {*_SAME_IN_ARROW, "decimal", "null"} and (not is_small or not kinds.isdisjoint(_NANOSECONDS))


def batches(result: Any, outputs: Sequence[Output], row_size: int) -> Generator[Fetched, None, None]:
    # The connection is of no use until the reader is closed.
    with result.to_arrow_reader(min(_MOST_BATCH_ROWS, _BATCH_BYTES // (row_size + 1) + 1)) as reader:
        for batch in filter(len, reader):
            arrays = batch.columns
            columns = {output.name: _of_array(output, data) for output, data in zip(outputs, arrays, strict=False)}
            yield columns, list(map(arrow.numbers_in, arrays[len(outputs) :]))


def _of_array(output: Output, data: Any) -> Column:
    type, pa = output.type, arrow.pa
    if type is None:
        return Values([None] * len(data))
    if data.type == pa.string():
        return Tokens(data, JSON) if type == JSON else Spelled(data, type)
    if type in (ANY, "decimal"):
        texts = Native(data, type).texts()
        return Spelled(arrow.pc.replace_substring_regex(texts, _zeros(output), r"\1") if output.places else texts, type)
    try:
        return Native(data.cast(output.native or arrow.arrow_type(type)), type)
    except pa.ArrowInvalid:
        # Wider than was foreseen, as a sum of integers may be.
        return Spelled(Native(data, None).texts(), "int" if family(type) == "int" else "decimal")


def rows(result: Any, outputs: Sequence[Output]) -> Generator[Fetched, None, None]:
    wanted = 64
    try:
        while some := result.fetchmany(wanted):
            lists = list(zip(*some, strict=True))
            columns = {output.name: _of_values(output, data) for output, data in zip(outputs, lists, strict=False)}
            yield columns, [array("I", numbers) for numbers in lists[len(outputs) :]]
            wanted = min(_MOST_ROWS, _CHUNK_BYTES // len(repr(some[-1])) + 1)
    finally:
        result.abort()


def _of_values(output: Output, data: Sequence[Any]) -> Column:
    if output.is_passed and output.type != JSON and not output.native:
        return Spelled(list(data), output.type)
    if output.native or output.type in (ANY, "decimal"):
        texts = [None if value is None else spell(value) for value in data]
        if output.places:
            texts = [text and re.sub(_zeros(output), r"\1", text) for text in texts]
        return Spelled(texts, output.type)
    decode = decode_json if output.is_passed else _decoder(output.kind)
    return Values([None if value is None else decode(value) for value in data] if decode else list(data), output.type)


def _zeros(output: Output) -> str:
    return rf"(\.[0-9]{{{output.places},}}?)0+$"


def _decoder(kind: Any) -> Callable[[Any], Any] | None:
    """What parses the JSON within a value, which DuckDB gives as text."""
    if str(kind) == "JSON":
        return decode_json
    if kind.id == "list" and (item := _decoder(kind.child)):
        return lambda values: [None if value is None else item(value) for value in values]
    if kind.id == "struct" and (
        parts := {name: it for name, child in kind.children if name and (it := _decoder(child))}
    ):
        return lambda value: value | {name: it(value[name]) for name, it in parts.items() if value[name] is not None}
    return None
