"""Parquet, through pyarrow."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

from flowkit.model.errors import Reject
from flowkit.records.base import (
    BLOCK,
    LARGEST_RECORD,
    Chunk,
    Format,
    Reader,
    Record,
    Writer,
    optional_library,
    too_large,
)
from flowkit.records.csv_layout import column_names
from flowkit.records.parquet_columns import Column, values_of
from flowkit.records.schema import schema_of
from flowkit.records.values import ENCODER

_MOST_ROWS = 2000
_ROW_GROUP_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Parquet(Format):
    """Apache Parquet. It needs the `parquet` extra."""

    name = "parquet"
    mime_type = "application/vnd.apache.parquet"
    extensions = (".parquet", ".pq")

    compression: str = "snappy"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.compression not in (known := ("snappy", "zstd", "gzip", "brotli", "lz4", "none")):
            raise ValueError(f"compression= takes one of {', '.join(known)}, not {self.compression!r}.")

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        if not reader.flowfile.size:
            return
        arrow, parquet = _libraries()
        position = 1
        try:
            file = parquet.ParquetFile(stream, buffer_size=16 * BLOCK, pre_buffer=False)
            reader.arrow_schema = file.schema_arrow
            reader.columns = column_names(file.schema_arrow.names)[0]
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_rows_at_once(file, group, position), [group], use_threads=False):
                    build = partial(_records, batch, reader.columns)
                    yield Chunk(build(), range(position, position + len(batch)), build)
                    position += len(batch)
        except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            if getattr(error, "errno", None):
                raise
            raise Reject(f"The content cannot be read as Parquet, from record {position} on: {error}") from None

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        return _ParquetWriter(self, stream, like)


def _libraries() -> tuple[Any, Any]:
    return optional_library("pyarrow", "parquet"), optional_library("pyarrow.parquet", "parquet")


def _rows_at_once(file: Any, group: int, position: int) -> int:
    facts = file.metadata.row_group(group)
    typical = facts.total_byte_size // max(facts.num_rows, 1)
    if typical > LARGEST_RECORD:
        raise too_large(position, "position")
    if facts.total_byte_size * min(facts.num_rows, _MOST_ROWS) > LARGEST_RECORD:
        # A value that many rows share is stored once, so the stated size may be far too low.
        first = next(file.iter_batches(1, [group], use_threads=False), None)
        typical = max(typical, first.nbytes if first else 0)
    return min(_MOST_ROWS, 16 * BLOCK // (typical + 1) + 1)


def _records(batch: Any, names: list[str]) -> list[Record]:
    columns = map(values_of, batch.schema, batch.columns)
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))


class _ParquetWriter(Writer):
    """The columns and their types are known only after the last record, so values wait in a temporary file."""

    def __init__(self, format: Parquet, stream: BinaryIO, like: Reader | None) -> None:
        super().__init__(format, stream, like)
        self._arrow, self._parquet = _libraries()
        self._compression = format.compression
        self._columns: dict[str, Column] = {}
        self._waiting = SpooledTemporaryFile(4 * BLOCK)  # noqa: SIM115
        self._parts = 0

    def _write(self, records: Sequence[Record]) -> None:
        names = dict.fromkeys(chain.from_iterable(records))
        if set(map(type, names)) - {str} or not (names or self._columns):
            raise ValueError("it needs fields, with names that are text")
        # Whatever has a JSON spelling fits some column.
        ENCODER.encode(records)
        values = {name: list(map(dict.get, records, repeat(name))) for name in names}
        try:
            data = pickle.dumps((len(records), values))
        except (pickle.PicklingError, AttributeError) as error:
            raise TypeError(error) from None
        self._waiting.write(data)
        self._parts += 1
        for name, column in values.items():
            self._column(name).observe(column)

    def close(self) -> None:
        arrow = self._arrow
        columns = list(self._columns.values()) or list(map(self._column, self._declared_columns()))
        schema = arrow.schema([column.field() for column in columns])
        self._waiting.seek(0)
        with self._parquet.ParquetWriter(self._stream, schema, compression=self._compression) as file:
            batches, size = [], 0
            for left in reversed(range(self._parts)):
                count, values = pickle.load(self._waiting)
                arrays = [column.array(values.get(column.name) or [None] * count) for column in columns]
                batches.append(arrow.record_batch(arrays, schema=schema))
                size += batches[-1].nbytes + 1024 * len(arrays)
                if size > _ROW_GROUP_BYTES or not left:
                    file.write_table(arrow.Table.from_batches(batches))
                    batches, size = [], 0

    def discard(self) -> None:
        self._waiting.close()

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            like = self._like
            schema = self._schema or (schema_of(like.format.schema) if like and like.format.schema else None)
            declared = schema.types.get(name) if schema else None
            source: Any = like.arrow_schema if like and not declared else None
            index = source.get_field_index(name) if source else -1
            self._columns[name] = Column(self._arrow, name, declared, source.field(index) if index >= 0 else None)
        return self._columns[name]
