"""The base of every hook."""

import logging
from typing import Any

from flowkit.connections import Connection, UnknownConnection
from flowkit.dags.authoring.operator import task_log
from flowkit.dags.exceptions import AirflowNotFoundException
from flowkit.dags.inputs import note_unwatchable


class _ConnectionWithHook(Connection):
    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        return BaseHook.get_hook(str(self.conn_id), hook_params)


class BaseHook:
    """Subclass it, and build a client in `get_conn` from `self.get_connection(conn_id)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes and ignores what Airflow's did: `source` and `logger_name`."""

    @property
    def log(self) -> logging.Logger:
        return task_log

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        note_unwatchable()
        try:
            found = Connection.get(conn_id)
        except UnknownConnection as error:
            raise AirflowNotFoundException(str(error)) from None
        connection = object.__new__(_ConnectionWithHook)
        vars(connection).update(vars(found))
        return connection

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        """The SQL hook for the Connection's type."""
        from flowkit.dags.hooks.sql import sql_hook

        return sql_hook(conn_id, **hook_params or {})

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method get_conn(self).")
