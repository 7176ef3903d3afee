"""Working ahead on other cores, for work that Arrow does without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_DEPTH, _THREADS = 3, 2


def mapped_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, with the next few results made in other threads. An error in `items` keeps its place among them."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_THREADS, "flowkit-ahead") as pool:
        remaining, error = iter(items), None
        while True:
            try:
                while not error and len(pending) < _DEPTH:
                    pending.append(pool.submit(function, next(remaining)))
            except Exception as raised:
                error = raised
            if not pending:
                break
            yield pending.popleft().result()
    if error and not isinstance(error, StopIteration):
        raise error
