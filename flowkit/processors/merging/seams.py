"""What goes between SplitText's splits when they are joined."""

import re
from typing import NamedTuple

from flowkit import Batch, FlowFile
from flowkit.processors.text import line_marks
from flowkit.processors.text.line_marks import BOM, header_mark, header_size, unspelled

_LINE_ENDS = (b"\n", b"\r")
_TEXT_TYPE = re.compile(r"^text/|json|xml|yaml|csv|sql")
_FIRST_LINE_END = re.compile(rb"^(?:\r\n?|\n)")


class Seams(NamedTuple):
    byte_order_mark: bytes
    start: bytes
    """What comes before the first member, if the text starts with it: the header and blank lines."""
    gaps: list[bytes]
    """What follows each member, if another does."""
    skips: list[int]
    """How many of each member's first bytes are the repeated header."""
    ending: bytes
    """What follows the last member, if the text ends with it."""


def line_counts(batch: Batch) -> list[int]:
    """How many of SplitText's lines each is, or 0. Lines that were since compressed, say, are lines no more."""
    rows = list(zip(*map(batch.column, ("text.line.count", "mime.type", line_marks.MIME_TYPE)), strict=True))
    known = dict.fromkeys(rows, 0)
    for count, kind, split_as in known:
        if count and count.isdecimal() and (not kind or kind == split_as or _TEXT_TYPE.search(kind)):
            known[count, kind, split_as] = int(count)
    return list(map(known.__getitem__, rows))


def line_breaks(batch: Batch, counts: list[int]) -> list[bytes]:
    """What must follow each member, so that its last line does not run into the next."""
    ends = [_last_byte(batch[row]) if data is None else data[-1:] for row, data in enumerate(batch.data)]
    return [b"\n" if count and end not in _LINE_ENDS else b"" for count, end in zip(counts, ends, strict=True)]


def restored(fragments: Batch, counts: list[int], breaks: list[bytes]) -> Seams:
    """The seams that the text had. `breaks` are the `line_breaks`, which stand in where a fragment does not say."""
    whole = fragments[0].attributes.get("fragment.identifier")
    is_marked = [
        bool(count) and split == whole for count, split in zip(counts, fragments.column(line_marks.SPLIT), strict=True)
    ]
    rows = list(zip(is_marked, fragments.column(line_marks.END), breaks, strict=True))
    endings = {row: _ending(*row) for row in set(rows)}
    gaps = {row: ending or row[2] for row, ending in endings.items()}
    skips = [0] * len(fragments)
    if any(marks := fragments.column(line_marks.HEADER)):
        skips = header_sizes(
            fragments, [mark if marked else None for mark, marked in zip(marks, is_marked, strict=True)]
        )
    removed = unspelled(fragments[0].attributes.get(line_marks.START, "")) if is_marked[0] else b""
    blank = removed.removeprefix(BOM)
    start = _first_bytes(fragments[0], skips[0]) + blank
    return Seams(removed.removesuffix(blank), start, list(map(gaps.__getitem__, rows)), skips, endings[rows[-1]])


def _ending(is_marked: bool, removed: str | None, line_break: bytes) -> bytes:
    ending = unspelled(removed) if is_marked and removed else b""
    # A step may have given the line an ending of its own since.
    return ending if line_break else _FIRST_LINE_END.sub(b"", ending)


def header_sizes(fragments: Batch, marks: list[str | None]) -> list[int]:
    """A fragment that no longer starts with the header keeps all of its bytes, as they may be data."""
    sizes = {mark: header_size(mark) for mark in set(marks)}
    starts = (
        _first_bytes(fragments[row], sizes[mark]) if data is None else data[: sizes[mark]]
        for row, (data, mark) in enumerate(zip(fragments.data, marks, strict=True))
    )
    return [len(start) if header_mark(start) == mark else 0 for start, mark in zip(starts, marks, strict=True)]


def _first_bytes(flowfile: FlowFile, size: int) -> bytes:
    with flowfile.open() as stream:
        return stream.read(min(size, flowfile.size))


def _last_byte(flowfile: FlowFile) -> bytes:
    with flowfile.open() as stream:
        stream.seek(max(0, flowfile.size - 1))
        return stream.read(1)
