"""Errors from a model or an evaluator on single samples, and the rule for giving up."""

from __future__ import annotations

import contextlib
import math
import pickle
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from truthset._core.running.calls import CallPolicy
from truthset._io.progress import say
from truthset_schemas.errors import TruthsetError, UserCodeError, counted, listed

_MAX_CONSECUTIVE_FAILURES = 5  # So many in a row suggest broken code, and not bad samples.
_MAX_FAILURES_PRINTED = 10

Outcome = tuple[int, Any]  # A sample's position, and its result or its `Fault`.


class WorkerTraceback(Exception):
    """The traceback of an error in a worker."""

    @classmethod
    def of(cls, error: BaseException) -> WorkerTraceback:
        """Keep only the text, since the exception may not be picklable."""
        return cls("".join(traceback.format_exception(error)))


class Fault(NamedTuple):
    """An error to raise later, and its cause. One made by `of` can be sent between processes."""

    error: TruthsetError
    cause: BaseException

    @classmethod
    def of(cls, error: BaseException, title: str) -> Fault:
        """Keep a picklable `TruthsetError`. Wrap any other error in one that names `title`."""
        cause = WorkerTraceback.of(error)
        if isinstance(error, TruthsetError):
            with contextlib.suppress(Exception):
                return cls(pickle.loads(pickle.dumps(error)), cause)
        return cls(UserCodeError(f"{title} failed: {error!r}"), cause)


class BatchQueue:
    """Yields batches until there have been `max_failures` consecutive failures.

    With `until_success`, the limit is lifted as soon as any sample succeeds.
    """

    def __init__(
        self, batches: Iterable[Sequence[Any]], max_failures: float, *, until_success: bool = False
    ) -> None:
        self._batches, self._max_failures = deque(batches), max_failures
        self._until_success = until_success
        self._failures = 0

    @property
    def has_given_up(self) -> bool:
        """Whether the limit on consecutive failures has been reached."""
        return self._failures >= self._max_failures

    def __iter__(self) -> Iterator[Sequence[Any]]:
        while self._batches and not self.has_given_up:
            yield self._batches.popleft()

    def peek(self) -> Sequence[Any]:
        """Return the next batch without removing it."""
        return self._batches[0] if self._batches else ()

    def track(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Yield outcomes and count the failures. The count stops once it reaches the limit."""
        for outcome in outcomes:
            has_failed = isinstance(outcome[1], Fault)
            if self._until_success and not has_failed:
                self._max_failures = math.inf
            if not self.has_given_up:
                self._failures = self._failures + 1 if has_failed else 0
            yield outcome

    def reverse(self) -> None:
        """Continue from the other end, with the count of failures reset."""
        self._batches.reverse()
        self._failures = 0


class FaultLog:
    """The faults of one pass over the samples, by position, and the rule for giving up."""

    def __init__(self, calls: CallPolicy, sample_ids: Sequence[str], *, is_saved: bool) -> None:
        self._calls, self._sample_ids, self._is_saved = calls, sample_ids, is_saved
        self.keep_going = is_saved or calls.records_failures
        self.faults: dict[int, Fault] = {}

    def attempt(
        self,
        process: Callable[[BatchQueue], Iterator[Outcome]],
        batches: Iterable[Sequence[Any]],
        *,
        has_successes: bool,
    ) -> Iterator[Outcome]:
        """Yield the outcome of each sample. Without `keep_going`, stop at the first failure."""
        # Among concurrent calls, scattered failures return first and so look consecutive.
        limit = _MAX_CONSECUTIVE_FAILURES * self._calls.concurrency if self.keep_going else 1
        records = self._calls.records_failures
        queue = BatchQueue(
            batches, math.inf if records and has_successes else limit, until_success=records
        )
        yield from process(queue)
        if self.keep_going:  # A run of bad samples must not keep the rest from being tried.
            queue.reverse()
            yield from process(queue)

    def add(self, position: int, fault: Fault) -> None:
        self.faults[position] = fault
        if self.keep_going and len(self.faults) <= _MAX_FAILURES_PRINTED:
            say(str(fault.error))

    def raise_if_fatal(self, total: int, succeeded: int, noun: str, *, reset: bool) -> None:
        """Raise one error for all faults, unless they can be recorded. `noun` is what is saved."""
        untried = total - succeeded - len(self.faults) if self.keep_going else 0
        if not self.faults or (self._calls.records_failures and succeeded and not untried):
            return
        first, *others = sorted(self.faults)
        message = str(self.faults[first].error)
        if others:
            ids = listed([self._sample_ids[position] for position in others], 20)
            message += f". It also failed on {counted(len(others), 'other sample')}: {ids}"
        if untried:
            message += f". It kept failing, so it was not tried on {counted(untried, 'sample')}"
        if self._is_saved and succeeded:
            how = "the same call without reset" if reset else "the same call"
            saved = counted(succeeded, f"other {noun}")
            message += f". The store has its {saved}, so {how} resumes"
        raise UserCodeError(message) from self.faults[first].cause
