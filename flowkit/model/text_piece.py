"""Where a piece of a split text lay in the whole, in attributes that a split can give at little cost for each."""

from __future__ import annotations

from typing import NamedTuple

from flowkit.model.flowfile import FlowFile

ORIGIN, LINE, RECORD = "text.origin", "text.line.number", "text.record.number"


class TextPiece(NamedTuple):
    source: str
    """The name of the whole."""
    header_lines: int
    """How many lines at its top are repeated from the top of the whole."""
    line: int
    """Of the first line after those, in the whole. 0 if the whole has no lines."""
    record: int

    @classmethod
    def of(cls, flowfile: FlowFile) -> TextPiece | None:
        """None unless it is a piece whose content no step has changed."""
        attribute = flowfile.attributes.get
        if (origin := attribute(ORIGIN)) is None:
            return None
        try:
            checksum, header_lines, source = origin.split(":", 2)
            piece = cls(source, int(header_lines), int(attribute(LINE, "")), int(attribute(RECORD, "")))
            return piece if int(checksum) == flowfile.checksum else None
        except ValueError:
            return None

    def after_checksum(self) -> str:
        """The rest of the attribute `text.origin`."""
        return f":{self.header_lines}:{self.source}"
