"""Batches of masks, in their stored form and as spans of pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Bools, Bytes, FloatGrid, IntGrid, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted
from truthset_schemas.pixels import kernels
from truthset_schemas.pixels.kernels import POSITION_BITS

MAX_SIDE = 2 ** (POSITION_BITS // 2) - 1
# Filling takes 8 bytes for each column that an edge crosses, and a short file can ask for billions.
_MAX_CROSSINGS, _CROSSINGS_PER_POLYGON = 100_000_000, 20_000
_POSITION = 2**POSITION_BITS - 1
_CHARACTERS_PER_JOB = 4_500_000  # A chunk of a file has fewer, and is in a thread already.
_CHARACTERS_PER_OUTLINE = 400  # Filling one costs about as much as decoding these.


class InvalidCountsError(Exception):
    """A run-length string is malformed or does not fill its image. `args[0]` is its index."""


@dataclass(frozen=True)
class Spans:
    """Mask `i` is the rows of `spans` from `starts[i]` up to `stops[i]`."""

    spans: IntGrid
    starts: Ints
    stops: Ints

    def areas(self) -> Ints:
        """Return each mask's number of pixels."""
        areas = np.empty(len(self.starts), np.int64)
        kernels.count_pixels(self.spans, self.starts, self.stops, areas)
        return areas

    def boxes(self, sizes: IntGrid) -> FloatGrid:
        """Return each mask's tight box as x, y, width, height, or zeros if it is empty."""
        boxes = np.zeros((len(self.starts), 4))
        kernels.bound_pixels(self.spans, self.starts, self.stops, sizes, boxes)
        return boxes

    def filled_from(self, other: Spans) -> Spans:
        """Return these masks, with each empty one replaced by the same row of `other`."""
        if not len(self.spans) or not len(other.spans):
            return self if len(self.spans) else other
        empty, shift = self.starts == self.stops, len(self.spans)
        return Spans(
            np.concatenate([self.spans, other.spans]),
            np.where(empty, other.starts + shift, self.starts),
            np.where(empty, other.stops + shift, self.stops),
        )


def spans_of_edges(edges: IntGrid, count: int) -> Spans:
    """Split sorted spans among `count` masks. Each edge has its mask above `POSITION_BITS`."""
    offsets = np.searchsorted(edges[:, 0], np.arange(count + 1, dtype=np.int64) << POSITION_BITS)
    return Spans(edges & _POSITION, offsets[:-1], offsets[1:])


def encode_counts(runs: Ints, run_offsets: Ints) -> tuple[Bytes, Ints]:
    """Encode run lengths as strings. Return their concatenated bytes and their offsets."""
    # A run out of range stays out of range, and is rejected when it is decoded.
    runs = np.clip(runs, -1, 2**POSITION_BITS)
    text, offsets = np.empty(8 * len(runs), np.uint8), np.empty_like(run_offsets)
    kernels.encode_counts(runs, run_offsets, text, offsets)
    return text[: offsets[-1]], offsets


@dataclass(frozen=True)
class Outlines:
    """Multi-part polygons: the points, each part's offset in them, and each polygon's parts."""

    points: FloatGrid
    part_offsets: Ints
    offsets: Ints

    def fill(self, rows: Ints, sizes: IntGrid) -> Spans:
        """Rasterize the polygons in `rows`, each in an image of the given (height, width)."""
        part_counts = self.offsets[rows + 1] - self.offsets[rows]
        parts = arrays.ranges(self.offsets[rows], part_counts)
        owners = np.repeat(np.arange(len(rows), dtype=np.int64), part_counts)
        outlines = (
            self.points,
            self.part_offsets[parts],
            self.part_offsets[parts + 1],
            sizes[owners],
        )
        count = kernels.trace_outlines(*outlines, np.empty(0, np.int64))
        if count > max(_MAX_CROSSINGS, _CROSSINGS_PER_POLYGON * len(rows)):
            raise InputError(
                f"the edges of {counted(len(rows), 'polygon')} cross {count:,} columns of pixels, "
                "which is past the limit: give such masks as run lengths"
            )
        crossings = np.empty(count, np.int64)
        kernels.trace_outlines(*outlines, crossings)
        crossings.sort()
        edges = crossings.reshape(-1, 2)  # An outline is closed, so its crossings pair up.
        if (part_counts != 1).any():
            edges = (owners[edges >> POSITION_BITS] << POSITION_BITS) | (edges & _POSITION)
        if (part_counts > 1).any():
            edges = _union(edges)
        return spans_of_edges(edges.compress(edges[:, 0] != edges[:, 1], axis=0), len(rows))


def _union(edges: IntGrid) -> IntGrid:
    """Merge overlapping spans. With both ends sorted, a gap is a start past the stop before it."""
    starts, stops = np.sort(edges[:, 0]), np.sort(edges[:, 1])
    gaps = starts[1:] > stops[:-1]
    kept = np.append(starts[:1], starts[1:][gaps]), np.append(stops[:-1][gaps], stops[-1:])
    return np.stack(kept, axis=1)


def points_of(column: Column) -> NDArray[Any]:
    """Return a column of (x, y) tuples as an (n, 2) array, with zeros for None."""
    flat = arrays.to_numpy(arrays.list_values(column.array)).reshape(-1, 2)
    if len(flat) == len(column):
        return flat
    full = np.zeros((len(column), 2), flat.dtype)
    full[column.valid()] = flat
    return full


def image_sizes(samples: Column) -> IntGrid:
    """Return each sample's `height` and `width`, with 0 where it has none."""
    fields = samples.fields()
    sizes = np.zeros((len(samples), 2), np.int64)
    for axis, name in enumerate(("height", "width")):
        if name in fields and fields[name].layout.kind == "int":
            sizes[:, axis] = arrays.to_numpy(fields[name].array)
    return sizes


@dataclass(frozen=True)
class MaskSet:
    """The arrays of a column of `Mask` objects. A row that is None has no pixels."""

    sizes: IntGrid
    encoded: Bools
    text: Bytes
    text_offsets: Ints
    outlines: Outlines | None

    @classmethod
    def of(cls, masks: Column) -> MaskSet:
        fields = masks.fields()
        counts = fields["counts"]
        outlines = None
        if "polygons" in fields and fields["polygons"].valid().any():
            parts, offsets = fields["polygons"].items()
            points, part_offsets = parts.items()
            outlines = Outlines(points_of(points), part_offsets, offsets)
        sizes = points_of(fields["size"])
        return cls(sizes, counts.valid(), *arrays.bytes_of(counts.array), outlines)

    def check(self) -> None:
        """Raise an error with the index of the first invalid run-length string."""
        in_threads(lambda rows: self._decode(rows, keep=False), self._jobs(self.text_offsets))

    def measure(self) -> tuple[Ints, FloatGrid]:
        """Return every mask's area and tight box."""
        areas, boxes = np.zeros(len(self.sizes), np.int64), np.zeros((len(self.sizes), 4))

        def measure(rows: Ints) -> None:
            spans = self.spans(rows)
            areas[rows], boxes[rows] = spans.areas(), spans.boxes(self.sizes[rows])

        outlines = _CHARACTERS_PER_OUTLINE * self.outlines.offsets if self.outlines else 0
        in_threads(measure, self._jobs(self.text_offsets + outlines))
        return areas, boxes

    def spans(self, rows: Ints) -> Spans:
        spans = self._decode(rows, keep=True)
        if self.outlines is None:
            return spans
        return spans.filled_from(self.outlines.fill(rows, self.sizes[rows]))

    def _jobs(self, costs: Ints) -> list[Ints]:
        return [np.arange(*bounds) for bounds in split_by_cost(costs, _CHARACTERS_PER_JOB)]

    def _decode(self, rows: Ints, *, keep: bool) -> Spans:
        sizes = self.sizes.take(rows, axis=0) * self.encoded[rows, None]
        starts, stops = self.text_offsets[rows], self.text_offsets[rows + 1]
        spans = np.empty((int((stops - starts).sum()) // 2 + 1 if keep else 0, 2), np.int64)
        offsets = np.empty(len(rows) + 1, np.int64)
        invalid = kernels.decode_counts(self.text, starts, stops, sizes, spans, offsets)
        if invalid >= 0:
            raise InvalidCountsError(int(rows[invalid]))
        return Spans(spans[: offsets[-1]], offsets[:-1], offsets[1:])


def extents(points: FloatGrid, offsets: Ints, kept: Bools | None = None) -> FloatGrid:
    """Return each group of `kept` points' bounding box as x, y, width, height, or zeros."""
    boxes = np.zeros((len(offsets) - 1, 4))
    kernels.bound_points(points, offsets, np.zeros(0, np.bool_) if kept is None else kept, boxes)
    return boxes
