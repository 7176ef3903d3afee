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
            is_unchanged = int(checksum) == flowfile.checksum if checksum else _is_the_line(flowfile)
        except ValueError:
            return None
        return piece if is_unchanged else None

    def after_checksum(self) -> str:
        """The rest of the attribute `text.origin`."""
        return f":{self.header_lines}:{self.source}"


def _is_the_line(flowfile: FlowFile) -> bool:
    """A piece of one line has no checksum, which is dear to store. No edit can put its records in another order."""
    attribute = flowfile.attributes.get
    is_own_split = attribute("text.split.identifier") == attribute("fragment.identifier")
    return bool(is_own_split and attribute("fragment.size") == str(flowfile.size))
