"""Groups objects by class and sample, and compares the two sides of each group."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from truthset_evaluators.detection import ranking
from truthset_evaluators.detection.geometry import Geometry
from truthset_evaluators.matching.candidates import Candidates
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import are_many
from truthset_native import Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays

T = TypeVar("T")


@dataclass(frozen=True)
class Groups:
    """Objects sorted by class and sample, with the key and the offset of each such group."""

    order: Ints
    offsets: Ints
    keys: Ints

    @classmethod
    def of(cls, labels: Ints, samples: Ints, sample_count: int) -> Groups:
        """Group objects that are already sorted by sample."""
        order, _ = ranking.group(labels, 1)
        keys = (labels * sample_count + samples)[order]
        offsets = ranking.run_offsets(keys)
        return cls(order, offsets, keys[offsets[:-1]])


def compare_groups(
    geometry: Geometry,
    predicted: Groups,
    source_counts: Ints,
    true: Groups,
    minimum: float,
    handle: Callable[[Candidates, Ints, Ints], T],
) -> list[T]:
    """Find the pairs that overlap by `minimum` in each group, as jobs in threads.

    Only the first `source_counts` predictions of each group are compared. `handle` is given each
    job's candidates, sources and targets, and its results are returned.
    """
    partners = np.searchsorted(predicted.keys, true.keys)
    is_shared = np.append(predicted.keys, -1)[partners] == true.keys
    target_groups = np.flatnonzero(is_shared & (np.append(source_counts, 0)[partners] > 0))
    source_groups = partners[target_groups]
    heights, widths = source_counts[source_groups], np.diff(true.offsets)[target_groups]

    def compare(bounds: tuple[int, int]) -> T:
        job = slice(*bounds)
        rows = arrays.ranges(predicted.offsets[source_groups[job]], heights[job])
        columns = arrays.ranges(true.offsets[target_groups[job]], widths[job])
        sources, targets = predicted.order[rows], true.order[columns]
        cells = Cells.of(heights[job], widths[job])
        return handle(geometry.candidates(cells, sources, targets, minimum), sources, targets)

    # A group that is too large for a matrix is a job of its own.
    is_large = are_many(costs := heights * widths)
    large = np.flatnonzero(is_large).tolist()
    jobs = split_by_cost(arrays.offsets_of(costs * ~is_large), geometry.pairs_per_job)
    cuts = {*chain.from_iterable(jobs), *large, *(group + 1 for group in large)}
    return in_threads(compare, pairwise(sorted(cuts)))
