"""What a writer must keep until its last record is known."""

import pickle
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import BinaryIO, Generic, TypeVar

Item = TypeVar("Item")
_IN_MEMORY = 24 * 1024 * 1024


class Spool(Generic[Item]):
    """Items in order: the first in memory, and the rest in a temporary file. It can be gone through several times."""

    def __init__(self, room: int = _IN_MEMORY) -> None:
        self._room = room
        self._kept: list[Item] = []
        self._file: BinaryIO | None = None
        self._in_file = 0

    def add(self, item: Item, size: int) -> None:
        self._room -= size
        if self._room > 0:
            self._kept.append(item)
            return
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        self._file.write(pickle.dumps(item, 5))
        self._in_file += 1

    def __iter__(self) -> Iterator[Item]:
        yield from self._kept
        if self._file:
            self._file.seek(0)
            yield from (pickle.load(self._file) for _ in range(self._in_file))

    def close(self) -> None:
        self._kept = []
        if self._file:
            self._file.close()
