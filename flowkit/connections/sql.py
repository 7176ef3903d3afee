"""SQL databases: an engine from a Connection, transactions, and whose fault an error is."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from flowkit.connections.connection import Connection
from flowkit.connections.masking import mask
from flowkit.installing import install_command, install_extra

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+psycopg2": "postgresql+psycopg",
}
# Without keep-alives, a server that vanishes in mid-statement is waited for for hours.
_LIBPQ = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10", "client_encoding": "utf8"}
_AIRFLOW_EXTRAS = ("cursor", "iam", "redshift", "cluster-identifier", "aws_conn_id", "sqlalchemy_scheme")

# SQLSTATEs, or their classes: lost connection, no resources, shutdown, I/O, deadlock, lock timeout, a standby.
_WAIT_STATES = ("08", "53", "57P", "58", "40001", "40P01", "55P03", "25006", "HYT00")
# A bad value, a broken constraint, an upsert that hits a row twice, a row too large to index, a trigger's veto.
_DATA_STATES = ("22", "23", "21000", "54000", "P0001")
_SQLITE_WAITS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_MYSQL_WAITS = (1205, 1213)


class DatabaseDown(Exception):
    """The database cannot be reached, or is busy. The same work may succeed later."""


class BadData(Exception):
    """The database refused a value."""


class StatementError(Exception):
    """The database refused the statement itself."""


def url_of(connection: Connection) -> sa.URL:
    kind = connection.conn_type
    if kind == "sqlite":
        # Airflow keeps the path in `host`.
        path = "/".join(filter(None, (connection.host, connection.schema)))
        if path in ("", ":memory:"):
            raise ValueError("A SQLite connection needs a file, as in sqlite:///data.db or sqlite:////var/data.db.")
        return sa.URL.create("sqlite", database=str(Path(path).absolute()))
    driver = _DRIVERS.get(kind, kind)
    if kind in ("mysql", "mariadb"):
        driver = "mysql+mysqldb" if find_spec("MySQLdb") else "mysql+pymysql"
    options = {name: str(each) for name, each in connection.extra_dejson.items() if name not in _AIRFLOW_EXTRAS}
    return sa.URL.create(
        driver,
        connection.login or None,
        connection.password or None,
        connection.host or None,
        connection.port,
        connection.schema or None,
        _LIBPQ | options if driver.startswith("postgresql+psycopg") else options,
    )


def engine_for(connection: Connection) -> sa.Engine:
    """A new engine, for the caller to dispose of. It does not connect yet."""
    url = url_of(connection)
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, max_overflow=-1)
    except ImportError as error:
        command = install_extra("postgres") if url.get_driver_name() == "psycopg" else install_command(["ITS-PACKAGE"])
        raise ImportError(f"{connection} needs the driver {error.name}. Run: {command}") from None
    except sa.exc.NoSuchModuleError:
        raise ValueError(f"{connection} is of type {connection.conn_type!r}, which is no known SQL database.") from None
    if engine.name == "sqlite":
        sa.event.listen(engine, "do_connect", _prepare_sqlite)
        sa.event.listen(engine, "connect", _make_commits_durable)
        sa.event.listen(engine, "begin", _begin_sqlite)
    return engine


@contextmanager
def transaction(engine: sa.Engine, *, writes: bool = True) -> Iterator[sa.Connection]:
    """Commits at its end. The driver's errors become DatabaseDown, BadData or StatementError."""
    try:
        database = engine.connect()
    except (sa.exc.DBAPIError, OSError) as error:
        raise DatabaseDown(f"Cannot connect to {address_of(engine)}: {_message(error)}") from None
    with translated(engine), closing(database), database.execution_options(flowkit_writes=writes).begin():
        yield database


@contextmanager
def translated(engine: sa.Engine) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        driver, cause = engine.dialect.loaded_dbapi, getattr(error, "orig", error)
        state = str(getattr(cause, "sqlstate", None) or "")
        if (
            getattr(error, "connection_invalidated", False)
            or state.startswith(_WAIT_STATES)
            or getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_WAITS
            or (engine.name == "postgresql" and not state and isinstance(cause, driver.OperationalError))
            or (engine.name in ("mysql", "mariadb") and cause.args and cause.args[0] in _MYSQL_WAITS)
        ):
            raise DatabaseDown(f"{address_of(engine)} is unavailable: {_message(cause)}") from None
        is_data = state.startswith(_DATA_STATES) or isinstance(cause, driver.DataError | driver.IntegrityError)
        raise (BadData if is_data else StatementError)(_message(cause)) from None
    except (UnicodeEncodeError, OverflowError) as error:
        raise BadData(f"A value cannot be stored: {error}.") from None


def address_of(engine: sa.Engine) -> str:
    """The URL, without its login and options."""
    url = engine.url
    return sa.URL.create(engine.name, host=url.host, port=url.port, database=url.database).render_as_string()


def probe(connection: Connection) -> None:
    """Raise unless the database answers."""
    if connection.conn_type == "sqlite" and not (path := Path(str(url_of(connection).database))).exists():
        raise DatabaseDown(f"there is no file {path} yet. Check the path, or let the first step that uses it create it")
    engine = engine_for(connection)
    try:
        with transaction(engine, writes=False) as database:
            sa.inspect(database).get_table_names()
    finally:
        engine.dispose()


def _message(error: BaseException) -> str:
    cause = getattr(error, "orig", error)
    report: Any = getattr(cause, "diag", None)
    parts = (report.message_primary, report.message_detail) if report and report.message_primary else (str(cause),)
    return mask(" ".join(_sentence(part) for part in parts if part))


def _sentence(text: str) -> str:
    text = " ".join(text.split())
    return text if text.endswith((".", "?")) else f"{text}."


def _prepare_sqlite(dialect: object, record: object, arguments: list[str], options: dict[str, Any]) -> None:
    Path(arguments[0]).parent.mkdir(parents=True, exist_ok=True)
    # Left to itself, the driver begins no transaction for DDL or a savepoint.
    options["isolation_level"] = None


def _make_commits_durable(driver: sqlite3.Connection, record: object) -> None:
    # A commit deletes the journal. Below EXTRA that is not synced, so power loss could undo the commit.
    driver.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")


def _begin_sqlite(database: sa.Connection) -> None:
    # A reader that later wants to write is refused at once if another writer is there; this one waits its turn.
    database.exec_driver_sql("BEGIN IMMEDIATE" if database.get_execution_options().get("flowkit_writes") else "BEGIN")
