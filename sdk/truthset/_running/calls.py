"""Calls a user's model or evaluator: several calls at once, each tried again if it raises."""

from __future__ import annotations

import contextvars
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from truthset_evaluators.awaiting import call

T = TypeVar("T")
R = TypeVar("R")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0  # In seconds.
_JITTER = random.SystemRandom()  # Leaves the user's seeded generator alone.
_ABANDONED = contextvars.ContextVar("abandoned", default=threading.Event())  # noqa: B039


@dataclass(frozen=True)
class Calls:
    """How calls are made, and whether a sample on which they fail is recorded and left out."""

    concurrency: int = 1
    retries: int = 0
    records_failures: bool = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return what the function gives. The pause before each retry is about twice the last."""
        pause = FIRST_PAUSE
        for _ in range(self.retries):
            try:
                return call(function, *arguments)
            except Exception:
                if _ABANDONED.get().wait(pause * _JITTER.uniform(0.5, 1)):
                    raise
            pause = min(2 * pause, LONGEST_PAUSE)
        return call(function, *arguments)

    def each(self, work: Callable[[T], Iterable[R]], jobs: Iterable[T]) -> Iterator[R]:
        """The results of all jobs, as they come. A job is taken only once there is room for it."""
        waiting = iter(jobs)
        if self.concurrency == 1:
            for job in waiting:
                yield from work(job)
            return
        abandoned = threading.Event()

        def finished(job: T) -> list[R]:
            _ABANDONED.set(abandoned)
            return list(work(job))

        pool, running = ThreadPoolExecutor(self.concurrency), set[Any]()
        try:
            while True:
                for job in islice(waiting, self.concurrency - len(running)):
                    running.add(pool.submit(contextvars.copy_context().run, finished, job))
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in sorted(done, key=lambda one: one.exception() is not None):
                    yield from future.result()
        finally:
            abandoned.set()
            pool.shutdown(wait=False)
