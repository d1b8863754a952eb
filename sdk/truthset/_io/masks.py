"""Reads a semantic segmentation mask."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.images import local_path, open_image
from truthset._io.npy import read_npy
from truthset_schemas.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz")
_BRIGHTEST_CLASS_NUMBER = 100
SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", *ARRAY_SUFFIXES)


def read_mask(locator: str) -> NDArray[Any]:
    """Return an array file's values, an image's grey levels, or its palette indices."""
    if "://" in locator.removeprefix("file://"):
        raise InputError(f"{locator}: only local files are read. For others, override read_mask")
    path = local_path(locator)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_npy(path)
    with open_image(path) as image:
        kind, has_alpha, pixels = image.format, image.mode.endswith("A"), np.asarray(image)
        palette = image.getpalette() if image.mode == "P" else None
        pages = getattr(image, "n_frames", 1)
    if kind in ("JPEG", "MPO"):
        raise InputError(f"{path}: this is a JPEG, which blurs class numbers: save masks as PNG")
    if pages > 1:
        raise InputError(f"{path}: it has {pages} pages, and a mask is one: save each on its own")
    if pixels.ndim == 2:
        return _resolve_palette(pixels, palette) if palette else pixels
    colours = pixels[..., :-1] if has_alpha else pixels
    if has_alpha and np.ptp(pixels[..., -1]) and not np.ptp(colours):
        raise InputError(f"{path}: only its transparency varies: save class numbers as grey levels")
    if (colours != colours[..., :1]).any():
        raise InputError(
            f"{path}: its pixels are colours, and which class each is cannot be known: save masks "
            "with class numbers as grey levels or as palette indexes"
        )
    return colours[..., 0]


def _resolve_palette(indexes: NDArray[Any], palette: list[int]) -> NDArray[Any]:
    """Return the indices, or the grey levels if an optimiser made a grey mask a palette image.

    Such a mask is recognised by its palette, whose used entries are all dark greys.
    """
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette) // 3] = np.reshape(palette, (-1, 3))
    used = colours[np.flatnonzero(np.bincount(indexes.ravel()))]
    levels = used[used[:, 0] != 255, 0]
    is_grey = (used == used[:, :1]).all() and len(np.unique(used[:, 0])) == len(used)
    if is_grey and 0 < levels.max(initial=0) <= _BRIGHTEST_CLASS_NUMBER:
        greys: NDArray[Any] = colours[:, 0][indexes]
        return greys
    return indexes
