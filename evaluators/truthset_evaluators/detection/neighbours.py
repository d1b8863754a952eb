"""The true objects, of any class, that each false positive overlaps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection.matching import Groups, never_counted
from truthset_evaluators.detection.stored_matches import Recalled
from truthset_evaluators.match_arrays import (
    MatchArrays,
)
from truthset_evaluators.matching import kernels
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays


@dataclass(frozen=True)
class Neighbours:
    """Pairs of rows of the matches. A source's pairs lie together, in the order of the targets."""

    sources: Ints
    targets: Ints
    overlaps: Floats

    def where(self, flags: Bools) -> Neighbours:
        """Some of the pairs."""
        return Neighbours(self.sources[flags], self.targets[flags], self.overlaps[flags])

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        """For each of `count` rows, its first target of highest overlap and that, or -1 and -1."""
        highest, targets = np.full(count, -np.inf), np.full(count, -1)
        np.maximum.at(highest, self.sources, self.overlaps)
        best = np.flatnonzero(self.overlaps == highest[self.sources])
        firsts = best[np.diff(self.sources[best], prepend=-1) != 0]
        targets[self.sources[firsts]] = self.targets[firsts]
        return targets, np.where(targets < 0, -1.0, highest)


def neighbours_of(recalled: Recalled, matches: MatchArrays, least: float) -> Neighbours:
    """The pairs that overlap by `least` or more. Crowds and the like are nobody's neighbours."""
    objects, geometry = recalled.objects, recalled.geometry
    sources = np.flatnonzero(matches.has_kind("false_positive")[recalled.source_rows])
    targets = np.flatnonzero(~never_counted(objects, geometry))
    source_forms, target_forms = geometry.forms()
    count = len(objects.sources.sample_ids)
    found = Groups.of(source_forms[sources], objects.sources.samples[sources], count)
    true = Groups.of(target_forms[targets], objects.targets.samples[targets], count)
    ours, theirs = found.shared_with(true)
    source_counts, target_counts = np.diff(found.offsets)[ours], np.diff(true.offsets)[theirs]

    def measure(bounds: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
        job = slice(*bounds)
        rows = sources[found.members(ours[job], source_counts[job])]
        columns = targets[true.members(theirs[job], target_counts[job])]
        cells = Cells.of(source_counts[job], target_counts[job])
        blocks = geometry.overlaps(cells, rows, columns)
        near = np.flatnonzero(blocks >= least)
        own = np.searchsorted(cells.table[:, kernels.BLOCK], near, side="right") - 1
        down, across = np.divmod(near - cells.table[own, kernels.BLOCK], target_counts[job][own])
        return (
            recalled.source_rows[rows[cells.table[own, kernels.SOURCE_START] + down]],
            recalled.target_rows[columns[cells.table[own, kernels.TARGET_START] + across]],
            blocks[near],
        )

    costs = arrays.offsets_of(source_counts * target_counts)
    parts = in_threads(measure, split_by_cost(costs, geometry.pairs_per_job))
    nothing = sources[:0], targets[:0], np.zeros(0)
    return Neighbours(*map(np.concatenate, zip(nothing, *parts, strict=True)))
