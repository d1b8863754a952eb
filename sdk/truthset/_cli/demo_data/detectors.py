"""Two detectors that look for bright blobs, with different brightness thresholds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

import truthset as ts
from truthset._cli.demo_data.scenes import DemoFrame
from truthset.annotation import ScoredLabeledBoundingBox
from truthset_native import Bools, FloatGrid

_SMALLEST_BLOB = 12
_FILL = {"ball": np.pi / 4, "crate": 1.0}  # The fraction of its box that each shape covers.


@dataclass(frozen=True)
class DemoDetections(ts.Inference):
    """The blobs that were found."""

    objects: list[ScoredLabeledBoundingBox]


def fixed_threshold(frame: DemoFrame) -> DemoDetections:
    """Detect the pixels above a fixed brightness."""
    return _blobs(_brightness(frame) > 125)


def adaptive_threshold(frame: DemoFrame) -> DemoDetections:
    """Smooth the image, and set the threshold between its background and its brightest pixel."""
    smooth = ndimage.gaussian_filter(_brightness(frame), 1.2)
    background, brightest = np.percentile(smooth, 25), smooth.max()
    return _blobs(smooth > background + 0.4 * (brightest - background))


def _brightness(frame: DemoFrame) -> FloatGrid:
    with Image.open(frame.locator) as picture:
        return np.asarray(picture.convert("L"), np.float64)


def _blobs(bright: Bools) -> DemoDetections:
    """Box each blob, and take its class and score from the fraction of the box that it fills."""
    components, _ = ndimage.label(bright)
    objects = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(components), start=1):
        blob = components[rows, columns] == number
        if blob.sum() >= _SMALLEST_BLOB:
            error, label = min((abs(blob.mean() - fill), label) for label, fill in _FILL.items())
            corners = (columns.start, rows.start), (columns.stop, rows.stop)
            objects.append(ScoredLabeledBoundingBox(*corners, label, max(1 - 4 * error, 0.0)))
    return DemoDetections(objects)


MODELS = (
    ts.Model("fixed-threshold", fixed_threshold),
    ts.Model("adaptive-threshold", adaptive_threshold),
)
