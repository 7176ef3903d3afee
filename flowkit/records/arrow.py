"""Arrow's side of columns: its types, and arrays to and from text. Import it only where pyarrow is about to be used.

Arrays are made from buffers where that is easy, since `pyarrow.array` and `pyarrow.scalar` import any pandas they find.
"""

import os
from array import array
from collections.abc import Sequence
from datetime import UTC
from functools import cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flowkit.records import cells
from flowkit.records.types import ANY, JSON, STRING, Type, details, family
from flowkit.records.values import Nanoseconds, encode_json

if "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
    # Arrow's own allocator gives each block's pages back, and faulting them in again takes a fifth of a conversion.
    pa.set_memory_pool(pa.system_memory_pool())

Array = Any
WIDE_DECIMAL = 38, 18
_SIMPLE = {
    STRING: pa.string(),
    ANY: pa.string(),
    JSON: pa.json_(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "bytes": pa.binary(),
    "decimal": pa.decimal128(*WIDE_DECIMAL),
    "int": pa.decimal128(38, 0),
    "uuid": pa.string(),
    # No Arrow type has a zone for a time of day, or for only some timestamps.
    "time": pa.string(),
    "timestamp": pa.string(),
}
_LONGEST_INTEGER = 18
_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
# Numbers that `repr` spells in the same way, being of at most 15 digits and not tiny.
_PLAIN_FLOAT = r"-?(?:[1-9][0-9]{0,8}\.(?:0|[0-9]{0,5}[1-9])|0\.(?:0|0{0,3}[1-9](?:[0-9]{0,8}[1-9])?))"
_OTHER_CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


def arrow_type(type: Type) -> Any:
    if isinstance(type, list):
        return pa.list_(arrow_type(type[0]))
    if isinstance(type, dict):
        return pa.struct([(name, arrow_type(each)) for name, each in type.items()])
    if type in _SIMPLE:
        return _SIMPLE[type]
    kind, given = family(type), details(type)
    if kind == "decimal":
        return (pa.decimal128 if int(given[0]) <= 38 else pa.decimal256)(*map(int, given))
    if kind == "time":
        return (pa.time32 if given[0] in ("s", "ms") else pa.time64)(*given)
    return getattr(pa, kind if given else type)(*given)


def type_from(kind: Any) -> Type:
    is_a = pa.types
    if is_a.is_dictionary(kind):
        return type_from(kind.value_type)
    if is_a.is_list(kind) or is_a.is_large_list(kind) or is_a.is_fixed_size_list(kind) or is_a.is_list_view(kind):
        return JSON if (item := type_from(kind.value_type)) == JSON else [item]
    if is_a.is_struct(kind):
        fields = {field.name: type_from(field.type) for field in kind}
        return JSON if JSON in fields.values() or not fields else fields
    if is_a.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})" if 0 <= kind.scale <= kind.precision else "decimal"
    if is_a.is_timestamp(kind):
        return f"timestamp[{kind.unit}{f',{kind.tz}' if kind.tz else ''}]"
    if is_a.is_time(kind) or is_a.is_duration(kind):
        return f"{'time' if is_a.is_time(kind) else 'duration'}[{kind.unit}]"
    if is_a.is_integer(kind):
        return str(kind)
    if is_a.is_floating(kind):
        return f"float{kind.bit_width}"
    if is_a.is_string(kind) or is_a.is_large_string(kind) or is_a.is_string_view(kind):
        return STRING
    if (
        is_a.is_binary(kind)
        or is_a.is_large_binary(kind)
        or is_a.is_binary_view(kind)
        or is_a.is_fixed_size_binary(kind)
    ):
        return "bytes"
    return "bool" if is_a.is_boolean(kind) else "date" if is_a.is_date(kind) else "uuid" if kind == pa.uuid() else JSON


def one_string(data: bytes, kind: Any = None) -> Array:
    """An array of this one value, which is not copied."""
    offsets = pa.py_buffer(array("i", [0, len(data)]))
    return pa.Array.from_buffers(kind or pa.string(), 1, [None, offsets, pa.py_buffer(data)])


@cache
def literal(text: str | None) -> Any:
    return pa.nulls(1, pa.string())[0] if text is None else one_string(text.encode())[0]


def indexes(numbers: Sequence[int]) -> Array:
    data = numbers if isinstance(numbers, array) and numbers.typecode == "I" else array("I", numbers)
    return pa.Array.from_buffers(pa.uint32(), len(data), [None, pa.py_buffer(data)])


def numbers_in(integers: Array) -> "array[int]":
    """The reverse of `indexes`."""
    integers, numbers = integers.cast(pa.uint32()), array("I")
    if len(integers):
        numbers.frombytes(
            memoryview(integers.buffers()[1])[4 * integers.offset : 4 * (integers.offset + len(integers))]
        )
    return numbers


def strings(texts: Sequence[str | None]) -> Array:
    if not texts:
        return pa.nulls(0, pa.string())
    filled: Any = [text or "" for text in texts] if (has_nulls := None in texts) else texts
    data = "".join(filled).encode()
    offsets = array("i", accumulate(map(len, filled if data.isascii() else map(str.encode, filled)), initial=0))
    made = pa.Array.from_buffers(pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    if not has_nulls:
        return made
    is_there = pa.Array.from_buffers(
        pa.uint8(), len(texts), [None, pa.py_buffer(bytes([it is not None for it in texts]))]
    )
    return pc.if_else(is_there.cast(pa.bool_()), made, literal(None))


def number_texts(values: Sequence[Any]) -> Array | None:
    """The spellings of numbers or truth values, unless JSON spells one otherwise than a cell does."""
    data = encode_json(values)[1:-1]
    if not values or b'"' in data or b"0.0000" in data or (b"e" in data and data[:1] not in b"tfn"):
        return None
    texts = pc.split_pattern(one_string(data), ",").flatten()
    if b"e" in data and not all_match(texts, "true|false|null"):
        return None
    return pc.if_else(pc.equal(texts, literal("null")), literal(None), texts) if b"n" in data else texts


def data_of(texts: Array) -> memoryview:
    """The bytes of all the strings, end to end."""
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return memoryview(b"")
    ends = memoryview(offsets).cast("B")[4 * texts.offset : 4 * (texts.offset + len(texts) + 1)].cast("i")
    return memoryview(data).cast("B")[ends[0] : ends[-1]]


def joined(parts: Sequence[Array | str], separator: str = "", null: str = "") -> Array:
    """Each row's parts as one string."""
    given = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*given, literal(separator), null_handling="replace", null_replacement=null)


def within(texts: Array, before: str, after: str) -> Array:
    """A null stays one."""
    return pc.binary_join_element_wise(literal(before), texts, literal(after), literal(""))


def matches(texts: Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, rf"\A(?:{pattern})\z")


def all_match(texts: Array, pattern: str) -> bool:
    """Nulls count as matching."""
    return bool(matches(texts[:16], pattern).false_count == 0 and matches(texts, pattern).false_count == 0)


def are_integers(texts: Array) -> bool:
    """As `all_match` with `cells.INTEGER`, but quick where none is negative."""
    if not all_match(texts[:4], cells.INTEGER):
        return False
    if pc.ascii_is_decimal(texts).false_count:
        return all_match(texts, cells.INTEGER)
    padded = pc.and_not(pc.starts_with(texts, "0"), pc.equal(texts, literal("0")))
    return not padded.true_count and (pc.max(pc.binary_length(texts)).as_py() or 0) <= _LONGEST_INTEGER


def has_number(texts: Array) -> bool:
    if matches(texts[:4], cells.NUMBER).true_count:
        return True
    return not _starts_with_letters(texts) and bool(matches(texts, cells.NUMBER).true_count)


def _starts_with_letters(texts: Array) -> bool:
    """Or with anything else that sorts after the digits and the minus."""
    return bool((pc.min(texts).as_py() or "") >= ":")


def cell_values(texts: Array) -> list[Any] | None:
    """`cells.cell_values`, where all are text or most are floats."""
    values: list[Any]
    if 2 * (is_plain := matches(texts[:16], _PLAIN_FLOAT)).true_count <= is_plain.false_count:
        return None if has_number(texts) else list(texts.to_pylist())
    is_plain = matches(texts, _PLAIN_FLOAT)
    values = pc.if_else(is_plain, texts, literal(None)).cast(pa.float64()).to_pylist()
    others = pc.indices_nonzero(pc.invert(is_plain))
    different, which = distinct(texts.take(others))
    found = cells.cell_values(different)
    for index, each in zip(numbers_in(others), numbers_in(which), strict=True):
        values[index] = found[each]
    return values


def has_match(data: bytes, pattern: str) -> bool:
    """A search of bytes, many times as fast as Python's, and without the GIL."""
    return bool(pc.match_substring_regex(one_string(data, pa.binary()), pattern).true_count)


def distinct(texts: Array) -> tuple[list[str | None], Array]:
    """Each different value in the order of its first row, and for each row which it has."""
    encoded = pc.dictionary_encode(texts, null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices


def json_escaped(texts: Array) -> Array:
    """What stands between the quotes of each."""
    data = bytes(data_of(texts))
    if has_match(data, _OTHER_CONTROLS):
        return strings([text and encode_json(text)[1:-1].decode() for text in texts.to_pylist()])
    for sign, escape in _ESCAPES.items():
        if sign.encode() in data:
            texts = pc.replace_substring(texts, sign, escape)
    return texts


def json_strings(texts: Array) -> Array:
    return within(json_escaped(texts), '"', '"')


def json_cells(texts: Array) -> Array:
    """As JSON, where each cell speaks for itself."""
    if are_integers(texts):
        return texts
    if _starts_with_letters(texts):
        return json_strings(texts)
    is_number = matches(texts, cells.NUMBER)
    if not is_number.false_count:
        return texts
    return pc.if_else(is_number, texts, json_strings(texts)) if is_number.true_count else json_strings(texts)


def texts_of(values: Array) -> Array | None:
    """The cells that spell an array, if Arrow can make them as they are made from Python's values."""
    kind, is_a = values.type, pa.types
    if type_from(kind) == STRING or is_a.is_integer(kind) or is_a.is_boolean(kind) or is_a.is_date32(kind):
        return values.cast(pa.string())
    if is_a.is_float64(kind):
        return number_texts(values.to_pylist())
    if is_a.is_decimal(kind):
        return None if b"E" in bytes(data_of(texts := values.cast(pa.string()))) else texts
    if is_a.is_timestamp(kind) and kind.unit != "ns" and kind.tz in (None, "UTC"):
        texts = values.cast(pa.timestamp("us", kind.tz)).cast(pa.string())
        return pc.replace_substring(pc.replace_substring(texts, " ", "T"), ".000000", "")
    return None


def values_of(values: Array) -> list[Any]:
    kind = values.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        ticks = values.cast(pa.int64())
        moments = pc.floor_temporal(values.cast(pa.timestamp("ns")), unit="microsecond").cast(pa.timestamp("us"))
        found = [
            moment and Nanoseconds.of(moment, tick % 1000)
            for moment, tick in zip(moments.to_pylist(), ticks.to_pylist(), strict=True)
        ]
        return (
            [
                moment and Nanoseconds.of(moment.replace(tzinfo=UTC), getattr(moment, "nanosecond", 0))
                for moment in found
            ]
            if kind.tz
            else found
        )
    listed: list[Any] = values.to_pylist(maps_as_pydicts="strict") if "map<" in str(kind) else values.to_pylist()
    return listed


def concatenated(arrays: Sequence[Array]) -> Array:
    """Also of one slice, which then no longer holds on to the rest of its array."""
    return pa.concat_arrays(arrays)
