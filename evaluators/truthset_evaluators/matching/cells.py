"""Runs the overlap kernels on many small affinity matrices at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.matching import kernels
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.spans import Spans


@dataclass(frozen=True)
class Cells:
    """A table of cells, as `kernels` describes them, and their total number of pairs."""

    table: IntGrid
    pairs: int

    @classmethod
    def of(cls, source_counts: Ints, target_counts: Ints) -> Cells:
        """Consecutive cells with these numbers of sources and targets."""
        sources, targets, blocks = map(
            arrays.offsets_of, (source_counts, target_counts, source_counts * target_counts)
        )
        columns = sources[:-1], sources[1:], targets[:-1], targets[1:], blocks[:-1]
        return cls(np.stack(columns, axis=1), int(blocks[-1]))

    @classmethod
    def single(cls, sources: int, targets: int) -> Cells:
        """One cell, whose block is a whole matrix."""
        return cls(np.array([[0, sources, 0, targets, 0]], np.int64), sources * targets)

    @classmethod
    def listed(cls, sources: Ints, targets: Ints) -> Cells:
        """A cell for each of these pairs."""
        columns = sources, sources + 1, targets, targets + 1, np.arange(len(sources))
        return cls(np.stack(columns, axis=1), len(sources))

    def have(self, sources: Ints, targets: Ints) -> Bools:
        """The mask of the pairs whose source and target are in one cell."""
        _, source_stops, _, target_stops, _ = self.table.T
        cells = np.searchsorted(source_stops, sources, "right")
        mask: Bools = cells == np.searchsorted(target_stops, targets, "right")
        return mask

    def pairs_at(self, positions: Ints) -> tuple[Ints, Ints]:
        """The source and the target at these positions of the concatenated blocks."""
        source_starts, _, target_starts, target_stops, blocks = self.table.T
        cells = np.searchsorted(blocks, positions, side="right") - 1
        rows, columns = np.divmod(positions - blocks[cells], (target_stops - target_starts)[cells])
        return source_starts[cells] + rows, target_starts[cells] + columns

    def box_overlaps(self, sources: FloatGrid, targets: FloatGrid, crowd: Bools) -> Floats:
        """The IoU of every pair. Boxes are rows of left, top, right, bottom and area."""
        blocks = np.empty(self.pairs)
        kernels.box_overlaps(self.table, sources, targets, crowd, blocks)
        return blocks

    def mask_overlaps(
        self, sources: Spans, targets: Spans, crowd: Bools, minimum: float = 0
    ) -> Floats:
        """The IoU of every pair, or less if below `minimum`. A cell's masks have one size."""
        source_rows, target_rows = (
            np.stack([side.starts, side.stops, side.areas()], axis=1) for side in (sources, targets)
        )
        blocks = np.empty(self.pairs)
        masks = sources.spans, source_rows, targets.spans, target_rows
        kernels.mask_overlaps(self.table, *masks, crowd, minimum, blocks)
        return blocks
