"""Scores the parts of a batch in a process pool.

On Linux the workers are forked, so the evaluator and its types need not be picklable.
"""

from __future__ import annotations

import contextlib
import copy
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

from truthset._core.running.faults import Fault
from truthset._core.running.parts import Part, Scorer, Span, spans_for, to_part
from truthset._io.progress import Activity
from truthset_schemas.errors import UserCodeError, listed
from truthset_schemas.results import Batch, part_of

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_IDLE, _CANCELLED = 0, -1

_job: _Job  # Set in each worker.


def score_in_processes(
    scorer: Scorer, title: str, batch: Batch, workers: int, progress: bool
) -> Iterator[tuple[int, Part]]:
    """Yield the first row and the results of each part of a batch, in order of completion.

    `title` names the evaluator in error messages.
    """
    context, processes = _recording_context()
    job = _Job(scorer, title, batch, spans_for(len(batch), workers), context)
    pool = ProcessPoolExecutor(min(workers, len(job.spans)), context, _initialize, (job,))
    try:
        with _frozen_garbage():  # Submitting starts the workers.
            futures = {pool.submit(_score, number): span for number, span in enumerate(job.spans)}
        with Activity("scoring", len(batch), shown=progress) as activity:
            for future in as_completed(futures):
                (start, stop), result = futures.pop(future), future.result()
                if isinstance(result, Fault):
                    raise result.error from result.cause
                yield start, result
                activity.done += stop - start
    except BrokenProcessPool:
        pool.shutdown()
        raise job.crash_error(processes) from None
    except BaseException:
        job.cancel(processes)
        raise
    finally:
        pool.shutdown()


class _Job:
    """The work, and in shared memory the id of the process that is scoring each span."""

    def __init__(
        self, scorer: Scorer, title: str, batch: Batch, spans: list[Span], context: Any
    ) -> None:
        self._scorer, self._title, self._batch, self.spans = scorer, title, batch, spans
        self._pids = context.Array("q", len(spans))

    def score(self, number: int) -> Part | Fault:
        with self._pids.get_lock():
            if self._pids[number] == _CANCELLED:
                os._exit(0)
            self._pids[number] = os.getpid()
        try:
            return to_part(self._scorer(part_of(self._batch, *self.spans[number])))
        except BaseException as error:
            return Fault.of(error, f"{self._location(number)}, {self._title}")
        finally:
            self._pids[number] = _IDLE

    def cancel(self, processes: Sequence[Any]) -> None:
        """Kill only the workers that are scoring. One killed while sending would hang the pool."""
        with self._pids.get_lock():
            busy = set(self._pids)
            self._pids[:] = [_CANCELLED] * len(self.spans)
            for process in processes:
                if process.pid in busy:
                    process.kill()

    def crash_error(self, processes: Sequence[Any]) -> UserCodeError:
        """Describe the worker that died. The pool has stopped the others with SIGTERM."""
        dead = min(processes, key=lambda process: process.exitcode in (0, -signal.SIGTERM))
        message = f"a process running {self._title} ended with status {dead.exitcode}"
        pids = list(self._pids.get_obj())
        if dead.pid in pids:
            message += f", {self._location(pids.index(dead.pid))}"
        return UserCodeError(message)

    def _location(self, number: int) -> str:
        return f"on one of the samples {listed(self._batch.sample_ids[slice(*self.spans[number])])}"


def _recording_context() -> tuple[Any, list[Any]]:
    """A multiprocessing context, and the processes made with it, which a pool does not expose."""
    original: Any = multiprocessing.get_context(START_METHOD)
    context, processes = copy.copy(original), []

    def make_process(**options: Any) -> Any:
        processes.append(original.Process(**options))
        return processes[-1]

    context.Process = make_process
    return context, processes


@contextlib.contextmanager
def _frozen_garbage() -> Iterator[None]:
    """A fork must not collect its parent's garbage: closing a DuckDB database there crashes it."""
    was_frozen = gc.get_freeze_count()
    gc.freeze()
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()


def _initialize(job: _Job) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):  # Its thread pool does not survive a fork.
        torch.set_num_threads(1)


def _exit_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)


def _score(number: int) -> Part | Fault:
    return _job.score(number)
