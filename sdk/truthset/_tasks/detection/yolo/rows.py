"""The rows of a YOLO label file: boxes, polygons and poses, as fractions of the image's size."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import read_string
from truthset._io.numbers import parse_numbers
from truthset._tasks.detection.boxes import Boxes
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.errors import InputError, listed, shown

_MAX_COORDINATE = 2  # A box may reach past the edge, but a larger number is in pixels.
_MAX_POINT_COORDINATE = 5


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

    def shapes(self, score_at: int | None = None) -> list[list[float]]:
        """Each row without its class and its confidence."""
        part = {None: slice(1, None), 1: slice(2, None), -1: slice(1, -1)}[score_at]
        return [values[part] for values in self.values]

    def boxes(
        self,
        size: tuple[int, int],
        keypoint_shape: tuple[int, int] | None = None,
        score_at: int | None = None,
    ) -> Boxes:
        """The objects in pixels. `score_at` is the column of the confidence, if there is one."""
        corners, masks, poses = [], [], []
        for row, shape in enumerate(self.shapes(score_at)):
            box, mask, pose = self._shape(row, shape, size, keypoint_shape, score_at is not None)
            corners.append(box)
            masks.append(mask)
            poses.append(pose)
        return Boxes(
            np.reshape(corners, (-1, 4)) * (*size, *size),
            np.array([values[0] for values in self.values], np.int64),
            None if score_at is None else np.array([values[score_at] for values in self.values]),
            masks=masks if any(masks) else None,
            keypoints=poses if any(poses) else None,
        )

    def _shape(
        self,
        row: int,
        shape: Sequence[float],
        size: tuple[int, int],
        keypoint_shape: tuple[int, int] | None,
        scored: bool,
    ) -> tuple[Sequence[float], Any, Any]:
        is_pose = keypoint_shape is not None and len(shape) in (
            4 + keypoint_shape[0] * dimensions for dimensions in (2, 3)
        )
        if keypoint_shape and len(shape) != 4 and not is_pose:
            raise self.error(
                row,
                f"has {len(self.values[row])} numbers, but a pose is `class cx cy w h` and "
                f"{keypoint_shape[0]} points{', with a confidence' * scored}",
            )
        if len(shape) != 4 and not is_pose and (len(shape) < 6 or len(shape) % 2):
            expected = "class cx cy w h" + " confidence" * scored
            raise self.error(
                row, f"has {len(self.values[row])} numbers, but a row is `{expected}`, or a polygon"
            )
        if max(map(abs, shape[:4] if is_pose else shape)) > _MAX_COORDINATE:
            raise self.error(
                row,
                f"has {shown(shape[:4])}, but YOLO's numbers are fractions of the image's size, "
                "not pixels",
            )
        if len(shape) != 4 and not is_pose:
            xs, ys = shape[::2], shape[1::2]
            mask = Mask(
                (size[1], size[0]),
                polygons=[[(x * size[0], y * size[1]) for x, y in zip(xs, ys, strict=True)]],
            )
            return (min(xs), min(ys), max(xs), max(ys)), mask, None
        x, y, width, height = shape[:4]
        if width < 0 or height < 0:
            raise self.error(row, "has a negative width or height")
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        if not (is_pose and keypoint_shape):
            return box, None, None
        points: Any = np.reshape(shape[4:], (keypoint_shape[0], -1))
        if np.abs(points[:, :2]).max() > _MAX_POINT_COORDINATE:
            raise self.error(row, "has points in pixels, not in fractions of the image's size")
        visibility = points[:, 2].tolist() if points.shape[1] == 3 else None
        return box, None, Keypoints((points[:, :2] * size).tolist(), visibility=visibility)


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
            raise rows.error(-1, f"is {shown(line)}, but should have only finite numbers")
        if not (first.is_integer() and 0 <= first < 2**31):
            raise rows.error(-1, f"begins with {first:g}, which is not a class number")
    return rows


def has_rows(path: Path) -> bool:
    """Whether a file begins with a row of numbers, unlike a README or a list of classes."""
    lines = (line.partition("#")[0].strip() for line in read_string(path)[0].splitlines())
    numbers = parse_numbers(next(filter(None, lines), ""))
    return len(numbers) >= 5 and not math.isnan(numbers[-1])
