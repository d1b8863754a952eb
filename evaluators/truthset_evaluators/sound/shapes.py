"""Geometries as arrays, and the affinity of pairs of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.sound.spans import Spans, shared_length, touching
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.sound import geometry

HIGHEST_FREQUENCY = 5e6
_THINNEST = 1e-9  # The buffer that stands for none, since a line alone has no area.


@dataclass(frozen=True)
class Shapes:
    """The bounds of each geometry. One in time alone has NaN for its frequencies.

    `outlines` has a shapely geometry for each that its bounds do not describe, and otherwise None.
    """

    starts: Floats
    lows: Floats
    ends: Floats
    highs: Floats
    outlines: NDArray[np.object_]

    @classmethod
    def in_time(cls, starts: Floats, ends: Floats) -> Shapes:
        """Intervals."""
        absent = np.full(len(starts), np.nan)
        return cls(starts, absent, ends, absent, np.full(len(starts), None))

    @classmethod
    def of(cls, geometries: Sequence[Any]) -> Shapes:
        """Geometries that are objects."""
        rows = list(map(_bounds_and_outline, geometries))
        starts, lows, ends, highs = np.array([row[0] for row in rows], np.float64).reshape(-1, 4).T
        outlines = np.full(len(rows), None)
        outlines[:] = [row[1] for row in rows]
        return cls(starts, lows, ends, highs, outlines)

    @classmethod
    def of_column(cls, column: Column) -> Shapes:
        """Intervals and boxes are read with no object made."""
        if not len(column) or not column.layout.is_of(
            (geometry.TimeInterval, geometry.BoundingBox)
        ):
            return cls.of(column)
        items, offsets = column.fields()["coordinates"].items()
        values, first, is_box = arrays.to_numpy(items.array), offsets[:-1], np.diff(offsets) == 4
        lows, highs = (np.where(is_box, values[at], np.nan) for at in (first + 1, offsets[1:] - 1))
        return cls(
            values[first], lows, values[first + 1 + is_box], highs, np.full(len(first), None)
        )

    def take(self, rows: NDArray[Any]) -> Shapes:
        """Some of the shapes."""
        return Shapes(*(part[rows] for part in vars(self).values()))

    def spans(self, groups: Ints) -> Spans:
        """Their times alone."""
        return Spans(groups, self.starts, self.ends)

    def grown(self, time: float, frequency: float) -> Shapes:
        """Each with a buffer on every side, but not below 0 seconds or outside the spectrum."""
        starts = np.maximum(self.starts - time, 0)
        lows, ends = np.maximum(self.lows - frequency, 0), np.maximum(self.ends + time, starts)
        highs, outlines = (
            np.minimum(self.highs + frequency, HIGHEST_FREQUENCY),
            self.outlines.copy(),
        )
        if len(rows := np.flatnonzero(self.has_outline())):
            import shapely

            scale = 1 / np.array([time or _THINNEST, frequency or _THINNEST])
            scaled = shapely.transform(outlines[rows], lambda points: points * scale)
            grown = shapely.buffer(scaled, 1, cap_style="round", join_style="mitre")
            grown = shapely.transform(grown, lambda points: points / scale)
            latest = np.nanmax(shapely.bounds(grown)[:, 2], initial=0)
            outlines[rows] = shapely.clip_by_rect(grown, 0, 0, latest + 1, HIGHEST_FREQUENCY)
            bounds = np.nan_to_num(shapely.bounds(outlines[rows]))
            starts[rows], lows[rows], ends[rows], highs[rows] = bounds.T
        return Shapes(starts, lows, ends, highs, outlines)

    def has_outline(self) -> NDArray[np.bool_]:
        """Which are neither stamps, intervals nor boxes."""
        return self.outlines != None  # type: ignore[no-any-return]  # noqa: E711

    def as_shapely(self) -> Any:
        """Shapes that all have frequencies."""
        import shapely

        boxes = shapely.box(self.starts, self.lows, self.ends, self.highs)
        return shapely.make_valid(np.where(self.has_outline(), self.outlines, boxes))


def _bounds_and_outline(one: Any) -> tuple[Sequence[float], Any]:
    if isinstance(one, geometry.BoundingBox):
        return one.coordinates, None
    if isinstance(one, geometry.TimeInterval):
        return (one.coordinates[0], np.nan, one.coordinates[1], np.nan), None
    if isinstance(one, geometry.TimeStamp):
        return (one.coordinates, np.nan, one.coordinates, np.nan), None
    from shapely.geometry import shape

    outline = shape({"type": one.type, "coordinates": one.coordinates})
    return outline.bounds, outline


def affinities(ones: Shapes, others: Shapes) -> Floats:
    """Each shape's intersection over union with its counterpart: of areas if both have one."""
    nowhere = np.zeros(0, np.int64)
    shared = shared_length(ones.spans(nowhere), others.spans(nowhere))
    band = shared_length(*(Spans(nowhere, side.lows, side.highs) for side in (ones, others)))
    has_area = ~np.isnan(band)
    shared = np.where(has_area, shared * band, shared)
    total = np.add(
        *(
            (side.ends - side.starts) * np.where(has_area, side.highs - side.lows, 1)
            for side in (ones, others)
        )
    )
    rows = np.flatnonzero(has_area & (shared > 0))
    if len(rows := rows[ones.take(rows).has_outline() | others.take(rows).has_outline()]):
        import shapely

        one, other = ones.take(rows).as_shapely(), others.take(rows).as_shapely()
        shared[rows] = shapely.area(shapely.intersection(one, other))
        total[rows] = shapely.area(one) + shapely.area(other)
    found: Floats = np.minimum(shared / np.where(shared > 0, total - shared, 1), 1)
    return found


def candidates(
    sources: Shapes, targets: Shapes, groups: tuple[Ints, Ints], threshold: float
) -> tuple[Ints, Ints, Floats]:
    """The pairs of grown shapes, within a group, whose affinity is above the threshold."""
    rows, columns = touching(sources.spans(groups[0]), targets.spans(groups[1]))
    found = affinities(sources.take(rows), targets.take(columns))
    kept = found > threshold
    return rows[kept], columns[kept], found[kept]
