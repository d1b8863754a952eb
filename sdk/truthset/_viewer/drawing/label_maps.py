"""Draws segmentation masks as coloured overlays."""

from __future__ import annotations

import colorsys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from truthset._io.mask_maps import Decoding
from truthset._io.masks import read_mask
from truthset._viewer.drawing.scene import Canvas, Drawable
from truthset._viewer.media import MediaRoots, data_url, encode_image
from truthset_schemas.annotation import SegmentationMask
from truthset_schemas.pixels.conventions import IGNORED

SIDES = {"truth": "Truth", "prediction": "Prediction"}
GOLDEN_ANGLE = 0.381966  # In turns. It keeps the hues of consecutive classes apart.
_MIN_NAMED_AREA = 0.004  # The fraction of the pixels that a class needs to get a caption.


@dataclass(frozen=True)
class Overlay:
    """A mask, downsampled for display. `codes` index `names` and `numbers`."""

    side: str
    size: tuple[int, int]
    codes: NDArray[Any]
    names: list[str | None]
    numbers: list[int]


def load_overlays(
    rasters: Sequence[Drawable],
    roots: MediaRoots,
    labels: Mapping[Any, str],
    ignore_value: int | None,
    resolution: int,
) -> list[Overlay]:
    """Load masks. One with no class names uses `labels`, or else those of the first mask."""
    overlays = []
    for drawable in rasters:
        raster, side = drawable.primitive, drawable.side
        pixels = _load(drawable, roots)
        mapping: dict[Any, str | None] = {0: None, 1: "mask"}
        if raster.labels is not None:
            mapping, labels = {**(raster.labels or labels), IGNORED: None}, labels or raster.labels
            if side == "truth":
                mapping[ignore_value] = None
            if labels and len(rasters) == 1:
                mapping.setdefault(0, None)  # Its unnamed background would only veil the image.
        if pixels.size:
            step = 1 + max(pixels.shape) // resolution
            sampled = pixels[::step, ::step]
            numbers, codes = np.unique(sampled, return_inverse=True)
            names = [mapping.get(number, str(number)) for number in numbers.tolist()]
            codes = codes.reshape(sampled.shape)
            overlays.append(Overlay(side, pixels.shape[::-1], codes, names, numbers.tolist()))
    return overlays


def _load(drawable: Drawable, roots: MediaRoots) -> NDArray[Any]:
    """Return a mask's values as they were scored, which is after any map that it declares."""
    mask = drawable.item
    if isinstance(mask, SegmentationMask) and (decoding := Decoding.of(mask)) != Decoding():
        return read_mask(str(roots.find(mask.locator)), decoding)
    pixels: NDArray[Any] = drawable.primitive.load(roots.find)
    return pixels


def overlay_canvases(
    base: Canvas, overlays: Sequence[Overlay], focused: Collection[str], *, captions: bool
) -> list[Canvas]:
    """Return a canvas that is striped where truth and prediction differ, and one for each mask.

    If any classes are `focused`, the others are faint, and their own errors are not striped.
    """
    # A class takes the colour of its number in the truth, which the prediction may not share.
    numbers = {
        name: number
        for overlay in reversed(overlays)
        for name, number in zip(overlay.names, overlay.numbers, strict=True)
    }

    picked = {name for name in numbers if name in focused} or set(numbers)

    def make_canvas(title: str, overlay: Overlay, *layers: str) -> Canvas:
        return replace(
            base,
            title=": ".join(filter(None, [base.title, title])),
            layers=[*base.layers, _colour_layer(overlay, numbers, picked), *layers],
            names=_captions(overlay) if captions else [],
        )

    canvases = [make_canvas(SIDES[overlay.side], overlay) for overlay in overlays]
    first = {overlay.side: overlay for overlay in reversed(overlays)}
    truth, prediction = first.get("truth"), first.get("prediction")
    if truth and prediction and truth.size == prediction.size:
        striped = make_canvas(
            "Striped where they differ", truth, _stripes(truth, prediction, picked)
        )
        return [striped, *(replace(canvas, is_detail=True) for canvas in canvases)]
    return canvases


def _colour_layer(
    overlay: Overlay, numbers: Mapping[str | None, int], picked: Collection[str | None]
) -> str:
    def colour(name: str | None) -> list[int]:
        if name is None:
            return [0, 0, 0, 0]
        hue = (0.58 + numbers[name] * GOLDEN_ANGLE) % 1
        rgb = colorsys.hls_to_rgb(hue, 0.62 - numbers[name] % 3 * 0.07, 0.6)
        return [*(round(255 * channel) for channel in rgb), 150 if name in picked else 45]

    return _png_url(np.array(list(map(colour, overlay.names)), np.uint8)[overlay.codes])


def _stripes(truth: Overlay, prediction: Overlay, picked: Collection[str | None]) -> str:
    is_wrong = np.array(
        [
            [
                true not in (None, predicted) and (true in picked or predicted in picked)
                for predicted in prediction.names
            ]
            for true in truth.names
        ]
    )
    ys, xs = np.indices(truth.codes.shape)
    is_light = (xs + ys) // max(1, max(truth.codes.shape) // 70) % 2
    palette = np.array([[0, 0, 0, 0], [15, 15, 15, 230], [255, 255, 255, 230]], np.uint8)
    return _png_url(palette[is_wrong[truth.codes, prediction.codes] * (1 + is_light)])


def _captions(overlay: Overlay) -> list[tuple[str, float, float]]:
    """Place each large class's name inside it."""
    step = 1 + max(overlay.codes.shape) // 100
    codes = overlay.codes[::step, ::step]
    large = np.flatnonzero(np.bincount(codes.ravel()) >= _MIN_NAMED_AREA * codes.size).tolist()
    names = {code: overlay.names[code] for code in large}
    return [(name, *innermost(codes == code)) for code, name in names.items() if name is not None]


def innermost(mask: NDArray[Any]) -> tuple[float, float]:
    """The point furthest from a mask's boundary, as fractions of the array's width and height."""
    from scipy.ndimage import distance_transform_edt

    distances = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    furthest = np.argwhere(distances == distances.max())
    y, x = (furthest[len(furthest) // 2] + 0.5) / mask.shape
    return float(x), float(y)


def _png_url(rgba: NDArray[Any]) -> str:
    return data_url(encode_image(Image.fromarray(rgba), "PNG"), "png")
