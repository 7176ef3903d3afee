"""QueryDatabaseTable.

Rows are read in pages, in the order of (cursor, key). A page's end and a digest of each of its rows stay in state,
and each round looks through those pages again for rows that were committed late. A transaction that took its value
before a page was read has committed by `look_back` later, so one more look after that settles everything before it.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from time import monotonic
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import Field
from xxhash import xxh3_128_digest

from flowkit import Context, Duration, Reject, Session
from flowkit.connections.sql_statements import pages
from flowkit.processors.sql.base import Described, SQLProcessor, bound
from flowkit.processors.sql.results import Results
from flowkit.records import JSONLines, WriterProperty, spell

Position = tuple[Any, ...]
_DIGEST = 12


class _Track(NamedTuple):
    """Rows that can be put in order: those with a cursor value, or those whose cursor is NULL."""

    name: str
    order: list[sa.Column[Any]]
    rows: sa.Select[Any]
    rounded: set[str]
    """Columns of 4-byte floats, which equal no parameter until it is rounded as they are."""
    loose_key: list[sa.Column[Any]]
    """The key, unless the database sees to it that it identifies a row."""

    def between(self, after: Position | None, through: Position | None) -> sa.Select[Any]:
        query, position = self.rows.order_by(*self.order), sa.tuple_(*self.order)
        if after is not None:
            query = query.where(position > self._bound(after))
        return query if through is None else query.where(position <= self._bound(through))

    def check_key(self, database: sa.Connection, after: Position | None, through: Position) -> None:
        """A row whose key is NULL or is another's has no place of its own in the order, and could be skipped."""
        if not self.loose_key:
            return
        repeated = self.between(after, through).group_by(*self.order).having(sa.func.count() > 1)
        missing = self.rows.where(sa.or_(*(column.is_(None) for column in self.loose_key)))
        if self.name == "values":
            cursor = self.order[0]
            missing = missing.where(cursor <= self._value(cursor, through[0]))
            missing = missing.where(cursor >= self._value(cursor, after[0])) if after else missing
        for fault, query in (("A row has", missing), ("Several rows have", repeated)):
            if row := database.execute(query.with_only_columns(*self.order).limit(1)).first():
                values = " and ".join(
                    f"{column.name} = {'NULL' if value is None else spell(value)}"
                    for column, value in zip(self.order, row, strict=True)
                )
                raise Reject(
                    f"{fault} {values}, so the key does not identify a row. "
                    "Give key= columns that are unique and never NULL, or leave such rows out with where=."
                )

    def _bound(self, position: Position) -> sa.Tuple:
        return sa.tuple_(*map(self._value, self.order, position))

    def _value(self, column: sa.Column[Any], value: Any) -> sa.ColumnElement[Any]:
        return sa.cast(bound(value), sa.REAL) if column.name in self.rounded else bound(value)


class QueryDatabaseTable(SQLProcessor):
    """Give a table's new and changed rows as records, once a minute by default.

    `cursor` is a column that only grows, such as an id or the time of the last change. Each row is given once for
    each value that it has there. Ties skip no row, and nor does a transaction that commits up to `look_back` late.
    The position commits with the FlowFiles. They have `tablename`, `querydbtable.row.count` and `maxvalue.<cursor>`.
    """

    positional = ("table",)
    takes_input = "never"
    serial = True
    gives_only_changes = True
    default_every = 60.0

    table: str = Field(min_length=1, description="A table or view, or `schema.table`")
    cursor: str | None = Field(None, description="The column that grows; an integer primary key if not given")
    key: str | list[str] | None = Field(None, description="What identifies a row; the primary key if not given")
    columns: list[str] | None = Field(None, min_length=1, description="The columns to give; all if not given")
    where: str | None = Field(None, description="A condition, as fixed SQL")
    look_back: Duration = Field(300.0, description="The longest that a writer's transaction may stay open")
    max_rows: int = Field(10_000, ge=1, description="Rows in each FlowFile")
    writer: WriterProperty = Field(
        None, description='"jsonl" if not given; "csv", "json", "parquet" or a format object'
    )

    def on_trigger(self, session: Session, context: Context) -> None:
        state = session.state
        with self._database.transaction(context, writes=False) as database:
            tracks = self._tracks(Described(database, self.table))
            # SQLAlchemy's names are of a class of its own, which stored state must not depend on.
            reading = [self.table, *(str(column.name) for column in tracks[0].order)]
            if state.get("reading") != reading:
                # A position in another table or order means nothing here.
                state.clear()
                state["reading"] = reading
            # A round may take many triggers: this is the track, and the page in it, that it has come to.
            index, number = state.pop("round", (0, None))
            while index < len(tracks):
                number, found = self._read_page(database, session, context, tracks[index], number)
                index += number is None
                if index < len(tracks) and (found or monotonic() > session.deadline):
                    state["round"] = index, number
                    context.again()
                    return
            if "round id" in state:
                del state["round id"]

    def _tracks(self, table: Described) -> list[_Track]:
        given = [self.key] if isinstance(self.key, str) else self.key
        if not (key := list(map(table.column, given or table.primary_key))):
            raise Reject(f"{self.table!r} has no primary key. Name the columns that identify a row, as in key='id'.")
        if not self.cursor and (len(key) > 1 or not isinstance(table.columns[key[0]]["type"], sa.Integer)):
            raise Reject(f"Name a column of {self.table!r} that only grows, as in cursor='updated_at'.")
        cursor = table.column(self.cursor or key[0])
        order = [table.plain[name] for name in dict.fromkeys([cursor, *key])]
        rows = sa.select(*(table.plain[table.column(name)] for name in self.columns or table.columns))
        if self.where:
            rows = rows.where(sa.text("(" + self.where.replace(":", r"\:") + "\n)"))
        is_postgresql = table.inspector.dialect.name == "postgresql"
        rounded = {name for name, each in table.columns.items() if is_postgresql and isinstance(each["type"], sa.REAL)}
        is_unique = bool(table.primary_key) and {cursor, *key}.issuperset(table.primary_key)
        may_be_null = any(table.columns[name]["nullable"] for name in key)
        loose_key = [table.plain[name] for name in key] if may_be_null or not is_unique else []
        tracks = [_Track("values", order, rows.where(order[0].is_not(None)), rounded, loose_key)]
        if table.columns[cursor]["nullable"] and cursor not in key:
            tracks.append(_Track("nulls", order[1:], rows.where(order[0].is_(None)), rounded, loose_key))
        return tracks

    def _read_page(
        self, database: sa.Connection, session: Session, context: Context, track: _Track, number: int | None
    ) -> tuple[int | None, bool]:
        """Read a page, anew or again. Gives the next one's number, if any, and whether this one had new rows."""
        state, name = session.state, track.name
        first = state.get(f"{name}/first", 0)
        number = first if number is None else number
        # Of the page before the first, only the end is kept.
        after = state.get(f"{name}/{number - 1}/end")
        if (end := state.get(f"{name}/{number}/end")) is None:
            query = track.between(after, None).limit(self.max_rows)
            digests, end = self._give(database, session, track, query, set())
            if digests:
                track.check_key(database, after, end)
                state[f"{name}/{number}/end"] = end
                state[f"{name}/{number}/seen"] = context.now(), b"".join(digests)
            return number + 1 if len(digests) == self.max_rows else None, bool(digests)

        track.check_key(database, after, end)
        read_at, packed = state[f"{name}/{number}/seen"]
        if number == first:
            state[f"{name}/began"] = context.now()
        seen = {packed[start : start + _DIGEST] for start in range(0, len(packed), _DIGEST)}
        query, digests = track.between(after, end), []
        if not seen.issuperset(_digests(database, query.with_only_columns(*track.order))):
            digests, _ = self._give(database, session, track, query, seen)
            state[f"{name}/{number}/seen"] = read_at, packed + b"".join(digests)
        # Rows may go on arriving with the newest value, such as today's date, and with no value at all.
        if name == "values" and after and after[0] != end[0] and read_at + self.look_back <= state[f"{name}/began"]:
            for settled in range(first, number):
                state.discard(f"{name}/{settled}/seen")
                state.discard(f"{name}/{settled - 1}/end")
            state[f"{name}/first"] = number
        return number + 1, bool(digests)

    def _give(
        self, database: sa.Connection, session: Session, track: _Track, query: sa.Select[Any], seen: set[bytes]
    ) -> tuple[list[bytes], Position]:
        """Send on the rows that were not seen before. Gives their digests, and the last one's position."""
        columns = [column.name for column in query.selected_columns]
        query = query.add_columns(*(column.label(None) for column in track.order))
        width, digests, results = len(columns), [], None
        last: Position = ()
        with ExitStack() as stack:
            for page in stack.enter_context(pages(database.execute(query.execution_options(stream_results=True)))):
                if new := [(digest, row) for row in page if (digest := _digest(row[width:])) not in seen]:
                    results = results or stack.enter_context(
                        Results(session, None, self.writer or JSONLines(), columns, self.max_rows)
                    )
                    results.write([row[:width] for _, row in new])
                    digests += [digest for digest, _ in new]
                    last = new[-1][1][width:]
            if results:
                attributes = {"tablename": self.table}
                if track.name == "values":
                    attributes[f"maxvalue.{track.order[0].name}"] = spell(last[0])
                flowfiles = results.finish("querydbtable.row.count", attributes, self.table.replace("/", "_"))
                # So that a step which replaces a table's rows takes the pages of a round for one load.
                shared = {"fragment.identifier": session.state.setdefault("round id", flowfiles[0].uuid)}
                flowfiles = [session.put_attributes(flowfile, shared) for flowfile in flowfiles]
                session.report("receive", flowfiles, self._database.address)
                session.transfer(flowfiles, "success")
        return digests, last


def _digest(position: Sequence[Any]) -> bytes:
    return xxh3_128_digest(ascii(tuple(position)).encode())[:_DIGEST]


def _digests(database: sa.Connection, query: sa.Select[Any]) -> Iterator[bytes]:
    with pages(database.execute(query.execution_options(stream_results=True))) as rows:
        for page in rows:
            yield from map(_digest, page)
