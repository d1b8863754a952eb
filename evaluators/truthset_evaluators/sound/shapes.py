"""Geometries as arrays, and the affinity of pairs of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.sound.spans import Spans, touching
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.sound import geometry

MAX_FREQUENCY = 5e6
_MIN_BUFFER = 1e-9  # Replaces a buffer of 0, which would leave a line with no area.


@dataclass(frozen=True)
class Shapes:
    """The bounds of each geometry. Time stamps and intervals have NaN for their frequencies.

    `outlines` holds None for stamps, intervals and boxes, and a shapely geometry for the others.
    """

    starts: Floats
    lows: Floats
    ends: Floats
    highs: Floats
    outlines: NDArray[np.object_]

    @classmethod
    def intervals(cls, starts: Floats, ends: Floats) -> Shapes:
        absent = np.full(len(starts), np.nan)
        return cls(starts, absent, ends, absent, np.full(len(starts), None))

    @classmethod
    def of(cls, geometries: Sequence[Any]) -> Shapes:
        rows = list(map(_bounds_and_outline, geometries))
        starts, lows, ends, highs = np.array([row[0] for row in rows], np.float64).reshape(-1, 4).T
        outlines = np.full(len(rows), None)
        outlines[:] = [row[1] for row in rows]
        return cls(starts, lows, ends, highs, outlines)

    @classmethod
    def of_column(cls, column: Column) -> Shapes:
        """Convert a column. Intervals and boxes are read without creating objects."""
        simple = geometry.TimeInterval, geometry.BoundingBox
        if not len(column) or not column.layout.is_of(simple):
            return cls.of(column)
        items, offsets = column.fields()["coordinates"].items()
        values, first, is_box = arrays.to_numpy(items.array), offsets[:-1], np.diff(offsets) == 4
        lows = np.where(is_box, values[first + 1], np.nan)
        highs = np.where(is_box, values[offsets[1:] - 1], np.nan)
        starts, ends = values[first], values[first + 1 + is_box]
        return cls(starts, lows, ends, highs, np.full(len(first), None))

    def take(self, rows: NDArray[Any]) -> Shapes:
        return Shapes(*(part[rows] for part in vars(self).values()))

    def spans(self, groups: Ints) -> Spans:
        return Spans(groups, self.starts, self.ends)

    def buffered(self, time: float, frequency: float) -> Shapes:
        """Add a buffer on every side, clipped at 0 seconds and to the frequency range."""
        starts = np.maximum(self.starts - time, 0)
        lows, ends = np.maximum(self.lows - frequency, 0), np.maximum(self.ends + time, starts)
        highs = np.minimum(self.highs + frequency, MAX_FREQUENCY)
        outlines = self.outlines.copy()
        if len(rows := np.flatnonzero(self.has_outline())):
            import shapely

            scale = 1 / np.array([time or _MIN_BUFFER, frequency or _MIN_BUFFER])
            scaled = shapely.transform(outlines[rows], lambda points: points * scale)
            buffered = shapely.buffer(scaled, 1, cap_style="round", join_style="mitre")
            buffered = shapely.transform(buffered, lambda points: points / scale)
            latest = np.nanmax(shapely.bounds(buffered)[:, 2], initial=0)
            outlines[rows] = shapely.clip_by_rect(buffered, 0, 0, latest + 1, MAX_FREQUENCY)
            bounds = np.nan_to_num(shapely.bounds(outlines[rows]))
            starts[rows], lows[rows], ends[rows], highs[rows] = bounds.T
        return Shapes(starts, lows, ends, highs, outlines)

    def has_outline(self) -> NDArray[np.bool_]:
        """Boolean mask of the shapes that are not stamps, intervals or boxes."""
        return self.outlines != None  # type: ignore[no-any-return]  # noqa: E711

    def as_shapely(self) -> Any:
        """Convert to shapely geometries. Every shape must have frequencies."""
        import shapely

        boxes = shapely.box(self.starts, self.lows, self.ends, self.highs)
        return shapely.make_valid(np.where(self.has_outline(), self.outlines, boxes))


def _bounds_and_outline(item: Any) -> tuple[Sequence[float], Any]:
    if isinstance(item, geometry.BoundingBox):
        return item.coordinates, None
    if isinstance(item, geometry.TimeInterval):
        return (item.coordinates[0], np.nan, item.coordinates[1], np.nan), None
    if isinstance(item, geometry.TimeStamp):
        return (item.coordinates, np.nan, item.coordinates, np.nan), None
    from shapely.geometry import shape

    outline = shape({"type": item.type, "coordinates": item.coordinates})
    return outline.bounds, outline


def affinities(a: Shapes, b: Shapes) -> Floats:
    """The IoU of the shapes in each row: of their areas if both have one, or else of time."""
    duration = np.maximum(np.minimum(a.ends, b.ends) - np.maximum(a.starts, b.starts), 0)
    band = np.maximum(np.minimum(a.highs, b.highs) - np.maximum(a.lows, b.lows), 0)
    has_area = ~np.isnan(band)
    shared = np.where(has_area, duration * band, duration)
    size_a, size_b = (
        (side.ends - side.starts) * np.where(has_area, side.highs - side.lows, 1) for side in (a, b)
    )
    total = size_a + size_b
    rows = np.flatnonzero(has_area & (shared > 0))
    if len(rows := rows[a.take(rows).has_outline() | b.take(rows).has_outline()]):
        import shapely

        first, second = a.take(rows).as_shapely(), b.take(rows).as_shapely()
        shared[rows] = shapely.area(shapely.intersection(first, second))
        total[rows] = shapely.area(first) + shapely.area(second)
    ious: Floats = np.minimum(shared / np.where(shared > 0, total - shared, 1), 1)
    return ious


def candidates(
    sources: Shapes, targets: Shapes, groups: tuple[Ints, Ints], threshold: float
) -> tuple[Ints, Ints, Floats]:
    """The source, target and affinity of each pair in a group that is above the threshold."""
    rows, columns = touching(sources.spans(groups[0]), targets.spans(groups[1]))
    ious = affinities(sources.take(rows), targets.take(columns))
    kept = ious > threshold
    return rows[kept], columns[kept], ious[kept]
