"""The hooks of particular databases."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowkit.connections import Connection, mysql
from flowkit.dags.hooks.sql import DbApiHook, Parameters, sql_name

if TYPE_CHECKING:
    import sqlalchemy as sa

_MYSQL_MULTI_STATEMENTS = 1 << 16
_CHUNK = 256 * 1024
_SQLITE_PATIENCE = 60
_runs_outside_transaction = re.compile(r"(\s|--.*\n|/\*[\s\S]*?\*/)*(begin|vacuum|pragma|attach|select)\b", re.I).match
_PRIMARY_KEY = """
SELECT quote_ident(attname) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
WHERE indrelid = %s::regclass AND indisprimary
"""


class PostgresHook(DbApiHook):
    """Its driver is psycopg 3, which binds parameters on the client here, as psycopg2 does."""

    conn_name_attr = "postgres_conn_id"
    default_conn_name = "postgres_default"

    def get_conn(self) -> Any:
        connection = super().get_conn()
        import psycopg

        from flowkit.connections.sql import prepare_postgresql

        prepare_postgresql(connection)
        connection.cursor_factory = psycopg.ClientCursor
        # Values are escaped for the standard's strings, whatever the server's default is.
        if connection.info.parameter_status("standard_conforming_strings") != "on":
            connection.execute("SET standard_conforming_strings = on")
            connection.commit()
        return connection

    def copy_expert(self, sql: str, filename: str | os.PathLike[str]) -> None:
        """Run a COPY from STDIN or to STDOUT, with the file at this end."""
        from psycopg.pq import ExecStatus

        with self._cursor() as cursor, cursor.copy(sql) as copy:
            if cursor.pgresult.status == ExecStatus.COPY_IN:
                with open(filename, "rb") as source:
                    for chunk in iter(partial(source.read, _CHUNK), b""):
                        copy.write(chunk)
            else:
                with open(filename, "wb") as target:
                    target.writelines(copy)

    def bulk_load(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {sql_name(table)} FROM STDIN", tmp_file)

    def bulk_dump(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {sql_name(table)} TO STDOUT", tmp_file)

    def _execute(self, cursor: Any, statement: str, parameters: Parameters, *, autocommit: bool) -> None:
        super()._execute(cursor, statement, parameters, autocommit=autocommit)
        while cursor.nextset():  # The last statement's rows are the result.
            pass

    def _replacing(self, table: str, fields: list[str], key: str | Sequence[str] | None) -> str:
        keys = [key] if isinstance(key, str) else key or [row[0] for row in self.get_records(_PRIMARY_KEY, [table])]
        if not (fields and keys):
            raise ValueError("replace=True needs target_fields, and replace_index if the table has no primary key.")
        changes = ", ".join(f"{field} = excluded.{field}" for field in fields if field not in keys)
        action = f"UPDATE SET {changes}" if changes else "NOTHING"
        return f"INSERT INTO {{}} ON CONFLICT ({', '.join(map(sql_name, keys))}) DO {action}"


class SqliteHook(DbApiHook):
    """The file is the Connection's `host`. A text may hold several statements."""

    conn_name_attr = "sqlite_conn_id"
    default_conn_name = "sqlite_default"
    placeholder = "?"

    def get_conn(self) -> sqlite3.Connection:
        from flowkit.connections.sql import url_of

        path = Path(str(url_of(self._connection()).database))
        path.parent.mkdir(parents=True, exist_ok=True)
        return sqlite3.connect(path, timeout=_SQLITE_PATIENCE)

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.isolation_level = None if autocommit else "DEFERRED"

    def _connection(self) -> Connection:
        return self.get_connection(self.get_conn_id())

    def _statements(self, sql: str, *, split: bool) -> list[str]:
        return super()._statements(sql, split=True)

    def _execute(self, cursor: Any, statement: str, parameters: Parameters, *, autocommit: bool) -> None:
        from flowkit.connections.sql_statements import for_sqlite

        # The driver would begin none for CREATE or DROP, so a failure would leave a script half done.
        if not (autocommit or cursor.connection.in_transaction or _runs_outside_transaction(statement)):
            cursor.execute("BEGIN IMMEDIATE")
        if isinstance(parameters, Mapping):
            cursor.execute(statement, {name: for_sqlite(value) for name, value in parameters.items()})
        else:
            cursor.execute(statement, list(map(for_sqlite, parameters or ())))


class MySqlHook(DbApiHook):
    """Its driver is mysqlclient if that is installed, or else PyMySQL. Sessions keep the server's mode and zone."""

    conn_name_attr = "mysql_conn_id"
    default_conn_name = "mysql_default"

    def get_sqlalchemy_engine(self, engine_kwargs: Mapping[str, Any] | None = None) -> "sa.Engine":
        import sqlalchemy

        from flowkit.connections.sql import insist_on_tls

        url = super().get_sqlalchemy_engine().url
        engine = sqlalchemy.create_engine(url, **engine_kwargs or {"pool_pre_ping": True, "hide_parameters": True})
        insist_on_tls(engine)
        return engine

    def get_conn(self) -> Any:
        engine = self.get_sqlalchemy_engine()
        arguments, options = engine.dialect.create_connect_args(engine.url)
        # mysqlclient, which Airflow uses, takes several statements in one text.
        flags = options.get("client_flag", 0) | _MYSQL_MULTI_STATEMENTS
        connection = engine.dialect.connect(*arguments, **{**options, "client_flag": flags})
        mysql.check_encrypted(connection, engine.url.query)
        return connection

    @contextmanager
    def _cursor(self, *, autocommit: bool = False) -> Iterator[Any]:
        with super()._cursor(autocommit=autocommit) as cursor:
            yield cursor
            _finish(cursor)

    def _execute(self, cursor: Any, statement: str, parameters: Parameters, *, autocommit: bool) -> None:
        _finish(cursor)
        super()._execute(cursor, statement, parameters, autocommit=autocommit)


def _finish(cursor: Any) -> None:
    """Raise the error of any later statement in the last text. The first one's rows are the result, as in Airflow."""
    while cursor.rowcount not in (None, -1) and cursor.nextset():
        pass
