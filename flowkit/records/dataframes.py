"""The kinds of table that a user's function may take, each to and from Arrow. A library loads when it is first used."""

from __future__ import annotations

import importlib
from collections.abc import Hashable
from typing import Any, cast

from xxhash import xxh3_64_intdigest

from flowkit.records.columns import Array, arrow


class Library:
    """pyarrow itself, and what the others do unless they say otherwise."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def from_arrow(self, batch: Any) -> Any:
        return batch if self._kind is arrow.pa.RecordBatch else arrow.pa.Table.from_batches([batch])

    def columns(self, table: Any) -> list[tuple[str, Any]]:
        """Each name, with its column in the library's own form."""
        return list(zip(table.column_names, table.columns, strict=True))

    def array(self, column: Any) -> Array:
        return _whole(column)

    def memory(self, column: Any) -> Hashable | None:
        """Where its values lie. Two columns that are both alive have the same only if one is the other, handed on."""
        return _memory(column)


class _Polars(Library):
    def from_arrow(self, batch: Any) -> Any:
        frame = importlib.import_module("polars").DataFrame(batch)
        return frame.lazy() if self._kind.__name__ == "LazyFrame" else frame

    def columns(self, table: Any) -> list[tuple[str, Any]]:
        frame = table.collect() if type(table).__name__ == "LazyFrame" else table
        # Clones share the memory, and a change in place then leaves them alone.
        return [(column.name, column.clone()) for column in frame.get_columns()]

    def array(self, column: Any) -> Array:
        if column.dtype.is_object():
            raise TypeError("it holds Python objects")
        return column.to_arrow()

    def memory(self, column: Any) -> Hashable | None:
        # to_arrow would copy text.
        return None if column.dtype.is_object() else _memory(arrow.pa.chunked_array(column))


class _Pandas(Library):
    def from_arrow(self, batch: Any) -> Any:
        pandas = importlib.import_module("pandas")

        def dtype_of(kind: Any) -> Any:
            # NumPy's integers have no null, and Arrow's have no `%`.
            if arrow.pa.types.is_integer(kind):
                return pandas.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
            return pandas.ArrowDtype(kind)

        return batch.to_pandas(types_mapper=dtype_of)

    def columns(self, table: Any) -> list[tuple[str, Any]]:
        # An index with a name holds data, such as the keys of a groupby.
        if named := [name for name in table.index.names if name is not None and name not in table.columns]:
            table = table.reset_index(named)
        return [(str(name), _Series(column)) for name, column in table.items()]

    def array(self, column: Any) -> Array:
        if isinstance(column.array, Exception):
            raise column.array
        return column.array

    def memory(self, column: Any) -> Hashable | None:
        return cast(_Series, column).memory


class _Series:
    """A column of pandas as it is at this moment. Unless it is in Arrow's memory, it may yet change in place."""

    def __init__(self, series: Any) -> None:
        self._count = len(series)
        self.memory: Hashable | None = None
        try:
            self.array = self._shared = _whole(arrow.pa.array(series, from_pandas=True))
        except (TypeError, ValueError, OverflowError, arrow.pa.ArrowException) as error:
            self.array = error
            return
        if hasattr(series.dtype, "pyarrow_dtype"):
            self.memory = _memory(self.array)
            return
        self.array = arrow.concatenated([self._shared])
        if arrow.pa.types.is_integer(self.array.type) and self._count:
            nulls, values = self._shared.buffers()
            self.memory = self.array.type, values.address, xxh3_64_intdigest(values), nulls and nulls.to_pybytes()

    def __len__(self) -> int:
        return self._count


_LIBRARIES = {
    ("polars", "DataFrame"): _Polars,
    ("polars", "LazyFrame"): _Polars,
    ("pandas", "DataFrame"): _Pandas,
    ("pyarrow", "Table"): Library,
    ("pyarrow", "RecordBatch"): Library,
}


def library_of(kind: object) -> Library | None:
    """None unless it is a class of table."""
    for each in kind.__mro__ if isinstance(kind, type) else ():
        if library := _LIBRARIES.get((each.__module__.partition(".")[0], each.__name__)):
            return library(each)
    return None


def _whole(column: Any) -> Array:
    if not isinstance(column, arrow.pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _memory(column: Any) -> Hashable | None:
    if isinstance(column, arrow.pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    # A library may have one block of memory for all columns of nulls.
    if not isinstance(column, arrow.pa.Array) or column.null_count == len(column):
        return None
    return column.type, column.offset, len(column), *(each and each.address for each in column.buffers())
