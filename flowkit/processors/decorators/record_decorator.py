"""`@record_processor`. The formats load only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

from flowkit.model.processor import Processor
from flowkit.processors.decorators.decorated import is_async, processor_class

Function = Callable[..., Any]


@overload
def record_processor(function: Function, /) -> type[Processor]: ...
@overload
def record_processor(
    *,
    relationships: Sequence[str] = ...,
    setup: Callable[[], Any] | None = ...,
    sink: bool = ...,
    pure: bool = ...,
) -> Callable[[Function], type[Processor]]: ...
def record_processor(
    function: Function | None = None,
    /,
    *,
    relationships: Sequence[str] = ("success",),
    setup: Callable[[], Any] | None = None,
    sink: bool = False,
    pure: bool = False,
) -> Any:
    """Make a processor of a function of one record. Its keyword-only parameters are the properties.

    It returns a dict or a `(relationship, dict)` pair, or yields any number of them. If it raises, that record
    alone goes to `failure`. It may also take `flowfile` and `context`. Each step takes `reader` and `writer`.
    An async one has `concurrency` records in flight, and its results keep their order.
    """
    if function is None:
        return partial(record_processor, relationships=relationships, setup=setup, sink=sink, pure=pure)
    from flowkit.processors.decorators.async_record_function import AsyncRecordFunction
    from flowkit.processors.decorators.record_function import RecordFunction

    return processor_class(
        AsyncRecordFunction if is_async(function) else RecordFunction,
        function,
        subject=True,
        supplies=("flowfile", "context"),
        setup=setup,
        relationships=relationships,
        sink=sink,
        pure=pure,
    )
