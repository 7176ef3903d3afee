"""`@table_processor`. The formats load only when it is used."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

from flowkit.model.processor import Processor
from flowkit.processors.decorators.decorated import annotation_of, is_async, mistake_in, processor_class

Function = Callable[..., Any]


@overload
def table_processor(function: Function, /) -> type[Processor]: ...
@overload
def table_processor(
    *,
    relationships: Sequence[str] = ...,
    setup: Callable[[], Any] | None = ...,
    sink: bool = ...,
    pure: bool = ...,
) -> Callable[[Function], type[Processor]]: ...
def table_processor(
    function: Function | None = None,
    /,
    *,
    relationships: Sequence[str] = ("success",),
    setup: Callable[[], Any] | None = None,
    sink: bool = False,
    pure: bool = False,
) -> Any:
    """Make a processor of a function of a table. Its first parameter's annotation chooses Polars, pandas or pyarrow.

    It is called for each chunk of a file, and returns a table or a `(relationship, table)` pair, or yields any number
    of them. If it raises, the whole FlowFile fails. Its other parameters are as for `@record_processor`.
    """
    if function is None:
        return partial(table_processor, relationships=relationships, setup=setup, sink=sink, pure=pure)
    from flowkit.processors.decorators.table_function import AsyncTableFunction, TableFunction
    from flowkit.records.dataframes import library_of

    first = next(iter(inspect.signature(function).parameters.values()), None)
    try:
        library = first and library_of(annotation_of(function, first))
    except NameError as error:
        raise mistake_in(
            function, f"names {error.name!r} in an annotation. Import it at the top of the file."
        ) from None
    if not library:
        raise mistake_in(
            function,
            "needs a first parameter that is annotated as polars.DataFrame, pandas.DataFrame or pyarrow.Table.",
        )
    return processor_class(
        AsyncTableFunction if is_async(function) else TableFunction,
        function,
        subject=True,
        supplies=("flowfile", "context"),
        setup=setup,
        relationships=relationships,
        sink=sink,
        pure=pure,
        library=library,
    )
