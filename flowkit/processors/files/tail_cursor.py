"""A place in a log file."""

import os
from dataclasses import dataclass

from flowkit.processors.files.log_text import encoding_of
from flowkit.processors.files.stamps import Stamp, stamp_of

HEAD = 1024
TAIL = 256


@dataclass
class Cursor:
    """One file, known by its inode, its first bytes and the last bytes that were read."""

    number: int
    origin: str
    """The name that the log is written under."""
    place: str
    """Where the file is now. Empty if only an open descriptor reaches it."""
    inode: int
    size: int
    modified: int
    offset: int = 0
    head: bytes = b""
    tail: bytes = b""
    rank: tuple[int, int] = (0, 0)
    """Its turn among the files of its log."""
    in_long_line: bool = False
    ignored: bool = False
    """True for a file that was rotated before its log was followed."""
    target: str = ""
    """Where the origin led, if it is a link. The log rotates there."""
    follows_truncation: bool = False
    is_compressed: bool = False
    """If so, `size` and `offset` count the bytes that come out of the file."""
    hole: tuple[int, float] | None = None
    """The file's size and the time, when the reading last had to wait at zeros."""

    @property
    def is_rotated(self) -> bool:
        return self.place != self.origin

    @property
    def stamp(self) -> Stamp:
        return self.inode, self.size, self.modified

    def is_compressed_in(self, status: os.stat_result) -> bool:
        """Nobody adds to a compressed file, so it is known without a look inside."""
        return (status.st_ino, status.st_mtime_ns) == (self.inode, self.modified)

    def fits(self, descriptor: int) -> bool:
        """Whether the file still holds what was read from it."""
        return (
            os.pread(descriptor, len(self.head), 0) == self.head
            and os.pread(descriptor, len(self.tail), self.offset - len(self.tail)) == self.tail
        )

    def keep_head(self, head: bytes) -> None:
        """Zeros that have not been passed may yet be filled in, so they say nothing about the file."""
        hole = encoding_of(head).hole(head[self.offset :])
        self.head = head if hole is None else head[: self.offset + hole]

    def note(self, descriptor: int) -> None:
        self.inode, self.size, self.modified = stamp_of(os.fstat(descriptor))

    def skip_to(self, descriptor: int, offset: int) -> None:
        self.offset = offset
        self.keep_head(os.pread(descriptor, HEAD, 0))
        self.tail = os.pread(descriptor, min(TAIL, offset), max(0, offset - TAIL))
