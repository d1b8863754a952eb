"""Makes long queries obey Ctrl-C."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from truthset._io.progress import Activity

T = TypeVar("T")


def interruptibly(description: str, work: Callable[[], T]) -> T:
    """Run `work` on a thread and exit at Ctrl-C, which DuckDB does not always obey."""
    from truthset_native.waiting import result_of  # Its package imports NumPy, which slows --help.

    try:
        with Activity(description):
            return result_of(ThreadPoolExecutor(1).submit(work))
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)
