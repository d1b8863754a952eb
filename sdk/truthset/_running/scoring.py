"""Runs an evaluator over a batch, in this process, in several, or on Ray."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from truthset._progress import Activity
from truthset_evaluators.evaluator import Evaluator, definer_of, score_each, works_on_batches
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import InputError, UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult

if TYPE_CHECKING:
    from truthset._running.on_ray.cluster import Cluster


def is_custom(evaluator: Evaluator) -> bool:
    """Whether a user's code scores each sample."""
    return not is_built_in(definer_of(evaluator, "evaluate_sample", "evaluate_batch"))


def weighs_whole_batch(evaluator: Evaluator) -> bool:
    """Whether a built-in evaluator settles its classes and fields from all that it is given.

    Those that work on columns do, and are quick. The SDK's own open files, and go sample by sample.
    """
    bases = [cls for cls in type(evaluator).__mro__ if is_built_in(cls) and cls is not Evaluator]
    return (
        works_on_batches(evaluator)
        and any("evaluate_batch" in vars(cls) for cls in bases)
        and not any(cls.__module__.startswith("truthset.") for cls in bases)
    )


def is_spread_on_ray(evaluator: Evaluator) -> bool:
    """Whether its samples are slow to score, and score the same apart as together."""
    has_work = is_custom(evaluator) or works_on_batches(evaluator)
    return has_work and not weighs_whole_batch(evaluator)


def score_on_ray(
    evaluator: Evaluator, batch: Batch, cluster: Cluster, *, progress: bool
) -> BatchResult:
    """Return what `score` would."""
    # What is said against a part's input may not hold for the whole, which then speaks for itself.
    if is_spread_on_ray(evaluator):
        with contextlib.suppress(InputError):
            scorer = functools.partial(score, evaluator, progress=False)
            results = cluster.score(scorer, type(evaluator).__name__, batch, progress)
            if not results.warnings:
                return results
    return score(evaluator, batch, progress=progress)


def score(evaluator: Evaluator, batch: Batch, *, workers: int = 1, progress: bool) -> BatchResult:
    """Return a result for each sample."""
    if workers > 1 and len(batch) > 1 and is_custom(evaluator):
        from truthset._running.workers import score_in_processes

        scorer = functools.partial(score, evaluator, progress=False)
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
