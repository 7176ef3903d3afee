"""What each column of an existing table holds, and the limits past which the database would change a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from flowkit.connections import mysql
from flowkit.processors.sql.kinds import kind_of_column


@dataclass(frozen=True)
class ColumnType:
    kind: str
    scale: int | None = None
    """The digits that it keeps after the point, of a number or of the seconds."""
    length: int | None = None
    """Its most characters, bytes or digits."""
    choices: frozenset[str] = frozenset()
    is_array: bool = False
    """If so, the other fields describe an element."""
    sql: str = ""
    parts: tuple["ColumnType", ...] = ()
    """A composite type's fields, or the type of a range's bounds."""


# SQLAlchemy's own account of a domain lacks its length, scale and zone.
_POSTGRESQL_TYPES = """
WITH RECURSIVE layers(place, name, type, modifier, is_array, depth) AS (
    SELECT *, false, 0 FROM ({}) given
    UNION ALL
    SELECT place, name, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype != 'd', depth + 1
    FROM layers JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd' OR typinput = 'array_in'::regproc
)
SELECT DISTINCT ON (place) name, format_type(type, modifier), is_array, typtype, type
FROM layers JOIN pg_type ON pg_type.oid = type ORDER BY place, depth DESC
"""
_ATTRIBUTES = """
SELECT attnum, attname, atttypid, atttypmod FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid =
"""
_BOUNDS = "SELECT 1, 'bound', rngsubtype, -1 FROM pg_range WHERE CAST(:of AS oid) = "
# By `typtype`: the kind, and the query for its parts.
_WITH_PARTS = {
    "c": ("composite", _ATTRIBUTES + "(SELECT typrelid FROM pg_type WHERE oid = CAST(:of AS oid))"),
    "r": ("range", _BOUNDS + "rngtypid"),
    "m": ("multirange", _BOUNDS + "rngmultitypid"),
}
_POSTGRESQL_KINDS = {
    **dict.fromkeys(("smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("text", "character varying", "bpchar", "citext"), "text"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    "character": "padded text",
    "name": "short text",
    '"char"': "short text",
    "numeric": "decimal",
    "real": "single",
    "double precision": "float",
    "money": "money",
    "boolean": "boolean",
    "bytea": "bytes",
    "date": "date",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "zoned",
    "time without time zone": "time",
    "time with time zone": "zoned time",
}
_MYSQL_COLUMNS = """
SELECT column_name, data_type, column_type, character_maximum_length, numeric_precision,
    COALESCE(numeric_scale, datetime_precision)
FROM information_schema.columns WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name
"""
# MariaDB's JSON is text with such a check.
_MARIADB_CHECKS = """
SELECT check_clause FROM information_schema.check_constraints
WHERE constraint_schema = COALESCE(:schema, DATABASE()) AND table_name = :name
"""
_MYSQL_KINDS = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "bit"), "integer"),
    **dict.fromkeys(("tinytext", "text", "mediumtext", "longtext"), "short text"),
    **dict.fromkeys(("varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"), "bytes"),
    **dict.fromkeys(("geometry", "point", "linestring", "polygon", "geometrycollection", "geomcollection"), "bytes"),
    **dict.fromkeys(("multipoint", "multilinestring", "multipolygon"), "bytes"),
    **dict.fromkeys(("datetime", "timestamp"), "timestamp"),
    **{name: name for name in ("decimal", "date", "time", "year", "enum", "set")},
    "json": "json of floats",
    "varchar": "text",
    "char": "padded text",
    "binary": "padded bytes",
    "float": "single",
    "double": "float",
}


def column_types(database: sa.Connection, table: sa.Table, reflected: Mapping[str, Any]) -> dict[str, ColumnType]:
    """`reflected` is what SQLAlchemy's inspector says of each column."""
    if database.dialect.name == "postgresql":
        return _postgresql_types(database, _ATTRIBUTES + "to_regclass(:of)", quoted_name(table))
    if database.dialect.name in mysql.DIALECTS:
        return _of_mysql(database, table, reflected)
    types = {name: ColumnType(kind_of_column(column["type"])) for name, column in reflected.items()}
    if database.dialect.name == "sqlite":
        declared = sa.text("SELECT name, upper(type) FROM pragma_table_info(:name)")
        for name, sql in database.execute(declared, {"name": table.name}):
            # A type that SQLite does not know, such as UUID, is reported as NUMERIC but holds anything.
            if type(reflected[name]["type"]) is sa.NUMERIC and not sql.startswith("NUM"):
                types[name] = ColumnType("other" if sql == "ANY" else "number or text")
            types[name] = replace(types[name], sql=sql)
    return types


def quoted_name(table: sa.Table) -> str:
    """For PostgreSQL. SQLAlchemy's quoting doubles a percent sign, which only a statement with parameters undoes."""
    return ".".join(quoted(name) for name in (table.schema, table.name) if name)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _postgresql_types(database: sa.Connection, query: str, of: str | int) -> dict[str, ColumnType]:
    types = {}
    for name, sql, is_array, sort, oid in database.execute(sa.text(_POSTGRESQL_TYPES.format(query)), {"of": of}).all():
        if sort in _WITH_PARTS:
            kind, parts = _WITH_PARTS[sort]
            column = ColumnType(kind, sql=sql, parts=tuple(_postgresql_types(database, parts, oid).values()))
        else:
            column = _of_postgresql(database, sql)
        types[name] = replace(column, is_array=is_array)
    return types


def _of_postgresql(database: sa.Connection, sql: str) -> ColumnType:
    name = re.sub(r"\(.*\)", "", sql)
    kind = "interval" if re.match(r"interval\b", name) else _POSTGRESQL_KINDS.get(name, "other")
    numbers: list[int | None] = [*map(int, re.findall(r"(?<=[(,])-?\d+", sql)), None, None]
    size, scale = numbers[:2]
    if kind in ("timestamp", "zoned", "time", "zoned time", "interval"):
        size, scale = None, 6 if size is None else size
    elif kind == "money":
        scale = database.scalar(sa.text("SELECT scale(CAST(CAST(0 AS money) AS numeric))"))
    elif kind == "short text":
        size = 63 if name == "name" else 1
    return ColumnType(kind, scale, size, sql=sql)


def _of_mysql(database: sa.Connection, table: sa.Table, reflected: Mapping[str, Any]) -> dict[str, ColumnType]:
    place = {"schema": table.schema, "name": table.name}
    is_mariadb = getattr(database.dialect, "is_mariadb", False)
    checks = set(database.scalars(sa.text(_MARIADB_CHECKS), place)) if is_mariadb else set()
    types = {}
    for name, family, sql, length, digits, scale in database.execute(sa.text(_MYSQL_COLUMNS), place):
        kind, declared = _MYSQL_KINDS.get(family, "other"), reflected[name]["type"]
        if sql.startswith(("tinyint(1)", "bit(1)")):
            kind = "integer or boolean"
        elif f"json_valid(`{name}`)" in checks:
            kind = "json"
        choices = frozenset(declared.enums if kind == "enum" else declared.values if kind == "set" else ())
        types[name] = ColumnType(kind, scale, digits if kind == "decimal" else length, choices, sql=sql)
    return types
