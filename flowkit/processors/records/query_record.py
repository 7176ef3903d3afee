"""QueryRecord."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec

from pydantic import Field

from flowkit import Context, FlowFile, Reject, Session, Size, Text
from flowkit.expressions import TemplateError
from flowkit.installing import install_extra
from flowkit.model.errors import did_you_mean
from flowkit.processors.builtin import Builtin
from flowkit.processors.record_base import RecordProcessor
from flowkit.records import Format, Reader, Rejected, as_format, output_name, sql_results, sql_table
from flowkit.records.sql_csv import DirectCsv
from flowkit.records.sql_database import Database, Interrupted, duckdb
from flowkit.records.sql_query import Query
from flowkit.records.sql_results import Copy
from flowkit.records.sql_statement import SqlError, statement
from flowkit.records.sql_table import Table

_ROUTE = "QueryRecord.Route"
LARGE = 64 * 1024
"""From this size on, it pays to have DuckDB read and write the files itself."""


class QueryRecord(Builtin, RecordProcessor):
    """Run SQL over each FlowFile's records, as the table `flowfile`, and send each result to its query's name.

    The SQL is DuckDB's: one SELECT, which can reach no file, network or setting. `$name` is a bound parameter with
    the attribute of that name. It is text, unless it is compared with a number, or is one and is compared by order.

    A CSV column is numbers only if every non-empty cell survives as one, so `007` or `1.10` makes it text, whose
    empty cells are `''`. Comparing text with a number, or ordering text that is mostly numbers, sends the input to
    `failure` with the cell that made it text: cast the column. Nested and mixed values have the type JSON, and a
    missing field is NULL. Records that cannot be read go to `failure`, and the queries see the others. The input
    goes to `original`, and `QueryRecord.Route` names each result's query.
    """

    positional = ("queries",)
    pure = True
    # The trigger at the start opens the database, while the first input is still on its way.
    triggers_when_empty = True

    queries: dict[str, str] = Field(min_length=1, description="Each relationship's name and SELECT statement")
    parameters: dict[str, Text] = Field({}, description="Values for `$name` in place of the attribute of that name")
    include_empty: bool = Field(True, description="Whether a result with no records is sent on")
    memory: Size = Field(256 * 1024**2, ge=32 * 1024**2, description="What a query may use before it spills to disk")
    threads: int = Field(2, ge=1, le=256, description="The threads that a query may use")

    def get_relationships(self) -> Sequence[str]:
        return [*self.queries, "original"]

    def check(self) -> Iterator[str]:
        if not find_spec("duckdb"):
            yield f"needs DuckDB. Run: {install_extra('sql')}"
            return
        for name, sql in self.queries.items():
            if name in ("original", "failure") or not name.strip():
                yield f"cannot have a query named {name!r}. Give it a name that is not blank, original or failure."
            try:
                statement(sql)
            except SqlError as error:
                yield f"has a query {name!r} that {error}"

    def on_trigger(self, session: Session, context: Context) -> None:
        try:
            database = self._idle.pop()
        except IndexError:
            database = Database(session.scratch_folder(), memory=self.memory, threads=self.threads)
        if (flowfile := session.get()) is None:
            self._idle.append(database)
            return
        try:
            with database.working(context.stopping, self.options.timeout):
                _Run(self, session, database, self.read(flowfile)).answer()
            session.transfer(flowfile, "original")
        except Interrupted:
            database.close()
            if not context.stopping.is_set():
                raise TimeoutError(f"the query took longer than its timeout of {self.options.timeout:g} s.") from None
            session.rollback()
        except (duckdb().FatalException, duckdb().InternalException):
            database.close()
            raise
        finally:
            if not database.is_closed:
                self._idle.append(database)

    def on_stop(self, context: Context) -> None:
        for database in vars(self).pop("_idle", ()):
            database.close()

    @cached_property
    def _idle(self) -> list[Database]:
        return []


class _Run:
    """The queries over one FlowFile."""

    def __init__(self, step: QueryRecord, session: Session, database: Database, source: Reader) -> None:
        self._step = step
        self._session = session
        self._database = database
        self._source = source
        self._format: Format = step.writer or source.format.for_output()
        self._is_large = source.flowfile.size >= LARGE
        self._copies_results = self._is_large and sql_results.can_copy(self._format)
        self._parameters = {
            name: {key: self._parameter(written, source.flowfile) for key, written in statement(sql).parameters.items()}
            for name, sql in step.queries.items()
        }

    def answer(self) -> None:
        with self._step.outputs(self._session, self._source) as rejects:
            table, copies = self._read_directly()
            table = table or sql_table.load(self._database, self._source, rejects.reject)
            for name in self._step.queries:
                if name in copies:
                    self._send_file(name, copies[name])
                    continue
                query = self._query(name, table)
                with query.explained():
                    if self._copies_results and (copy := self._copy(name, query)):
                        self._send_file(name, copy)
                    else:
                        self._send_records(name, query)
            rejects.transfer()

    def _read_directly(self) -> tuple[Table | None, dict[str, Copy]]:
        """The table, if DuckDB can read the file, and the results that were made in finding its types."""
        csv = DirectCsv.open(self._session, self._database, self._source) if self._is_large else None
        if not csv:
            return None, {}
        guess, copies = None, {}
        whole_scans = [name for name, sql in self._step.queries.items() if statement(sql).reads_every_row]
        # Whatever goes wrong is met again, and explained, on the slower way.
        with contextlib.suppress(duckdb().Error, Reject), self._database.filters_in_place():
            for name in whole_scans if self._copies_results else ():
                guess = guess or csv.guessed()
                if copy := self._copy(name, self._query(name, guess)):
                    copies[name] = copy
                    if copy.records > 1:
                        return guess, copies
        try:
            table, self._source.empty_rows = csv.surveyed()
        except duckdb().Error:
            return None, {}
        was_right = table and guess and table.columns == guess.columns and not self._source.empty_rows
        return table, copies if was_right else {}

    def _query(self, name: str, table: Table) -> Query:
        parsed = statement(self._step.queries[name])
        return Query(name, parsed, self._parameters[name], self._database, table, self._source)

    def _copy(self, name: str, query: Query) -> Copy | None:
        path = self._database.path(f"result-{list(self._step.queries).index(name)}")
        return sql_results.copy(query, self._format, path)

    def _send_file(self, name: str, copy: Copy) -> None:
        if not (copy.records or self._step.include_empty):
            return
        parent = self._source.flowfile
        label = "" if name == self._step.main_relationship() else name
        filename = output_name(parent.attributes.get("filename", ""), self._format, label)
        attributes = {
            "filename": filename,
            _ROUTE: name,
            **output_attributes(self._format, copy.records, copy.is_guarded),
        }
        result = self._session.create(parent, attributes=attributes)
        self._session.transfer(self._session.import_from(result, copy.path), name)

    def _send_records(self, name: str, query: Query) -> None:
        like = Reader(self._source.flowfile, replace(self._source.format, schema=None))
        like.arrow_schema = self._source.arrow_schema
        like.columns, chunks = sql_results.fetch(query)
        with self._step.outputs(self._session, like) as outputs:
            if self._step.include_empty:
                outputs.write(name, [], attributes={_ROUTE: name})
            position = 1
            for records in chunks:
                refused: dict[int, str] = {}
                outputs.write(name, records, refused.__setitem__, attributes={_ROUTE: name})
                outputs.reject(Rejected(position + index, reason, records[index]) for index, reason in refused.items())
                position += len(records)
            for relationship, result in outputs.finish():
                if relationship != name:
                    # These positions are in the result, so they cannot share a file with the input's rejects.
                    stem = result.attributes["filename"]
                    result = result.replace(attributes={"filename": output_name(stem, as_format("jsonl"), name)})
                self._session.transfer(result, relationship)

    def _parameter(self, name: str, flowfile: FlowFile) -> str:
        if template := self._step.parameters.get(name):
            try:
                return template.render(flowfile)
            except TemplateError as error:
                raise Reject(str(error)) from None
        if name not in flowfile.attributes:
            raise Reject(
                f"The SQL has ${name}, but there is no such attribute.{did_you_mean(name, flowfile.attributes)} "
                "Set it upstream, or give it in parameters=."
            )
        return flowfile.attributes[name]
