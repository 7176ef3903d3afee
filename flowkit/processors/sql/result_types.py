"""The types that a query's columns have in records, by what the database declares and not by that day's values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from flowkit.connections import mysql
from flowkit.connections.sql import StatementError, translated
from flowkit.connections.sql_statements import Statement
from flowkit.processors.sql.column_types import ColumnType
from flowkit.records import encode_json, spell
from flowkit.records.columns import Column, Values
from flowkit.records.types import JSON, NAIVE, STRING, ZONED, Type, details, family, from_text

MOMENTS = ("date", "time", "timestamp")
_MOST_DIGITS = 76
"""Of a decimal in Arrow."""
_OF_POSTGRESQL = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), "int64"),
    **dict.fromkeys(("float4", "float8"), "float64"),
    **dict.fromkeys(("json", "jsonb"), JSON),
    **{name: name for name in ("bool", "date", "uuid")},
    "bytea": "bytes",
    "time": "time[us]",
    "timetz": "time",
    "timestamp": NAIVE,
    "timestamptz": ZONED,
}
# By the codes of MySQL's protocol.
_OF_MYSQL: dict[int, Type | None] = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13, 16), "int64"),
    **dict.fromkeys((4, 5), "float64"),
    6: None,
    7: ZONED,
    10: "date",
    11: "time[us]",
    12: NAIVE,
    255: "bytes",
}
_MYSQL_DECIMAL, _MYSQL_BLOBS, _MYSQL_BLOB_SIZES = 246, range(249, 253), (2**8 - 1, 2**16 - 1, 2**24 - 1)
_OF_MYSQL_KIND = {
    **dict.fromkeys(("integer", "integer or boolean", "year"), "int64"),
    **dict.fromkeys(("single", "float"), "float64"),
    **dict.fromkeys(("bytes", "padded bytes"), "bytes"),
    "date": "date",
    "time": "time[us]",
}
# In the order of SQLite's rules for a column's affinity. It keeps a time as it was written, with or without a zone.
_OF_SQLITE = {"INT|BOOL": "int64", "CHAR|CLOB|TEXT|TIME": STRING, "BLOB": "bytes", "REAL|FLOA|DOUB": "float64"}
_sqlite_decimal = re.compile(r"(?:NUMERIC|DECIMAL)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?").fullmatch
_is_date = re.compile(r"[0-9]{4}-[0-9][0-9]-[0-9][0-9]").fullmatch


def types_of_result(result: sa.CursorResult[Any]) -> list[Type | None]:
    """Ask before the rows are read. None is for a column that only its values can tell of."""
    if not result.returns_rows:
        return []
    if result.dialect.driver == "psycopg":
        return list(map(_of_postgresql, result.cursor.description))
    if result.dialect.driver in ("pymysql", "mysqldb"):
        return list(map(_of_mysql, result.cursor.description))
    return [None for _ in result.keys()]  # noqa: SIM118


def types_of_sqlite_query(database: sa.Connection, sql: str, statement: Statement) -> list[Type | None]:
    """Python's driver tells no types, but a view of the query has them. Empty if it can be no view."""
    if not statement.only_reads:
        return []
    for name in statement.names:
        sql = re.sub(rf":{name}\b", " NULL ", sql)
    with suppress(StatementError), translated(database.engine):
        database.exec_driver_sql(f"CREATE TEMP VIEW flowkit_query AS {sql}")
        try:
            declared = database.exec_driver_sql("SELECT type FROM pragma_table_info('flowkit_query', 'temp')").all()
        finally:
            database.exec_driver_sql("DROP VIEW temp.flowkit_query")
        # A view says BLOB for a column with no type too.
        return [None if type == "BLOB" else _of_sqlite(type.upper()) for (type,) in declared]
    return []


def types_of_table(
    database: sa.Connection, table: sa.Table, columns: Callable[[], Mapping[str, ColumnType]]
) -> dict[str, Type | None]:
    if database.dialect.name == "sqlite":
        types = {name: _of_sqlite(column.sql) for name, column in columns().items()}
    elif database.dialect.name in mysql.DIALECTS:
        types = {name: _of_mysql_column(column) for name, column in columns().items()}
    else:
        with database.execute(table.select().where(sa.false())) as result:
            types = dict(zip((column.name for column in table.columns), types_of_result(result), strict=True))
    return {column.name: types.get(column.name) for column in table.columns}


def column_of(values: list[Any], declared: Type | None) -> Column:
    """With the declared type, unless a value does not fit it, as the date "infinity" does not."""
    if declared == JSON:
        return _JSONValues(values)
    if declared is None:
        return Values(values)
    kind, classes = family(declared), set(map(type, values)) - {type(None)}
    if kind == "decimal" and classes and classes <= {int, float}:
        values = _decimals(values, int((details(declared) or ["0"])[-1]))
    elif kind == "date" and classes == {str} and all(value is None or _is_date(value) for value in values):
        with suppress(ValueError):
            values = [value and date.fromisoformat(value) for value in values]
    elif declared == ZONED and classes == {datetime}:
        # Before there were time zones, offsets had seconds, which ISO 8601 cannot spell.
        with suppress(OverflowError):
            values = [value.astimezone(UTC) if value and value.utcoffset().seconds % 60 else value for value in values]
    elif declared in (STRING, [STRING]) and not classes <= {str, bytes}:
        values = list(map(_as_text, values))
    column = Values(values, declared)
    return Values(list(map(_as_text, values))) if kind in MOMENTS and column.type == JSON else column


class _JSONValues(Values):
    """They are JSON also where all are numbers, or all text."""

    def __init__(self, data: list[Any]) -> None:
        super().__init__(data, JSON)
        self.type = JSON

    def spelled(self) -> Sequence[str | None]:
        """A string that would be read back as something else keeps its quotes."""
        read = from_text(JSON)
        return [
            value if value is None or (type(value) is str and read(value) == value) else encode_json(value).decode()
            for value in self.data
        ]


def _as_text(value: Any) -> Any:
    if type(value) is list:
        return list(map(_as_text, value))
    return None if value is None else spell(value)


def _decimals(numbers: list[int | float | None], scale: int) -> list[Decimal | None]:
    """SQLite keeps neither zeros at the end nor a column's scale, so a number may have more decimals."""

    def decimal(number: int | float) -> Decimal:
        exact = Decimal(repr(number))
        return Decimal(f"{exact:.{scale}f}") if exact.is_finite() and int(exact.as_tuple().exponent) > -scale else exact

    return [None if number is None else decimal(number) for number in numbers]


def _decimal(precision: int | None, scale: int | None) -> str:
    scale = scale or 0
    return f"decimal({precision},{scale})" if precision and 0 <= scale <= precision <= _MOST_DIGITS else "decimal"


def _of_postgresql(column: Any) -> Type:
    from psycopg.postgres import types

    if (known := types.get(column.type_code)) is None:
        return STRING
    type = (
        _decimal(column.precision, column.scale) if known.name == "numeric" else _OF_POSTGRESQL.get(known.name, STRING)
    )
    return [type] if column.type_code == known.array_oid and type != JSON else type


def _of_mysql(column: Sequence[Any]) -> Type | None:
    _, code, _, _, length, scale, _ = column
    if code == _MYSQL_DECIMAL:
        return _decimal(length - 1 - bool(scale), scale)  # The length counts a sign and a point.
    # Bytes have the codes of text, whose sizes are multiples of four.
    return "bytes" if code in _MYSQL_BLOBS and length in _MYSQL_BLOB_SIZES else _OF_MYSQL.get(code, STRING)


def _of_mysql_column(column: ColumnType) -> Type:
    if column.kind == "decimal":
        return _decimal(column.length, column.scale)
    if column.kind == "timestamp":
        return ZONED if column.sql.startswith("timestamp") else NAIVE
    return _OF_MYSQL_KIND.get(column.kind, STRING)


def _of_sqlite(sql: str) -> Type | None:
    if decimal := _sqlite_decimal(sql):
        return _decimal(int(decimal[1] or 0), int(decimal[2] or 0))
    if sql in ("DATE", "JSON"):
        return "date" if sql == "DATE" else STRING
    return next((type for words, type in _OF_SQLITE.items() if re.search(words, sql)), None)
