"""What a writer must keep until its last record is known."""

import os
import pickle
from collections.abc import Iterator
from itertools import pairwise
from tempfile import TemporaryFile
from typing import BinaryIO, Generic, TypeVar

Item = TypeVar("Item")
_IN_MEMORY = 24 * 1024 * 1024


class Spool(Generic[Item]):
    """Items in order: the first in memory, and the rest in a temporary file. Several can go through it at once."""

    def __init__(self, room: int = _IN_MEMORY) -> None:
        self._room = room
        self._kept: list[Item] = []
        self._file: BinaryIO | None = None
        self._ends = [0]

    def add(self, item: Item, size: int) -> None:
        self._room -= size
        if self._room > 0:
            self._kept.append(item)
            return
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(item, 5)))

    def __iter__(self) -> Iterator[Item]:
        yield from self._kept
        if self._file:
            self._file.flush()
            for start, end in pairwise(self._ends):
                yield pickle.loads(os.pread(self._file.fileno(), end - start, start))

    def close(self) -> None:
        self._kept = []
        if self._file:
            self._file.close()
