"""Loads images from files or from in-memory datasets, and validates image arrays."""

from __future__ import annotations

import contextlib
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.dataset_images import SCHEME, is_tensor, read_dataset_image
from truthset._io.heif import heif_size
from truthset_schemas.errors import InputError, TruthsetError, UsageError, shown
from truthset_schemas.plain import as_array

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".jfif",
    ".ppm",
    ".pgm",
    ".avif",
    ".dng",
    ".heic",
    ".heif",
    ".jp2",
    ".jpeg2000",
    ".mpo",
    ".pfm",
)

_HEIF_SUFFIXES = (".avif", ".heic", ".heif")
_ORIENTATION = 0x0112
_SUBFILE_TYPE = 0x00FE


def load_image(sample: Any) -> NDArray[Any]:
    """Return a sample's pixels as a (channels, height, width) array.

    A file is decoded to 8-bit RGB and rotated by its EXIF orientation, unless the sample's `width`
    and `height` fit only the unrotated image. An item of a MAITE dataset keeps its values.

    Raises `TruthsetError` if the sample has no local locator, the file cannot be decoded, or its
    size differs from the sample's.
    """
    pixels: NDArray[Any] = as_array(image_for_model(sample))
    return pixels


def image_for_model(sample: Any) -> Any:
    """Like `load_image`, but a dataset's tensor stays a tensor, which the model may expect."""
    locator = getattr(sample, "locator", None)
    if not isinstance(locator, str):
        raise UsageError(f"{shown(sample)} has no locator to read an image from")
    if locator.startswith(SCHEME):
        place = f"item {locator.rpartition('/')[2]} of the dataset"
        return as_model_input(read_dataset_image(locator), place)
    from PIL import ImageOps

    declared = getattr(sample, "width", None), getattr(sample, "height", None)
    with open_image(local_path(locator)) as image:
        upright = _upright_size(image)
        if all(declared) and declared not in (upright, image.size):
            raise InputError(
                f"{locator}: it is {upright[0]}x{upright[1]} pixels, but its annotations are for "
                f"{declared[0]}x{declared[1]}"
            )
        if _orientation(image) > 1 and (declared == upright or not all(declared)):
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
            pixels = np.dstack([np.asarray(image) >> 8] * 3).astype(np.uint8)
        else:
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def image_size(path: Path) -> tuple[int, int]:
    """The width and height after EXIF rotation, read without decoding the pixels."""
    if path.suffix.lower() in _HEIF_SUFFIXES and (size := heif_size(find_on_disk(path))):
        return size
    with open_image(path) as image:
        return _upright_size(image)


def local_path(locator: str) -> Path:
    """The file that a locator names."""
    path = locator.removeprefix("file://")
    if "://" in path:
        raise InputError(f"{locator}: only local files are read")
    return find_on_disk(Path(path))


def find_on_disk(path: Path) -> Path:
    """Find the path in the Unicode form that the disk uses, since readers normalise to NFC."""
    if str(path).isascii() or os.path.exists(path):
        return path
    variants = (Path(unicodedata.normalize(form, str(path))) for form in ("NFD", "NFC"))
    others = (
        candidate for variant in variants for candidate in (path.parent / variant.name, variant)
    )
    return next(filter(os.path.exists, others), path)


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Any]:
    """Open an image with Pillow. Any error while it is open becomes an `InputError`."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(find_on_disk(path)) as image:
            if path.suffix.lower() == ".dng" and image.getexif().get(_SUBFILE_TYPE, 0) & 1:
                raise InputError(f"{path}: only its preview can be read: convert it to PNG or TIFF")
            yield image
    except TruthsetError:
        raise
    except Exception as error:  # Each decoder has errors of its own.
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnidentifiedImageError) and path.suffix.lower() in _HEIF_SUFFIXES:
            reason = "Pillow decodes AVIF from version 11.3, and HEIC with the pillow-heif plugin"
        raise InputError(f"{path}: cannot be read as an image: {reason}") from None


def as_image_array(image: Any, place: str) -> NDArray[Any]:
    """Return an image as a (channels, height, width) array, or raise `InputError`."""
    pixels: NDArray[Any] = as_array(image)
    if pixels.ndim != 3 or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(
            f"{place}: an image is a (channels, height, width) array of numbers, but this has the "
            f"shape {pixels.shape} and the type {pixels.dtype}"
        )
    if pixels.shape[0] > 4 and pixels.shape[2] in (1, 3, 4):
        raise InputError(
            f"{place}: the image's shape is {pixels.shape}, with its channels last. MAITE has them "
            "first: use image.transpose(2, 0, 1)"
        )
    return pixels


def as_model_input(image: Any, place: str) -> Any:
    """Validate an image in the same way, but return a tensor unchanged."""
    pixels = as_image_array(image, place)
    return image if is_tensor(image) else pixels


def as_rgb(pixels: NDArray[Any], place: str) -> NDArray[Any]:
    """Convert to three channels of uint8, or of floats from 0 to 1. Floats above 1 are scaled."""
    if len(pixels) not in (1, 3, 4):
        raise InputError(f"{place}: the image has {len(pixels)} channels, and should have 1 or 3")
    pixels = pixels.repeat(3, axis=0) if len(pixels) == 1 else pixels[:3]
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not (low >= 0 and high <= 255):
        raise InputError(
            f"{place}: the image's values run from {low} to {high}, and should be from 0 to 1 or "
            "from 0 to 255, with no normalisation"
        )
    if pixels.dtype.kind in "iu" or (high > 1 and (pixels == np.rint(pixels)).all()):
        return pixels.astype(np.uint8)
    return pixels.astype(np.float32) / np.float32(255 if high > 1.001 else 1)


def write_png(pixels: NDArray[Any], path: str) -> None:
    """Save what `as_rgb` returns."""
    from PIL import Image

    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(path, compress_level=1)


def _orientation(image: Any) -> int:
    if image.format == "PNG" and "exif" not in image.info:  # getexif() would decode the pixels.
        return 1
    orientation = image.getexif().get(_ORIENTATION)
    return orientation if orientation in range(1, 9) else 1


def _upright_size(image: Any) -> tuple[int, int]:
    # Pillow rotates a TIFF itself.
    is_rotated = image.format != "TIFF" and _orientation(image) > 4
    return (image.height, image.width) if is_rotated else (image.width, image.height)
