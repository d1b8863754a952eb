"""The true objects, of any class, that each false positive overlaps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection.matching import Groups, always_ignored
from truthset_evaluators.detection.stored_matches import StoredObjects
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.matching import sparse
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays


@dataclass(frozen=True)
class Neighbours:
    """Pairs of rows of the matches. Each source's pairs are adjacent, and sorted by target."""

    sources: Ints
    targets: Ints
    overlaps: Floats

    def where(self, mask: Bools) -> Neighbours:
        """Return the pairs where a mask is true."""
        return Neighbours(self.sources[mask], self.targets[mask], self.overlaps[mask])

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        """Return each row's best target and their overlap, or -1 and -1. The first wins a tie."""
        best = sparse.best(self.sources, self.overlaps, count)
        return np.append(self.targets, -1)[best], np.append(self.overlaps, -1.0)[best]


def neighbours_of(stored: StoredObjects, matches: MatchArrays, minimum: float) -> Neighbours:
    """Return the pairs that overlap by `minimum` or more, leaving out ignored targets."""
    objects, geometry = stored.objects, stored.geometry
    sources = np.flatnonzero(matches.has_kind("false_positive")[stored.source_rows])
    targets = np.flatnonzero(~always_ignored(objects, geometry))
    source_kinds, target_kinds = geometry.comparable_groups()
    count = len(objects.sources.sample_ids)
    predicted = Groups.of(source_kinds[sources], objects.sources.samples[sources], count)
    true = Groups.of(target_kinds[targets], objects.targets.samples[targets], count)
    source_groups, target_groups = predicted.shared_with(true)
    source_counts, target_counts = (
        np.diff(predicted.offsets)[source_groups],
        np.diff(true.offsets)[target_groups],
    )

    def measure(bounds: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
        job = slice(*bounds)
        rows = sources[predicted.members(source_groups[job], source_counts[job])]
        columns = targets[true.members(target_groups[job], target_counts[job])]
        cells = Cells.of(source_counts[job], target_counts[job])
        blocks = geometry.overlaps(cells, rows, columns)
        near = np.flatnonzero(blocks >= minimum)
        source_at, target_at = cells.pairs_at(near)
        return (
            stored.source_rows[rows[source_at]],
            stored.target_rows[columns[target_at]],
            blocks[near],
        )

    costs = arrays.offsets_of(source_counts * target_counts)
    parts = in_threads(measure, split_by_cost(costs, geometry.pairs_per_job))
    empty = sources[:0], targets[:0], np.zeros(0)
    return Neighbours(*map(np.concatenate, zip(empty, *parts, strict=True)))
