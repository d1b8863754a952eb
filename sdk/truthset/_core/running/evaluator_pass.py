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
from truthset._core.running.parts import MatchWriter, join_parts
from truthset._core.running.plan import Plan
from truthset._core.running.sample_parts import SampleParts, ScoredRow, results_of
from truthset._core.running.saved_results import Row, SavedResults
from truthset._core.running.scoring import Workers, score_with
from truthset._io.progress import Activity, say
from truthset_evaluators.evaluator import Evaluator, score_one, works_on_batches
from truthset_evaluators.measures.checking import InputCheck
from truthset_evaluators.measures.declared import aggregate_measures
from truthset_native import Ints
from truthset_schemas.errors import UsageError, UserCodeError, counted
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult, Results, part_of, rows_of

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
        self._previews: dict[int, ScoredRow] = {}
        self._succeeded = self._reused = 0
        measures, name = check_measures(evaluator), evaluator.score_metric
        is_mean = measures and "aggregate" not in overrides_of(evaluator)
        is_mean = is_mean and name not in aggregate_measures(evaluator) | measures
        self._check = InputCheck(self._title, measures, name if is_mean else None)

    @property
    def _tried(self) -> int:
        return self._succeeded + len(self._log.faults)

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
        if saved := self._load_saved({number: row}):
            self._previews[number] = ScoredRow(row, saved[number])
            return
        outcome = _try_score(self.evaluator, self._calls, self._ids[number], row)
        if not isinstance(outcome, Fault):
            self._previews[number] = outcome
        elif not self._log.keep_going:
            raise outcome.error from outcome.cause
        self._record(number, outcome)

    def finish(
        self, batch: Batch, numbers: Ints, writer: MatchWriter | None = None
    ) -> tuple[BatchResult, dict[int, Fault]]:
        """Score a batch of the plan's rows. Return the results, and the faults of rows left out.

        With a `writer`, only the parts that are being scored are in memory.
        """
        is_plain = not (
            self._log.keep_going or self._tried or self.wants_preview or self._calls.concurrency > 1
        )
        if is_plain or works_on_batches(self.evaluator):
            options: dict[str, Any] = {"call": self._calls.call, "progress": self._progress}
            return score_with(self._workers, self.evaluator, batch, writer, **options), {}
        faults = self._log.faults
        parts = SampleParts(batch, numbers, writer)
        for number, outcome in (self._previews | faults).items():
            parts.add(number, outcome)
        if self.saved is not None:
            parts.reuse(self._load_saved, self.saved.load)
        pending = parts.pending()
        if self._reused:
            say(
                f"reused {self._reused:,} of {counted(len(batch), 'result')} of {self._title}, "
                f"version {version_of(self.evaluator)!r}. If it has changed since, change its "
                "version or pass reset=True"
            )
        if pending and self._workers.suit(self.evaluator):
            remaining = rows_of(batch, np.searchsorted(numbers, pending))
            outcomes = self._score_on_workers(remaining, pending, writer)
        else:
            outcomes = self._score_here(pending, parts)
        with contextlib.closing(outcomes):  # An error here must stop the workers too.
            for number, outcome in outcomes:
                self._record(number, outcome)
                parts.add(number, outcome)
        if self.saved is not None:
            self.saved.flush()
        self._log.raise_if_fatal(len(batch), self._succeeded, "result", reset=self._reset)
        return parts.results(), faults

    def _load_saved(self, rows: Mapping[int, Row]) -> dict[int, SampleResult]:
        saved = {} if self.saved is None else self.saved.find(rows, reset=self._reset)
        for number, result in saved.items():
            self._check.add(self._ids[number], result.metrics)
        self._succeeded += len(saved)
        self._reused += len(saved)
        return saved

    def _record(self, number: int, outcome: ScoredRow | Fault) -> None:
        if isinstance(outcome, Fault):
            self._log.add(number, outcome)
            return
        row, result = outcome
        self._succeeded += 1
        self._check.add(self._ids[number], result.metrics)  # Raises before a bad result is saved.
        self._check.add_matches(self._ids[number], result.matches)
        if self.saved is not None:
            self.saved.add(number, row, result)
        if self._succeeded == _MAX_PREVIEWS:
            lack = f"none of the first {_MAX_PREVIEWS} samples has"
            for name in self._check.misspelt():
                raise UsageError(self._check.complaint(name, lack))
            for name in self._check.unseen:  # A later sample may well have it.
                say(self._check.complaint(name, lack))

    def _score_here(self, pending: Sequence[int], parts: SampleParts) -> Generator[Outcome]:
        def score(job: tuple[int, Row]) -> Iterator[Outcome]:
            number, row = job
            yield number, _try_score(self.evaluator, self._calls, self._ids[number], row)

        def process(queue: BatchQueue) -> Iterator[Outcome]:
            jobs = ((number, parts.row(number)) for (number,) in queue)
            return queue.track(self._calls.map_unordered(score, jobs))

        batches = ([number] for number in pending)
        outcomes = self._log.attempt(process, batches, has_successes=bool(self._succeeded))
        with Activity("scoring", self._tried + len(pending), shown=self._progress) as activity:
            activity.done = self._tried
            yield from activity.counting(outcomes)

    def _score_on_workers(
        self, batch: Batch, numbers: Sequence[int], writer: MatchWriter | None
    ) -> Generator[Outcome]:
        scorer = functools.partial(_score_part, self.evaluator, self._calls)
        for start, part in self._workers.parts(scorer, self._title, batch, writer, self._progress):
            stop = start + len(part.match_counts)
            results = Results(join_parts(part_of(batch, start, stop), [part]))
            for number, one in zip(numbers[start:stop], results, strict=True):
                if _FAILED in one.metrics:
                    message, traceback = one.metrics[_FAILED]
                    yield number, Fault(UserCodeError(message), WorkerTraceback(traceback))
                else:
                    row = one.sample, one.ground_truth, one.inference
                    yield number, ScoredRow(row, SampleResult(one.matches, one.score, one.metrics))


def _try_score(
    evaluator: Evaluator, calls: CallPolicy, sample_id: str, row: Row
) -> ScoredRow | Fault:
    try:
        return ScoredRow(row, score_one(evaluator, sample_id, row, calls.call))
    except UserCodeError as error:
        return Fault(error, error.__cause__ or error)


def _score_part(evaluator: Evaluator, calls: CallPolicy, batch: Batch) -> BatchResult:
    results = []
    for sample_id, row in zip(batch.sample_ids, batch, strict=True):
        outcome = _try_score(evaluator, calls, sample_id, row)
        if isinstance(outcome, Fault):
            texts = [str(outcome.error), str(WorkerTraceback.of(outcome.cause))]
            outcome = ScoredRow(row, SampleResult(metrics={_FAILED: texts}))
        results.append(outcome)
    return results_of(batch, results)
