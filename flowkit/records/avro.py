"""Avro container files, through fastavro."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, BinaryIO

from flowkit.model.errors import DamagedContent, Reject, summary
from flowkit.records.avro_reading import Schema, Schemas, name_of
from flowkit.records.base import BLOCK, LARGEST_RECORD, Format, Reader, Writer, optional_library, too_large
from flowkit.records.chunk import Chunk, Record, Rejected
from flowkit.records.lines import compact
from flowkit.records.values import snapshot

if TYPE_CHECKING:
    from flowkit.records.avro_values import Preparer

_CODECS = {"none": "null", "zstd": "zstandard", **{name: name for name in ("deflate", "snappy", "bzip2", "xz")}}
_MOST_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Avro(Format):
    """An Apache Avro container file."""

    name = "avro"
    mime_type = "application/avro"
    extensions = (".avro",)
    keeps_types = True

    compression: str = "deflate"
    avro_schema: str | Mapping[str, Any] | None = field(default=None, hash=False)
    """The schema to write with, as the text of an .avsc file or as a dict."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.compression not in _CODECS:
            raise ValueError(f"compression= takes one of {', '.join(_CODECS)}, not {self.compression!r}.")
        if self.avro_schema is None:
            return
        fastavro = library()
        try:
            if not isinstance(self.avro_schema, str):
                object.__setattr__(self, "avro_schema", json.dumps(dict(self.avro_schema)))
            preparer_for(str(self.avro_schema), converts=True)
        except (fastavro.schema.SchemaParseException, ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"avro_schema= takes the JSON of an Avro record's schema: {summary(error)}") from None

    @property
    def codec(self) -> str:
        return _CODECS[self.compression]

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        fastavro, position = library(), 1
        if not reader.flowfile.size:
            return
        if stream.read(4) != b"Obj\x01":
            raise Reject("The content is not an Avro container file. Name the file's format with reader=.")
        stream.seek(0)
        try:
            blocks = fastavro.block_reader(stream)
            schemas = Schemas(schema := json.loads(blocks.metadata["avro.schema"]))
            for record in schemas.branches(schemas.top)[:1]:
                reader.columns = list(map(name_of, record.get("fields", ())))
                types = [schemas.type_of(it["type"]) for it in record.get("fields", ())]
                reader.types = {name: type for name, type in zip(reader.columns, types, strict=True) if type}
            restore = schemas.restorer(schemas.top)
            for values in _batches(blocks, schema, reader.flowfile.size, stream.tell()):
                chunk = _chunk_of(list(map(restore, values)) if restore else values, position)
                chunk.hints = reader.types
                position += len(values)
                yield chunk
        except (Reject, DamagedContent):
            raise
        except Exception as error:  # Each codec has errors of its own, and damage shows as nearly any.
            if getattr(error, "errno", None):
                raise
            raise Reject(f"The content cannot be read as Avro, from record {position} on: {summary(error)}") from None

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        from flowkit.records.avro_writer import AvroWriter

        return AvroWriter(self, stream, like)


def library() -> Any:
    return optional_library("fastavro", "avro")


@lru_cache(32)
def preparer_for(schema: str, *, converts: bool = False) -> Preparer:
    from flowkit.records.avro_values import Preparer

    schemas = Schemas(json.loads(schema))
    if not isinstance(schemas.top, dict) or schemas.top["type"] != "record":
        raise ValueError("its type is not 'record'")
    return Preparer(schemas, converts=converts)


def _batches(blocks: Any, schema: Schema, size: int, end: int) -> Iterator[list[Any]]:
    fastavro, position = library(), 1
    raw = _without_durations(schema)
    parsed = fastavro.parse_schema(raw) if raw != schema else None
    values, weight = [], 0
    for block in blocks:
        data: io.BytesIO = block.bytes_
        length, count = len(data.getbuffer()), block.num_records
        if count < 0 or count > max(length, BLOCK):
            raise ValueError(f"a block of {length} bytes claims {count} records")
        if length > LARGEST_RECORD * max(count, 1):
            raise too_large(position, "position")
        for value in (fastavro.schemaless_reader(data, parsed) for _ in range(count)) if parsed else block:
            values.append(value)
            if (weight := weight + length // count) > 4 * BLOCK or len(values) == _MOST_ROWS:
                yield values
                values, weight = [], 0
        if data.tell() != length:
            raise ValueError("a block has more than its records")
        position, end = position + count, block.offset + block.size
    if end != size:
        raise ValueError("it ends inside a block")
    if values:
        yield values


def _without_durations(schema: Schema) -> Schema:
    """fastavro takes a month for 30 days, so it is asked for the bytes."""
    if isinstance(schema, dict):
        return {key: _without_durations(it) for key, it in schema.items() if (key, it) != ("logicalType", "duration")}
    return list(map(_without_durations, schema)) if isinstance(schema, list) else schema


def _chunk_of(values: list[Any], first: int) -> Chunk:
    records: list[Record] = []
    positions, rejected = [], []
    for position, value in enumerate(values, first):
        if isinstance(value, dict):
            records.append(value)
            positions.append(position)
        else:
            rejected.append(Rejected(position, f"Item {position} is not an Avro record, so it has no fields.", value))
    return Chunk(snapshot(records), compact(positions), partial(snapshot, records), rejected)
