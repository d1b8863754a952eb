"""Two detectors that look for bright blobs, and differ in what they count as bright."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image as Picture
from scipy import ndimage

import truthset as ts
from truthset._cli.demo_data.scenes import DemoFrame
from truthset.annotation import ScoredLabeledBoundingBox
from truthset_native import Bools, FloatGrid

_SMALLEST_BLOB = 12
_FILL = {"ball": np.pi / 4, "crate": 1.0}  # The share of its box that each shape covers.


@dataclass(frozen=True)
class DemoDetections(ts.Inference):
    """The blobs that were found."""

    objects: list[ScoredLabeledBoundingBox]


def fixed_threshold(frame: DemoFrame) -> DemoDetections:
    """Takes every pixel above one brightness."""
    return _blobs(_brightness(frame) > 125)


def adaptive_threshold(frame: DemoFrame) -> DemoDetections:
    """Smooths the picture, and takes what is nearer its brightest part than its ground."""
    smooth = ndimage.gaussian_filter(_brightness(frame), 1.2)
    ground, brightest = np.percentile(smooth, 25), smooth.max()
    return _blobs(smooth > ground + 0.4 * (brightest - ground))


def _brightness(frame: DemoFrame) -> FloatGrid:
    with Picture.open(frame.locator) as picture:
        return np.asarray(picture.convert("L"), np.float64)


def _blobs(bright: Bools) -> DemoDetections:
    """Box each blob. How much of its box it fills says which shape it is, and how surely."""
    numbered, _ = ndimage.label(bright)
    objects = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), start=1):
        blob = numbered[rows, columns] == number
        if blob.sum() >= _SMALLEST_BLOB:
            doubt, label = min((abs(blob.mean() - fill), label) for label, fill in _FILL.items())
            corners = (columns.start, rows.start), (columns.stop, rows.stop)
            objects.append(ScoredLabeledBoundingBox(*corners, label, max(1 - 4 * doubt, 0.0)))
    return DemoDetections(objects)


MODELS = (
    ts.Model("fixed-threshold", fixed_threshold),
    ts.Model("adaptive-threshold", adaptive_threshold),
)
