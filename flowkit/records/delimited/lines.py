"""A CSV file's first lines, so read that one with no end is refused rather than loaded."""

from typing import TextIO

from flowkit.records.base import LARGEST_RECORD, too_large


class Lines:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._count = 0

    def skip(self, count: int) -> None:
        while count and self.sample(1):
            count -= 1

    def sample(self, count: int) -> list[str]:
        """Up to so many lines, fewer if they are huge."""
        lines: list[str] = []
        size = 0
        while len(lines) < count and size <= LARGEST_RECORD // 4 and (line := self._text.readline(LARGEST_RECORD)):
            if len(line) == LARGEST_RECORD:
                raise too_large(self._count + len(lines) + 1)
            lines.append(line)
            size += len(line)
        self._count += len(lines)
        return lines
