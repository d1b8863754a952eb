"""Progress on standard error, shown only for work that takes a while."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from truthset._io.terminal import printable

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 0.7
_SECONDS_BEFORE_LINE = 3.0
_SECONDS_BETWEEN_LINES = 15.0


def say(message: str) -> None:
    """Print a message on standard error."""
    if sys.stderr is not None:
        print(f"truthset: {printable(message)}", file=sys.stderr, flush=True)


class Activity:
    """Context manager that shows a progress bar on a terminal, or periodic lines in a log."""

    def __init__(self, description: str, total: int | None = None, *, shown: bool = True) -> None:
        self.description = printable(description)
        self.total = total
        self.done = 0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True) if shown else None

    def __enter__(self) -> Activity:
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._thread:
            self._thread.join()

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items, counting each as done."""
        for item in items:
            yield item
            self.done += 1

    def _report(self) -> None:
        if sys.stderr is not None and sys.stderr.isatty():
            if not self._finished.wait(_SECONDS_BEFORE_BAR):
                self._draw_bar()
            return
        wait = _SECONDS_BEFORE_LINE
        while not self._finished.wait(wait):
            count = "" if self.total is None else f": {self.done:,} of {self.total:,}"
            say(f"{self.description}{count}")
            wait = _SECONDS_BETWEEN_LINES

    def _draw_bar(self) -> None:
        from rich import console, progress

        columns: list[progress.ProgressColumn] = [
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
        ]
        if self.total is not None:
            columns += [progress.MofNCompleteColumn(), progress.TimeRemainingColumn()]
        terminal = console.Console(stderr=True)
        with progress.Progress(
            *columns, console=terminal, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(self.description, total=self.total, completed=self.done)
            while not self._finished.wait(0.1):
                bar.update(task, completed=self.done)
