"""Runs an evaluator over a batch, in this process, in several, or on Ray."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truthset._core.running.parts import Part, Scorer, join_parts
from truthset._io.progress import Activity
from truthset_evaluators.awaiting import call
from truthset_evaluators.evaluator import (
    Caller,
    Evaluator,
    batch_splitting_of,
    score_each,
    works_on_batches,
)
from truthset_schemas.errors import InputError, TruthsetError, UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster


@dataclass(frozen=True)
class Workers:
    """The processes that can score: a Ray cluster's, or else `count` local ones."""

    count: int = 1
    cluster: Cluster | None = None

    def suit(self, evaluator: Evaluator) -> bool:
        """Whether this evaluator's batches are split among these workers."""
        splitting = batch_splitting_of(evaluator)
        if self.cluster is not None:
            return splitting != "never"
        return self.count > 1 and splitting == "always"

    def parts(
        self, scorer: Scorer, title: str, batch: Batch, progress: bool
    ) -> Iterator[tuple[int, Part]]:
        """Yield the first row and the results of each part of a batch, as they finish."""
        if self.cluster is not None:
            return self.cluster.score(scorer, title, batch, progress)
        from truthset._core.running.workers import score_in_processes

        return score_in_processes(scorer, title, batch, self.count, progress)


def score_with(
    workers: Workers, evaluator: Evaluator, batch: Batch, *, call: Caller, progress: bool
) -> BatchResult:
    """Return the same as `score`, using the workers if the evaluator allows that."""
    is_on_ray = workers.cluster is not None
    if workers.suit(evaluator) and (is_on_ray or len(batch) > 1):
        scorer = functools.partial(score, evaluator, call=call, progress=False)
        # Validation depends on the batch, so on Ray, rerun it whole if a part raises or warns.
        with contextlib.suppress(*[InputError] * is_on_ray):
            parts = dict(workers.parts(scorer, type(evaluator).__name__, batch, progress))
            results = join_parts(batch, [parts[start] for start in sorted(parts)])
            if not (is_on_ray and results.warnings):
                return results
    return score(evaluator, batch, call=call, progress=progress)


def score(
    evaluator: Evaluator, batch: Batch, *, call: Caller = call, progress: bool
) -> BatchResult:
    """Score a batch in this process. Raise `UsageError` unless each sample gets a result."""
    if not works_on_batches(evaluator):
        with Activity("scoring", len(batch), shown=progress) as activity:
            outcomes = activity.counting(score_each(evaluator, batch, call))
            return BatchResult.of(batch, list(outcomes))
    with Activity("scoring", shown=progress):
        results = call(_evaluate_batch, evaluator, batch)
    if isinstance(results, TruthsetError):
        raise results
    if isinstance(results, BatchResult) and len(results) == len(batch):
        if results.batch is batch:
            return results
        return BatchResult.of(batch, list(results))
    results = list(results) if hasattr(results, "__iter__") else [results]
    if len(results) != len(batch) or not all(isinstance(item, SampleResult) for item in results):
        raise UsageError(
            f"{type(evaluator).__name__}.evaluate_batch must return one SampleResult for each of "
            f"the {counted(len(batch), 'sample')}, but it returned {shown(results)}"
        )
    return BatchResult.of(batch, results)


def _evaluate_batch(evaluator: Evaluator, batch: Batch) -> Any:
    """Return the error of an evaluator that validates whole batches, to skip the retries."""
    try:
        return call(evaluator.evaluate_batch, batch)
    except (InputError, UsageError) as error:
        if batch_splitting_of(evaluator) == "always":
            raise
        return error
