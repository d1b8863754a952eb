"""Scores the parts of a batch in several processes.

On Linux they are forked, so the evaluator and its types need not be importable or picklable.
"""

from __future__ import annotations

import gc
import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from typing import Any

from truthset._core.running.faults import Fault
from truthset._core.running.parts import Part, Scorer, Span, packed, spans_for
from truthset._io.progress import Activity
from truthset_schemas.errors import UserCodeError, listed
from truthset_schemas.results import Batch, part_of

START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def score_in_processes(
    scorer: Scorer, title: str, batch: Batch, workers: int, progress: bool
) -> Iterator[tuple[int, Part]]:
    """What `scorer` gives for each part of a batch, as it comes, with the part's first row.

    `title` names it in messages.
    """
    spans = spans_for(len(batch), workers)
    context: Any = multiprocessing.get_context(START_METHOD)
    processes: dict[Any, Any] = {}
    owed = {}
    try:
        for share in filter(None, (spans[worker::workers] for worker in range(workers))):
            receiver, sender = context.Pipe(duplex=False)
            inherited = [*processes, receiver] if START_METHOD == "fork" else []
            process = context.Process(
                target=_work, args=(scorer, title, batch, share, sender, inherited)
            )
            _start(process)
            sender.close()
            processes[receiver], owed[receiver] = process, share[::-1]
        with Activity("scoring", len(batch), shown=progress) as activity:
            while waiting := [receiver for receiver, share in owed.items() if share]:
                for receiver in wait(waiting):
                    start, stop = owed[receiver].pop()
                    ids = batch.sample_ids[start:stop]
                    yield start, _receive(receiver, processes[receiver], title, ids)
                    activity.done += stop - start
        for process in processes.values():
            process.join(1)  # Lets it flush what it has printed.
    finally:
        for receiver, process in processes.items():
            process.kill()
            process.join()
            receiver.close()


def _start(process: Any) -> None:
    """A fork must not collect its parent's garbage: closing a DuckDB database there crashes it."""
    was_frozen = gc.get_freeze_count()
    gc.freeze()
    try:
        process.start()
    finally:
        if not was_frozen:
            gc.unfreeze()


def _receive(receiver: Any, process: Any, title: str, sample_ids: Sequence[str]) -> Part:
    try:
        message: Part | Fault = receiver.recv()
    except (EOFError, OSError):
        process.join()
        raise UserCodeError(
            f"a process running {title} ended with status {process.exitcode}, on one of the "
            f"samples {listed(sample_ids)}"
        ) from None
    if isinstance(message, Fault):
        raise message.error from message.cause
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
        message: Part | Fault
        try:
            message = packed(scorer(part_of(batch, *span)))
        except Exception as error:
            message = Fault.of(error, title)
        try:
            sender.send(message)
        except BrokenPipeError:
            return
