"""Sets of keypoints, arranged for object keypoint similarity (OKS)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truthset_evaluators.matching import kernels
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import corners_of
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.pixels.spans import extents, points_of
from truthset_schemas.settings import Setting

# COCO's 17 human keypoints: the nose, then left and right from the eyes to the ankles. They are
# divided by 10 as in pycocotools, since that affects the last bit.
_PAIRED = (0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89)
HUMAN_SIGMAS = (0.26 / 10, *(sigma / 10 for sigma in _PAIRED for _ in ("left", "right")))


def _positive(sigmas: Sequence[float]) -> tuple[float, ...]:
    if not sigmas or not all(0 < sigma < math.inf for sigma in sigmas):
        raise ValueError
    return tuple(sigmas)


SIGMAS = Setting(
    Sequence[float], "one positive number for each keypoint", then=_positive, strict=None
)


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
            has_visibility = np.repeat(fields["visibility"].valid(), np.diff(offsets))
            labelled[has_visibility] = arrays.to_numpy(fields["visibility"].items()[0].array) > 0
        return cls(points_of(points), labelled, offsets)

    def take(self, rows: Ints) -> Poses:
        """Select objects by index."""
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        kept = arrays.ranges(self.offsets[rows], sizes)
        return Poses(self.points[kept], self.labelled[kept], arrays.offsets_of(sizes))

    def any_labelled(self) -> Bools:
        """Boolean mask of the objects that have a labelled point."""
        mask = np.diff(self.offsets) > 0
        mask[mask] = np.logical_or.reduceat(self.labelled, self.offsets[:-1][mask])
        return mask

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
    minimum: float = 0.0,
) -> Floats:
    """The OKS of every pair in the cells. One below `minimum` may be understated.

    For each target, `boxes` has x, y, width, height and area, and `skeletons` has the start and
    stop index of its sigmas. A target has one point for each sigma, or none at all. The sources in
    its cell must have one point for each sigma.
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
        minimum,
        blocks,
    )
    return blocks


def reaches(
    sources: Poses,
    source_rows: Ints,
    targets: Poses,
    target_rows: Ints,
    boxes: FloatGrid,
    sigmas: Floats,
) -> tuple[FloatGrid, FloatGrid]:
    """Return extents of the sources and targets of `similarities`, which meet wherever OKS > 0."""
    predicted, true = sources.take(source_rows), targets.take(target_rows)
    around_box = corners_of(np.hstack([boxes[:, :2] - boxes[:, 2:4], 3 * boxes[:, 2:4]]))
    near = np.where(true.any_labelled()[:, None], corners_of(true.labelled_extents()), around_box)
    scales = 8 * sigmas.max(initial=0) ** 2 * (boxes[:, 4].clip(0) + kernels.EPSILON)
    radii = np.sqrt(kernels.FARTHEST * scales)[:, None]
    points = corners_of(extents(predicted.points, predicted.offsets))
    return _grown(points, 0), _grown(near, radii)


def _grown(extents: FloatGrid, margins: FloatGrid | float) -> FloatGrid:
    """The further margin covers rounding, and gives even a single point an area."""
    further = 1e-9 * (1 + margins + np.abs(extents).max(axis=1, keepdims=True))
    grown: FloatGrid = extents + (margins + further) * np.array([-1, -1, 1, 1])
    return grown
