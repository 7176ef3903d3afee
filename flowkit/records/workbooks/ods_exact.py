"""What must change in an ods workbook for calamine to read its text exactly: it leaves out tabs and line breaks."""

import re
from collections.abc import Iterator

from flowkit.records.workbooks.edits import Edit

_spaces = re.compile(rb"<text:(?:(tab)|line-break)(?:\s[^<>]*)?/>").finditer


class SpaceEditor:
    boundary = b"<"

    def edits(self, block: bytes) -> Iterator[Edit]:
        return ((found.start(), found.end(), b"&#9;" if found[1] else b"&#10;") for found in _spaces(block))
