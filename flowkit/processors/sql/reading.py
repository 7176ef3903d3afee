"""Has the drivers give every value as it is stored. One that Python has no type for comes as the database's text."""

import logging
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from functools import cache, partial
from importlib import import_module
from typing import Any

import sqlalchemy as sa

from flowkit.records import decode_json

# Python's types for these lose something, such as an interval's months, or have no spelling in a record.
_READ_AS_TEXT = ["interval", "record"] + [
    kind + shape for kind in ("int4", "int8", "num", "ts", "tstz", "date") for shape in ("range", "multirange")
]


def read_exactly(engine: sa.Engine) -> None:
    if engine.driver == "psycopg":
        sa.event.listen(engine, "connect", _prepare_psycopg)
        logging.getLogger("psycopg").addFilter(_is_news)
    elif engine.driver in ("pymysql", "mysqldb"):
        sa.event.listen(engine, "do_connect", _prepare_mysql)


def _is_news(record: logging.LogRecord) -> bool:
    """psycopg warns that its pipeline was aborted after each refused row, whose own error is raised and reported."""
    from psycopg.errors import PipelineAborted

    return not any(isinstance(argument, PipelineAborted) for argument in record.args or ())


def _json_value(text: str | bytes) -> Any:
    """psycopg warns of a closure, which `decode_json` is."""
    return decode_json(text)


def _prepare_psycopg(connection: Any, record: object) -> None:
    from psycopg.types.json import set_json_loads
    from psycopg.types.string import TextLoader

    set_json_loads(_json_value, connection)
    for kind in _READ_AS_TEXT:
        connection.adapters.register_loader(kind, TextLoader)
    for kind in ("date", "timestamp", "timestamptz", "time", "timetz"):
        connection.adapters.register_loader(kind, _loader_of_moments())


@cache
def _loader_of_moments() -> type:
    import psycopg
    from psycopg.adapt import Loader

    class MomentLoader(Loader):
        """PostgreSQL also has infinity, 24:00, and years before 1 and after 9999."""

        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            usual: Any = psycopg.adapters.get_loader(oid, self.format)
            self._load = usual(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except psycopg.DataError:
                return bytes(data).decode()

    return MomentLoader


def _prepare_mysql(dialect: Any, record: object, arguments: object, options: dict[str, Any]) -> None:
    """The drivers give a TIME as a duration and a BIT as bytes, and mysqlclient gives 0000-00-00 as NULL."""
    package = dialect.loaded_dbapi.__name__
    types = import_module(f"{package}.constants.FIELD_TYPE")
    options["conv"] = import_module(f"{package}.converters").conversions | {
        types.DATE: partial(_parsed, date.fromisoformat),
        types.DATETIME: partial(_parsed, datetime.fromisoformat),
        types.TIMESTAMP: partial(_parsed, lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC)),
        types.TIME: partial(_parsed, _time_of_day),
        types.BIT: int.from_bytes,
    }


def _parsed(parse: Callable[[str], object], value: str | bytes) -> object:
    text = value if isinstance(value, str) else value.decode()
    try:
        return parse(text)
    except ValueError:
        return text


def _time_of_day(text: str) -> time | str:
    return time.fromisoformat(text) if text[2] == ":" and text < "24" else text
