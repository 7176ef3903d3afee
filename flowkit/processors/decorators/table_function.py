"""`@table_processor`: a function of a dataframe, run over each FlowFile's records a chunk at a time."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

from flowkit.model.errors import SessionError
from flowkit.processors.decorators.decorated import Decorated
from flowkit.processors.decorators.function import explain_result
from flowkit.processors.decorators.threads import in_thread
from flowkit.processors.record_base import RecordSorter
from flowkit.records import Outputs, Reader
from flowkit.records.dataframes import Library, library_of
from flowkit.records.origins import Origins
from flowkit.session.context import Context
from flowkit.session.session import Session

if TYPE_CHECKING:
    from flowkit.records.tables import Table


class TableFunction(RecordSorter, Decorated):
    adds_fields = True

    library: ClassVar[Library]

    def on_trigger(self, session: Session, context: Context) -> Any:
        flowfile = session.get()
        assert flowfile
        source = self.read(flowfile)
        with self.outputs(session, source, in_place=True) as outputs, closing(self._tables(source)) as tables:
            results = _Results(self, source, outputs, context)
            for table in tables:
                if len(table.chunk):
                    results.add(table, results.call(table.frame))
                results.end(table)
            results.finish()
            outputs.transfer()

    def _tables(self, source: Reader) -> Generator[Table, None, None]:
        from flowkit.records.tables import tables_of

        return cast("Generator[Table, None, None]", tables_of(source, self.library))


class AsyncTableFunction(TableFunction):
    async def on_trigger(self, session: Session, context: Context) -> None:
        flowfile = session.get()
        assert flowfile
        source = self.read(flowfile)
        with self.outputs(session, source, in_place=True) as outputs, closing(self._tables(source)) as tables:
            results = _Results(self, source, outputs, context)
            while table := await in_thread(partial(next, tables, None)):
                if len(table.chunk):
                    result = results.call(table.frame)
                    if inspect.isasyncgen(result):
                        async for each in result:
                            results.add(table, each)
                    else:
                        results.add(table, await result)
                results.end(table)
            results.finish()
            await in_thread(outputs.complete)
            outputs.transfer()


class _Results:
    """What the function gives for one FlowFile's tables."""

    def __init__(self, step: TableFunction, source: Reader, outputs: Outputs, context: Context) -> None:
        self.call = step.call_with(flowfile=source.flowfile, context=context)
        self._name = type(step).__name__
        self._main = step.main_relationship()
        self._relationships = [*step.relationships, "failure"]
        self._include_empty = step.include_empty
        self._outputs = outputs
        self._saw_records = False
        # The output keeps the input's name, so a row with no origin would otherwise pass for a line of the input.
        self._elsewhere = f"the output of {step.name}" + (f" for {source.name}" if source.name else "")
        self._rows = 0

    def add(self, table: Table, result: object) -> None:
        for each in result if isinstance(result, list | Iterator) else [result]:
            name, frame = each if isinstance(each, tuple) and len(each) == 2 else (self._main, each)
            library = library_of(type(frame))
            if not (library and isinstance(name, str) and name in self._relationships):
                raise SessionError(f"{self._name}() {self._explain(each)}")
            try:
                made = table.records_of(frame, library, Origins(self._elsewhere, self._rows + 1, range(1), None))
            except ValueError as error:
                raise SessionError(f"{self._name}() gave a table that cannot be written: {error}.") from None
            self._rows += len(made)
            if name == "failure":
                reason = f"{self._name}() sent it to failure."
                self._outputs.reject(made.rejection(index, reason) for index in range(len(made)))
            else:
                self._outputs.write_chunk(made, {name: made})

    def end(self, table: Table) -> None:
        self._saw_records |= bool(len(table.chunk) or table.chunk.rejected)
        self._outputs.reject(table.chunk.rejected)

    def finish(self) -> None:
        if self._main and (self._include_empty or not self._saw_records):
            self._outputs.write(self._main, [])

    def _explain(self, result: object) -> str:
        if library_of(type(result)):
            offers = ", ".join(self._relationships)
            return f"gave a table but no relationship. Give a (relationship, table) pair. It offers: {offers}."
        return explain_result(result, self._relationships, "a table")
