"""Calls a model or an evaluator concurrently, with retries."""

from __future__ import annotations

import contextvars
import queue
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from truthset_evaluators.awaiting import RUNNING_COROUTINES, call
from truthset_native.waiting import next_in

T = TypeVar("T")
R = TypeVar("R")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0  # In seconds.
_JITTER = random.SystemRandom()  # Does not advance the user's seeded generator.
_ABANDONED = contextvars.ContextVar("abandoned", default=threading.Event())  # noqa: B039


@dataclass(frozen=True)
class CallPolicy:
    """The `concurrency`, `retries` and `on_failure` options of `evaluate`."""

    concurrency: int = 1
    retries: int = 0
    records_failures: bool = False

    @property
    def is_abandoned(self) -> bool:
        """Whether this thread's results are no longer awaited, as after Ctrl-C."""
        return _ABANDONED.get().is_set()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function, and retry with exponential backoff and jitter if it raises."""
        pause = FIRST_PAUSE
        for _ in range(self.retries):
            try:
                return call(function, *arguments)
            except Exception:
                if _ABANDONED.get().wait(pause * _JITTER.uniform(0.5, 1)):
                    raise
            pause = min(2 * pause, LONGEST_PAUSE)
        return call(function, *arguments)

    def map_unordered(self, work: Callable[[T], Iterable[R]], jobs: Iterable[T]) -> Iterator[R]:
        """Yield results in order of completion. A job is drawn only when a thread is free."""
        if self.concurrency == 1:
            for job in jobs:
                yield from work(job)
        else:
            yield from _in_threads(work, iter(jobs), self.concurrency)


def _in_threads(work: Callable[[T], Iterable[R]], jobs: Iterator[T], count: int) -> Iterator[R]:
    """Unlike a thread pool, this uses daemons, so that Ctrl-C ends a call that hangs."""
    abandoned, coroutines = threading.Event(), set[Any]()
    waiting, done = queue.SimpleQueue[list[T]](), queue.Queue[list[R] | BaseException]()

    def serve() -> None:
        _ABANDONED.set(abandoned)
        RUNNING_COROUTINES.set(coroutines)
        while job := waiting.get():
            try:
                done.put(list(work(job[0])))
            except BaseException as error:
                done.put(error)

    running = threads = 0
    try:
        while True:
            for job in islice(jobs, count - running):
                waiting.put([job])
                running += 1
                if threads < running:
                    context, threads = contextvars.copy_context(), threads + 1
                    threading.Thread(target=context.run, args=(serve,), daemon=True).start()
            if not running:
                return
            results, running = next_in(done), running - 1
            if isinstance(results, BaseException):
                raise results
            yield from results
    finally:
        abandoned.set()
        for coroutine in tuple(coroutines):
            coroutine.cancel()
        for _ in range(threads):
            waiting.put([])
