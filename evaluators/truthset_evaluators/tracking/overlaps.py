"""The overlapping pairs in each frame of one video."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints, split_by_cost
from truthset_schemas.columns import arrays

EPSILON = float(np.finfo(np.float64).eps)  # TrackEval's slack at a threshold.
_PAIRS_AT_ONCE = 200_000

# Takes some frames, and the predicted and true objects that they index. Gives every pair's overlap.
Measure = Callable[[Cells, Ints, Ints], Floats]


@dataclass(frozen=True)
class Overlaps:
    """The pairs with a positive overlap, in order of source, and so of frame.

    `sources` and `targets` index the objects, which are sorted by frame too. `source_frames` and
    `target_frames` have each object's frame, numbered from 0 without gaps, up to `frame_count`.
    """

    source_frames: Ints
    target_frames: Ints
    frame_count: int
    sources: Ints
    targets: Ints
    values: Floats

    @classmethod
    def measure(cls, source_frames: Ints, target_frames: Ints, measure: Measure) -> Overlaps:
        """Compare the objects within each frame, given their sorted frame numbers."""
        numbers = np.union1d(source_frames, target_frames)
        frames = [np.searchsorted(numbers, side) for side in (source_frames, target_frames)]
        counts = [np.bincount(side, minlength=len(numbers)) for side in frames]
        offsets = list(map(arrays.offsets_of, counts))
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        for start, stop in split_by_cost(arrays.offsets_of(counts[0] * counts[1]), _PAIRS_AT_ONCE):
            cells = Cells.of(counts[0][start:stop], counts[1][start:stop])
            sources, targets = (np.arange(side[start], side[stop]) for side in offsets)
            values = measure(cells, sources, targets)
            positive = np.flatnonzero(values > 0)
            rows, columns = cells.pairs_at(positive)
            parts.append((sources[rows], targets[columns], values[positive]))
        sources, targets, values = map(np.concatenate, zip(*parts, strict=True))
        return cls(frames[0], frames[1], len(numbers), sources, targets, values)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def frames(self) -> Ints:
        """Each pair's frame."""
        return self.source_frames[self.sources]

    def among(self, sources: Bools, targets: Bools) -> Overlaps:
        """Keep only these objects, which are numbered anew."""
        if sources.all() and targets.all():
            return self
        kept = sources[self.sources] & targets[self.targets]
        return Overlaps(
            self.source_frames[sources],
            self.target_frames[targets],
            self.frame_count,
            (np.cumsum(sources) - 1)[self.sources[kept]],
            (np.cumsum(targets) - 1)[self.targets[kept]],
            self.values[kept],
        )

    def reaching(self, threshold: float) -> Overlaps:
        """Keep only the pairs whose overlap is at least this."""
        kept = self.values >= threshold
        pairs = self.sources[kept], self.targets[kept], self.values[kept]
        return Overlaps(self.source_frames, self.target_frames, self.frame_count, *pairs)
