"""The table in which PutDatabaseRecord notes, in the same transaction as the rows, what it has done."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from flowkit.connections.sql import BadData, DatabaseDown, translated
from flowkit.connections.sql_statements import pages

NAME = "flowkit_loads"
TABLE = sa.Table(
    NAME,
    sa.MetaData(),
    sa.Column("step", sa.String(32), primary_key=True),  # A digest of whose row it is
    sa.Column("item", sa.String(36), primary_key=True),  # A FlowFile's uuid, a partition's digest or a store's id
    sa.Column("part", sa.String(32), primary_key=True),  # WHOLE, a record's index, or a digest
    sa.Column("note", sa.Text),
    mysql_engine="InnoDB",
    mariadb_engine="InnoDB",
)
WHOLE = "-"
EVERY_RECORD = -1
_LONGEST_REASON = 2000


def digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, default=str).encode(), digest_size=16).hexdigest()


def take_turns(database: sa.Connection, name: str) -> None:
    """Wait for other transactions that asked for this name. SQLite has one writer anyway, and MySQL locks ranges."""
    if database.dialect.name == "postgresql":
        database.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.cast(int(digest(name)[:15], 16), sa.BigInteger))))


def create_table(database: sa.Connection) -> None:
    take_turns(database, NAME)
    TABLE.create(database, checkfirst=True)


class Rows:
    """The rows of the table that belong to one owner."""

    def __init__(self, database: sa.Connection, *owner: object) -> None:
        self.database = database
        self.owner = digest(*owner)

    def about(self, *items: str) -> sa.ColumnElement[bool]:
        return (TABLE.c.step == self.owner) & TABLE.c.item.in_(items)

    def notes(self, item: str, *conditions: sa.ColumnElement[bool]) -> dict[str, str]:
        """By part, as last committed. They stay locked."""
        query = sa.select(TABLE.c.part, TABLE.c.note).where(self.about(item), *conditions).with_for_update()
        return {row.part: row.note for row in self.database.execute(query)}

    def add(self, rows: Sequence[tuple[str, str, str]]) -> None:
        if not rows:
            return
        values = [dict(zip(TABLE.c.keys(), (self.owner, *row), strict=True)) for row in rows]
        try:
            with translated(self.database.engine):
                self.database.execute(TABLE.insert(), values)
        except BadData:
            raise DatabaseDown("Another transaction has only just committed the same work.") from None

    def change(self, item: str, part: str, note: str) -> None:
        self.database.execute(TABLE.update().where(self.about(item), TABLE.c.part == part).values(note=note))

    def delete(self, *conditions: sa.ColumnElement[bool]) -> None:
        self.database.execute(TABLE.delete().where(*conditions))


class Markers(Rows):
    """What is loaded though the flow may not know it yet, and which of its records were left out."""

    def claim(self, uuids: Sequence[str], turn: int) -> set[str]:
        """Mark FlowFiles as loaded. Gives those that were already."""
        whole = self.about(*uuids), TABLE.c.part == WHOLE
        loaded = set(self.database.scalars(sa.select(TABLE.c.item).where(*whole)))
        if loaded:
            self.database.execute(TABLE.update().where(*whole).values(note=str(turn)))
        self.add([(uuid, WHOLE, str(turn)) for uuid in uuids if uuid not in loaded])
        return loaded

    def release(self, uuids: Sequence[str], turn: int) -> None:
        """Forget FlowFiles whose hop is on the disk. One that has come round again is marked with a later turn."""
        if uuids:
            marked = sa.select(TABLE.c.item, TABLE.c.note).where(self.about(*uuids), TABLE.c.part == WHOLE)
            again = {uuid for uuid, its_turn in self.database.execute(marked) if int(its_turn) > turn}
            self.delete(self.about(*(uuid for uuid in uuids if uuid not in again)))

    def note_left_out(self, uuid: str, reasons: Mapping[int, str | None]) -> None:
        """Why each was rejected, or None if it was outdated. After a crash they cannot be found by trying again."""
        notes = {index: json.dumps(reason and reason[:_LONGEST_REASON]) for index, reason in reasons.items()}
        self.add([(uuid, f"{index:020}", note) for index, note in notes.items()])

    def with_left_out(self, uuids: Sequence[str]) -> set[str]:
        query = sa.select(TABLE.c.item).where(self.about(*uuids), TABLE.c.part != WHOLE).distinct()
        return set(self.database.scalars(query))

    def left_out(self, uuid: str) -> Iterator[tuple[int, str | None]]:
        """Each one's index and reason, in order."""
        query = sa.select(TABLE.c.part, TABLE.c.note).where(self.about(uuid), TABLE.c.part != WHOLE)
        query = query.order_by(TABLE.c.part).execution_options(stream_results=True)
        with pages(self.database.execute(query)) as rows:
            yield from ((int(row.part), json.loads(row.note)) for page in rows for row in page)
