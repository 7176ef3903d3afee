"""Records as a database should get them."""

from collections.abc import Iterator

from flowkit.records import Chunk, Reader
from flowkit.records.columns import Spelled
from flowkit.records.types import ANY, STRING


def with_nulls(source: Reader) -> Reader:
    """The same records, but a cell with no stated type is text as it was spelled."""
    return _AsSpelled(source.flowfile, source.format)


class _AsSpelled(Reader):
    def __iter__(self) -> Iterator[Chunk]:
        for chunk in super().__iter__():
            if chunk.is_columnar:
                cells = [name for name, it in chunk.columns.items() if isinstance(it, Spelled) and it.type == ANY]
                chunk.declare(dict.fromkeys(cells, STRING))
            yield chunk
