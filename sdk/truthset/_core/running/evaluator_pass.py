"""Scores the samples with one evaluator: early checks, saved results and failed samples."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from truthset._core.results.evaluators import check_measures, overrides_of, version_of
from truthset._core.running.batch_queue import (
    MAX_FAILURES_PRINTED,
    BatchQueue,
    Outcome,
    failure_report,
    process_batches,
)
from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import Fault, WorkerTraceback
from truthset._core.running.parts import join_parts
from truthset._core.running.saved_results import Row, SavedResults
from truthset._core.running.scoring import Workers, score_with
from truthset._io.progress import Activity, say
from truthset_evaluators.evaluator import Evaluator, score_one, works_on_batches
from truthset_evaluators.measures.checking import InputCheck
from truthset_evaluators.measures.declared import aggregate_measures
from truthset_native import Ints
from truthset_schemas.errors import UsageError, UserCodeError, counted
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult, part_of, rows_of

_MAX_PREVIEWS = 5
_FAILED = "truthset: failed"  # The metric in which a worker reports a sample's error.


class EvaluatorPass:
    """Scores the rows of a plan. A row's `number` is its position in the plan."""

    def __init__(
        self,
        evaluator: Evaluator,
        calls: CallPolicy,
        workers: Workers,
        saved: SavedResults | None,
        *,
        reset: bool,
        progress: bool,
    ) -> None:
        self.evaluator, self._title = evaluator, type(evaluator).__name__
        self._calls, self._workers, self.saved = calls, workers, saved
        self._reset, self._progress = reset, progress
        self._keep_going = saved is not None or calls.records_failures
        self._outcomes: dict[int, SampleResult | Fault] = {}
        self._reused = self._failed = 0
        measures, name = check_measures(evaluator), evaluator.score_metric
        is_mean = measures and "aggregate" not in overrides_of(evaluator)
        is_mean = is_mean and name not in aggregate_measures(evaluator) | measures
        self._check = InputCheck(self._title, measures, name if is_mean else None)

    @property
    def wants_preview(self) -> bool:
        """Whether scoring one more sample early could reveal a mistake in a measure."""
        is_local = not (works_on_batches(self.evaluator) or self._workers.suit(self.evaluator))
        return self._check.is_open and is_local and len(self._outcomes) < _MAX_PREVIEWS

    def preview(self, number: int, sample_id: str, row: Row) -> None:
        """Score a row while the model is still running, so that a wrong measure fails early."""
        if self._load_saved({number: row}, {number: sample_id}):
            self._record(
                number, sample_id, row, _try_score(self.evaluator, self._calls, sample_id, row)
            )
        outcome = self._outcomes[number]
        if isinstance(outcome, Fault) and not self._keep_going:
            raise outcome.error from outcome.cause

    def finish(self, batch: Batch, numbers: Ints) -> tuple[BatchResult, dict[int, Fault]]:
        """Score a batch of the plan's rows. Return the results, and the faults of rows left out."""
        is_plain = not (
            self._keep_going or self._outcomes or self.wants_preview or self._calls.concurrency > 1
        )
        if is_plain or works_on_batches(self.evaluator):
            options: dict[str, Any] = {"call": self._calls.call, "progress": self._progress}
            return score_with(self._workers, self.evaluator, batch, **options), {}
        rows = dict(zip(numbers.tolist(), batch, strict=True))
        ids = dict(zip(rows, batch.sample_ids, strict=True))
        pending = self._load_saved(
            {number: row for number, row in rows.items() if number not in self._outcomes}, ids
        )
        if self._reused:
            say(
                f"reused {self._reused:,} of {counted(len(rows), 'result')} of {self._title}, "
                f"version {version_of(self.evaluator)!r}. If it has changed since, change its "
                "version or pass reset=True"
            )
        if pending and self._workers.suit(self.evaluator):
            outcomes = self._score_on_workers(
                rows_of(batch, np.searchsorted(numbers, pending)), pending
            )
        else:
            outcomes = self._score_here(pending, ids, rows)
        with contextlib.closing(outcomes):  # An error here must stop the workers too.
            for number, outcome in outcomes:
                self._record(number, ids[number], rows[number], outcome)
        if self.saved is not None:
            self.saved.flush()

        known = dict(sorted(self._outcomes.items()))
        faults = {
            number: outcome for number, outcome in known.items() if isinstance(outcome, Fault)
        }
        results = {
            number: outcome
            for number, outcome in known.items()
            if isinstance(outcome, SampleResult)
        }
        untried = len(rows) - len(known) if self._keep_going else 0
        if faults and (untried or not results or not self._calls.records_failures):
            by_id = {ids[number]: fault for number, fault in faults.items()}
            saved = len(results) if self.saved else 0
            raise failure_report(by_id, untried, saved, "result", self._reset)
        scored = rows_of(batch, np.searchsorted(numbers, list(results))) if faults else batch
        return BatchResult.of(scored, list(results.values())), faults

    def _load_saved(self, rows: Mapping[int, Row], ids: Mapping[int, str]) -> list[int]:
        """Load the rows' saved results, and return the numbers of the rows that have none."""
        found = {} if self.saved is None else self.saved.find(rows, reset=self._reset)
        for number, result in found.items():
            self._check.add(ids[number], result.metrics)
        self._outcomes |= found
        self._reused += len(found)
        return [number for number in rows if number not in found]

    def _record(self, number: int, sample_id: str, row: Row, outcome: SampleResult | Fault) -> None:
        self._outcomes[number] = outcome
        if isinstance(outcome, Fault):
            self._failed += 1
            if self._keep_going and self._failed <= MAX_FAILURES_PRINTED:
                say(str(outcome.error))
            return
        self._check.add(sample_id, outcome.metrics)  # Raises before a bad result is saved.
        self._check.add_matches(sample_id, outcome.matches)
        if self.saved is not None:
            self.saved.add(number, row, outcome)
        if len(self._outcomes) - self._failed == _MAX_PREVIEWS:
            lack = f"none of the first {_MAX_PREVIEWS} samples has"
            for name in self._check.misspelt():
                raise UsageError(self._check.complaint(name, lack))
            for name in self._check.unseen:  # A later sample may well have it.
                say(self._check.complaint(name, lack))

    def _score_here(
        self, pending: Sequence[int], ids: Mapping[int, str], rows: Mapping[int, Row]
    ) -> Generator[Outcome]:
        def score(numbers: Sequence[int]) -> Iterator[Outcome]:
            for number in numbers:
                yield number, _try_score(self.evaluator, self._calls, ids[number], rows[number])

        def work(queue: BatchQueue) -> Iterator[Outcome]:
            return queue.track(self._calls.map_unordered(score, queue))

        with Activity("scoring", len(rows), shown=self._progress) as activity:
            activity.done = len(rows) - len(pending)
            yield from activity.counting(
                process_batches(
                    work,
                    ([number] for number in pending),
                    keep_going=self._keep_going,
                    calls=self._calls,
                    has_successes=len(self._outcomes) > self._failed,
                )
            )

    def _score_on_workers(self, batch: Batch, numbers: Sequence[int]) -> Generator[Outcome]:
        scorer = functools.partial(_score_part, self.evaluator, self._calls)
        for start, part in self._workers.parts(scorer, self._title, batch, self._progress):
            stop = start + len(part.match_counts)
            results = join_parts(part_of(batch, start, stop), [part])
            for number, result in zip(numbers[start:stop], results, strict=True):
                if _FAILED in result.metrics:
                    message, traceback = result.metrics[_FAILED]
                    yield number, Fault(UserCodeError(message), WorkerTraceback(traceback))
                else:
                    yield number, result


def _try_score(
    evaluator: Evaluator, calls: CallPolicy, sample_id: str, row: Row
) -> SampleResult | Fault:
    try:
        return score_one(evaluator, sample_id, row, calls.call)
    except UserCodeError as error:
        return Fault(error, error.__cause__ or error)


def _score_part(evaluator: Evaluator, calls: CallPolicy, batch: Batch) -> BatchResult:
    results = []
    for sample_id, row in zip(batch.sample_ids, batch, strict=True):
        outcome = _try_score(evaluator, calls, sample_id, row)
        if isinstance(outcome, Fault):
            texts = [str(outcome.error), str(WorkerTraceback.of(outcome.cause))]
            outcome = SampleResult(metrics={_FAILED: texts})
        results.append(outcome)
    return BatchResult.of(batch, results)
