"""The samples that wait for a model or an evaluator, and the rule for giving up after failures."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import Fault
from truthset_schemas.errors import UserCodeError, counted, listed

_MAX_CONSECUTIVE_FAILURES = 5  # So many in a row suggest broken code, and not bad samples.
MAX_FAILURES_PRINTED = 10

Outcome = tuple[int, Any]  # A sample's position, and its result or its `Fault`.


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


def process_batches(
    process: Callable[[BatchQueue], Iterator[Outcome]],
    batches: Iterable[Sequence[Any]],
    *,
    keep_going: bool,
    calls: CallPolicy,
    has_successes: bool,
) -> Iterator[Outcome]:
    """Yield the outcome of each sample. Without `keep_going`, stop at the first failure."""
    # Among concurrent calls, scattered failures return first and so look consecutive.
    limit = _MAX_CONSECUTIVE_FAILURES * calls.concurrency if keep_going else 1
    is_unlimited = calls.records_failures and has_successes
    queue = BatchQueue(
        batches, math.inf if is_unlimited else limit, until_success=calls.records_failures
    )
    yield from process(queue)
    if keep_going:  # A run of bad samples must not keep the rest from being tried.
        queue.reverse()
        yield from process(queue)


def failure_report(
    faults: Mapping[str, Fault], untried: int, saved: int, noun: str, reset: bool
) -> UserCodeError:
    """Return one error for all faults, given by sample id. `noun` names what the store `saved`."""
    first, *others = faults
    message = str(faults[first].error)
    if others:
        message += (
            f". It also failed on {counted(len(others), 'other sample')}: {listed(others, 20)}"
        )
    if untried:
        message += f". It kept failing, so it was not tried on {counted(untried, 'sample')}"
    if saved:
        how = "the same call without reset" if reset else "the same call"
        message += f". The store has its {counted(saved, f'other {noun}')}, so {how} resumes"
    error = UserCodeError(message)
    error.__cause__ = faults[first].cause
    return error
