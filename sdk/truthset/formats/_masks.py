"""Reads one semantic mask."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset.formats._npy import read_npy
from truthset_schemas.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz")
SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", *ARRAY_SUFFIXES)


def read_mask(locator: str) -> NDArray[Any]:
    """An array file's values, an image's grey levels, or the indexes into its palette."""
    from PIL import Image

    path = Path(locator.removeprefix("file://"))
    if "://" in locator.removeprefix("file://"):
        raise InputError(f"{locator}: only local files are read. For others, override read_mask")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_npy(path)
    try:
        with Image.open(path) as image:
            kind, has_alpha, pixels = image.format, image.mode.endswith("A"), np.asarray(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as an image: {reason}") from None
    if kind in ("JPEG", "MPO"):
        raise InputError(f"{path}: this is a JPEG, which blurs class numbers: save masks as PNG")
    if pixels.ndim == 2:
        return pixels
    colours = pixels[..., :-1] if has_alpha else pixels
    if (colours != colours[..., :1]).any():
        raise InputError(
            f"{path}: its pixels are colours, and which class each is cannot be known: save masks "
            "with class numbers as grey levels or as palette indexes"
        )
    return colours[..., 0]
