"""Reading a sheet of an xlsx, xls or ods workbook."""

from __future__ import annotations

import errno
import importlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO
from xml.parsers.expat import ExpatError

from flowkit.model.errors import Reject
from flowkit.model.expansion import most_expanded
from flowkit.model.units import format_size
from flowkit.records.base import Reader
from flowkit.records.chunk import Chunk
from flowkit.records.origins import Origins
from flowkit.records.workbooks.edits import has_edits, write_edited
from flowkit.records.workbooks.ods_exact import SpaceEditor
from flowkit.records.workbooks.process import SMALL, Rows, loading, unreadable
from flowkit.records.workbooks.table import found_table, written_table
from flowkit.records.workbooks.xlsx_exact import sheet_editors

if TYPE_CHECKING:
    from flowkit.records.workbooks.format import Excel

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ODS_CELLS = "content.xml"
_DAMAGED = (zipfile.BadZipFile, zlib.error, ExpatError, LookupError, ValueError, EOFError, RuntimeError, OSError)


def chunks(format: Excel, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
    with _rows(format, stream, reader.flowfile.size) as batches:
        if reader.flowfile.size > SMALL:
            importlib.import_module("flowkit.records.arrow")  # Writers need it, and the sheet is still loading.
        if "records" in reader.carried.format and format.header and not (format.skip_rows or format.columns):
            yield from written_table(batches, reader, reader.carried.format["records"])
            return
        reader.forget_types()
        for chunk in found_table(batches, reader, format):
            chunk.origins = Origins.of(reader.name, chunk.positions, chunk.lines)
            yield chunk


@contextmanager
def _rows(format: Excel, stream: BinaryIO, size: int) -> Iterator[Iterator[Rows]]:
    with _refusing_damage():
        archive = _archive(stream, size)
    kind = "xls" if archive is None else "ods" if _ODS_CELLS in archive.namelist() else "xlsx"
    with ExitStack() as stack:

        def load(file: BinaryIO) -> Iterator[Rows]:
            return stack.enter_context(loading(file, size, kind, format.sheet, format.skip_rows or 0))

        # Most workbooks are read rightly as they are, so a large one starts to load while that is checked.
        batches = load(stream) if size > SMALL else None
        with _refusing_damage():
            if archive is not None:
                editors = {_ODS_CELLS: SpaceEditor()} if kind == "ods" else sheet_editors(archive)
                if has_edits(archive, editors):
                    stack.close()
                    stream, batches = stack.enter_context(TemporaryFile()), None
                    write_edited(archive, editors, stream)
        yield batches or load(stream)


def _archive(stream: BinaryIO, size: int) -> zipfile.ZipFile | None:
    """None for an xls file, which is no archive."""
    if stream.read(len(_XLS_SIGNATURE)) == _XLS_SIGNATURE:
        return None
    archive = zipfile.ZipFile(stream)
    # With these two methods, zipfile gives no more than a part's stated size.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.filelist):
        raise ValueError("a part is neither stored nor deflated")
    if sum(each.file_size for each in archive.filelist) > (limit := most_expanded(size)):
        raise Reject(f"The content expands to more than {format_size(limit)}. Save the sheet as CSV.")
    return archive


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise unreadable(error) from None
