"""A pydantic model as the schema of records.

Where a model's fields are independent of each other, a large chunk is checked a column at a time, and each different
value once. pydantic does the checking either way, but for values that are plainly of a plain type.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import BaseModel, TypeAdapter, ValidationError

from flowkit.records.annotations import Field, fields_of, is_plain_model
from flowkit.records.chunk import Chunk, Record, Rejected
from flowkit.records.columns import Column, Spelled, Values, arrow
from flowkit.records.types import ANY, JSON, STRING, Type, family
from flowkit.records.values import decode_json
from flowkit.workers.collector import clear_on_reload

if TYPE_CHECKING:
    from flowkit.records.base import Format

_Faults = dict[int, str]


class Schema:
    def __init__(self, model: type[BaseModel]) -> None:
        adapter = TypeAdapter(model)
        # The model's own methods spend longer on their options than on a small record.
        self._validator, self._serializer = adapter.validator, adapter.serializer
        self._model = model
        self.fields = {field.read_as: field for field in fields_of(model)}
        self.types = {field.written_as: field.type for field in self.fields.values()}
        """The type of each field, by the name that it is written under."""

    def applied_to(self, fields: dict[str, Type | None]) -> dict[str, Type | None]:
        """The fields that records have afterwards, if they had these."""
        return {**self.types, **{name: it for name, it in fields.items() if self._is_other(name)}}

    def typed(self, chunk: Chunk, format: Format, *, is_strict: bool = False) -> Chunk:
        """The records with the model's types and defaults, and their other fields as they are.

        Those that do not fit are rejected. With `is_strict`, one raises ValueError.
        """
        if chunk.is_columnar:
            chunk = self._as_written(chunk)
        typed = self._by_column(chunk, format) if chunk.is_columnar and chunk.is_large else None
        typed, faults = typed or self._by_record(chunk, format)
        if faults and is_strict:
            raise ValueError(next(iter(faults.values())))
        rejected: list[Rejected] = [*chunk.rejected, *(chunk.rejection(*fault) for fault in faults.items())]
        typed.rejected = sorted(rejected, key=attrgetter("position"))
        typed.positions = (
            [each for at, each in enumerate(chunk.positions) if at not in faults] if faults else chunk.positions
        )
        return typed

    def apply(self, record: Record, format: Format) -> Record:
        """May raise ValueError."""
        given = dict(record)
        for name, field in self.fields.items():
            if type(value := given.get(name)) is str:
                given[name] = _prepared(field, value, format)
        try:
            typed: Record = self._serializer.to_python(self._validator.validate_python(given), by_alias=True)
        except ValidationError as error:
            faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
            raise ValueError("; ".join(f"{field}: {text}" if field else text for field, text in faults)) from None
        if record.keys() <= self.fields.keys():
            return typed
        return typed | {name: value for name, value in record.items() if name not in typed and name not in self.fields}

    def _is_other(self, name: str) -> bool:
        return name not in self.fields and name not in self.types

    def _as_written(self, chunk: Chunk) -> Chunk:
        """The model's fields as the text of their cells, so that it alone says what they are."""
        columns = dict(chunk.columns)
        for name, field in self.fields.items():
            if isinstance(column := columns.get(name), Spelled) and family(column.type or ANY) in _READ_AS_TEXT:
                data = column.data
                if field.needs_text:  # A cell cannot be told to be empty text, unless it is quoted.
                    data = [text or "" for text in data] if isinstance(data, list | tuple) else arrow.joined([data])
                columns[name] = Spelled(data, STRING)
        written = Chunk.of_columns(columns, chunk.positions, chunk.rejected)
        written.origins = chunk.origins
        return written

    def _by_record(self, chunk: Chunk, format: Format) -> tuple[Chunk, _Faults]:
        records, kept, faults = [], [], {}
        for index, record in enumerate(chunk.records):
            try:
                records.append(self.apply(record, format))
                kept.append(index)
            except (ValueError, msgspec.DecodeError) as error:
                faults[index] = str(error)
        typed = chunk.replaced(records, kept)
        typed.hints = {name: type for name, type in self.applied_to(dict(typed.hints)).items() if type}
        return typed, faults

    def _by_column(self, chunk: Chunk, format: Format) -> tuple[Chunk, _Faults] | None:
        if not self._has_independent_fields or not chunk.columns.keys() >= self.fields.keys():
            return None
        columns, bad = {}, set[int]()
        for name, field in self.fields.items():
            columns[field.written_as] = self._column(field, chunk.columns[name], format, bad)
        columns |= {name: column for name, column in chunk.columns.items() if self._is_other(name)}
        if not bad:
            return chunk.with_only(columns), {}
        suspects = sorted(bad)
        faults = {suspects[at]: why for at, why in self._by_record(chunk.take(suspects).in_python(), format)[1].items()}
        if len(faults) < len(bad):
            return None
        kept = [index for index in range(len(chunk)) if index not in bad]
        return chunk.with_only({name: column.take(kept) for name, column in columns.items()}, kept), faults

    def _column(self, field: Field, column: Column, format: Format, bad: set[int]) -> Column:
        """The column with the field's type. The rows that do not fit are added to `bad`, and are null."""
        if not (isinstance(column, Spelled) and column.type == STRING):
            values, wrong = self._validated(field, column.values(), format)
            bad.update(wrong)
            return Values(values, field.type)
        texts = column.texts()
        is_plain = field.plain_text is not None and (field.is_optional or not texts.null_count)
        if is_plain and format.spells_plainly and (not field.plain_text or arrow.all_match(texts, field.plain_text)):
            return Spelled(texts, field.type)
        different, which = arrow.distinct(texts)
        values, wrong = self._validated(field, different, format)
        rows = arrow.numbers_in(which)
        if wrong:
            bad.update(index for index, each in enumerate(rows) if each in wrong)
        valid = Values(values, field.type)
        return valid.take(rows) if valid.type in (ANY, JSON) else Spelled(valid.texts().take(which), valid.type)

    def _validated(self, field: Field, values: list[Any], format: Format) -> tuple[list[Any], set[int]]:
        adapter, given, wrong = self._adapters[field.read_as], list(values), set[int]()
        for index, value in enumerate(values):
            if type(value) is str:
                try:
                    given[index] = _prepared(field, value, format)
                except (ValueError, msgspec.DecodeError):
                    wrong.add(index)
        try:
            if not wrong:
                return adapter.dump_python(adapter.validate_python(given), by_alias=True), wrong
            adapter.validate_python(given)
        except ValidationError as error:
            wrong.update(int(fault["loc"][0]) for fault in error.errors(include_url=False))
        sound = adapter.validate_python([value for index, value in enumerate(given) if index not in wrong])
        dumped = iter(adapter.dump_python(sound, by_alias=True))
        return [None if index in wrong else next(dumped) for index in range(len(given))], wrong

    @cached_property
    def _has_independent_fields(self) -> bool:
        return is_plain_model(self._model)

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[list[Any]]]:
        listed: Any = list
        return {name: TypeAdapter(listed[field.annotation]) for name, field in self.fields.items()}


_READ_AS_TEXT = (ANY, STRING, "int", "float", "decimal", "bool", "date", "time", "timestamp", "uuid")


def _prepared(field: Field, text: str, format: Format) -> Any:
    """Text as pydantic should get it for this field."""
    if field.takes_text:
        return text
    if not text:
        return None
    return decode_json(text) if field.is_nested and text[0] in "[{" else text


@lru_cache(256)
def schema_of(model: type[BaseModel]) -> Schema:
    return Schema(model)


clear_on_reload(schema_of.cache_clear)
