"""What kind of value a column holds: found from records for a new table, and from its type for one that exists."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from flowkit.records import Number, spell
from flowkit.records.types import Type, details, family

TYPES_ATTRIBUTE = "sql.column.types"

DATE = r"[0-9]{4}-[0-9][0-9]-[0-9][0-9]"
TIME = r"[0-9][0-9]:[0-9][0-9](?::[0-9][0-9](?:\.[0-9]{1,6})?)?"
ZONE = r"(?:Z|[-+][0-9][0-9](?::?[0-9][0-9])?)"
_spelled = re.compile(
    rf"(?P<integer>0|-?[1-9][0-9]{{0,17}})|(?P<decimal>-?(?:0|[1-9][0-9]*)\.[0-9]+)|(?P<boolean>true|false)"
    rf"|(?P<date>{DATE})|(?P<timestamp>{DATE}[T ]{TIME})|(?P<zoned>{DATE}[T ]{TIME}{ZONE})"
).fullmatch
_OF_PYTHON: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "float",
    Number: "decimal",
    Decimal: "decimal",
    date: "date",
    time: "time",
    bytes: "bytes",
    dict: "json",
    list: "json",
}
_OF_FAMILY = {
    **{name: name for name in ("float", "decimal", "date", "bytes")},
    **dict.fromkeys(("string", "uuid", "duration"), "text"),
    **dict.fromkeys(("json", "list", "struct"), "json"),
    "int": "integer",
    "bool": "boolean",
}
_NUMBERS = ("integer", "float", "decimal", "long decimal")
_MOMENTS = ("date", "timestamp", "zoned")
_EXACT_DIGITS = 15
"""What a double, and so any fraction in SQLite, is sure to keep."""
_NOT_FINITE = frozenset({"NaN", "Infinity", "-Infinity", "nan", "inf", "-inf"})
SQL_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "float": sa.Double(),
    # Most databases' NUMERIC has no fraction unless told.
    "decimal": sa.Numeric(38, 18).with_variant(sa.Numeric(), "postgresql", "sqlite"),
    "long decimal": sa.Text().with_variant(sa.Numeric(), "postgresql"),
    "zoned": sa.DateTime(timezone=True),
    "timestamp": sa.DateTime(),
    "date": sa.Date(),
    "time": sa.Time(),
    "bytes": sa.LargeBinary(),
    "json": sa.JSON(),
    "text": sa.Text(),
}


def kind_of_type(type: Type | None) -> str | None:
    """For the type of a record's field. None if it leaves the kind open."""
    if type is None:
        return None
    if family(type) in ("time", "timestamp"):
        # With no unit, only some of its values may have a zone.
        return "zoned" if details(type)[1:] else family(type) if details(type) else "text"
    return _OF_FAMILY.get(family(type))


def kinds_in(values: Iterable[Any]) -> set[str]:
    """By their Python types."""
    values = list(values)
    types = set(map(type, values)) - {type(None)}
    kinds = {_OF_PYTHON.get(each, "text") for each in types - {datetime}}
    if datetime in types:
        kinds |= {"zoned" if value.tzinfo else "timestamp" for value in values if type(value) is datetime}
    if time in types and any(value.tzinfo for value in values if type(value) is time):
        kinds.add("text")
    return kinds


def kinds_spelled(values: Iterable[Any], *, cells: bool) -> set[str]:
    """By what they look like. Text may be a date; only a CSV cell may also be a number or a truth value."""
    values = list(values)
    kinds = kinds_in(value for value in values if type(value) is not str)
    for text in {value for value in values if type(value) is str and (value or not cells)}:
        kind = match.lastgroup if (match := _spelled(text)) else None
        if kind == "decimal" and repr(float(text)) == text:
            kind = "float"
        elif kind in _MOMENTS and not _is_moment(text):
            kind = None
        if kind and (cells or kind in _MOMENTS):
            kinds.add(kind)
        else:
            kinds.add("not finite" if text in _NOT_FINITE else "text")
    if not kinds.isdisjoint(("float", "decimal")) and any(map(_has_no_number_in_sqlite, values)):
        kinds.add("not finite")
    if "decimal" in kinds and any(len(spell(value).replace(".", "").strip("-0")) > _EXACT_DIGITS for value in values):
        kinds.add("long decimal")
    if "integer" in kinds and any(type(value) is int and value.bit_length() > 63 for value in values):
        kinds.add("long decimal")
    if "integer" in kinds and any(map(_is_long_integer, values)):
        kinds.add("long integer")
    return kinds


def _has_no_number_in_sqlite(value: Any) -> bool:
    return not value.is_finite() if type(value) is Decimal else type(value) is float and value != value


def _is_long_integer(value: Any) -> bool:
    if type(value) is str:
        return len(digits := value.removeprefix("-")) > _EXACT_DIGITS and digits.isdecimal()
    return type(value) is int and abs(value) >= 10**_EXACT_DIGITS


def _is_moment(text: str) -> bool:
    """A part number or MySQL's 0000-00-00 has only the shape of one."""
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


def widest(kinds: set[str]) -> str:
    """The kind that holds them all."""
    if kinds and kinds.issubset(_NUMBERS):
        return max(kinds, key=_NUMBERS.index)
    return next(iter(kinds)) if len(kinds) == 1 else "text"


def new_kind(found: set[str], declared: object, dialect: str) -> str:
    """`declared` is the kind that the column has by its stated type, or in the database that it came from."""
    # "NaN" is a number only where it was one before, and SQLite has no such number.
    not_finite = str(declared) if declared in _NUMBERS and dialect == "postgresql" else "text"
    long_integer = "integer" if found.isdisjoint(("float", "decimal")) else "long decimal"
    kind = widest({{"not finite": not_finite, "long integer": long_integer}.get(each, each) for each in found})
    if declared in _NUMBERS and kind in _NUMBERS:
        kind = "float" if declared == "float" else widest({kind, str(declared)})
    elif (
        isinstance(declared, str)
        and declared in SQL_TYPES
        and (not found or declared in ("text", "bytes", "json", "time"))
    ):
        kind = declared if not found or kind == "text" or declared in ("text", "json") else kind
    elif kind == "float" and dialect == "postgresql":
        kind = "decimal"  # Prices that happen not to end in a zero are still to be summed exactly.
    return kind


def kind_of_column(declared: sa.types.TypeEngine[Any]) -> str:
    if isinstance(declared, sa.DateTime):
        return "zoned" if declared.timezone else "timestamp"
    if isinstance(declared, sa.JSON | sa.String):
        return "json" if isinstance(declared, sa.JSON) else "text"
    try:
        return _OF_PYTHON.get(declared.python_type, "other")
    except NotImplementedError:
        return "other"
