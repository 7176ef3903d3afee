"""JSON Lines as columns, with no Python object for a value, where all lines are flat and have the same fields.

Arrow's own JSON reader would lose the spelling of numbers, and take text for timestamps. So a pattern proves that the
lines are JSON, and they are then cut at their keys.
"""

from functools import lru_cache

import msgspec

from flowkit.records import cells
from flowkit.records.columns import MANY, Array, Column, Spelled, Values, arrow
from flowkit.records.types import ANY, STRING
from flowkit.records.values import decode_json, encode_json

_STRING = r'"(?:[^"\\\x00-\x1f]|\\.)*"'
_VALUE = rf"(?:{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null)"
_TO_THE_END = 2**31 - 1


def columns_of(block: str) -> dict[str, Column] | None:
    """None unless the block's lines are so regular. The ordinary way then reads them, and finds what is wrong."""
    try:
        first = decode_json(line := block[: block.find("\n")])
        if type(first) is not dict or not first or any(type(value) in (dict, list) for value in first.values()):
            return None
        keys = [encode_json(name)[1:].decode() for name in first]
        space = " " * line.startswith(f'{{"{keys[0]}: ')
        # A cut at the end of a string leaves a piece that starts with one of these, which must not pass for a key.
        if any(key.startswith((",", "}")) for key in keys):
            return None
        pieces = _cut(block if block.endswith("\n") else block + "\n", len(keys), space)
        if pieces is None:
            return None
        return {name: _column(it, f"{key}:{space}") for name, key, it in zip(first, keys, pieces, strict=True)}
    except (msgspec.DecodeError, RecursionError, UnicodeEncodeError, _OtherField):
        return None


class _OtherField(Exception):
    pass


def _cut(block: str, width: int, space: str) -> list[Array] | None:
    """For each field, each line's text from within the key's quote to the end of the value."""
    data, field, pc = block.encode(), f"{_STRING}:{space}{_VALUE}", arrow.pc
    if not arrow.has_match(data, rf"\A(?:\{{{field}(?:,{space}{field})*\}}\n)*\z"):
        return None
    rows = pc.split_pattern(pc.split_pattern(arrow.one_string(data[2:-2]), '}\n{"').flatten(), f',{space}"')
    if set(pc.min_max(pc.list_value_length(rows)).as_py().values()) != {width}:
        return None
    pieces, starts = rows.flatten(), _strides(width, len(rows) // MANY + 1)[: len(rows)]
    return [pieces[index:].take(starts) for index in range(width)]


@lru_cache(8)
def _strides(width: int, sets: int) -> Array:
    return arrow.indexes(range(0, width * sets * MANY, width))


def _column(pieces: Array, key: str) -> Column:
    pc, start = arrow.pc, len(key.encode())
    if pc.starts_with(pieces, key).false_count:
        raise _OtherField
    is_null = pc.starts_with(pieces, key + "n")
    if not is_null.false_count:
        return Values([None] * len(pieces))
    if is_null.true_count:
        pieces = pc.if_else(is_null, arrow.literal(None), pieces)
    are_strings = not pc.starts_with(pieces, key + '"').false_count
    if are_strings and b"\\" not in bytes(arrow.data_of(pieces)):
        return Spelled(_between(pieces, start + 1, -1), STRING)
    tokens = _between(pieces, start, _TO_THE_END)
    if arrow.are_integers(tokens):
        return Spelled(tokens, "int64")
    for pattern, type in (cells.NUMBER, ANY), ("true|false", "bool"):
        if arrow.all_match(tokens, pattern):
            return Spelled(tokens, type)
    values = decode_json(b"[" + bytes(arrow.data_of(arrow.joined([tokens, ","], null="null")))[:-1] + b"]")
    return Spelled(arrow.strings(values), STRING) if are_strings else Values(values)


def _between(texts: Array, start: int, stop: int) -> Array:
    """By bytes, which is quicker than by characters."""
    return arrow.pc.binary_slice(texts.view(arrow.pa.binary()), start, stop).view(arrow.pa.string())
