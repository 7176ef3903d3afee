"""Which rows of one table the rows of another are, going by their values alone."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from flowkit.records import arrow
from flowkit.records.columns import Array


def matching_rows(before: Mapping[str, Array], after: Mapping[str, Array]) -> tuple[Sequence[int] | None, list[int]]:
    """For each row after, a row before that it equals in every column; and the rows after that equal several.

    None if any row has no match. Then values were changed, and a row that matches may do so by chance.
    """
    if not before or any(name not in after or after[name].type != array.type for name, array in before.items()):
        return None, []
    count = len(next(iter(before.values())))
    if all(are_equal(array, after[name]) for name, array in before.items()):
        return range(count), []
    keys = _keys([(array, after[name]) for name, array in before.items()], count)
    if keys is None or (rows := pc.index_in(keys[count:], value_set=keys[:count])).null_count:
        return None, []
    if not all(are_equal(array.take(rows), after[name]) for name, array in before.items()):
        return None, []
    tally = pc.value_counts(keys[:count])
    repeated = tally.field("values").filter(pc.greater(tally.field("counts"), _number(1)))
    return arrow.numbers_in(rows), pc.indices_nonzero(pc.is_in(keys[count:], value_set=repeated)).to_pylist()


def are_equal(one: Array, other: Array) -> bool:
    """Floats are compared by their bits, so that NaN equals itself and -0.0 is not 0.0."""
    if one.type == other.type and pa.types.is_floating(one.type):
        bits = getattr(pa, f"int{one.type.bit_width}")()
        one, other = one.view(bits), other.view(bits)
    return bool(one.equals(other))


def _keys(pairs: list[tuple[Array, Array]], count: int) -> Array | None:
    """A number for each row of both tables, from as many columns as it takes to tell those of the first apart."""
    keys = None
    for one, other in pairs:
        if pa.types.is_nested(one.type) or pa.types.is_null(one.type):
            continue
        codes = _codes(arrow.concatenated([one, other]))
        keys = codes if keys is None else _codes(pc.add(pc.multiply(keys, _number(len(codes))), codes))
        if pc.max(keys[:count]).as_py() == count - 1:
            break
    return keys


def _codes(values: Array) -> Array:
    """Numbered in the order of first appearance."""
    return pc.dictionary_encode(values, null_encoding="encode").indices.cast(pa.int64())


def _number(value: int) -> Array:
    return arrow.indexes([value])[0]
