"""What each field of some records is in SQL. Its cells reach the database as text, and are cast there."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from flowkit.records import cells
from flowkit.records.columns import MANY, Column, Native, arrow
from flowkit.records.sql.database import literal, quoted
from flowkit.records.types import ANY, JSON, NUMBERS, STRING, Type, common, details, family
from flowkit.records.values import encode_json

NULL, TEXT = '"NULL"', "VARCHAR"
_JSON_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_SIMPLE = {"bool": "BOOLEAN", "date": "DATE", "float": "DOUBLE", JSON: "JSON"}
_DIGITS_OF_A_BIGINT, _DIGITS_OF_A_DOUBLE, _MOST_DIGITS = 18, 17, 38
_LEAST_DIGITS = 19
"""Products of narrower DECIMALs overflow at 18 digits. The widest get rounded where a CASE or a UNION mixes scales."""
_SPARE_PLACES = 4
_MOST_PLACES = 9
"""With more, numbers are taken for measurements, whose products would soon have more digits than a DECIMAL holds."""
_DURATION = r"P(?:(\d+)D)?T?(?:([\d.]+)S)?"


class Field(NamedTuple):
    name: str
    type: Type | None
    """The type that it has in records."""
    sql_type: str
    number_type: str | None = None
    """Where the type is not declared and some cells are numbers: the one that holds those."""
    has_odd_cells: bool = False
    """Whether, beside those, there are cells that are not numbers."""
    has_one_scale: bool = True
    native: Any = None
    """The Arrow type in which the cells travel, if not as text."""

    @property
    def identity(self) -> object:
        return repr(self) if isinstance(self.type, list | dict) else self

    @property
    def is_number(self) -> bool:
        return self.sql_type.startswith(("BIGINT", "HUGEINT", "DOUBLE", "DECIMAL")) and "[" not in self.sql_type

    @property
    def is_text(self) -> bool:
        return self.sql_type in (TEXT, "JSON")

    @property
    def number_pattern(self) -> str:
        return cells.NUMBER if self.type == ANY else _JSON_NUMBER

    @property
    def scale(self) -> int:
        """That of its numbers as a DECIMAL."""
        name = self.number_type or self.sql_type
        return int(details(name)[1]) if name.startswith("DECIMAL") else 0

    def as_number(self) -> Field:
        return self._replace(sql_type=self.number_type or self.sql_type)

    def as_text(self) -> Field:
        return self._replace(sql_type=TEXT)

    def value(self, cell: str, *, has_spare_places: bool = False) -> str:
        """The SQL that gives the value of a cell."""
        if self.sql_type == NULL:
            return "NULL"
        if self.sql_type == self.number_type:
            if not self.scale:
                return f"TRY_CAST({cell} AS {self.sql_type})"
            digits, scale = map(int, details(self.sql_type))
            spare = max(0, min(_SPARE_PLACES, _MOST_PLACES - scale, _MOST_DIGITS - digits)) * has_spare_places
            # The narrow type is many times as fast to read.
            narrow = _DIGITS_OF_A_BIGINT if digits == _LEAST_DIGITS else digits
            return f"TRY_CAST({cell} AS DECIMAL({narrow},{scale}))::DECIMAL({digits + spare},{scale + spare})"
        if self.sql_type == "BLOB":
            return f"from_base64({cell})"
        if self.sql_type == "INTERVAL":
            days, seconds = (f"('0' || regexp_extract({cell}, {literal(_DURATION)}, {part}))" for part in (1, 2))
            interval = f"({days} || ' days ' || {seconds} || ' seconds')::INTERVAL"
            return f"if(starts_with({cell}, '-'), -{interval}, {interval})"
        is_nested = isinstance(self.type, list | dict) and self.sql_type != TEXT
        return f"{cell}{'::JSON' * is_nested}::{self.sql_type}"

    def key(self, cell: str) -> str:
        """As `value`, for text among which each number has one spelling, so that 2.5 and 2.50 are one group."""
        is_number = f"regexp_full_match({cell}, {literal(self.number_pattern)})"
        return f"if({is_number}, {self.as_number().value(cell)}::VARCHAR, {cell})::{self.sql_type}"

    def cells(self, column: Column) -> Sequence[str | None]:
        return _tokens(column) if self.type == JSON else column.spelled()

    def array(self, column: Any) -> Any:
        return column.data if self.native else column.tokens() if self.type == JSON else column.texts()


def _tokens(column: Column) -> list[str | None]:
    return [None if value is None else encode_json(value).decode() for value in column.values()]


@lru_cache(256)
def _named_type(name: str) -> str:
    return _sql_type(name)


def sql_type(type: Type) -> str:
    return _named_type(type) if isinstance(type, str) else _sql_type(type)


def _sql_type(type: Type, *, is_inner: bool = False) -> str:
    if isinstance(type, list):
        return f"{_sql_type(type[0], is_inner=True)}[]"
    if isinstance(type, dict):
        if "" in type or len(set(map(str.lower, type))) < len(type):
            return "JSON"
        return f"STRUCT({', '.join(f'{quoted(name)} {_sql_type(each, is_inner=True)}' for name, each in type.items())})"
    kind, given = family(type), details(type)
    if kind == "int":
        return "HUGEINT" if type in ("int", "uint64") else "BIGINT"
    if kind == "decimal":
        digits, scale = (min(int(each), _MOST_DIGITS) for each in given or (_MOST_DIGITS, 18))
        return f"DECIMAL({max(digits, _LEAST_DIGITS)},{scale})"
    if kind == "timestamp" and given:
        return f"TIMESTAMP{'TZ' * (len(given) > 1)}{'_NS' * (given[0] == 'ns')}"
    if kind == "time" and given:
        return "TIME"
    if kind in ("bytes", "duration") and not is_inner:
        return "BLOB" if kind == "bytes" else "INTERVAL"
    return _SIMPLE.get(kind, TEXT)


class Survey:
    """What the cells of one field have in common. Only those that a query looks at are looked into."""

    def __init__(self, name: str, *, is_used: bool) -> None:
        self._name = name
        self._is_used = is_used
        self._type: Type | None = None
        self._natives: set[Any] = set()
        self._is_declared = self._has_values = self._has_odd_cells = self._has_exponents = False
        self._are_cells = True
        self._scales: set[int] = set()
        self._whole_digits = 0
        self._has_long_numbers = False

    def observe(self, column: Column, declared: Type | None) -> None:
        self._type = common(self._type, type := column.type)
        self._natives.add(column.data.type if isinstance(column, Native) else None)
        self._is_declared = declared not in (None, ANY, JSON)
        if type is None:
            return
        kind = family(type)
        if self._are_cells and not self._is_declared and kind in (STRING, *NUMBERS):
            self._are_cells = _are_cells(column, kind)
        if not self._is_used or (self._is_declared and not _has_open_scale(type)):
            return
        if kind in (ANY, JSON, *NUMBERS):
            self._observe_cells(column, kind)
        elif any(value is not None for value in column.values()):
            self._has_values = self._has_odd_cells = True

    def field(self, *, is_in_every_chunk: bool) -> Field:
        type = self._type
        if not self._is_declared and type in (ANY, "float64"):
            type = ANY if self._are_cells else JSON
        is_open = type and (not self._is_declared or _has_open_scale(type))
        if is_open and not self._is_used:
            return Field(self._name, type, TEXT)
        field = Field(self._name, type, sql_type(type) if type else NULL)
        if not is_open:
            native = next(iter(self._natives)) if len(self._natives) == 1 and is_in_every_chunk else None
            return field._replace(native=native if native and _travels_as_it_is(native) else None)
        if not self._scales:
            return field if self._has_values or self._is_declared else field._replace(sql_type=NULL)
        number_type, has_one_scale = self._number_type(), len(self._scales) == 1 and not self._has_exponents
        seen_as = field.sql_type if self._has_odd_cells else number_type
        return Field(self._name, type, seen_as, number_type, self._has_odd_cells, has_one_scale)

    @property
    def _digits(self) -> int:
        return self._whole_digits + max(self._scales)

    def _number_type(self) -> str:
        scale, is_decimal = max(self._scales), family(self._type or ANY) == "decimal"
        is_measured = scale > _MOST_PLACES and not (self._has_long_numbers or is_decimal)
        if self._has_exponents or self._digits > _MOST_DIGITS or is_measured:
            return "DOUBLE"
        if scale or is_decimal:
            return f"DECIMAL({min(max(self._digits + 1, _LEAST_DIGITS), _MOST_DIGITS)},{scale})"
        return "BIGINT" if self._digits <= _DIGITS_OF_A_BIGINT else "HUGEINT"

    def _observe_cells(self, column: Column, kind: str) -> None:
        pattern = cells.NUMBER if kind == ANY else _JSON_NUMBER
        if kind == JSON:
            texts: Sequence[str | None] = _tokens(column)
        elif len(column) >= MANY:
            texts = _extremes(column.texts(), pattern)
        else:
            texts = column.spelled()
        present = {text for text in texts if text is not None}
        numbers = list(filter(re.compile(pattern).fullmatch, present))
        self._has_values |= bool(present)
        self._has_odd_cells |= len(numbers) < len(present)
        if not numbers:
            return
        wholes, _, fractions = zip(*[text.removeprefix("-").partition(".") for text in numbers], strict=True)
        self._has_exponents |= "e" in "".join(numbers).lower()
        self._scales.update(map(len, fractions))
        self._whole_digits = max(self._whole_digits, *map(len, wholes))
        if self._digits > _DIGITS_OF_A_DOUBLE:
            self._has_long_numbers |= any(
                len(text.replace(".", "").strip("-0")) > _DIGITS_OF_A_DOUBLE for text in numbers
            )


def _has_open_scale(type: Type) -> bool:
    """Whether the numbers themselves must tell which SQL type holds them."""
    return type in ("decimal", "int") or (family(type) == "decimal" and int(details(type)[0]) > _MOST_DIGITS)


def _are_cells(column: Column, kind: str) -> bool:
    """Whether each value, as a cell that speaks for itself, would still be text or still be a number."""
    if len(column) >= MANY:
        texts = column.texts()
        if kind == STRING:
            return not arrow.has_number(texts)
        return arrow.are_integers(texts) if kind == "int" else arrow.all_match(texts, cells.NUMBER)
    present = list(filter(None, column.spelled()))
    return not cells.has_number(present) if kind == STRING else all(map(cells.is_number, present))


def _travels_as_it_is(kind: Any) -> bool:
    is_a = arrow.pa.types
    tests = (is_a.is_integer, is_a.is_float64, is_a.is_boolean, is_a.is_date32, is_a.is_decimal128)
    return any(test(kind) for test in tests) or (is_a.is_timestamp(kind) and kind.unit == "us")


def _extremes(texts: Any, pattern: str) -> list[str | None]:
    """A few of the cells, which tell as much about the column's type as all of them."""
    pc = arrow.pc
    is_number = texts.is_valid() if arrow.are_integers(texts) else arrow.matches(texts, pattern)
    found = pc.drop_null(texts.filter(pc.invert(is_number)))[:1].to_pylist() if is_number.false_count else []
    if not is_number.true_count:
        return found
    numbers = texts if is_number.true_count == len(texts) else texts.filter(is_number)
    data, length = bytes(arrow.data_of(numbers)), pc.binary_length(numbers)
    measures = [pc.binary_length(pc.ascii_ltrim(numbers, "-")) if b"-" in data else length]
    if b"." in data:
        fractions = pc.ascii_ltrim(numbers, "-0123456789")
        places = pc.binary_length(fractions)
        significant = pc.ascii_trim(pc.replace_substring(numbers, ".", ""), "-0")
        measures = [pc.subtract(measures[0], places), places, pc.negate(places), pc.binary_length(significant)]
    measures += [pc.find_substring(numbers, letter) for letter in "eE" if letter.encode() in data]
    return [*found, *(numbers[pc.index(each, pc.max(each)).as_py()].as_py() for each in measures)]
