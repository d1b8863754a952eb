"""Gives a model that takes samples the images that MAITE passes as arrays."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.dataset_images import SCHEME, checksum
from truthset._io.images import as_rgb

# The sample and the checksum of each live array that a `to_dataset` dataset has returned.
_SERVED: dict[int, tuple[Any, str]] = {}


def remember_sample(image: NDArray[Any], sample: Any) -> NDArray[Any]:
    """Record which sample an image array came from."""
    if id(image) not in _SERVED:
        weakref.finalize(image, _SERVED.pop, id(image), None)
    _SERVED[id(image)] = sample, checksum(image)
    return image


@contextlib.contextmanager
def as_samples(images: Sequence[NDArray[Any]], templates: Sequence[Any]) -> Iterator[list[Any]]:
    """A sample for each image: the original if it is unchanged, or one with a temporary file.

    A template is the sample that an image was made from, or the class of sample to make.
    """
    from PIL import Image

    with contextlib.ExitStack() as stack:
        samples, folder = [], None
        for position, (image, template) in enumerate(zip(images, templates, strict=True)):
            sample, served_checksum = _SERVED.get(id(image), (template, None))
            if served_checksum != checksum(image) or sample.locator.startswith(SCHEME):
                folder = folder or stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="truthset-")
                )
                path = str(Path(folder, f"{position}.png"))
                pixels = as_rgb(image, f"image {position} of the batch")
                pixels = (
                    pixels
                    if pixels.dtype == np.uint8
                    else np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
                )
                Image.fromarray(pixels.transpose(1, 2, 0)).save(path, compress_level=1)
                sample = (
                    sample(locator=path)
                    if isinstance(sample, type)
                    else _with_locator(sample, path, image)
                )
            samples.append(sample)
        yield samples


def _with_locator(sample: Any, path: str, image: NDArray[Any]) -> Any:
    sizes = {"height": image.shape[1], "width": image.shape[2]}
    names = {field.name for field in dataclasses.fields(sample)}
    return dataclasses.replace(
        sample, locator=path, **{name: sizes[name] for name in names & sizes.keys()}
    )
