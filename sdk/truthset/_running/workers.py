"""Scores the parts of a batch in several processes.

On Linux they are forked, so the evaluator and its types need not be importable or picklable.
Results come back as Arrow arrays, which name no class that must be.
"""

from __future__ import annotations

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np

from truthset._progress import Activity
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column, concatenate
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import TruthsetError, UserCodeError, listed
from truthset_schemas.match_columns import FIELDS
from truthset_schemas.native import Ints
from truthset_schemas.results import Batch, BatchResult, part_of

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_PARTS_PER_WORKER = 16
_LARGEST_PART = 2000

Span = tuple[int, int]
Scorer = Callable[[Batch], BatchResult]


class _Part(NamedTuple):
    """A part's scores, metrics and match fields, each as an array and its layout's JSON."""

    columns: list[tuple[Any, dict[str, Any]]]
    match_counts: Ints
    warnings: Sequence[str]


class _Failure(NamedTuple):
    error: TruthsetError
    trace: str


class WorkerTraceback(Exception):
    """Shows where in a worker an error arose."""


def score_in_processes(
    scorer: Scorer, title: str, batch: Batch, workers: int, progress: bool
) -> BatchResult:
    """Return what `scorer` would for the whole batch. `title` names it in messages."""
    size = min(-(-len(batch) // (workers * _PARTS_PER_WORKER)), _LARGEST_PART)
    spans = [(start, min(start + size, len(batch))) for start in range(0, len(batch), size)]
    context: Any = multiprocessing.get_context(START_METHOD)
    processes: dict[Any, Any] = {}
    owed, parts = {}, {}
    try:
        for share in filter(None, (spans[worker::workers] for worker in range(workers))):
            receiver, sender = context.Pipe(duplex=False)
            inherited = [*processes, receiver] if START_METHOD == "fork" else []
            process = context.Process(
                target=_work, args=(scorer, title, batch, share, sender, inherited)
            )
            process.start()
            sender.close()
            processes[receiver], owed[receiver] = process, share[::-1]
        with Activity("scoring", len(batch), shown=progress) as activity:
            while waiting := [receiver for receiver, share in owed.items() if share]:
                for receiver in wait(waiting):
                    start, stop = owed[receiver].pop()
                    ids = batch.sample_ids[start:stop]
                    parts[start] = _receive(receiver, processes[receiver], title, ids)
                    activity.done += stop - start
        for process in processes.values():
            process.join(1)  # Lets it flush what it has printed.
    finally:
        for receiver, process in processes.items():
            process.kill()
            process.join()
            receiver.close()
    return _joined(batch, [parts[start] for start, _ in spans])


def _receive(receiver: Any, process: Any, title: str, sample_ids: Sequence[str]) -> _Part:
    try:
        message: _Part | _Failure = receiver.recv()
    except (EOFError, OSError):
        process.join()
        raise UserCodeError(
            f"a process running {title} ended with status {process.exitcode}, on one of the "
            f"samples {listed(sample_ids)}"
        ) from None
    if isinstance(message, _Failure):
        raise message.error from WorkerTraceback(message.trace)
    return message


def _work(
    scorer: Scorer, title: str, batch: Batch, spans: list[Span], sender: Any, inherited: list[Any]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    for receiver in inherited:  # So that sending fails, and ends this, if the parent is killed.
        receiver.close()
    if torch := sys.modules.get("torch"):  # Its thread pool does not survive a fork.
        torch.set_num_threads(1)
    for span in spans:
        message: _Part | _Failure
        try:
            message = _packed(scorer(part_of(batch, *span)))
        except Exception as error:
            ours = type(error).__module__ == TruthsetError.__module__
            reported = error if ours else UserCodeError(f"{title} failed: {error!r}")
            assert isinstance(reported, TruthsetError)
            message = _Failure(reported, "\n" + traceback.format_exc())
        try:
            sender.send(message)
        except BrokenPipeError:
            return


def _packed(results: BatchResult) -> _Part:
    fields = results.matches.fields()
    absent = build.nulls(len(results.matches))
    columns = [results.scores, results.metrics, *(fields.get(name, absent) for name in FIELDS)]
    arrow = [(column.array, column.layout.to_json()) for column in columns]
    return _Part(arrow, np.diff(results.match_offsets), results.warnings)


def _joined(batch: Batch, parts: Sequence[_Part]) -> BatchResult:
    scores, metrics, *fields = (
        concatenate([Column(array, Layout.from_json(layout)) for array, layout in pieces])
        for pieces in zip(*(part.columns for part in parts), strict=True)
    )
    offsets = arrays.offsets_of(np.concatenate([part.match_counts for part in parts]))
    matches = build.records(dict(zip(FIELDS, fields, strict=True)), int(offsets[-1]))
    notes = [note for part in parts for note in part.warnings]
    return BatchResult(batch, scores, metrics, offsets, matches, notes)
