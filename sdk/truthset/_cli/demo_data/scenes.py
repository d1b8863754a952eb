"""Draws a yard with balls and crates, in three kinds of weather."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import truthset as ts
from truthset.annotation import LabeledBoundingBox
from truthset_schemas.errors import StoreError

IMAGES = 150
_COLUMNS, _ROWS, _CELL = 3, 2, 64  # Each object has its own grid cell, so none overlap.
WIDTH, HEIGHT = _COLUMNS * _CELL, _ROWS * _CELL
_BACKGROUND = (70, 80, 70)
_COLOURS = {"ball": (240, 170, 90), "crate": (150, 190, 240)}
CLASSES = list(_COLOURS)
# Contrast factor, added brightness, and standard deviation of the noise.
_WEATHER = {"clear": (1.0, 0, 6), "dusk": (0.78, 0, 10), "fog": (0.25, 108, 7)}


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
            picture, objects = _draw(
                random, weather, sides=(24, 52) if camera == "near" else (9, 22)
            )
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
