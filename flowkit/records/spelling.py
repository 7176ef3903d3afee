"""How a file spells its numbers, dates and nulls, and its cells as they would be spelled plainly."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

from flowkit.records import cells, dates
from flowkit.records.chunk import Chunk, Record
from flowkit.records.columns import MANY, Array, Column, Spelled, Values, arrow
from flowkit.records.types import ANY, JSON, NUMBERS, STRING, family

SPELLING_OPTIONS = ("date_format", "decimal", "thousands", "null")
_POINT_OR_GROUP = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
"""A number such as 1.234, in which the point may be either mark."""
_LOOKALIKES = {" ": " \u00a0\u202f\u2009", "'": "'\u2019"}
is_point_or_group = re.compile(_POINT_OR_GROUP).fullmatch


@dataclass(frozen=True, eq=False)
class Spelling:
    """Equal options share one, so it is compared by identity, which is quicker."""

    date_formats: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    nulls: tuple[str, ...] = ()

    @cached_property
    def has_marks(self) -> bool:
        """Whether numbers are spelled otherwise than Python spells them."""
        return self.decimal == "," or bool(self.thousands)

    @cached_property
    def is_plain(self) -> bool:
        return not (self.has_marks or self.nulls or self.date_formats)

    @cached_property
    def without_marks(self) -> Spelling:
        return replace(self, decimal=".", thousands=None)

    @cached_property
    def only_nulls(self) -> Spelling:
        return Spelling(decimal=".", nulls=self.nulls)

    def number(self, text: str) -> str | None:
        """The plain spelling of a cell that is known to be meant as a number. None if it is not spelled as one."""
        return text.translate(self._plain_marks) if self._is_any_number(text) else None

    def is_null(self, value: Any) -> bool:
        return type(value) in (str, int, float) and value in self._null_values

    def applied(self, chunk: Chunk, is_exempt: Callable[[str], bool], *, has_plain_numbers: bool) -> Chunk:
        """The chunk with its nulls and numbers read. Fields that are exempt are left for a schema to read."""
        if not chunk.is_columnar:

            def read(records: Sequence[Record]) -> list[Record]:
                return [{name: it if is_exempt(name) else self._value(it) for name, it in r.items()} for r in records]

            count = len(chunk)
            made = Chunk(read(chunk.records), chunk.positions, lambda: read([*map(chunk.as_read, range(count))]))
            made.rejected, made.lines, made.origins, made.hints = (
                chunk.rejected,
                chunk.lines,
                chunk.origins,
                chunk.hints,
            )
            return made
        columns, faults = dict(chunk.columns), dict[int, str]()
        for name, column in chunk.columns.items():
            if is_exempt(name):
                continue
            if not isinstance(column, Spelled):
                columns[name] = self._values(column)
                continue
            reads_numbers = self.has_marks and column.type == ANY and not has_plain_numbers
            columns[name] = self._texts(column) if reads_numbers else self.only_nulls._texts(column)
            if reads_numbers and self.decimal == "," and self.thousands != ".":
                faults |= self._doubts(name, chunk.columns[name])
        made = Chunk.of_columns(columns, chunk.positions, chunk.rejected, lines=chunk.lines)
        made.origins = chunk.origins
        return _without(made, faults) if faults else made

    def _value(self, value: Any) -> Any:
        if self.is_null(value):
            return None
        if type(value) is str and self.has_marks and self._is_ordinary_number(value):
            plain = value.translate(self._plain_marks)
            return value if plain == value else cells.cell_value(plain)
        return value

    def _values(self, column: Column) -> Column:
        if family(column.type or ANY) not in (ANY, JSON, STRING, *NUMBERS):
            return column
        return Values(list(map(self._value, column.values())), column.type)

    def _texts(self, column: Column) -> Column:
        if len(column) >= MANY:
            return Spelled(self._array(column.texts()), column.type)
        texts = [None if text in self.nulls else text for text in column.spelled()]
        if self.has_marks:
            is_number, marks = self._is_ordinary_number, self._plain_marks
            texts = [text.translate(marks) if text and is_number(text) else text for text in texts]
        return Spelled(texts, column.type)

    def _array(self, texts: Array) -> Array:
        pc = arrow.pc
        if self.nulls:
            texts = pc.if_else(pc.is_in(texts, value_set=arrow.strings(self.nulls)), arrow.literal(None), texts)
        if not (self.has_marks and (is_number := arrow.matches(texts, self._ordinary_number)).true_count):
            return texts
        plain = texts
        for mark, replacement in self._plain_marks.items():
            plain = pc.replace_substring(plain, chr(mark), replacement)
        return pc.if_else(is_number, plain, texts)

    def _doubts(self, name: str, column: Column) -> dict[int, str]:
        """Beside decimal commas, 1.234 would pass for a number a thousand times too small."""
        fix = "If the point separates thousands, give the reader thousands='.'. If this is text, say so in a schema="
        return {
            index: f"{name}: {text!r} has a point, but the decimal mark is a comma. {fix}"
            for index, text in points_or_groups(column)
            if text not in self.nulls
        }

    @cached_property
    def _null_values(self) -> frozenset[Any]:
        return frozenset([*self.nulls, *map(cells.cell_value, self.nulls)])

    @cached_property
    def _group_marks(self) -> str:
        return _LOOKALIKES.get(self.thousands or "", self.thousands or "")

    @cached_property
    def _plain_marks(self) -> dict[int, str]:
        return dict.fromkeys(map(ord, self._group_marks), "") | ({ord(","): "."} if self.decimal == "," else {})

    def _whole(self, ungrouped: str) -> str:
        if not self.thousands:
            return f"(?:{ungrouped})"
        mark = f"[{self._group_marks}]"
        indian = f"[1-9][0-9]?(?:{mark}[0-9]{{2}}){{1,6}}{mark}[0-9]{{3}}"
        return f"(?:{ungrouped}|[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}}){{1,5}}|{indian})"

    @cached_property
    def _ordinary_number(self) -> str:
        return f"-?{self._whole('0|[1-9][0-9]*')}(?:[{self.decimal or '.'}][0-9]+(?:[eE][-+]?[0-9]{{1,3}})?)?"

    @cached_property
    def _is_ordinary_number(self) -> Callable[[str], Any]:
        return re.compile(self._ordinary_number).fullmatch

    @cached_property
    def _is_any_number(self) -> Callable[[str], Any]:
        fraction = f"[{self.decimal or '.'}][0-9]+"
        return re.compile(f"[-+]?(?:{self._whole('[0-9]+')}(?:{fraction})?|{fraction})(?:[eE][-+]?[0-9]+)?").fullmatch


PLAIN = Spelling()


@lru_cache(64)
def spelling_of(date_format: Any, decimal: str | None, thousands: str | None, null: Any) -> Spelling:
    """From a format's options. Raises ValueError if they make no sense."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= takes '.' or ',', not {decimal!r}.")
    if thousands not in (None, ",", ".", " ", "'"):
        raise ValueError(f"thousands= takes ',', '.', ' ' or \"'\", not {thousands!r}.")
    if thousands == (decimal or "."):
        raise ValueError(f"thousands={thousands!r} needs another decimal mark: add decimal={',.'[thousands == ',']!r}.")
    formats = _several("date_format", date_format)
    for each in formats:
        dates.check_format(each)
    return Spelling(formats, decimal, thousands, _several("null", null))


def points_or_groups(column: Column) -> list[tuple[int, str]]:
    """The cells such as 1.234, with their indexes."""
    if len(column) >= MANY and not arrow.matches(column.texts(), _POINT_OR_GROUP).true_count:
        return []
    return [(index, text) for index, text in enumerate(column.spelled()) if text and is_point_or_group(text)]


def _several(option: str, given: Any) -> tuple[str, ...]:
    texts = () if given is None else given if isinstance(given, tuple) else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{option}= takes a text or a list of texts, not {given!r}.")
    return texts


def _without(chunk: Chunk, faults: dict[int, str]) -> Chunk:
    rest = chunk.without(faults).detached()
    rest.positions = [position for index, position in enumerate(chunk.positions) if index not in faults]
    rest.rejected = sorted(rest.rejected, key=attrgetter("position"))
    return rest
