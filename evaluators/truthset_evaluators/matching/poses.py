"""Sets of keypoints, arranged for object keypoint similarity (OKS)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.matching import kernels
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, shown
from truthset_schemas.pixels.spans import extents, points_of

# COCO's 17 human keypoints, nose to ankles. pycocotools divides so, and the last digit shows.
_TENFOLD = (
    0.26,
    0.25,
    0.25,
    0.35,
    0.35,
    0.79,
    0.79,
    0.72,
    0.72,
    0.62,
    0.62,
    1.07,
    1.07,
    0.87,
    0.87,
    0.89,
    0.89,
)
HUMAN_SIGMAS = tuple(value / 10 for value in _TENFOLD)


def checked_sigmas(owner: str, sigmas: object) -> tuple[float, ...]:
    """Return sigmas as floats, or refuse them."""
    try:
        values = np.asarray(sigmas, np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"{owner}: sigmas cannot be {shown(sigmas)}: "
            "it takes one positive number for each keypoint"
        )
    return tuple(values.tolist())


@dataclass(frozen=True)
class Poses:
    """Object `i` has the points from `offsets[i]` up to `offsets[i + 1]`."""

    points: FloatGrid
    labelled: Bools
    offsets: Ints

    @classmethod
    def of(cls, keypoints: Column) -> Poses:
        """View a column of `Keypoints`. A row that is None has no points."""
        fields = keypoints.fields()
        points, offsets = fields["points"].items()
        labelled = np.ones(len(points), np.bool_)
        if "visibility" in fields and fields["visibility"].valid().any():
            stated = np.repeat(fields["visibility"].valid(), np.diff(offsets))
            labelled[stated] = arrays.to_numpy(fields["visibility"].items()[0].array) > 0
        return cls(points_of(points), labelled, offsets)

    def any_labelled(self) -> Bools:
        """Which objects have a labelled point."""
        filled = np.diff(self.offsets) > 0
        filled[filled] = np.logical_or.reduceat(self.labelled, self.offsets[:-1][filled])
        return filled

    def labelled_extents(self) -> FloatGrid:
        """The rectangle around each object's labelled points, as x, y, width, height."""
        return extents(self.points, self.offsets, self.labelled)


def similarities(
    cells: Cells,
    sources: Poses,
    source_rows: Ints,
    targets: Poses,
    target_rows: Ints,
    boxes: FloatGrid,
    sigmas: Floats,
    skeletons: IntGrid,
) -> Floats:
    """OKS for each cell.

    For each target, `boxes` has x, y, width, height and area, and `skeletons` where its sigmas
    start and stop. It has a point for each sigma, or none. Its cell's sources have one for each.
    """
    points = targets.offsets[target_rows], targets.offsets[target_rows + 1]
    table = np.column_stack([*points, skeletons])
    blocks = np.empty(cells.pairs)
    kernels.keypoint_similarities(
        cells.table,
        sources.points,
        sources.offsets[source_rows],
        targets.points,
        targets.labelled,
        table,
        boxes,
        sigmas,
        blocks,
    )
    return blocks
