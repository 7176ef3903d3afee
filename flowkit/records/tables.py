"""A file's records as typed tables for a user's function, and the tables that it gives as records again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flowkit.records import arrow, cells
from flowkit.records.arrow_tables import Survey, column_of
from flowkit.records.base import Reader
from flowkit.records.chunk import Chunk
from flowkit.records.columns import Array, Column, Values
from flowkit.records.dataframes import Library
from flowkit.records.origins import Origins
from flowkit.records.row_matching import are_equal, matching_rows
from flowkit.records.spool import Spool
from flowkit.records.types import ANY, JSON, STRING, Type, common
from flowkit.records.whole_characters import with_whole_characters

_TABLE_BYTES = 8 * 1024 * 1024
_IN_MEMORY = 128 * 1024 * 1024


def tables_of(source: Reader, library: Library) -> Iterator[Table]:
    """The whole file is read before the first, so that each has the same columns, of the same types."""
    survey, types = Survey(), dict[str, "Type | None"]()
    with closing(Spool[Chunk](_IN_MEMORY)) as spool:
        for joined in _gathered(source):
            chunk = surveyed(joined, survey)
            types |= {name: common(types.get(name), column.type) for name, column in chunk.columns.items()}
            spool.add(chunk, chunk.size)
        plan = survey.plan(types)
        for chunk in spool:
            yield Table(chunk, plan.batch(chunk.columns, len(chunk)), library)


def _gathered(source: Reader) -> Iterator[Chunk]:
    """Formats give chunks that suit Python, which are too small to be worth a call to a dataframe library."""
    parts: list[Chunk] = []
    size = 0
    for chunk in source:
        parts.append(chunk)
        size += chunk.size + sum(200 + len(str(each.record)) for each in chunk.rejected)
        if size >= _TABLE_BYTES:
            yield _joined(parts)
            parts, size = [], 0
    if parts:
        yield _joined(parts)


def _joined(parts: list[Chunk]) -> Chunk:
    rejected = [each for part in parts for each in part.rejected]
    whole = Chunk.join([part for part in parts if len(part)] or [Chunk([])])
    whole.rejected = rejected
    return whole


def surveyed(chunk: Chunk, survey: Survey) -> Chunk:
    """As columns that the survey has seen. Records that Arrow cannot hold are among its `rejected`."""
    try:
        columns = survey.observe(chunk.columns)
    except UnicodeEncodeError:
        chunk = with_whole_characters(chunk)
        columns = survey.observe(chunk.columns)
    settled = Chunk.of_columns(columns, range(1, len(chunk) + 1), chunk.rejected)
    settled.origins = chunk.origins
    return settled


class Table:
    """One chunk, and what the function is given for it."""

    def __init__(self, chunk: Chunk, batch: Any, library: Library) -> None:
        self.chunk = chunk
        self._library = library
        arrays = [each.storage if isinstance(each, pa.ExtensionArray) else each for each in batch.columns]
        self.frame = library.from_arrow(pa.RecordBatch.from_arrays(arrays, names=batch.schema.names))
        # Taken before the function can change the frame. They also keep their memory from being used again.
        self._given = dict(library.columns(self.frame))
        self._by_memory = {library.memory(column): name for name, column in self._given.items()}
        self._by_memory.pop(None, None)

    def records_of(self, result: Any, library: Library, elsewhere: Origins) -> Chunk:
        """`elsewhere` is the place of its first row, were that to have no known origin. May raise ValueError."""
        named = library.columns(result)
        if repeated := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
            raise ValueError(f"it has two columns named {repeated[0]!r}")
        count = len(named[0][1]) if named else 0
        if not count:
            return Chunk([])
        handed_on = {name: own for name, column in named if (own := self._by_memory.get(library.memory(column)))}
        arrays = {name: _array(name, column, library) for name, column in named if name not in handed_on}
        rows, doubtful = (range(count), []) if handed_on else matching_rows(self._arrays, arrays)
        columns = {
            name: self.chunk.column(handed_on[name]) if name in handed_on else self._column(name, arrays[name], rows)
            for name, _ in named
        }
        if rows is not None and not doubtful:
            return self.chunk.with_only(columns, rows)
        made = Chunk.of_columns(columns, range(1, count + 1))
        made.origins = Origins(elsewhere.source, elsewhere.base, range(count), None)
        if rows is not None and self.chunk.origins:
            places = list(map(self.chunk.origins.__getitem__, rows))
            for index in doubtful:
                places[index] = made.origins[index]
            made.origins = Origins.of_places(places)
        return made

    @cached_property
    def _arrays(self) -> Mapping[str, Array]:
        return {name: _array(name, column, self._library) for name, column in self._given.items()}

    def _column(self, name: str, array: Array, rows: Sequence[int] | None) -> Column:
        """As it was read, if the function has left its values alone, wherever it has moved them."""
        made = column_of(pa.field(name, array.type), array)
        if name not in self._given:
            return made
        read, before = self.chunk.column(name), _array(name, self._given[name], self._library)
        if before.type != array.type:
            return made
        if are_equal(before, array):
            return read
        if rows is not None and not isinstance(rows, range):
            return read.take(rows)
        if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
            return made
        found = pc.index_in(array, value_set=before)
        if not found.null_count:
            return read.take(arrow.numbers_in(found))
        is_mixed = read.type == JSON or (read.type == ANY and arrow.matches(read.texts(), cells.NUMBER).true_count)
        if made.type != STRING or not is_mixed:
            return made
        # The function saw only text. What it left alone must be what it is in the chunks where it changed nothing.
        old = read.values()
        return Values(
            [new if at is None else old[at] for at, new in zip(found.to_pylist(), made.values(), strict=True)]
        )


def _array(name: str, column: Any, library: Library) -> Array:
    try:
        array = library.array(column)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise ValueError(f"its column {name!r} has no one type ({error})") from None
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    type = arrow.type_from(array.type)
    # Libraries differ in how they lay out text and lists, and a file should not.
    return array.cast(arrow.arrow_type(type)) if type in (STRING, "bytes") or not isinstance(type, str) else array
