"""Reading xlsx, through openpyxl."""

import errno
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any, BinaryIO

from flowkit.model.errors import Reject, did_you_mean
from flowkit.model.expansion import most_expanded
from flowkit.model.units import format_size
from flowkit.records.base import Format, Reader, optional_library
from flowkit.records.chunk import Chunk, Record
from flowkit.records.csv_format import CSV
from flowkit.records.csv_layout import Row, column_names, find_header
from flowkit.records.values import spell

_LARGEST_TEXT_TABLE = 256 * 1024 * 1024
_LONGEST_GAP = 2**20
"""As many rows as Excel has. openpyxl makes up every row that a sheet leaves out."""
# openpyxl does not check a workbook, and fails wherever it meets the damage.
_DAMAGED = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError, ArithmeticError)
_shows_time = re.compile("[hs]", re.IGNORECASE).search


@dataclass(frozen=True, kw_only=True)
class Excel(Format):
    """A sheet of an xlsx workbook, for reading only. It needs the `xlsx` extra."""

    name = "xlsx"
    mime_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    extensions = (".xlsx", ".xlsm")

    sheet: str | None = None
    """Needed where several visible sheets have cells."""
    skip_rows: int | None = None
    """How many rows lie above the header."""

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        if not reader.flowfile.size:
            return
        openpyxl = optional_library("openpyxl", "xlsx")
        try:
            _check_size(stream, reader.flowfile.size)
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            yield from self._table(_rows(self._choose(book)), reader)
        except (*_DAMAGED, SyntaxError, EOFError, RuntimeError, OSError) as error:
            if getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise
            raise Reject(f"The content cannot be read as xlsx: {error}. Save it as an Excel workbook.") from None

    def for_output(self) -> Format:
        return CSV()

    def _choose(self, book: Any) -> Any:
        if self.sheet is not None:
            if self.sheet not in book.sheetnames:
                hint = did_you_mean(self.sheet, book.sheetnames)
                raise Reject(f"There is no sheet {self.sheet!r}.{hint} The workbook has: {', '.join(book.sheetnames)}.")
            return book[self.sheet]
        used = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and next(_rows(sheet), None)]
        if len(used) > 1:
            titles = ", ".join(sheet.title for sheet in used)
            raise Reject(f"Several sheets have cells: {titles}. Choose, as in reader=Excel(sheet={used[0].title!r}).")
        return (used or book.worksheets)[0]

    def _table(self, rows: Iterator[tuple[int, list[Any]]], reader: Reader) -> Iterator[Chunk]:
        rows = (row for row in rows if row[0] > (self.skip_rows or 0))
        top = list(islice(rows, 50))
        if not top:
            return
        sample = [Row(number, number, list(map(spell, values))) for number, values in top]
        header = sample[0] if self.skip_rows is not None else find_header(sample, "Excel(skip_rows")
        names, unnamed = column_names(header.cells)
        reader.columns = [name for name in names if name not in unnamed]
        body = ((number, values) for number, values in chain(top, rows) if number > header.line)
        position = 1
        while part := list(islice(body, 500)):
            build = partial(_records, [values for _, values in part], header.cells)
            yield Chunk(build(), range(position, position + len(part)), build, lines=[number for number, _ in part])
            position += len(part)


def _check_size(stream: BinaryIO, size: int) -> None:
    """Rows stream, but the workbook's table of texts is loaded whole."""
    with zipfile.ZipFile(stream) as archive:
        parts = archive.filelist
    # With these two methods, zipfile gives no more than a part's stated size.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in parts):
        raise ValueError("a part is neither stored nor deflated")
    if sum(each.file_size for each in parts) > (limit := most_expanded(size)):
        raise Reject(f"The content expands to more than {format_size(limit)}. Save the sheet as CSV.")
    if any(each.file_size > _LARGEST_TEXT_TABLE and "worksheets/" not in each.filename for each in parts):
        limit = _LARGEST_TEXT_TABLE
        raise Reject(f"The workbook holds more than {format_size(limit)} of distinct text. Save the sheet as CSV.")


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not empty, with their numbers, and without empty cells at their ends."""
    # Some programs state the size wrongly, which would cut rows off.
    sheet.reset_dimensions()
    last = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        values = list(map(_value, cells))
        while values and values[-1] in (None, ""):
            values.pop()
        if values:
            yield number, values
        if cells:
            last = number
        elif number - last > _LONGEST_GAP:
            raise ValueError(f"more than {_LONGEST_GAP:,} rows are missing after row {last}")


def _value(cell: Any) -> Any:
    value = cell.value
    if type(value) is datetime and value.time() == time() and not _shows_time(cell.number_format):
        return value.date()
    if type(value) is int and len(shown := cell.number_format) > 1 and not shown.strip("0"):
        return f"{value:0{len(shown)}}"
    return value


def _records(rows: list[list[Any]], header: Sequence[str]) -> list[Record]:
    names, unnamed = column_names([*header, *[""] * (max(map(len, rows)) - len(header))])
    records = [dict(zip_longest(names, row)) for row in rows]
    for name in unnamed:
        for record in records:
            if record[name] is None:
                del record[name]
    return records
