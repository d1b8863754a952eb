"""Runs an evaluator over a batch, in this process or in several."""

from __future__ import annotations

import functools
from typing import Any

from truthset._progress import Activity
from truthset_evaluators.evaluator import Evaluator, definer_of, score_each, works_on_batches
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult


def score(evaluator: Evaluator, batch: Batch, *, workers: int, progress: bool) -> BatchResult:
    """Return a result for each sample."""
    custom = not is_built_in(definer_of(evaluator, "evaluate_sample", "evaluate_batch"))
    if workers > 1 and len(batch) > 1 and custom:
        from truthset._running.workers import score_in_processes

        scorer = functools.partial(score, evaluator, workers=1, progress=False)
        return score_in_processes(scorer, type(evaluator).__name__, batch, workers, progress)
    if not works_on_batches(evaluator):
        with Activity("scoring", len(batch), shown=progress) as activity:
            return BatchResult.of(batch, list(activity.counting(score_each(evaluator, batch))))
    with Activity("scoring", shown=progress):
        results: Any = evaluator.evaluate_batch(batch)
    if isinstance(results, BatchResult) and len(results) == len(batch):
        if results.batch is batch:
            return results
        return BatchResult.of(batch, list(results))
    results = list(results) if hasattr(results, "__iter__") else [results]
    if len(results) != len(batch) or not all(isinstance(one, SampleResult) for one in results):
        raise UsageError(
            f"{type(evaluator).__name__}.evaluate_batch must return one SampleResult for each of "
            f"the {counted(len(batch), 'sample')}, but it returned {shown(results)}"
        )
    return BatchResult.of(batch, results)
