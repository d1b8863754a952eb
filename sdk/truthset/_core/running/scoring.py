"""Runs an evaluator over a batch, in this process, in several, or on Ray."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truthset._core.running.parts import Part, Scorer, joined
from truthset._io.progress import Activity
from truthset_evaluators.awaiting import call
from truthset_evaluators.evaluator import (
    Caller,
    Evaluator,
    is_custom,
    score_each,
    works_on_batches,
)
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import InputError, UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.results import Batch, BatchResult

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster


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


@dataclass(frozen=True)
class Workers:
    """The other processes that can score: Ray's if there is a cluster, or else so many here."""

    count: int = 1
    cluster: Cluster | None = None

    def suit(self, evaluator: Evaluator) -> bool:
        """Whether this evaluator's work is split among them."""
        if self.cluster is not None:
            return is_spread_on_ray(evaluator)
        return self.count > 1 and is_custom(evaluator)

    def parts(
        self, scorer: Scorer, title: str, batch: Batch, progress: bool
    ) -> Iterator[tuple[int, Part]]:
        """The results of each part of a batch, as they come, with the part's first row."""
        if self.cluster is not None:
            return self.cluster.score(scorer, title, batch, progress)
        from truthset._core.running.workers import score_in_processes

        return score_in_processes(scorer, title, batch, self.count, progress)


def score_with(
    workers: Workers, evaluator: Evaluator, batch: Batch, *, call: Caller, progress: bool
) -> BatchResult:
    """Return what `score` would."""
    is_on_ray = workers.cluster is not None
    if workers.suit(evaluator) and (is_on_ray or len(batch) > 1):
        scorer = functools.partial(score, evaluator, call=call, progress=False)
        # Validation depends on the batch, so on Ray a part that raises or warns is redone whole.
        with contextlib.suppress(*[InputError] * is_on_ray):
            parts = dict(workers.parts(scorer, type(evaluator).__name__, batch, progress))
            results = joined(batch, [parts[start] for start in sorted(parts)])
            if not (is_on_ray and results.warnings):
                return results
    return score(evaluator, batch, call=call, progress=progress)


def score(
    evaluator: Evaluator, batch: Batch, *, call: Caller = call, progress: bool
) -> BatchResult:
    """Return a result for each sample."""
    if not works_on_batches(evaluator):
        with Activity("scoring", len(batch), shown=progress) as activity:
            return BatchResult.of(
                batch, list(activity.counting(score_each(evaluator, batch, call)))
            )
    with Activity("scoring", shown=progress):
        # Trying again would not change what a built-in evaluator makes of its input.
        run = evaluator.evaluate_batch
        results: Any = call(run, batch) if is_custom(evaluator) else run(batch)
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
