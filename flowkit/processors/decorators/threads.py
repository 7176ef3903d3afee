"""Blocking work inside an async step."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


async def at_once(action: Callable[[], Result]) -> Result:
    return action()


async def in_thread(action: Callable[[], Result]) -> Result:
    future = asyncio.get_running_loop().run_in_executor(None, action)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        # The thread must have let go of the streams before they are closed.
        await asyncio.wait([future])
        raise
