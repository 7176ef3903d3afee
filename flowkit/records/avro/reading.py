"""What an Avro schema means for the records that are read: their types, and the values that fastavro leaves raw."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal
from typing import Any

from flowkit.records.types import ANY, JSON, NAIVE, STRING, ZONED, Type, common_of, family, from_text
from flowkit.records.values import Nanoseconds, exact_float

Schema = Any
Convert = Callable[[Any], Any]
NAME, TYPE, SCALE, WHOLE = "flowkit.name", "flowkit.type", "flowkit.scale", "flowkit.whole_as_int"
"""Properties that keep what Avro has no word for. Other programs pass over them."""
EXACT = Context(prec=10_000)
PRIMITIVES = {
    "boolean": "bool",
    "int": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "string": STRING,
    "bytes": "bytes",
}
LOGICAL = {
    ("int", "date"): "date",
    ("int", "time-millis"): "time[ms]",
    ("long", "time-micros"): "time[us]",
    ("long", "timestamp-millis"): "timestamp[ms,UTC]",
    ("long", "timestamp-micros"): ZONED,
    ("long", "timestamp-nanos"): "timestamp[ns,UTC]",
    ("long", "local-timestamp-millis"): "timestamp[ms]",
    ("long", "local-timestamp-micros"): NAIVE,
    ("long", "local-timestamp-nanos"): "timestamp[ns]",
    ("string", "uuid"): "uuid",
    ("fixed", "uuid"): "uuid",
}


class Schemas:
    """A schema's parts in one form: a list for a union, and otherwise a dict whose "type" is a word of Avro's."""

    def __init__(self, schema: Schema) -> None:
        import fastavro

        self._named: dict[str, Schema] = {}
        self.top = self.resolved(fastavro.parse_schema(schema, self._named))

    def resolved(self, schema: Schema) -> Schema:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def branches(self, schema: Schema) -> list[Schema]:
        """Those that are not null."""
        found = map(self.resolved, schema if isinstance(schema, list) else [schema])
        return [each for each in found if each["type"] != "null"]

    def type_of(self, schema: Schema, within: tuple[str, ...] = ()) -> "Type | None":
        types = [self._type(each, within) for each in self.branches(schema)]
        return JSON if len(types) > 1 and family(common_of(types) or ANY) == ANY else common_of(types)

    def restorer(self, schema: Schema, within: tuple[str, ...] = ()) -> Convert | None:
        """What makes a value of what fastavro gives, unless that is the value. In a union, no branch can be told."""
        branches = self.branches(schema)
        restore = self._restorer(branches[0], within) if len(branches) == 1 else None
        return (lambda value: None if value is None else restore(value)) if restore else None

    def _type(self, schema: Schema, within: tuple[str, ...]) -> Type:
        kind = schema["type"]
        if TYPE in schema:
            stated: Type = schema[TYPE]
            return stated
        if kind == "array":
            item = self.type_of(schema["items"], within) or STRING
            return JSON if item in (ANY, JSON) else [item]
        if kind == "record" and schema["name"] not in within:
            inside = (*within, schema["name"])
            fields = {name_of(it): self.type_of(it["type"], inside) or STRING for it in schema["fields"]}
            return fields if fields and all(each not in (ANY, JSON) for each in fields.values()) else JSON
        return plain_type(schema)

    def _restorer(self, schema: Schema, within: tuple[str, ...]) -> Convert | None:
        kind = schema["type"]
        if kind in ("array", "map"):
            item = self.restorer(schema["items" if kind == "array" else "values"], within)
            if item and kind == "map":
                return lambda values: {key: item(value) for key, value in values.items()}
            return (lambda values: list(map(item, values))) if item else None
        if kind != "record":
            return _scalar_restorer(schema)
        if schema["name"] in within:
            return None
        inside = (*within, schema["name"])
        fields = [(name_of(it), it["name"], self.restorer(it["type"], inside)) for it in schema["fields"]]
        if not any(restore or name != stored for name, stored, restore in fields):
            return None
        return lambda it: {name: restore(it[stored]) if restore else it[stored] for name, stored, restore in fields}


def name_of(field: Schema) -> str:
    return str(field.get(NAME, field["name"]))


def plain_type(schema: Schema) -> Type:
    """By Avro's own words alone."""
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        return f"decimal({schema['precision']},{schema.get('scale', 0)})"
    if (kind, logical) == ("fixed", "duration"):
        return {"months": "int64", "days": "int64", "milliseconds": "int64"}
    return LOGICAL.get((kind, logical)) or PRIMITIVES.get({"enum": "string", "fixed": "bytes"}.get(kind, kind), JSON)


def _scalar_restorer(schema: Schema) -> Convert | None:
    stored, stated = plain_type(schema), schema.get(TYPE)
    if family(stored) == "timestamp" and "ns" in stored:
        epoch = datetime(1970, 1, 1, tzinfo=UTC if "UTC" in stored else None)
        return lambda it: Nanoseconds.of(epoch + timedelta(microseconds=it // 1000), it % 1000)
    if isinstance(stored, dict):
        return lambda it: {name: int.from_bytes(it[4 * at : 4 * at + 4], "little") for at, name in enumerate(stored)}
    if stated is None:
        return None
    if stored == STRING:
        return from_text(stated)
    if family(stated) == "duration":
        return lambda it: timedelta(microseconds=it)
    if family(stored) == "decimal":
        unit = Decimal(1).scaleb(-min(schema.get(SCALE, 0), schema.get("scale", 0)))
        return int if family(stated) == "int" else lambda it: it.quantize(unit, context=EXACT)
    if SCALE in schema:
        spelled = f"{{:.{min(int(schema[SCALE]), 400)}f}}".format
        return lambda it: exact_float(spelled(it))
    return (lambda it: int(it) if it.is_integer() else it) if schema.get(WHOLE) else None
