"""Runs an evaluator over a batch, whole or in parts: in this process, in several, or on Ray."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from truthset._core.running.parts import (
    MatchWriter,
    Part,
    Scorer,
    join_parts,
    spans_by_size,
    spans_for_workers,
    to_part,
)
from truthset._io.progress import Activity
from truthset_evaluators.awaiting import call
from truthset_evaluators.evaluator import (
    Caller,
    Evaluator,
    batch_splitting_of,
    declares_splitting,
    has_for_parts,
    score_each,
    works_on_batches,
)
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import common_layout, conformed
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy, loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.errors import InputError, TruthsetError, UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.match_lists import packed
from truthset_schemas.results import Batch, BatchResult, part_of

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster


@dataclass(frozen=True)
class Workers:
    """The processes that can score: a Ray cluster's, or else `count` local ones."""

    count: int = 1
    cluster: Cluster | None = None

    def suit(self, evaluator: Evaluator) -> bool:
        """Whether this evaluator's `batch_splitting` gives its batches to these workers."""
        splitting = batch_splitting_of(evaluator)
        if self.cluster is not None:
            return splitting != "never"
        return self.count > 1 and splitting == "always"

    def parts(
        self, scorer: Scorer, title: str, batch: Batch, writer: MatchWriter | None, progress: bool
    ) -> Generator[tuple[int, Part]]:
        """Yield the first row and the results of each part of a batch, as they finish.

        Ray's workers use the `writer` themselves, if they can.
        """
        if self.cluster is not None:
            return self.cluster.score(scorer, title, batch, writer, progress)
        from truthset._core.running.workers import score_in_processes

        spans = spans_for_workers(batch.inferences, self.count)
        return score_in_processes(scorer, title, batch, spans, self.count, progress)


def score_with(
    workers: Workers,
    evaluator: Evaluator,
    batch: Batch,
    writer: MatchWriter | None,
    *,
    call: Caller,
    progress: bool,
) -> BatchResult:
    """Return the same as `score`, in parts if the evaluator allows that and there is a reason.

    One reason is that there are workers. The other is a `writer`, which a large run has.
    """
    cluster, title = workers.cluster, type(evaluator).__name__
    is_shared = workers.suit(evaluator) and (cluster is not None or len(batch) > 1)
    settled = _for_parts(evaluator, batch) if is_shared or writer or cluster else None
    if settled is not None:
        is_shared = is_shared or (cluster is not None and cluster.can_send(settled))
    may_split = settled is not None or not works_on_batches(evaluator)
    if is_shared or (writer and (may_split or declares_splitting(evaluator))):
        layout = _encode(batch) if works_on_batches(evaluator) else None
        scorer = functools.partial(
            _score_part, evaluator if settled is None else settled, layout, call
        )
        parts = (
            workers.parts(scorer, title, batch, writer, progress)
            if is_shared
            else _parts_here(scorer, batch, progress)
        )
        # Validation may depend on the batch, so it is rerun whole if a part raises or warns.
        is_trial = not may_split and not (is_shared and cluster is None)
        with contextlib.suppress(*[InputError] * is_trial), contextlib.closing(parts):
            results = _joined(batch, parts, writer)
            if not (is_trial and results.warnings):
                return results
    return score(evaluator, batch, call=call, progress=progress)


def _for_parts(evaluator: Evaluator, batch: Batch) -> Evaluator | None:
    if not has_for_parts(evaluator):
        return None
    if isinstance(batch.inferences, Lazy):  # A copy, so that the run does not keep what it reads.
        batch = replace(batch, inferences=batch.inferences.take(np.arange(len(batch))))
    settled = evaluator.for_parts(batch)
    if not isinstance(settled, Evaluator | None):
        raise UsageError(
            f"{type(evaluator).__name__}.for_parts must return an Evaluator or None, but it "
            f"returned {shown(settled)}"
        )
    return settled


def _encode(batch: Batch) -> Layout:
    """Encode any objects, so that all parts have the whole's types. Return the inferences'."""
    columns = batch.samples, batch.ground_truths, batch.inferences
    return [common_layout(parts_of(column)) for column in columns][-1]


def _score_part(
    evaluator: Evaluator, layout: Layout | None, call: Caller, part: Batch
) -> BatchResult:
    inferences: Column = loaded(part.inferences)
    if layout is not None:
        inferences = conformed(inferences, layout)
    return score(evaluator, replace(part, inferences=inferences), call=call, progress=False)


def _parts_here(scorer: Scorer, batch: Batch, progress: bool) -> Generator[tuple[int, Part]]:
    with Activity("scoring", len(batch), shown=progress) as activity:
        for start, stop in spans_by_size(batch.inferences):
            yield start, to_part(scorer(part_of(batch, start, stop)))
            activity.done = stop


def _joined(
    batch: Batch, parts: Iterator[tuple[int, Part]], writer: MatchWriter | None
) -> BatchResult:
    kept = {}
    for start, part in parts:
        sample_ids = batch.sample_ids[start : start + len(part.match_counts)]
        kept[start] = part if writer is None else writer(part, sample_ids)
    return join_parts(batch, [kept[start] for start in sorted(kept)])


def score(
    evaluator: Evaluator, batch: Batch, *, call: Caller = call, progress: bool
) -> BatchResult:
    """Score a batch in this process. Raise `UsageError` unless each sample gets a result."""
    if not works_on_batches(evaluator):
        with Activity("scoring", len(batch), shown=progress) as activity:
            outcomes = activity.counting(score_each(evaluator, batch, call))
            return BatchResult.of(batch, list(map(packed, outcomes)))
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
