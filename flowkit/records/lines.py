"""What the formats that cut lines into cells have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from flowkit.records.base import BLOCK, LARGEST_RECORD, TextFormat, too_large
from flowkit.records.chunk import Chunk, Rejected
from flowkit.records.columns import Spelled
from flowkit.records.types import Type

Cells = Sequence[str | None]
_has_bad_byte = re.compile("[\udc80-\udcff]").search


def numbered_lines(format: TextFormat, stream: BinaryIO, errors: str = "strict") -> Iterator[tuple[int, str]]:
    number = 1
    with format.text(stream, None, errors) as text:
        while block := text.read(BLOCK):
            rest = text.readline(LARGEST_RECORD)
            if number == 1 and "\0" in block[:4] and block[:4].strip("\0"):
                raise format.wrong_encoding(1)
            # Files that were joined end to end have a byte order mark inside.
            lines = (block + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n").removesuffix("\n").split("\n")
            if len(rest) == LARGEST_RECORD:
                raise too_large(number + len(lines) - 1)
            yield from enumerate(lines, number)
            number += len(lines)


def has_bad_bytes(line: str) -> bool:
    """Of a line that was read with `errors="surrogateescape"`."""
    return not line.isascii() and bool(_has_bad_byte(line))


class Rows:
    """Gathers rows of cells, and the lines that gave none, into chunks."""

    def __init__(self, types: Mapping[str, Type]) -> None:
        self._types = types
        self._position = 0
        self._begin()

    @property
    def is_full(self) -> bool:
        return self._size > 4 * BLOCK

    def add(self, line: int, text: str, cells: Cells) -> None:
        self._position += 1
        self._size += len(text) + len(cells)
        self._rows.append(cells)
        self._positions.append(self._position)
        self._lines.append(line)

    def reject(self, line: int, text: str, reason: str) -> None:
        self._position += 1
        self._size += len(text) + len(reason)
        if has_bad_bytes(text):
            text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
        self._rejected.append(Rejected(self._position, reason, text, line))

    def taken(self) -> Iterator[Chunk]:
        """A chunk of what has been gathered, if there is anything."""
        if self._rows or self._rejected:
            cells = zip(*self._rows, strict=True) if self._rows else [()] * len(self._types)
            columns = {
                name: Spelled(list(it), type) for (name, type), it in zip(self._types.items(), cells, strict=True)
            }
            yield Chunk.of_columns(columns, compact(self._positions), self._rejected, lines=compact(self._lines))
        self._begin()

    def _begin(self) -> None:
        self._rows: list[Cells] = []
        self._positions: list[int] = []
        self._lines: list[int] = []
        self._rejected: list[Rejected] = []
        self._size = 0


def compact(numbers: list[int]) -> Sequence[int]:
    """As a range if they are in a row, since origins then take no room."""
    in_a_row = range(numbers[0], numbers[0] + len(numbers)) if numbers else range(0)
    return in_a_row if numbers == list(in_a_row) else numbers
