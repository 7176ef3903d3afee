"""The program that loads one sheet with calamine. It runs on its own, and imports nothing of flowkit.

The workbook is its standard input. Its output is pickles: ("rows", margin, numbers, columns) any number of times, and
then ("end",), or a fault and its details.
"""

import pickle
import resource
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Any

FEWEST_ROWS = 50
"""The first message has at least so many, if the sheet does."""
INTEGER_MARK = "integer:"
"""What an error cell starts with if it stands for an integer that a float cannot hold."""
_CELLS_AT_ONCE = 50_000
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_EXACT_BELOW = 2.0**53
Message = tuple[Any, ...]


def _messages(name: str | None, skip_rows: int) -> Iterator[Message]:
    import python_calamine as calamine

    source = sys.stdin.buffer
    is_xls = source.read(4) == XLS_SIGNATURE
    source.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(source)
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
        yield from _batches(chosen, skip_rows, _columns_with_times(chosen) if is_xls else set())
    yield ("end",)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """From the sheet's first row, and from its first column that has a cell."""
    return iter(sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.start else ())


def _has_cells(row: list[Any]) -> bool:
    return any(row) or any(cell is not None and cell != "" for cell in row)


def _columns_with_times(sheet: Any) -> set[int]:
    """calamine gives midnight as a date, and nothing else tells how an xls cell is shown."""
    return {index for row in _rows(sheet) for index, cell in enumerate(row) if type(cell) is datetime}


def _batches(sheet: Any, skip_rows: int, with_times: set[int]) -> Iterator[Message]:
    width = sheet.width
    rows = enumerate(_rows(sheet), 1)
    filled = (it for it in rows if it[0] > skip_rows and (any(it[1]) or it[1].count(None) < len(it[1])))
    while batch := list(islice(filled, max(FEWEST_ROWS, _CELLS_AT_ONCE // width))):
        numbers, cells = zip(*batch, strict=True)
        columns = [_plain(column, index in with_times) for index, column in enumerate(zip(*cells, strict=True))]
        is_run = numbers[-1] - numbers[0] + 1 == len(numbers)
        yield "rows", sheet.start[1], range(numbers[0], numbers[-1] + 1) if is_run else list(numbers), columns


def _plain(cells: Sequence[Any], has_times: bool) -> list[Any]:
    """A whole number is an int, and an error is its text."""
    from python_calamine import CellError

    classes = set(map(type, cells))
    if float in classes:
        cells = [int(it) if type(it) is float and it.is_integer() and abs(it) < _EXACT_BELOW else it for it in cells]
    if CellError in classes:
        cells = [_error(it.value) if type(it) is CellError else it for it in cells]
    if has_times:
        cells = [datetime(it.year, it.month, it.day) if type(it) is date else it for it in cells]
    if classes <= {date, str, type(None)}:
        # pickle writes an object once, however often it occurs.
        cells = list(map(dict(zip(cells, cells, strict=True)).__getitem__, cells))
    return list(cells)


def _error(text: str) -> str | int:
    return int(text.removeprefix(INTEGER_MARK)) if text.startswith(INTEGER_MARK) else text


def _limit(kind: int, most: int) -> None:
    soft, hard = resource.getrlimit(kind)
    try:
        resource.setrlimit(kind, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
    except (ValueError, OSError):  # macOS does not take every limit on memory.
        if sys.platform != "darwin":
            raise


def main(libraries: str, memory: str, seconds: str, skip_rows: str, name: str | None = None) -> None:
    sys.path.append(libraries)
    from python_calamine import PasswordError

    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_AS, int(memory))
    _limit(resource.RLIMIT_CPU, int(seconds))
    with open(sys.stdout.fileno(), "wb") as output:
        try:
            for message in _messages(name, int(skip_rows)):
                output.write(pickle.dumps(message))
                output.flush()
        except MemoryError:
            pickle.dump(("memory",), output)
        except PasswordError:
            pickle.dump(("password",), output)
        except BaseException as error:  # A panic in Rust is no Exception.
            pickle.dump(("damaged", str(error)), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
