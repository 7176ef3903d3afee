"""Values as the cells of a sheet, and back. What a cell cannot hold exactly is written as text."""

import re
import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any

import msgspec

from flowkit.records.cells import cell_value
from flowkit.records.types import ANY, JSON, STRING, Type, details, family, from_text
from flowkit.records.values import Number, decode_json, encode_json, spell

Cell = None | str | bool | int | float | tuple[float, str]
"""A pair is a number and the code of the format that it is shown in."""
LONGEST_TEXT = 32_767
_DIGITS = 15
"""Excel shows no more, and makes zeros of the rest when a cell is edited."""
_EPOCH, _FIRST_DAY, _DAY = datetime(1899, 12, 30), datetime(1900, 3, 1), timedelta(days=1)
"""Programs disagree about the days before the first."""
_LONGEST_DURATION = timedelta(days=1_000_000)
_overlapping_escapes = re.compile(
    "_x[0-9a-fA-F]{4}_x[0-9a-fA-F]{4}_|_x[0-9a-fA-F]{4}[\0-\x08\x0b-\x1f\ufffe\uffff]"
).search
_ANY_LENGTH = Context(prec=1000)


def cell_of(value: Any) -> Cell:
    """Raises ValueError or TypeError for a value that no cell can take."""
    kind = type(value)
    if kind is str:
        return _text(value)
    if value is None or kind is bool:
        return value  # type: ignore[no-any-return]
    if (cell := _number(value) if isinstance(value, int | float | Decimal) else _serial(value)) is not None:
        return cell
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return cell_of(decode_json(encode_json(value)))
    return _text(spell(value))


def _text(text: str) -> str:
    length = len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
    if length > LONGEST_TEXT:
        raise ValueError(f"it has {length:,} characters, and a cell holds {LONGEST_TEXT:,}. Shorten it, or write CSV")
    # XlsxWriter does not escape these, so they would be read as other characters.
    if "_x" in text and (found := _overlapping_escapes(text)):
        raise ValueError(f"a workbook would take {found[0]!r} for an escaped character. Write CSV")
    return text


def _number(value: int | float | Decimal) -> Cell:
    if isinstance(value, int):
        # The General format shows twelve digits or more with an exponent.
        return int(value) if abs(value) < 10**11 else (int(value), "0") if abs(value) < 10**_DIGITS else None
    if not isinstance(value, Decimal | Number):
        return float(value) if value == 0 or sys.float_info.min <= abs(value) < 1e308 else None
    exact = Decimal(value.text) if isinstance(value, Number) else value
    if not exact.is_finite() or (exact and abs(exact.adjusted()) > 307):
        return None
    _, digits, exponent = exact.as_tuple()
    if any(digits[_DIGITS:]):
        return None
    return (float(exact), "0." + "0" * -int(exponent)) if -30 <= int(exponent) < 0 else float(exact)


def _serial(value: Any) -> Cell:
    """Sheets count in days, to the millisecond, and know no zones."""
    if isinstance(value, timedelta):
        span, code = value, "[h]:mm:ss"
        if not timedelta(0) <= span < _LONGEST_DURATION:
            return None
    elif not isinstance(value, date | time) or getattr(value, "tzinfo", None) or getattr(value, "nanosecond", 0):
        return None
    elif isinstance(value, time):
        span, code = datetime.combine(_EPOCH, value) - _EPOCH, "hh:mm:ss"
    else:
        is_moment = isinstance(value, datetime)
        moment = datetime.combine(value, value.time() if isinstance(value, datetime) else time())
        if moment < _FIRST_DAY:
            return None
        span, code = moment - _EPOCH, "yyyy-mm-dd hh:mm:ss" if is_moment else "yyyy-mm-dd"
    return None if span.microseconds % 1000 else (span / _DAY, f"{code}.000" if span.microseconds else code)


def restorer(type: Type) -> Callable[[Any], Any] | None:
    """What gives the value that a cell was written from, in a column of this type. It is not given None."""
    kind = family(type)
    if kind == STRING:
        return None
    if kind in (ANY, JSON):
        return lambda cell: _from_mixed(cell, kind) if isinstance(cell, str) else cell
    parse = from_text(type)
    if kind == "decimal":
        scale = details(type)[1:]
        unit = Decimal(1).scaleb(-int(scale[0])) if scale else None
        return lambda cell: parse(spell(cell)).quantize(unit, context=_ANY_LENGTH) if unit else parse(spell(cell))
    return float if kind == "float" else lambda cell: parse(cell) if isinstance(cell, str) else cell


def _from_mixed(text: str, kind: str) -> Any:
    """Text stays text, unless it spells a value that could only have been written as text."""
    try:
        value = cell_value(text) if kind == ANY else decode_json(text)
    except msgspec.DecodeError:
        return text
    return value if not isinstance(value, str) and cell_of(value) == text else text
