"""Scores the parts of a batch in a process pool.

On Linux the workers are forked, so the evaluator and its types need not be picklable.

Results come back in files. A worker that was killed halfway through a long message, as for lack of
memory, would leave the pool waiting for the rest for ever.
"""

from __future__ import annotations

import contextlib
import copy
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truthset._core.running.faults import Fault
from truthset._core.running.parts import Part, Scorer, Span, to_part
from truthset._io.progress import Activity
from truthset_native.waiting import completed
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import UserCodeError, listed
from truthset_schemas.results import Batch, part_of

START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_job: _Job  # Set in each worker.


def score_in_processes(
    scorer: Scorer, title: str, batch: Batch, spans: list[Span], workers: int, progress: bool
) -> Generator[tuple[int, Part]]:
    """Yield the first row and the results of each part of a batch, in order of completion.

    `title` names the evaluator in error messages.
    """
    context, processes = _recording_context()
    with tempfile.TemporaryDirectory(prefix="truthset-") as folder:
        job = _Job(scorer, title, batch, spans, Path(folder), context.RawArray("q", len(spans)))
        pool = ProcessPoolExecutor(min(workers, len(spans)), context, _initialize, (job,))
        try:
            with _frozen_garbage():  # Submitting starts the workers.
                futures = {pool.submit(_score, number): span for number, span in enumerate(spans)}
            with Activity("scoring", len(batch), shown=progress) as activity:
                for future in completed(futures):
                    start, stop = futures[future]
                    yield start, _take_part(job.folder / future.result())
                    activity.done += stop - start
        except BrokenProcessPool:
            pool.shutdown()
            raise job.crash_error(processes) from None
        except BaseException:
            for process in processes:
                if process.pid:
                    process.kill()
            raise
        finally:
            pool.shutdown()


@dataclass(frozen=True)
class _Job:
    """The work. `pids`, in shared memory, has the id of the process that is scoring each span."""

    scorer: Scorer
    title: str
    batch: Batch
    spans: list[Span]
    folder: Path
    pids: Any

    def crash_error(self, processes: Sequence[Any]) -> UserCodeError:
        """Describe the worker that died. The pool has stopped the others with SIGTERM."""
        dead = min(processes, key=lambda process: process.exitcode in (0, -signal.SIGTERM))
        message = f"a process running {self.title} ended with status {dead.exitcode}"
        if dead.pid in self.pids:
            message += f", {self.location(list(self.pids).index(dead.pid))}"
        return UserCodeError(message)

    def location(self, number: int) -> str:
        return f"on one of the samples {listed(self.batch.sample_ids[slice(*self.spans[number])])}"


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
    shutil.rmtree(_job.folder, ignore_errors=True)
    os._exit(1)


def _score(number: int) -> str:
    """Write a span's `Part` or `Fault` to a file, and return the file's name."""
    _job.pids[number] = os.getpid()
    try:
        result: Part | Fault = to_part(_job.scorer(part_of(_job.batch, *_job.spans[number])))
    except BaseException as error:
        result = Fault.of(error, f"{_job.location(number)}, {_job.title}")
    with (_job.folder / str(number)).open("wb") as file:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(result)
    _job.pids[number] = 0
    return str(number)


class _Pickler(pickle.Pickler):
    """Refers to the classes in a layout by name alone, since they need not be picklable."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Layout):
            return Layout.from_json, (value.to_json(),)
        return NotImplemented


def _take_part(path: Path) -> Part:
    result: Part | Fault = pickle.loads(path.read_bytes())
    path.unlink()
    if isinstance(result, Fault):
        raise result.error from result.cause
    return result
