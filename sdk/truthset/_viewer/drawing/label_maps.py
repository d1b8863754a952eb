"""Masks that give every pixel a class, and masks that are image files."""

from __future__ import annotations

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from truthset._io.images import opened
from truthset._io.masks import read_mask
from truthset._viewer.drawing.scene import Canvas, Placed
from truthset._viewer.media import Roots, data_url, encoded
from truthset_schemas.annotation import BitmapMask, LabelMap, SegmentationMask
from truthset_schemas.annotation.label_map import class_numbers

TYPES = (LabelMap, SegmentationMask, BitmapMask)
_SIDES = {"truth": "Truth", "prediction": "Prediction"}
_GOLDEN_ANGLE = 0.381966  # As a share of a turn. It keeps neighbouring hues apart.
_LEAST_NAMED = 0.004  # The share of the pixels that a class needs for its name to be written.


@dataclass(frozen=True)
class Naming:
    """The names of class numbers where a mask gives none, and the number that does not count."""

    labels: Mapping[Any, str]
    ignored: int | None


@dataclass(frozen=True)
class Painting:
    """A mask, thinned to the size that it is shown at. `codes` index `names` and `numbers`."""

    side: str
    size: tuple[int, int]
    codes: NDArray[Any]
    names: list[str | None]
    numbers: list[int]


def paintings_of(
    masks: Sequence[Placed], roots: Roots, naming: Naming, detail: int
) -> list[Painting]:
    """Read the masks. One with no names of its own has the test case's, or else the truth's."""
    paintings, labels = [], naming.labels
    for item, side, *_ in masks:
        if isinstance(item, BitmapMask):
            with opened(roots.find(item.locator)) as image:
                rgba = np.asarray(image.convert("RGBA"))
            pixels = (rgba[..., :3].any(axis=2) & (rgba[..., 3] > 0)).astype(np.uint8)
            own: Mapping[Any, str | None] = {0: None, 1: "mask"}
        else:
            if isinstance(item, LabelMap):
                pixels = item.to_array()
            else:
                pixels = class_numbers(item.locator, read_mask(str(roots.find(item.locator))))
            own, labels = item.labels or labels, labels or item.labels
            if side == "truth":
                own = {**own, naming.ignored: None}
        if pixels.size:
            step = 1 + max(pixels.shape) // detail
            thinned = pixels[::step, ::step]
            numbers, codes = np.unique(thinned, return_inverse=True)
            names = [own.get(number, str(number)) for number in numbers.tolist()]
            paintings.append(
                Painting(
                    side, pixels.shape[::-1], codes.reshape(thinned.shape), names, numbers.tolist()
                )
            )
    return paintings


def painted(base: Canvas, paintings: Sequence[Painting], *, named: bool) -> list[Canvas]:
    """A canvas for each mask, after one with stripes where the truth and a prediction differ."""

    # A class has the colour of its number in the truth, whatever the prediction's is.
    numbers = {
        name: number
        for one in reversed(paintings)
        for name, number in zip(one.names, one.numbers, strict=True)
    }

    def canvas(title: str, painting: Painting, *more: str) -> Canvas:
        return replace(
            base,
            title=": ".join(filter(None, [base.title, title])),
            layers=[*base.layers, _colours(painting, numbers), *more],
            names=_names(painting) if named else [],
        )

    canvases = [canvas(_SIDES[one.side], one) for one in paintings]
    truth, found = (next((one for one in paintings if one.side == side), None) for side in _SIDES)
    if truth and found and truth.size == found.size:
        canvases = [replace(one, is_detail=True) for one in canvases]
        canvases.insert(0, canvas("Striped where they differ", truth, _differences(truth, found)))
    return canvases


def _colours(painting: Painting, numbers: Mapping[str | None, int]) -> str:
    def colour(name: str | None) -> list[int]:
        if name is None:
            return [0, 0, 0, 0]
        hue = (0.58 + numbers[name] * _GOLDEN_ANGLE) % 1
        shares = colorsys.hls_to_rgb(hue, 0.62 - numbers[name] % 3 * 0.07, 0.6)
        return [*(round(255 * share) for share in shares), 150]

    return _url(np.array(list(map(colour, painting.names)), np.uint8)[painting.codes])


def _differences(truth: Painting, found: Painting) -> str:
    wrong = np.array([[one not in (None, said) for said in found.names] for one in truth.names])
    ys, xs = np.indices(truth.codes.shape)
    is_stripe = (xs + ys) // max(1, max(truth.codes.shape) // 70) % 2
    palette = np.array([[0, 0, 0, 0], [15, 15, 15, 230], [255, 255, 255, 230]], np.uint8)
    return _url(palette[wrong[truth.codes, found.codes] * (1 + is_stripe)])


def _names(painting: Painting) -> list[tuple[str, float, float]]:
    """Each large class's name, where it is thickest."""
    from scipy.ndimage import distance_transform_edt

    step = 1 + max(painting.codes.shape) // 100
    codes, names = painting.codes[::step, ::step], []
    for code in np.flatnonzero(np.bincount(codes.ravel()) >= _LEAST_NAMED * codes.size).tolist():
        if (name := painting.names[code]) is not None:
            depths = distance_transform_edt(np.pad(codes == code, 1))[1:-1, 1:-1]
            deepest = np.argwhere(depths == depths.max())
            y, x = (deepest[len(deepest) // 2] + 0.5) / codes.shape
            names.append((name, float(x), float(y)))
    return names


def _url(rgba: NDArray[Any]) -> str:
    return data_url(encoded(Image.fromarray(rgba), "PNG"), "png")
