"""A sheet's rows, from a process of their own.

calamine holds the whole rectangle of a sheet, with a copy of a shared text for each cell, and ends its process if it
gets no memory. A file of a few kilobytes can ask for gigabytes, so it runs apart from the flow, under a limit.
"""

import atexit
import fcntl
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from flowkit.model.errors import Reject, did_you_mean
from flowkit.model.units import format_size
from flowkit.records.base import optional_library
from flowkit.records.workbooks import loader as workbook_loader

_MB = 1024**2
_LEAST_MEMORY, _MOST_MEMORY, _MEMORY_RATIO = 512 * _MB, 4096 * _MB, 100
_LARGEST = 256 * _MB
SMALL = 256 * 1024
"""Up to this size, starting a process takes about as long as loading the workbook."""
_IDLE_SECONDS = 1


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


class _Loader:
    """One that has read a small workbook waits a moment for the next."""

    def __init__(self) -> None:
        libraries = Path(optional_library("python_calamine", "xlsx").__file__).parents[1]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-S", workbook_loader.__file__, libraries],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the flow, which lets its steps finish.
        )
        self.has_answered = False
        assert self.process.stdout
        if sys.platform == "linux":
            with suppress(PermissionError):  # With a larger pipe, it works ahead.
                fcntl.fcntl(self.process.stdout, fcntl.F_SETPIPE_SZ, _MB)

    @classmethod
    def take(cls) -> "_Loader":
        optional_library("python_calamine", "xlsx")
        try:
            loader, timer = _idle.popitem()
        except KeyError:
            return cls()
        timer.cancel()
        return loader

    def send(self, request: tuple[Any, ...], workbook: BinaryIO) -> None:
        assert self.process.stdin
        self.has_answered = False
        workbook.seek(0)
        pickle.dump(request, self.process.stdin)
        shutil.copyfileobj(workbook, self.process.stdin)
        self.process.stdin.flush()

    def receive(self) -> workbook_loader.Message:
        assert self.process.stdout
        try:
            message: workbook_loader.Message = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return "signal", -self.process.wait()
        self.has_answered = message[0] == "end"
        return message

    def rest(self) -> None:
        _idle[self] = timer = threading.Timer(_IDLE_SECONDS, self.end_if_idle)
        timer.daemon = True
        timer.start()

    def end_if_idle(self) -> None:
        if _idle.pop(self, None):
            self.end()

    def end(self) -> None:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()


_idle: dict[_Loader, threading.Timer] = {}
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _end_idle() -> None:
    for loader in list(_idle):
        loader.end_if_idle()


@contextmanager
def loading(workbook: BinaryIO, size: int, kind: str, sheet: str | None, skip_rows: int) -> Iterator[Iterator[Rows]]:
    """Start to load a sheet. Going through the rows raises Reject if it cannot be read. `size` sets the limits."""
    memory = min(max(_LEAST_MEMORY, size * _MEMORY_RATIO), _MOST_MEMORY)
    seconds = 30 + 10 * size // _MB
    if size > _LARGEST:
        raise Reject(f"The workbook is larger than {format_size(_LARGEST)}. Save the sheet as CSV.")
    loader = _Loader.take()
    try:
        loader.send((workbook.seek(0, os.SEEK_END), memory, seconds, kind, sheet, skip_rows), workbook)
        yield _received(loader, sheet, memory, seconds)
    finally:
        if loader.has_answered and size <= SMALL:
            loader.rest()
        else:
            loader.end()


def _received(loader: _Loader, sheet: str | None, memory: int, seconds: int) -> Iterator[Rows]:
    while (message := loader.receive())[0] == "rows":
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
        case ["signal", signal.SIGSEGV | signal.SIGBUS]:
            raise unreadable("it crashes the library that reads it")
        case ["signal", signal.SIGXCPU]:
            raise unreadable(f"it takes more than {seconds} s of processor time")
        case ["memory"] | ["damaged", _] | ["signal", signal.SIGABRT]:
            raise Reject(
                f"The workbook needs more than {format_size(memory)} of memory. Delete any cells that lie far from "
                "the table, or save the sheet as CSV."
            )
    # It was ended from outside, or never started, so the workbook is not to blame.
    raise ChildProcessError(f"The process that reads the workbook ended with status {loader.process.returncode}.")
