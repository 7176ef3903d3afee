"""The format of workbooks. What reads and writes them loads on first use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from flowkit.records.base import Format, Reader, Writer
from flowkit.records.chunk import Chunk
from flowkit.records.delimited.format import CSV


@dataclass(frozen=True, kw_only=True)
class Excel(Format):
    """A sheet of a workbook. It reads xlsx, xls and ods, writes xlsx, and needs the `xlsx` extra."""

    name = "xlsx"
    mime_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    extensions = (".xlsx",)
    read_only_extensions = (".xlsm", ".xls", ".ods")
    is_sheet = True

    sheet: str | None = None
    """The sheet's name. Reading needs it where several visible sheets have cells."""
    skip_rows: int | None = None
    """For reading, how many rows lie above the header."""
    header: bool = True
    """For reading, whether the table starts with a row of names."""
    columns: Sequence[str] | None = None
    """For reading, the names to use in place of a header's."""

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        from flowkit.records.workbooks.reader import chunks

        if reader.flowfile.size:
            yield from chunks(self, stream, reader)

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        from flowkit.records.workbooks.xlsx_writer import ExcelWriter

        self.check_writable()
        return ExcelWriter(self, stream, like)

    def check_writable(self) -> None:
        if self.columns or not self.header:
            raise ValueError("header= and columns= are for reading a workbook. Leave them out of the writer")
        if self.sheet is not None and (
            not 0 < len(self.sheet.encode("utf-16-le")) // 2 <= 31
            or re.search(r"[][:*?/\\\0-\x1f]|\A'|'\Z", self.sheet)
        ):
            raise ValueError(
                f"Excel does not take {self.sheet!r} as a sheet's name. Give 1 to 31 characters, "
                "with none of [ ] : * ? / \\ and no ' at either end"
            )

    def for_output(self) -> Format:
        return CSV()
