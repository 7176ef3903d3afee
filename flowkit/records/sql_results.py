"""A query's result as columns, with the types that they have in records."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flowkit.records.columns import Column, Native, Spelled, Tokens, Values, arrow
from flowkit.records.types import ANY, JSON, NAIVE, STRING, ZONED, Type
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
_BATCH_ROWS = 16_384
Fetched = tuple[dict[str, Column], list["array[int]"]]


class Output(NamedTuple):
    name: str
    type: Type | None
    kind: Any
    """DuckDB's type; or "passed", for the cells of a field as they came."""
    native: Any = None

    @property
    def is_passed(self) -> bool:
        return isinstance(self.kind, str)


def computed(name: str, kind: Any, type: Type | None) -> Output:
    return Output(name, type or _type_of(kind), kind)


def _type_of(kind: Any) -> Type | None:
    if str(kind) == "JSON":
        return JSON
    if kind.id == "decimal":
        return "decimal({precision},{scale})".format_map(dict(kind.children))
    if kind.id == "list":
        item = _type_of(kind.child)
        return JSON if item in (None, JSON) else [item or JSON]
    if kind.id == "struct":
        fields = {name: _type_of(child) or JSON for name, child in kind.children}
        return JSON if JSON in fields.values() or "" in fields else fields
    return _SAME_IN_ARROW.get(kind.id) or _OTHERS.get(kind.id)


def can_fetch_rows(outputs: Sequence[Output]) -> bool:
    """Python's datetime has no nanoseconds."""
    return all(output.is_passed or output.kind.id not in _NANOSECONDS for output in outputs)


def fetch(result: Any, outputs: Sequence[Output], *, is_small: bool) -> Iterator[Fetched]:
    """Some rows at a time: the outputs, and the columns of numbers that follow them."""
    is_simple = all(it.is_passed or it.kind.id in (*_SAME_IN_ARROW, "decimal", "null") for it in outputs)
    by_arrow = is_simple and not (is_small and can_fetch_rows(outputs))
    return _batches(result, outputs) if by_arrow else _rows(result, outputs)


def _batches(result: Any, outputs: Sequence[Output]) -> Iterator[Fetched]:
    for batch in result.to_arrow_reader(_BATCH_ROWS):
        if len(batch):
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
        return Spelled(Native(data, type).texts(), type)
    try:
        return Native(data.cast(output.native or arrow.arrow_type(type)), type)
    except pa.ArrowInvalid:
        return Spelled(data.cast(pa.string()), "int")  # A HUGEINT, as the sum of integers is.


def _rows(result: Any, outputs: Sequence[Output]) -> Iterator[Fetched]:
    wanted = 64
    while rows := result.fetchmany(wanted):
        lists = list(zip(*rows, strict=True))
        columns = {output.name: _of_values(output, data) for output, data in zip(outputs, lists, strict=False)}
        yield columns, [array("I", numbers) for numbers in lists[len(outputs) :]]
        if len(rows) < wanted:
            return
        wanted = min(_MOST_ROWS, _CHUNK_BYTES // len(repr(rows[-1])) + 1)


def _of_values(output: Output, data: Sequence[Any]) -> Column:
    if output.is_passed and output.type != JSON and not output.native:
        return Spelled(list(data), output.type)
    if output.native or output.type in (ANY, "decimal"):
        return Spelled([None if value is None else spell(value) for value in data], output.type)
    decode = decode_json if output.is_passed else _decoder(output.kind)
    return Values([None if value is None else decode(value) for value in data] if decode else list(data), output.type)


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
