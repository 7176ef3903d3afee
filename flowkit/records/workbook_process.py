"""A sheet's rows, from a process of their own.

calamine holds the whole rectangle of a sheet, with a copy of a shared text for each cell, and ends its process if it
gets no memory. A file of a few kilobytes can ask for gigabytes, so it runs apart from the flow, under a limit.
"""

import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from flowkit.model.errors import Reject, did_you_mean
from flowkit.model.units import format_size
from flowkit.records import workbook_loader
from flowkit.records.base import optional_library

_MB = 1024**2
_LEAST_MEMORY, _MOST_MEMORY, _MEMORY_RATIO = 512 * _MB, 4096 * _MB, 100


class Rows(NamedTuple):
    """Some of a sheet's rows that have a cell."""

    margin: int
    """How many empty columns lie to the left of the first."""
    numbers: Sequence[int]
    columns: list[list[Any]]

    def row(self, index: int) -> list[Any]:
        return [column[index] for column in self.columns]

    def after(self, count: int) -> "Rows":
        return Rows(self.margin, self.numbers[count:], [column[count:] for column in self.columns])

    def take(self, indexes: Sequence[int]) -> "Rows":
        numbers, *columns = (list(map(each.__getitem__, indexes)) for each in (self.numbers, *self.columns))
        return Rows(self.margin, numbers, columns)


def unreadable(cause: object) -> Reject:
    return Reject(f"The content cannot be read as xlsx, xls or ods: {cause}. Save it as an Excel workbook.")


@contextmanager
def loading(file: BinaryIO, size: int, sheet: str | None, skip_rows: int) -> Iterator[Iterator[Rows]]:
    """Start to load the workbook in a real file. Going through the rows raises Reject if it cannot be read."""
    libraries = Path(optional_library("python_calamine", "xlsx").__file__).parents[1]
    memory = min(max(_LEAST_MEMORY, size * _MEMORY_RATIO), _MOST_MEMORY)
    seconds = 30 + 10 * size // _MB
    arguments = [libraries, memory, seconds, skip_rows, *([] if sheet is None else [sheet])]
    file.flush()
    file.seek(0)
    with subprocess.Popen(
        [sys.executable, "-P", "-S", workbook_loader.__file__, *map(str, arguments)],
        stdin=file,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the flow, which lets its steps finish.
    ) as process:
        try:
            yield _received(process, sheet, memory, seconds)
        finally:
            process.kill()


def _received(process: subprocess.Popen[bytes], sheet: str | None, memory: int, seconds: int) -> Iterator[Rows]:
    while (message := _next_message(process))[0] == "rows":
        yield Rows(*message[1:])
    match message:
        case ["end"]:
            return
        case ["no such sheet", names]:
            hint = did_you_mean(str(sheet), names)
            raise Reject(f"There is no sheet {sheet!r}.{hint} The workbook has: {', '.join(names)}.")
        case ["several sheets", names]:
            raise Reject(
                f"Several sheets have cells: {', '.join(names)}. Choose, as in reader=Excel(sheet={names[0]!r})."
            )
        case ["password"]:
            raise Reject("The workbook has a password. Save it without one.")
        case ["damaged", cause] if not cause.startswith("Cell limit exceeded"):
            raise unreadable(cause)
        case ["signal", signal.SIGXCPU]:
            raise unreadable(f"it takes more than {seconds} s of processor time")
        case ["memory"] | ["damaged", _] | ["signal", signal.SIGABRT]:
            raise Reject(
                f"The workbook needs more than {format_size(memory)} of memory. Delete any cells that lie far from "
                "the table, or save the sheet as CSV."
            )
    # It was ended from outside, or never started, so the workbook is not to blame.
    raise ChildProcessError(f"The process that reads the workbook ended with status {process.returncode}.")


def _next_message(process: subprocess.Popen[bytes]) -> workbook_loader.Message:
    assert process.stdout
    try:
        message: workbook_loader.Message = pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        return "signal", -process.wait()
    return message
