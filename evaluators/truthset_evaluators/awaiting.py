"""Calls a user's `async` function from synchronous code."""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from truthset_native.waiting import result_of
from truthset_schemas.errors import UsageError

_STARTING = threading.Lock()
# If set, this collects the futures of running coroutines, so that its owner can cancel them.
RUNNING_COROUTINES: ContextVar[set[Any]] = ContextVar("running")


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function and return its result, waiting for it if it is awaitable."""
    result = function(*arguments)
    return _wait_for(result) if inspect.isawaitable(result) else result


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    with _STARTING:
        loop, thread = _event_loop(os.getpid())
    if threading.current_thread() is thread:
        raise UsageError("an async model or evaluator cannot itself evaluate another that is async")

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except (SystemExit, KeyboardInterrupt) as error:  # These would stop the loop for good.
            return None, error

    future = asyncio.run_coroutine_threadsafe(outcome(), loop)
    running = RUNNING_COROUTINES.get(set())
    running.add(future)
    try:
        result, error = result_of(future)
    finally:
        running.discard(future)
        future.cancel()  # After Ctrl-C.
    if error is not None:
        raise error
    return result


@functools.cache
def _event_loop(process_id: int) -> tuple[Any, threading.Thread]:
    """Return this process's one loop, since clients and semaphores bind to the first they see.

    It has its own thread, because the caller's may already run a loop, as a notebook's does.
    """
    import asyncio

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="truthset event loop", daemon=True)
    thread.start()
    return loop, thread
