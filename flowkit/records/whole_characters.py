"""Records from JSON may have half of a surrogate pair, which no engine that keeps text as UTF-8 can hold."""

from collections.abc import Iterable

from flowkit.records.chunk import Chunk
from flowkit.records.columns import Spelled, Values


def with_whole_characters(chunk: Chunk) -> Chunk:
    """Each such record goes to its `rejected`. Within a list or an object, a half stays an escape."""
    lists = [it.data for it in chunk.columns.values() if isinstance(it, Values | Spelled) and type(it.data) is list]
    if all(map(_is_whole, [chunk.columns, *lists])):
        return chunk
    halved = (index for index, record in enumerate(chunk.records) if not _is_whole([*record, *record.values()]))
    return chunk.without(dict.fromkeys(halved, "It has half of a surrogate pair, which a table cannot hold."))


def _is_whole(values: Iterable[object]) -> bool:
    try:
        "".join([each for each in values if type(each) is str]).encode()
    except UnicodeEncodeError:
        return False
    return True
