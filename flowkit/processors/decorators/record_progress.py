"""How far a function has got through one FlowFile's records. It outlasts an outage, so that none is done twice."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Generator
from contextlib import closing
from itertools import chain
from typing import Any

from flowkit.records import Chunk, Reader, Record, Rejected, snapshot
from flowkit.records.spool import Spool

Routed = dict[str, tuple[list[Record], list[int]]]
"""For each relationship, records and the index of the one that each came from."""
_CELLS_AT_ONCE = 60_000
_FEWEST_RECORDS = 1000


class Part:
    """Some consecutive records, and what the function gave for them."""

    def __init__(self, chunk: Chunk, relationships: list[str]) -> None:
        self.chunk = chunk
        self.routed: Routed = {name: ([], []) for name in relationships}
        self.rejected: list[Rejected] = []
        self.done = 0
        """The records before this index are in `routed` or `rejected`."""
        self.early: dict[int, Any] = {}
        """What came of later ones, by index."""

    def restore(self, index: int) -> None:
        """Undo what a call that is to be made again has done to its record."""
        self.chunk.records[index] = snapshot(self.chunk.as_read(index))


class Progress:
    """The parts in hand are in memory. Those before them wait on disk, or have been written."""

    def __init__(self, source: Reader, relationships: list[str], *, are_slices_small: bool) -> None:
        self.source = source
        self.in_hand: deque[Part] = deque()
        self.saw_records = False
        self.is_whole = True
        """False once a part has gone straight to the output, which an outage discards."""
        self._relationships = relationships
        self._cells = 0 if are_slices_small else _CELLS_AT_ONCE
        self._chunks = _in_slices(source, self._cells)
        self._saved = Spool[bytes | None](0)
        self._saved_count = 0
        self._unpicklable: deque[tuple[Routed, list[Rejected]]] = deque()

    @property
    def finished(self) -> int:
        """How many records it has the results of."""
        return self._saved_count + sum(part.done + len(part.early) for part in self.in_hand)

    def read(self) -> Part | None:
        """The next part, which is yet to be put in hand."""
        chunk = next(self._chunks, None)
        self.saw_records |= bool(chunk and (len(chunk) or chunk.rejected))
        return Part(chunk, self._relationships) if chunk else None

    def save(self, part: Part) -> None:
        import cloudpickle  # type: ignore[import-untyped]

        data = None
        try:
            data = cloudpickle.dumps((part.routed, part.rejected), 5)
        except (pickle.PickleError, TypeError, AttributeError, RecursionError):
            # Such as an open file. The writer is to reject that record alone.
            self._unpicklable.append((part.routed, part.rejected))
        self._saved.add(data, 1)
        self._saved_count += len(part.chunk)

    def finished_parts(self) -> Generator[Part, None, None]:
        """All of them, in order. The saved ones are read again, for their origins and in case one is rejected."""
        with closing(_in_slices(Reader(self.source.flowfile, self.source.format), self._cells)) as chunks:
            yield from chain(map(self._restored, self._saved, chunks), self.in_hand)

    def close(self) -> None:
        self._chunks.close()
        self._saved.close()

    def _restored(self, data: bytes | None, chunk: Chunk) -> Part:
        part = Part(chunk, [])
        part.routed, part.rejected = pickle.loads(data) if data else self._unpicklable.popleft()
        return part


def _in_slices(source: Reader, cells: int) -> Generator[Chunk, None, None]:
    """Few enough that their dicts take little memory, and enough to be worth a call to Arrow."""

    source.by_record = True
    for chunk in source:
        width = len(chunk.columns) if chunk.is_columnar else 1
        yield from chunk.slices(max(cells // max(width, 1), _FEWEST_RECORDS))
