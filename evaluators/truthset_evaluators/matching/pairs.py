"""Lists of pairs, and the search for the few that can overlap among very many shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from truthset_native import Bools, FloatGrid, Floats, Ints

_MOST_PAIRS_IN_A_MATRIX = 2**20
_SOURCES_AT_ONCE = 128  # Bounds the memory, even if every shape touches every other.


class Pairs(NamedTuple):
    """Pairs of a source and a target. Each source's pairs are adjacent, and sorted by target."""

    sources: Ints
    targets: Ints
    overlaps: Floats

    @staticmethod
    def of(matrix: FloatGrid, minimum: float) -> Pairs:
        """Return the entries of a matrix that are at least `minimum`."""
        kept = np.flatnonzero(matrix >= minimum)
        rows, columns = np.divmod(kept, matrix.shape[1])
        return Pairs(rows, columns, matrix.take(kept))

    def where(self, mask: Bools | Ints) -> Pairs:
        """Return the pairs where a mask is true, or those at some positions."""
        return Pairs(self.sources[mask], self.targets[mask], self.overlaps[mask])

    def in_order(self) -> Pairs:
        """Return the pairs by source and target. Of a repeated pair, the first is kept."""
        return self.where(np.unique(self.sources << 32 | self.targets, return_index=True)[1])

    @staticmethod
    def join(parts: list[Pairs]) -> Pairs:
        """Concatenate any number of parts."""
        empty = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        return Pairs(*map(np.concatenate, zip(empty, *parts, strict=True)))


def are_many(pairs: Any) -> Any:
    """Whether a number of pairs is too great for a matrix, so that `overlapping` is better."""
    return pairs > _MOST_PAIRS_IN_A_MATRIX


def overlapping(
    sources: FloatGrid, targets: FloatGrid, measure: Callable[[Ints, Ints], Floats], minimum: float
) -> Pairs:
    """Return the pairs whose overlap is positive and at least `minimum`.

    `sources` and `targets` are the shapes' extents, as rows that begin with left, top, right and
    bottom. `measure` is given the sources and the targets of only those pairs whose extents meet.
    """
    import shapely

    def rectangles(extents: FloatGrid) -> Any:
        is_empty = (extents[:, 2:4] <= extents[:, :2]).any(axis=1)
        return np.where(is_empty, None, shapely.box(*extents.T[:4]))

    tree, queries, parts = shapely.STRtree(rectangles(targets)), rectangles(sources), []
    for start in range(0, len(queries), _SOURCES_AT_ONCE):
        rows, columns = tree.query(queries[start : start + _SOURCES_AT_ONCE]).astype(np.int64)
        if len(rows):
            pairs = Pairs(rows + start, columns, measure(rows + start, columns))
            parts.append(pairs.where((pairs.overlaps > 0) & (pairs.overlaps >= minimum)).in_order())
    return Pairs.join(parts)


def corners_of(boxes: FloatGrid) -> FloatGrid:
    """Convert rows of x, y, width and height to rows of left, top, right and bottom."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]])
