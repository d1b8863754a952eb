"""The rows of a YOLO label file: boxes, polygons and poses, as fractions of the image's size."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import read_string
from truthset._io.numbers import parse_numbers
from truthset._tasks.detection.angles import upright_around
from truthset._tasks.detection.boxes import Boxes, Quadrilaterals
from truthset._tasks.detection.reading import Reading, Repeats
from truthset._tasks.detection.text_rows import refuse_other_format
from truthset_evaluators.detection.poses import OKS_SIGMAS
from truthset_native import FloatGrid, Floats
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.errors import InputError, listed, option, shown

MAX_FRACTION = 2  # A box may reach past the edge, but a larger number is in pixels.
_MAX_POINT_COORDINATE = 5
_MAX_SAMPLED_ROWS = 2000
SAVE_CONF = (
    "Ultralytics writes confidences only with save_conf=True. To score rows without them, all as "
    "equally sure, give --confidence-column none"
)
_MARGIN = 0.6  # Of a box's size, from its centre: annotators put points just past the edge.


@dataclass(frozen=True)
class Rows:
    """The numbers on each non-empty line of a file, and those lines' numbers."""

    path: Path
    values: list[list[float]]
    lines: list[int]

    def error(self, row: int, problem: str) -> InputError:
        """The error for one row."""
        return InputError(f"{self.path}: line {self.lines[row]} {problem}")

    def require_classes(self, known: Collection[int]) -> None:
        """Refuse a class that is not declared."""
        for row, values in enumerate(self.values):
            if values[0] not in known:
                raise self.error(
                    row, f"has the class {values[0]:g}, but the classes are {listed(known, 10)}"
                )

    def only(self, rows: Iterable[int]) -> Rows:
        """Select rows by index."""
        rows = list(rows)
        return Rows(self.path, [self.values[at] for at in rows], [self.lines[at] for at in rows])

    def shapes(self, score_at: int | None = None) -> list[list[float]]:
        """Each row without its class and its confidence."""
        part = {None: slice(1, None), 1: slice(2, None), -1: slice(1, -1)}[score_at]
        return [values[part] for values in self.values]

    def boxes(
        self,
        size: tuple[int, int],
        keypoint_shape: tuple[int, int] | None = None,
        score_at: int | None = None,
        *,
        empty_outlines: bool = False,
        sigmas: Sequence[float] | None = None,
    ) -> Boxes:
        """The objects in pixels. `score_at` is the column of the confidence, if there is one.

        With `empty_outlines`, a row of only a class and a confidence is an empty mask.
        """
        shapes, numbers = self.shapes(score_at), np.array([row[0] for row in self.values], np.int64)
        are_quads = not keypoint_shape and set(map(len, shapes)) == {8}
        if are_quads and np.abs(fractions := np.array(shapes)).max() <= MAX_FRACTION:
            quads = Quadrilaterals(size[1], size[0], fractions * (size * 4))
            return Boxes(
                upright_around(quads.corners), numbers, self._scores(score_at), masks=quads
            )
        corners, masks, poses = [], [], []
        for row, shape in enumerate(shapes):
            if empty_outlines and len(self.values[row]) == 2:
                empty = Mask.from_rle({"size": size[::-1], "counts": [size[0] * size[1]]})
                box, mask, pose = (0, 0, 0, 0), empty, None
            else:
                box, mask, pose = self._shape(row, shape, size, keypoint_shape, bool(score_at))
            corners.append(box)
            masks.append(mask)
            poses.append(pose and Keypoints(**pose, extras={OKS_SIGMAS: sigmas} if sigmas else {}))
        return Boxes(
            np.reshape(corners, (-1, 4)) * (*size, *size),
            numbers,
            self._scores(score_at),
            masks=masks if any(masks) else None,
            keypoints=poses if any(poses) else None,
        )

    def _scores(self, score_at: int | None) -> Floats | None:
        return None if score_at is None else np.array([row[score_at] for row in self.values])

    def _shape(
        self,
        row: int,
        shape: Sequence[float],
        size: tuple[int, int],
        keypoint_shape: tuple[int, int] | None,
        scored: bool,
    ) -> tuple[Any, Any, Any]:
        count, values = keypoint_shape or (0, 0)
        lengths = [4 + count * each for each in ([values] if scored else [2, 3])]
        is_pose = count > 0 and len(shape) in lengths
        is_polygon = len(shape) != 4 and not is_pose
        if is_polygon and (count or len(shape) < 6 or len(shape) % 2):
            form = f"a row is `class cx cy w h{' confidence' * scored}`, or a polygon"
            if count:
                form = f"a pose is `class cx cy w h` and {count} points"
                form += ", with a confidence" * scored
            if scored:
                form += f". {SAVE_CONF}"
            elif len(shape) % 2 or count:
                form += f". If it ends in a tracker's id, give {option('track_ids')}"
            if len(shape) == 5:
                form += ". If it has an angle, write the oriented box as its four corners"
            raise self.error(row, f"has {len(self.values[row])} numbers, but {form}")
        if max(map(abs, shape[:4] if is_pose else shape)) > MAX_FRACTION:
            expected = "YOLO's numbers are fractions of the image's size, not pixels"
            raise self.error(row, f"has {shown(shape[:4])}, but {expected}")
        if is_polygon:
            xs, ys = shape[::2], shape[1::2]
            outline = [(x * size[0], y * size[1]) for x, y in zip(xs, ys, strict=True)]
            return (min(xs), min(ys), max(xs), max(ys)), Mask(size[::-1], polygons=[outline]), None
        x, y, width, height = shape[:4]
        if width < 0 or height < 0:
            raise self.error(row, "has a negative width or height")
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        if not is_pose:
            return box, None, None
        points: Any = np.reshape(shape[4:], (count, -1))
        if np.abs(points[:, :2]).max() > _MAX_POINT_COORDINATE:
            raise self.error(row, "has points in pixels, not in fractions of the image's size")
        visibility = points[:, 2].tolist() if points.shape[1] == 3 else None
        if visibility is None and not scored and points.min() < 0:  # As Ultralytics reads them.
            visibility = (2.0 * (points.min(axis=1) >= 0)).tolist()
        return box, None, {"points": (points[:, :2] * size).tolist(), "visibility": visibility}


def read_rows(path: Path) -> Rows:
    """Read a label file. A missing file has no rows."""
    rows = Rows(path, [], [])
    text = read_string(path)[0] if path.exists() else ""
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].strip(" \t;,")
        if not line:
            continue
        rows.lines.append(number)
        rows.values.append(parse_numbers(line))
        first = rows.values[-1][0]
        if not all(map(math.isfinite, rows.values[-1])):
            refuse_other_format(path)
            raise rows.error(-1, f"is {shown(line)}, but should have only finite numbers")
        if not (first.is_integer() and 0 <= first < 2**31):
            raise rows.error(-1, f"begins with {first:g}, which is not a class number")
    return rows


def settle_repeats(
    files: Sequence[Rows], reading: Reading, default: Repeats = "keep"
) -> list[Rows]:
    """Report rows that repeat others of their file, and leave them out if the reading says so."""
    distinct, places = [], []
    for rows in files:
        firsts: dict[tuple[float, ...], int] = {}
        for row, values in enumerate(rows.values):
            if firsts.setdefault(tuple(values), row) != row:
                places.append(f"line {rows.lines[row]} of {rows.path.name}")
        distinct.append(rows.only(firsts.values()))
    drops = places and reading.drops_repeats(len(places), places[0], default)
    return distinct if drops else list(files)


def kinds_of(images: Collection[Boxes]) -> str:
    """Say what the longer rows were read as."""
    if any(boxes.keypoints for boxes in images):
        return "poses"
    return "polygons" if any(boxes.masks for boxes in images) else "boxes"


def pose_shape(shapes: Sequence[Sequence[float]]) -> tuple[int, int] | None:
    """Return (points, values per point) if the rows look like poses, and otherwise None.

    `shapes` has each row's numbers, without its class and its confidence.
    """
    longer = [shape for shape in shapes if len(shape) > 4]
    if len(set(map(len, longer))) != 1:
        return None
    rows = np.array(longer[:_MAX_SAMPLED_ROWS]).clip(-10, 10)
    for dimensions in (3, 2):
        count, remainder = divmod(rows.shape[1] - 4, dimensions)
        if remainder:
            continue
        points = rows[:, 4:].reshape(len(rows), count, dimensions)
        if dimensions == 3 and has_visibilities(points) and points[..., 2].max() == 2:
            return count, dimensions
        if _points_fit_boxes(rows[:, :2], rows[:, 2:4], points[..., :2]):
            return count, dimensions
    return None


def has_visibilities(points: FloatGrid) -> bool:
    """Whether each point's last number is one of COCO's three flags."""
    return bool(np.isin(points[..., -1], (0, 1, 2)).all())


def _points_fit_boxes(centres: FloatGrid, sizes: FloatGrid, points: FloatGrid) -> bool:
    """Whether most rows' points lie in the box that their first four numbers would make.

    A small polygon passes that test too, so some rows must also be unlike a polygon: their "size",
    read as a vertex, is outside the box, or their points surround the "centre".
    """
    labelled: Any = points.any(axis=2, keepdims=True)  # A point that is not labelled is at 0, 0.
    offsets = (points - centres[:, None]) * labelled
    inside = (np.abs(offsets) <= _MARGIN * sizes[:, None]).all(axis=2).mean(axis=1) >= 0.8
    size_is_outside = (np.abs(sizes - centres) > _MARGIN * sizes).any(axis=1)
    low, high = offsets.min(axis=1), offsets.max(axis=1)
    surround = (np.minimum(-low, high) > sizes / 10).all(axis=1)
    has_points = labelled.any(axis=(1, 2))
    is_pose = inside & (size_is_outside | surround) & has_points
    total = has_points.sum()
    return bool(inside[has_points].sum() > 0.8 * total and is_pose.sum() > 0.2 * total)
