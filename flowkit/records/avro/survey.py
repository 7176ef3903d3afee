"""The Avro schema for records that come with none: by their declared types, or else by what their values share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, count
from typing import Any

from flowkit.records.avro.reading import LOGICAL, NAME, PRIMITIVES, SCALE, TYPE, WHOLE, Schema, plain_type
from flowkit.records.cells import has_number, is_number
from flowkit.records.types import ANY, JSON, NUMBERS, STRING, Type, common, details, family, type_of, type_of_class
from flowkit.records.values import spell

NAMESPACE = "flowkit"
_WIDE, _USUAL_SCALE = (38, 76), 18
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MOST_FIELDS, _DEEPEST = 1000, 32
_STORED: dict[str, dict[str, str]] = {type: {"type": name} for name, type in PRIMITIVES.items()} | {
    type: {"type": name, "logicalType": logical} for (name, logical), type in LOGICAL.items() if name != "fixed"
}


class Facts:
    """What the values of a field have in common, also inside lists and dicts."""

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._families: set[str] = set()
        self._type: Type | None = None
        self._item: Facts | None = None
        self._fields: dict[str, Facts] = {}
        self._needs_json = self._is_inexact = self._has_whole_floats = self._has_text_like_numbers = False
        self._needs_text = self._is_far = False
        """Whether a timestamp lies outside the years that nanoseconds reach."""
        self._scales: set[int | None] = set()
        self._whole_digits = 0

    def observe(self, values: Sequence[Any]) -> None:
        classes = {kind: family(type_of_class(kind)) for kind in set(map(type, values)) - {type(None)}}
        for name in set(classes.values()):
            self._families.add(name)
            some = [value for value in values if classes.get(type(value)) == name]
            if name == JSON or self._depth > _DEEPEST:
                self._needs_json = True
            elif name == "list":
                self._item = self._item or Facts(self._depth + 1)
                self._item.observe(list(chain.from_iterable(some)))
            elif name == "struct":
                self._observe_dicts(some)
            else:
                self._observe_scalars(name, some)

    def schema(self, declared: Type | None, name: str) -> Schema:
        """`name` is for a record that this may need, and the start of the names of those inside it."""
        families = self._families
        if self._needs_json or (len(families) > 1 and not families <= {ANY, STRING, *NUMBERS}):
            return _as_text(JSON)
        if families == {"list"} or (not families and isinstance(declared, list)):
            item = (self._item or Facts()).schema(declared[0] if isinstance(declared, list) else None, name)
            return {"type": "array", "items": ["null", _shortest(item)]}
        if families == {"struct"} or (not families and isinstance(declared, dict)):
            types = declared if isinstance(declared, dict) else {}
            return record_schema({key: types.get(key) for key in self._fields or types}, self._fields, name)
        if not families:
            return self._scalar(declared or ANY)
        is_declared = declared not in (None, JSON) and (declared == ANY or len(families - {"int", ANY}) <= 1)
        return self._scalar((declared if is_declared else self._type) or ANY)

    def _observe_dicts(self, values: list[dict[Any, Any]]) -> None:
        keys = (self._fields or values[0]).keys()
        is_regular = 0 < len(keys) <= _MOST_FIELDS and all(value.keys() == keys for value in values)
        if self._needs_json or not is_regular or not all(isinstance(key, str) for key in keys):
            self._needs_json = True
            return
        for key in list(keys):
            self._fields.setdefault(key, Facts(self._depth + 1)).observe([value[key] for value in values])

    def _observe_scalars(self, name: str, values: list[Any]) -> None:
        self._type = common(self._type, type_of(values))
        if name == STRING:
            self._has_text_like_numbers = self._has_text_like_numbers or has_number(values)
        elif name == "timestamp":
            self._is_far |= not all(1678 <= value.year <= 2261 for value in values)
            self._needs_text |= not all(_EARLIEST <= value <= _LATEST for value in values if value.tzinfo)
        elif name == "duration":
            self._needs_text |= any(abs(value.days) > 10**8 for value in values)
        elif name == "int":
            largest = max(map(abs, values))
            self._scales.add(0)
            self._whole_digits = max(self._whole_digits, len(str(largest)))
            self._is_inexact |= largest > 2**53
        elif name in (ANY, "float", "decimal"):
            self._observe_fractions(name, values)

    def _observe_fractions(self, name: str, values: list[Any]) -> None:
        for text in set(map(spell, values)):
            whole, _, fraction = text.lstrip("-").partition(".")
            is_plain = (whole + fraction).isdigit()
            self._scales.add(len(fraction) if is_plain else None)
            self._whole_digits = max(self._whole_digits, len(whole.lstrip("0")))
            self._has_whole_floats |= not is_plain or not fraction.strip("0")
            if name != "float" and (len(text) > 16 or not is_plain):
                self._is_inexact |= name == "decimal" or Decimal(repr(float(text))) != Decimal(text)
            if not is_plain and not is_number(text):
                self._has_text_like_numbers = True  # Its spelling would not tell that it is a number.

    def _scalar(self, type: Type) -> Schema:
        assert isinstance(type, str)
        kind, given = family(type), details(type)
        if kind == "decimal" and given:
            return _decimal(*map(int, given))
        if type in ("decimal", "int", "uint64"):
            return self._wide(type)
        if kind in (ANY, JSON):
            return self._cells() if kind == ANY else _as_text(JSON)
        if type in ("time", "timestamp") or self._needs_text or (self._is_far and "ns" in given):
            return _as_text(type)
        if kind == "timestamp":
            stored = f"timestamp[{'ms' if given[0] == 's' else given[0]}{',UTC' * (len(given) - 1)}]"
        elif kind == "int":
            stored = "int64" if type in ("int64", "uint32") else "int32"
        else:
            stored = {"time": "time[us]", "duration": "int64", "float": "float64"}.get(kind, type)
        schema = _STORED.get(type) or _STORED[stored]
        return schema if plain_type(schema) == type else schema | {TYPE: type}

    def _wide(self, type: str) -> Schema:
        """The same in most files, so that they make one table."""
        scale = max(filter(None, self._scales), default=0)
        places = max(scale, _USUAL_SCALE) if type == "decimal" else 0
        digits = next((each for each in _WIDE if self._whole_digits + places <= each), None)
        if digits is None or None in self._scales:
            return _as_text(type)
        return _decimal(digits, places) | {TYPE: type, SCALE: scale}

    def _cells(self) -> Schema:
        """Numbers if all are, and a type holds them. Otherwise text, in which each cell speaks for itself."""
        families = self._families
        if families == {STRING}:
            return {"type": "string"} if self._has_text_like_numbers else _as_text(ANY)
        if families == {"int"}:
            return {"type": "long"}
        if families and STRING not in families and not self._is_inexact:
            scale = next(iter(self._scales)) if len(self._scales) == 1 else None
            spelling = {SCALE: scale} if scale else {} if self._has_whole_floats else {WHOLE: True}
            return {"type": "double", TYPE: ANY, **spelling}
        return _as_text(JSON if self._has_text_like_numbers or self._whole_digits > 18 else ANY)


def record_schema(types: Mapping[str, Type | None], facts: Mapping[str, Facts], name: str = "Record") -> Schema:
    fields: list[Schema] = []
    wanted = {key: re.sub(r"\W|^(?=\d)|^$", "_", key, flags=re.ASCII) for key in types}
    taken = {key for key in types if key == wanted[key]}
    for key, type in types.items():
        names = chain([wanted[key]], (f"{wanted[key]}_{number}" for number in count(2)))
        taken.add(stored := key if key == wanted[key] else next(each for each in names if each not in taken))
        schema = (facts.get(key) or Facts()).schema(type, f"{name}_{len(fields) + 1}")
        fields.append({"name": stored, "type": ["null", _shortest(schema)], "default": None})
        if stored != key:
            fields[-1][NAME] = key
    return {"type": "record", "name": name, "namespace": NAMESPACE, "fields": fields}


def _shortest(schema: Schema) -> Schema:
    return schema["type"] if len(schema) == 1 else schema


def _decimal(precision: int, scale: int) -> dict[str, Any]:
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def _as_text(type: Type) -> Schema:
    return {"type": "string", TYPE: type}
