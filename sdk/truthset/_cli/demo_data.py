"""The demo's yard of balls and crates, two detectors of bright blobs, and their COCO files."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

import truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset_native import Bools, FloatGrid
from truthset_schemas.errors import StoreError

IMAGES = 150
_COLUMNS, _ROWS, _CELL = 3, 2, 64  # Each object has its own grid cell, so none overlap.
WIDTH, HEIGHT = _COLUMNS * _CELL, _ROWS * _CELL
_SIDES = {"near": (24, 52), "far": (9, 22)}
_BACKGROUND = (70, 80, 70)
_COLOURS = {"ball": (240, 170, 90), "crate": (150, 190, 240)}
CLASSES = list(_COLOURS)
# Contrast factor, added brightness, and standard deviation of the noise.
_WEATHER = {"clear": (1.0, 0, 6), "dusk": (0.78, 0, 10), "fog": (0.25, 108, 7)}
_SMALLEST_BLOB = 12
_FILL = {"ball": np.pi / 4, "crate": 1.0}  # The fraction of its box that each shape covers.


@dataclass(frozen=True)
class DemoFrame(ts.Image):
    """A picture of the yard."""

    weather: str
    camera: str


@dataclass(frozen=True)
class DemoLabels(ts.GroundTruth):
    """The objects in a picture."""

    objects: list[LabeledBoundingBox]


def draw_case(folder: Path) -> ts.TestCase[DemoFrame, DemoLabels]:
    """Save the same pictures every time, and return them with their labels."""
    random = np.random.default_rng(0)
    pairs = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(IMAGES):
            weather = list(_WEATHER)[number % len(_WEATHER)]
            camera = ("near", "far")[number % 2]
            picture, objects = _draw(random, weather, _SIDES[camera])
            path, partial = folder / f"{number:03}.png", folder / f"{os.getpid()}.partial"
            picture.save(partial, "PNG", compress_level=1)
            partial.replace(path)
            pairs.append((DemoFrame(str(path), weather, camera), DemoLabels(objects)))
    except OSError as error:
        raise StoreError(f"{folder} cannot be written: {error.strerror or error}") from error
    return ts.TestCase("demo-yard", pairs, labels=CLASSES)


def _draw(
    random: np.random.Generator, weather: str, sides: tuple[int, int]
) -> tuple[Image.Image, list[LabeledBoundingBox]]:
    picture = Image.new("RGB", (WIDTH, HEIGHT), _BACKGROUND)
    canvas = ImageDraw.Draw(picture)
    objects = []
    for cell in random.permutation(_COLUMNS * _ROWS)[: random.integers(1, 6)].tolist():
        label = str(random.choice(CLASSES))
        side = int(random.integers(*sides))
        left = cell % _COLUMNS * _CELL + int(random.integers(2, _CELL - side - 1))
        top = cell // _COLUMNS * _CELL + int(random.integers(2, _CELL - side - 1))
        shape = canvas.ellipse if label == "ball" else canvas.rectangle
        shape((left, top, left + side - 1, top + side - 1), _COLOURS[label])
        objects.append(LabeledBoundingBox((left, top), (left + side, top + side), label))

    contrast, haze, noise = _WEATHER[weather]
    pixels = np.asarray(picture) * contrast + haze * random.uniform(0.85, 1.1)
    pixels = pixels + random.normal(0, noise, pixels.shape[:2])[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), objects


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


def write_coco(folder: Path, baseline: ts.Evaluation, candidate: ts.Evaluation) -> None:
    """Write `images/`, `instances.json`, `baseline.json` and `candidate.json`."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, result in enumerate(baseline, start=1):
        frame = result.sample
        file_name = f"images/{Path(frame.locator).name}"
        shutil.copyfile(frame.locator, folder / file_name)
        image = {"id": image_id, "file_name": file_name, "width": WIDTH, "height": HEIGHT}
        images.append(image | {"weather": frame.weather, "camera": frame.camera})
        for box in result.ground_truth.objects:
            details = {"id": len(annotations) + 1, "area": box.area, "iscrowd": 0}
            annotations.append(_record(image_id, box) | details)
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, start=1)]
    dataset = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(dataset))

    for name, evaluation in {"baseline": baseline, "candidate": candidate}.items():
        detections = [
            _record(image_id, box) | {"score": box.score}
            for image_id, result in enumerate(evaluation, start=1)
            for box in result.inference.objects
        ]
        (folder / f"{name}.json").write_text(json.dumps(detections))


def _record(image_id: int, box: LabeledBoundingBox | ScoredLabeledBoundingBox) -> dict[str, Any]:
    return {
        "image_id": image_id,
        "category_id": CLASSES.index(box.label) + 1,
        "bbox": [*box.top_left, box.width, box.height],
    }
