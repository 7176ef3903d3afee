"""The store of DAGs, as a route's parameter."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends

from flowkit.dags.store import DagStore


def _store() -> Iterator[DagStore]:
    with DagStore.open() as store:
        yield store


Store = Annotated[DagStore, Depends(_store)]
