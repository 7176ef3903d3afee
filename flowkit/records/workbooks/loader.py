"""The program that loads sheets with calamine. It runs on its own, and imports nothing of flowkit.

It is sent a pickle of `_serve`'s arguments, and then the workbook. It answers in pickles: any number of
("rows", margin, numbers, columns), and then ("end",), or a fault and its details.
"""

import io
import pickle
import re
import resource
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import islice
from time import process_time
from typing import Any, BinaryIO

FEWEST_ROWS = 50
"""The first message has at least so many, if the sheet does."""
INTEGER_MARK = "integer:"
"""What an error cell starts with if it stands for an integer that a float cannot hold."""
_CELLS_AT_ONCE = 50_000
_EXACT_BELOW = 2.0**53
_ods_duration = re.compile(r"(-?)PT([0-9]{2,9})H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S").fullmatch
Message = tuple[Any, ...]


def _messages(source: io.BytesIO, kind: str, name: str | None, skip_rows: int) -> Iterator[Message]:
    import python_calamine as calamine

    book = calamine.CalamineWorkbook.from_filelike(source)
    source.close()
    if name is not None and name not in book.sheet_names:
        yield "no such sheet", book.sheet_names
        return
    shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    names = [name] if name is not None else [it.name for it in book.sheets_metadata if (it.typ, it.visible) == shown]
    used, chosen = [], None
    for each in names:
        sheet = book.get_sheet_by_name(each, load_merged_cells=False)
        if any(map(_has_cells, _rows(sheet))):
            used.append(each)
            chosen = sheet if len(used) == 1 else None
        del sheet
    if len(used) > 1:
        yield "several sheets", used
        return
    if chosen is not None:
        yield from _batches(chosen, kind, skip_rows)
    yield ("end",)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """From the sheet's first row, and from its first column that has a cell."""
    return iter(sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.start else ())


def _has_cells(row: list[Any]) -> bool:
    return any(row) or any(cell is not None and cell != "" for cell in row)


def _columns_with_times(sheet: Any) -> set[int]:
    """calamine gives midnight as a date, and nothing else tells how a cell of xls or ods is shown."""
    return {index for row in _rows(sheet) for index, cell in enumerate(row) if type(cell) is datetime}


def _batches(sheet: Any, kind: str, skip_rows: int) -> Iterator[Message]:
    width, with_times = sheet.width, set() if kind == "xlsx" else _columns_with_times(sheet)
    rows = enumerate(_rows(sheet), 1)
    filled = (it for it in rows if it[0] > skip_rows and (any(it[1]) or it[1].count(None) < len(it[1])))
    while batch := list(islice(filled, max(FEWEST_ROWS, _CELLS_AT_ONCE // width))):
        numbers, cells = zip(*batch, strict=True)
        columns = [_plain(column, kind, index in with_times) for index, column in enumerate(zip(*cells, strict=True))]
        is_run = numbers[-1] - numbers[0] + 1 == len(numbers)
        yield "rows", sheet.start[1], range(numbers[0], numbers[-1] + 1) if is_run else list(numbers), columns


def _plain(cells: Sequence[Any], kind: str, has_times: bool) -> list[Any]:
    """A whole number is an int, and an error is its text."""
    from python_calamine import CellError

    classes = set(map(type, cells))
    if float in classes:
        cells = [int(it) if type(it) is float and it.is_integer() and abs(it) < _EXACT_BELOW else it for it in cells]
    if CellError in classes:
        cells = [_error(it.value) if type(it) is CellError else it for it in cells]
    if str in classes and kind != "xlsx":
        cells = [_from_text(it, kind) if type(it) is str else it for it in cells]
    if has_times:
        cells = [datetime(it.year, it.month, it.day) if type(it) is date else it for it in cells]
    if classes <= {date, str, type(None)}:
        # pickle writes an object once, however often it occurs.
        cells = list(map(dict(zip(cells, cells, strict=True)).__getitem__, cells))
    return list(cells)


def _from_text(text: str, kind: str) -> str | timedelta | None:
    """calamine gives a duration of ods as its ISO 8601 text, unless it could be a time of day."""
    if kind == "ods" and (found := _ods_duration(text)):
        length = timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
        return -length if found[1] else length
    return text or None


def _error(text: str) -> str | int:
    return int(text.removeprefix(INTEGER_MARK)) if text.startswith(INTEGER_MARK) else text


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    try:
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    except (ValueError, OSError):  # macOS does not take every limit on memory.
        if sys.platform != "darwin":
            raise


def _serve(output: BinaryIO, size: int, memory: int, seconds: int, kind: str, name: str | None, skip_rows: int) -> None:
    from python_calamine import PasswordError

    source = io.BytesIO(sys.stdin.buffer.read(size))
    _limit(resource.RLIMIT_AS, memory)
    _limit(resource.RLIMIT_CPU, int(process_time()) + seconds)
    try:
        for message in _messages(source, kind, name, skip_rows):
            output.write(pickle.dumps(message))
            output.flush()
    except MemoryError:
        pickle.dump(("memory",), output)
    except PasswordError:
        pickle.dump(("password",), output)
    except BaseException as error:  # A panic in Rust is no Exception.
        pickle.dump(("damaged", str(error)), output)
    output.flush()


def main(libraries: str) -> None:
    sys.path.append(libraries)
    _limit(resource.RLIMIT_CORE, 0)
    with open(sys.stdout.fileno(), "wb") as output:
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            _serve(output, *pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    main(sys.argv[1])
