"""`@record_processor`: a function of one record, run over each FlowFile's records a chunk at a time."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from flowkit.model.errors import Reject, SessionError, summary, user_traceback
from flowkit.model.flowfile import FlowFile
from flowkit.processors.decorators.decorated import Decorated
from flowkit.processors.decorators.function import explain_result
from flowkit.processors.record_base import RecordSorter
from flowkit.records import Chunk, Outputs, Reader, Record, Rejected, snapshot
from flowkit.records.base import BLOCK
from flowkit.session.context import Context
from flowkit.session.outcome import means_waiting
from flowkit.session.session import Session

Result = TypeVar("Result")
_CELLS_AT_ONCE = 60_000


class RecordFunction(RecordSorter, Decorated):
    def on_trigger(self, session: Session, context: Context) -> Any:
        flowfile = session.get()
        assert flowfile
        source = self.read(flowfile)
        with self.outputs(session, source, in_place=True) as outputs:
            results = _Results(self, flowfile, outputs, context)
            call = results.call
            for chunk in _in_slices(source):
                routed = results.begin(chunk)
                main = routed.get(results.main or "")
                for index, record in enumerate(chunk.records):
                    try:
                        result = call(record)
                        # Nearly always, the function gives back the dict that it was handed.
                        if result is record and main:
                            target = main
                        elif type(result) is tuple and len(result) == 2 and result[1] is record and result[0] in routed:
                            target = routed[result[0]]
                        else:
                            results.add(index, result)
                            continue
                        target[0].append(record)
                        target[1].append(index)
                    except Exception as error:
                        results.failed(index, error)
                results.write()
            results.finish()
            outputs.transfer()


class AsyncRecordFunction(RecordFunction):
    async def on_trigger(self, session: Session, context: Context) -> None:
        flowfile = session.get()
        assert flowfile
        source = self.read(flowfile)
        run = _in_thread if flowfile.size > BLOCK else _at_once
        with self.outputs(session, source, in_place=True) as outputs:
            results = _Results(self, flowfile, outputs, context)
            chunks = _in_slices(source)
            while chunk := await run(partial(next, chunks, None)):
                results.begin(chunk)
                for index, record in enumerate(chunk.records):
                    try:
                        result = results.call(record)
                        if inspect.isasyncgen(result):
                            results.keep(index, [results.pair(each) async for each in result])
                        else:
                            results.add(index, await result)
                    except Exception as error:
                        results.failed(index, error)
                results.write()
            results.finish()
            await run(outputs.complete)
            outputs.transfer()


def _in_slices(source: Reader) -> Iterator[Chunk]:
    """Few enough that their dicts take little memory, and enough to be worth a call to Arrow."""
    for chunk in source:
        width = len(chunk.columns) if chunk.is_columnar else 1
        yield from chunk.slices(max(_CELLS_AT_ONCE // max(width, 1), 1000))


async def _at_once(action: Callable[[], Result]) -> Result:
    return action()


async def _in_thread(action: Callable[[], Result]) -> Result:
    future = asyncio.get_running_loop().run_in_executor(None, action)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        # The thread must have let go of the streams before they are closed.
        await asyncio.wait([future])
        raise


class _Results:
    """What the function gave for one FlowFile's records."""

    def __init__(self, step: RecordFunction, flowfile: FlowFile, outputs: Outputs, context: Context) -> None:
        supplies = {name: flowfile if name == "flowfile" else context for name in step.supplied}
        self.call: Callable[..., Any] = partial(step._call, **supplies) if supplies else step._call
        self.main = step.main_relationship()
        self._name = type(step).__name__
        self._relationships = [*step.relationships, "failure"]
        self._filename = flowfile.attributes.get("filename")
        self._include_empty = step.include_empty
        self._outputs = outputs
        self._context = context
        self._saw_records = self._logged = False

    def begin(self, chunk: Chunk) -> dict[str, tuple[list[Record], list[int]]]:
        self._chunk = chunk
        self._saw_records |= bool(len(chunk) or chunk.rejected)
        self._rejected: list[Rejected] = []
        self._routed: dict[str, tuple[list[Record], list[int]]] = {
            name: ([], []) for name in self._relationships if name != "failure"
        }
        return self._routed

    def add(self, index: int, result: object) -> None:
        several = not isinstance(result, dict | tuple) and isinstance(result, list | Iterator)
        self.keep(index, list(map(self.pair, result)) if several else [self.pair(result)])  # type: ignore[call-overload]

    def keep(self, index: int, pairs: list[tuple[str, Record]]) -> None:
        for name, record in pairs:
            if name == "failure":
                self._rejected.append(self._chunk.rejection(index, f"{self._name}() sent it to failure."))
            else:
                records, indexes = self._routed[name]
                records.append(record)
                indexes.append(index)

    def pair(self, result: object) -> tuple[str, Record]:
        """A copy, since the function may go on to change what it gave."""
        name, record = result if isinstance(result, tuple) and len(result) == 2 else (self.main, result)
        if name in self._relationships:
            if isinstance(record, dict):
                return name, snapshot(record)
            if isinstance(record, BaseModel):
                return name, record.model_dump(by_alias=True)
        if isinstance(result, dict):
            offers = ", ".join(self._relationships)
            clause = f"gave a dict but no relationship. Give a (relationship, dict) pair. It offers: {offers}."
        elif isinstance(result, FlowFile):
            clause = "gave a FlowFile, not a dict. For a function of FlowFiles, use @processor."
        else:
            clause = explain_result(result, self._relationships, "a dict")
        raise SessionError(f"{self._name}() {clause}")

    def failed(self, index: int, error: Exception) -> None:
        if means_waiting(error) or isinstance(error, MemoryError):
            raise error
        self._rejected.append(rejected := self._chunk.rejection(index, summary(error)))
        if not (self._logged or isinstance(error, Reject | SessionError)):
            self._logged = True
            trace = user_traceback(error)
            self._context.log.warning("%s is rejected.\n%s", rejected.place(self._filename or ""), trace)

    def write(self) -> None:
        self._outputs.write_chunk(self._chunk, self._routed, self._rejected)

    def finish(self) -> None:
        if self.main and (self._include_empty or not self._saw_records):
            self._outputs.write(self.main, [])
