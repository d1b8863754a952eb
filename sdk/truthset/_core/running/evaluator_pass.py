"""Scores the samples with one evaluator: early checks, saved results and failed samples."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from truthset._core.results.evaluators import check_measures, overrides_of, version_of
from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import BatchQueue, Fault, FaultLog, Outcome, WorkerTraceback
from truthset._core.running.parts import join_parts
from truthset._core.running.plan import Plan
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
        plan: Plan,
        evaluator: Evaluator,
        calls: CallPolicy,
        workers: Workers,
        saved: SavedResults | None,
        *,
        reset: bool,
        progress: bool,
    ) -> None:
        self.evaluator, self._title = evaluator, type(evaluator).__name__
        self._plan, self._ids = plan, plan.index.sample_ids
        self._calls, self._workers, self.saved = calls, workers, saved
        self._reset, self._progress = reset, progress
        self._is_local = not (works_on_batches(evaluator) or workers.suit(evaluator))
        self._log = FaultLog(calls, self._ids, is_saved=saved is not None)
        self._results: dict[int, SampleResult] = {}
        self._reused = 0
        measures, name = check_measures(evaluator), evaluator.score_metric
        is_mean = measures and "aggregate" not in overrides_of(evaluator)
        is_mean = is_mean and name not in aggregate_measures(evaluator) | measures
        self._check = InputCheck(self._title, measures, name if is_mean else None)

    @property
    def _tried(self) -> int:
        return len(self._results) + len(self._log.faults)

    @property
    def wants_preview(self) -> bool:
        """Whether scoring one more sample early could reveal a mistake in a measure."""
        return self._is_local and self._check.is_open and self._tried < _MAX_PREVIEWS

    def preview(self, position: int, inference: Any) -> None:
        """Score an input while the model is still running, so that a wrong measure fails early."""
        if not self.wants_preview:
            return
        number = int(np.argmax(self._plan.index.inputs == position))
        row = self._plan.samples[number], self._plan.ground_truths[number], inference
        if self._load_saved({number: row}):
            outcome = _try_score(self.evaluator, self._calls, self._ids[number], row)
            if isinstance(outcome, Fault) and not self._log.keep_going:
                raise outcome.error from outcome.cause
            self._record(number, row, outcome)

    def finish(self, batch: Batch, numbers: Ints) -> tuple[BatchResult, dict[int, Fault]]:
        """Score a batch of the plan's rows. Return the results, and the faults of rows left out."""
        is_plain = not (
            self._log.keep_going or self._tried or self.wants_preview or self._calls.concurrency > 1
        )
        if is_plain or works_on_batches(self.evaluator):
            options: dict[str, Any] = {"call": self._calls.call, "progress": self._progress}
            return score_with(self._workers, self.evaluator, batch, **options), {}
        rows = dict(zip(numbers.tolist(), batch, strict=True))
        faults, tried = self._log.faults, {*self._results, *self._log.faults}
        pending = self._load_saved(
            {number: row for number, row in rows.items() if number not in tried}
        )
        if self._reused:
            say(
                f"reused {self._reused:,} of {counted(len(rows), 'result')} of {self._title}, "
                f"version {version_of(self.evaluator)!r}. If it has changed since, change its "
                "version or pass reset=True"
            )
        if pending and self._workers.suit(self.evaluator):
            remaining = rows_of(batch, np.searchsorted(numbers, pending))
            outcomes = self._score_on_workers(remaining, pending)
        else:
            outcomes = self._score_here(pending, rows)
        with contextlib.closing(outcomes):  # An error here must stop the workers too.
            for number, outcome in outcomes:
                self._record(number, rows[number], outcome)
        if self.saved is not None:
            self.saved.flush()
        self._log.raise_if_fatal(len(rows), len(self._results), "result", reset=self._reset)
        kept = sorted(self._results)
        scored = rows_of(batch, np.searchsorted(numbers, kept)) if faults else batch
        return BatchResult.of(scored, [self._results[number] for number in kept]), faults

    def _load_saved(self, rows: Mapping[int, Row]) -> list[int]:
        """Load the rows' saved results, and return the numbers of the rows that have none."""
        saved = {} if self.saved is None else self.saved.find(rows, reset=self._reset)
        for number, result in saved.items():
            self._check.add(self._ids[number], result.metrics)
        self._results |= saved
        self._reused += len(saved)
        return [number for number in rows if number not in saved]

    def _record(self, number: int, row: Row, outcome: SampleResult | Fault) -> None:
        if isinstance(outcome, Fault):
            self._log.add(number, outcome)
            return
        self._results[number] = outcome
        self._check.add(self._ids[number], outcome.metrics)  # Raises before a bad result is saved.
        self._check.add_matches(self._ids[number], outcome.matches)
        if self.saved is not None:
            self.saved.add(number, row, outcome)
        if len(self._results) == _MAX_PREVIEWS:
            lack = f"none of the first {_MAX_PREVIEWS} samples has"
            for name in self._check.misspelt():
                raise UsageError(self._check.complaint(name, lack))
            for name in self._check.unseen:  # A later sample may well have it.
                say(self._check.complaint(name, lack))

    def _score_here(self, pending: Sequence[int], rows: Mapping[int, Row]) -> Generator[Outcome]:
        def score(numbers: Sequence[int]) -> Iterator[Outcome]:
            (number,) = numbers
            yield number, _try_score(self.evaluator, self._calls, self._ids[number], rows[number])

        def process(queue: BatchQueue) -> Iterator[Outcome]:
            return queue.track(self._calls.map_unordered(score, queue))

        batches = ([number] for number in pending)
        outcomes = self._log.attempt(process, batches, has_successes=bool(self._results))
        with Activity("scoring", len(rows), shown=self._progress) as activity:
            activity.done = len(rows) - len(pending)
            yield from activity.counting(outcomes)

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
