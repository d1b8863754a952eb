"""Runs the SQL that a page sends, in a process that is killed when its time is up.

DuckDB can be interrupted only between chunks of rows, so one slow function call would outlast any
limit set in this process, and one huge value would take the server down with it. This module
imports little, so that a new process ignores Ctrl-C almost at once.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from truthset_schemas.errors import InputError, TruthsetError

T = TypeVar("T")


class TimeLimitError(InputError):
    """A job was stopped because its time was up."""


class Sandbox:
    """One worker process, which starts on demand and runs one job at a time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._worker: tuple[Any, Any] | None = None

    def run(self, prepare: Callable[..., Callable[[], T]], *arguments: object) -> T:
        """Call what `prepare(*arguments)` returns. Only that second call is timed."""
        with self._lock:
            pipe = self._pipe()
            try:
                pipe.send((prepare, arguments))
                outcome, value = pipe.recv()
                if outcome == "prepared":
                    if not pipe.poll(self._seconds):
                        self.close()
                        raise TimeLimitError(
                            f"it was stopped at the time limit of {self._seconds:g} s"
                        )
                    outcome, value = pipe.recv()
            except (EOFError, OSError):
                self.close()
                raise InputError(
                    "the process that ran it died, perhaps for lack of memory"
                ) from None
        if outcome == "failed":
            raise InputError(value)
        result: T = value
        return result

    def close(self) -> None:
        """Kill the process. The next job starts another."""
        worker, self._worker = self._worker, None
        if worker:
            worker[0].kill()
            worker[0].join()

    def _pipe(self) -> Any:
        if self._worker is None or not self._worker[0].is_alive():
            context = multiprocessing.get_context("spawn")
            parent_end, child_end = context.Pipe()
            process = context.Process(target=_serve_jobs, args=(child_end,), daemon=True)
            process.start()
            child_end.close()
            self._worker = process, parent_end
        return self._worker[1]


def _serve_jobs(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server handles Ctrl-C and stops this.
    warnings.simplefilter("ignore")  # The server has already shown the store's warnings.
    os.chdir(tempfile.gettempdir())  # DuckDB would otherwise spill into the user's folder.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            prepare, arguments = pipe.recv()
        except EOFError:
            return
        try:
            job = prepare(*arguments)
            pipe.send(("prepared", None))
            pipe.send(("done", job()))
        except TruthsetError as error:
            pipe.send(("failed", str(error)))
        except Exception as error:  # Such as a date that Python cannot hold.
            pipe.send(("failed", f"{type(error).__name__}: {error}"))


def _exit_with_parent() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(0)
