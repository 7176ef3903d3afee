"""What a load must look out for on MySQL and MariaDB."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from flowkit import Reject
from flowkit.connections.sql import BadData, translated

_ENGINE_WITHOUT_ROLLBACK = """
SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name AND COALESCE(savepoints, 'NO') = 'NO'
"""
_LARGEST_INTEGER = str(2**64 - 1)
_ROOM_FOR_EACH_NAME = 512


def prepare(database: sa.Connection, table: sa.Table) -> int:
    """Gives the size of the longest statement that the server takes."""
    if engine := database.scalar(sa.text(_ENGINE_WITHOUT_ROLLBACK), {"schema": table.schema, "name": table.name}):
        raise Reject(
            f"Table {table.name!r} uses the engine {engine}, which has no transactions, so a load could not be whole "
            f"or nothing. Run: ALTER TABLE {table.fullname} ENGINE=InnoDB"
        )
    # Otherwise an id of 0 would be given a new number, and empty text might become NULL.
    database.exec_driver_sql(
        "SET sql_mode = CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), ',NO_AUTO_VALUE_ON_ZERO')"
    )
    return int(database.exec_driver_sql("SELECT @@max_allowed_packet").scalar_one())


def check_sizes(database: sa.Connection, rows: Sequence[Sequence[Any]], limit: int) -> None:
    """The server hangs up on a statement that is too long, which would pass for an outage and be tried for ever."""
    for row in rows:
        room = limit - _ROOM_FOR_EACH_NAME * (len(row) + 1)
        if 4 * sum([len(value) for value in row if type(value) in (str, bytes)]) > room:
            driver: Any = database.connection.driver_connection
            with closing(driver.cursor()) as cursor:
                size = sum(
                    2 * len(value) if type(value) is bytes else len(cursor.mogrify("%s", [value]).encode())
                    for value in row
                )
            if size > room:
                raise BadData(f"It takes {size} bytes to send. Raise the server's max_allowed_packet, now {limit}.")


def is_exactly(column: sa.Column[Any], text: str) -> sa.ColumnElement[bool]:
    """The usual collations take "Mon" and "mon " for "mon", so one partition would delete another's rows."""
    from sqlalchemy.dialects.mysql import CHAR

    return sa.func.hex(sa.cast(column, CHAR(charset="utf8mb4"))) == text.encode().hex().upper()


def upsert(table: sa.Table, key: Sequence[sa.Column[Any]], changed: Sequence[sa.Column[Any]]) -> sa.Insert:
    """ON DUPLICATE KEY changes whichever row it meets in any unique index, so this fails if that row has another key.

    An expression cannot raise an error of its own, but it can overflow. Run it within `naming_clashes`.
    """
    from sqlalchemy.dialects.mysql import insert

    statement = insert(table)
    # SQLAlchemy's own reference to the new value doubles a percent sign twice.
    new = {each.key: sa.func.VALUES(each) if "%" in each.name else statement.inserted[each.key] for each in table.c}
    is_another = sa.or_(*(column.is_distinct_from(new[column.key]) for column in key))
    guard = sa.literal_column(_LARGEST_INTEGER).op("+")(sa.Grouping(is_another))
    changes: dict[str, Any] = {column.key: new[column.key] for column in changed}
    changes[key[0].key] = sa.func.IF(guard, key[0], key[0])
    return statement.on_duplicate_key_update(changes)


@contextmanager
def naming_clashes(database: sa.Connection) -> Iterator[None]:
    try:
        with translated(database.engine):
            yield
    except BadData as error:
        if f"{_LARGEST_INTEGER} + " not in str(error):
            raise
        raise BadData("A row with another key has the same value in a unique column.") from None
