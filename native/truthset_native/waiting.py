"""Waits for other threads and processes in a way that Ctrl-C always ends.

A signal does not wake a waiting thread if it came just before the wait, or went to another thread.
Python acts on it only once the wait is over, so these waits are short and repeated.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from queue import Empty, Queue
from typing import TypeVar

T = TypeVar("T")

_SECONDS_PER_WAIT = 0.1


def next_in(queue: Queue[T]) -> T:
    """Remove and return a queue's next item, once there is one."""
    if threading.current_thread() is not threading.main_thread():
        return queue.get()  # Only the main thread handles signals.
    while True:
        with contextlib.suppress(Empty):
            return queue.get(timeout=_SECONDS_PER_WAIT)


def completed(futures: Collection[Future[T]]) -> Iterator[Future[T]]:
    """Yield each future when it finishes or is cancelled."""
    done = Queue[Future[T]]()
    for future in futures:
        future.add_done_callback(done.put)
    for _ in futures:
        yield next_in(done)


def result_of(future: Future[T]) -> T:
    """Return a future's result, or raise its error, once it has finished."""
    return next(completed([future])).result()
