"""XCom values as JSON, extended so that tuples, sets, dates, Decimals and dataclasses survive."""

import dataclasses
import json
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from flowkit.dags.imports import find_class, name_of_class
from flowkit.dags.json_keys import distinct
from flowkit.expressions.nesting import encoded_within_limit

_TYPE, _VALUE = "__type__", "__value__"
_MOST_BYTES = 64 * 1024**2
"""Each one passes whole through the scheduler, and holds up all DAGs while it is stored."""


def encode(value: Any) -> str:
    text = encoded_within_limit(lambda: json.dumps(_plain(value)), "The XCom")
    if len(text) > _MOST_BYTES:
        raise ValueError(
            f"The XCom is over {_MOST_BYTES >> 20} MB as JSON. Write it to a file and pass the path, "
            "or set do_xcom_push=False if no task needs it."
        )
    return text


def decode(text: str, file: str = "") -> Any:
    """`file` is that of the DAG whose modules define any dataclasses."""

    def revive(fields: dict[str, Any]) -> Any:
        if _TYPE not in fields:
            return fields
        if fields[_TYPE] == "dataclass":
            return _dataclass(file, *fields[_VALUE])
        return _REVIVERS[fields[_TYPE]](fields[_VALUE])

    return json.loads(text, object_hook=revive if _TYPE in text else None)


def _plain(value: Any) -> Any:
    match value:
        case Enum():
            return _plain(value.value)
        case None | str() | int() | float():
            return value
        case list():
            return [_plain(each) for each in value]
        case Mapping():
            fields = distinct([(str(key), _plain(each)) for key, each in value.items()])
            # Data that looks like a tagged value must come back as the data that it was.
            return _tagged("dict", list(fields.items())) if _TYPE in fields else fields
        case tuple() | set() | frozenset():
            kind = next(each for each in (tuple, set, frozenset) if isinstance(value, each))
            return _tagged(kind.__name__, [_plain(each) for each in value])
        case datetime():
            is_pendulum = type(value).__module__.startswith("pendulum")
            return _tagged("datetime", [value.isoformat(), getattr(value.tzinfo, "key", None), is_pendulum])
        case date() | time():
            return _tagged("date" if isinstance(value, date) else "time", value.isoformat())
        case timedelta():
            return _tagged("timedelta", value.total_seconds())
        case Decimal() | UUID():
            return _tagged("decimal" if isinstance(value, Decimal) else "uuid", str(value))
        case bytes() | memoryview():
            return _tagged("bytes", b64encode(value).decode())
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            return _tagged("dataclass", [name_of_class(type(value)), _plain(fields)])
        case _ if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.number | numpy.bool_):
            return _plain(value.item())
    raise TypeError(
        f"An XCom cannot hold a {type(value).__name__}. Pass plain data, or write it to a file and pass the path."
    )


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {_TYPE: kind, _VALUE: value}


def _datetime(parts: list[Any]) -> datetime:
    text, zone, is_pendulum = parts
    moment = datetime.fromisoformat(text)
    moment = moment.astimezone(ZoneInfo(zone)) if zone else moment
    if is_pendulum:
        import pendulum

        return pendulum.instance(moment, tz=None)
    return moment


def _dataclass(file: str, name: str, fields: dict[str, Any]) -> Any:
    kind = find_class(name, file)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        module, _, qualified = name.partition(":")
        fix = "Define it outside any function" if "<locals>" in name else f"Import {module} at the top of its file"
        raise TypeError(
            f"The XCom holds the dataclass {qualified} of {module}, which this DAG does not have. "
            f"{fix}, or push dataclasses.asdict() of it."
        )
    instance = object.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(instance, field, value)
    return instance


_REVIVERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "datetime": _datetime,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": b64decode,
}
