"""The samples that wait for a model or an evaluator, and when to give up on them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from truthset._core.running.calls import Calls
from truthset._core.running.faults import Fault
from truthset_schemas.errors import UserCodeError, counted, listed

_MOST_FAILURES_IN_A_ROW = 5  # After these it is the code that is broken, and not the samples.
MOST_FAILURES_ANNOUNCED = 10

Outcome = tuple[int, Any]  # A sample's place, and its result or its `Fault`.


class Backlog:
    """The batches that wait. None is given out after `patience` failures in a row.

    One that `forgives` has endless patience once anything has succeeded.
    """

    def __init__(
        self, batches: Iterable[Sequence[Any]], patience: float, *, forgives: bool = False
    ) -> None:
        self._waiting, self._patience, self._forgives = deque(batches), patience, forgives
        self._in_a_row = 0

    @property
    def is_stuck(self) -> bool:
        """Whether patience has run out."""
        return self._in_a_row >= self._patience

    def __iter__(self) -> Iterator[Sequence[Any]]:
        while self._waiting and not self.is_stuck:
            yield self._waiting.popleft()

    def coming(self) -> Sequence[Any]:
        """The next batch, which stays."""
        return self._waiting[0] if self._waiting else ()

    def counting(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Pass outcomes on. Once stuck, it stays so, whatever other workers still bring."""
        for outcome in outcomes:
            has_failed = isinstance(outcome[1], Fault)
            if self._forgives and not has_failed:
                self._patience = math.inf
            if not self.is_stuck:
                self._in_a_row = self._in_a_row + 1 if has_failed else 0
            yield outcome

    def turn(self) -> None:
        """Go on from the other end, with new patience."""
        self._waiting.reverse()
        self._in_a_row = 0


def work_through(
    work: Callable[[Backlog], Iterator[Outcome]],
    batches: Iterable[Sequence[Any]],
    *,
    goes_on: bool,
    calls: Calls,
    has_successes: bool,
) -> Iterator[Outcome]:
    """The outcomes of the batches. Unless it `goes_on`, the first failure ends them."""
    # Among calls that overlap, scattered failures come back first, and so look like a run.
    patience = _MOST_FAILURES_IN_A_ROW * calls.concurrency if goes_on else 1
    is_endless = calls.records_failures and has_successes
    backlog = Backlog(
        batches, math.inf if is_endless else patience, forgives=calls.records_failures
    )
    yield from work(backlog)
    if goes_on:  # A run of bad samples must not keep the rest from being tried.
        backlog.turn()
        yield from work(backlog)


def failure_report(
    faults: Mapping[str, Fault], untried: int, kept: int, noun: str, reset: bool
) -> UserCodeError:
    """One error for all failures, by sample id. A store has `kept` results, each a `noun`."""
    first, *others = faults
    message = str(faults[first].error)
    if others:
        message += (
            f". It also failed on {counted(len(others), 'other sample')}: {listed(others, 20)}"
        )
    if untried:
        message += f". It kept failing, so it was not tried on {counted(untried, 'sample')}"
    if kept:
        how = "the same call without reset" if reset else "the same call"
        message += f". The store has its {counted(kept, f'other {noun}')}, so {how} resumes"
    error = UserCodeError(message)
    error.__cause__ = faults[first].cause
    return error
