"""Finds and loads the files that samples name, within the folders that the user allows."""

from __future__ import annotations

import base64
import io
import os
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from truthset._io.images import image_size, open_image
from truthset_schemas.errors import InputError

Size = tuple[int, int]


class MediaNotFoundError(InputError):
    """A file is not in any allowed folder."""


class MediaRoots:
    """The folders that media may come from. Symbolic links must resolve to a file within them."""

    def __init__(self, store: Path | None, folders: Iterable[Path] = ()) -> None:
        given = [Path(os.path.expanduser(folder)) for folder in folders]
        for folder in given:
            if not folder.is_dir():
                raise InputError(f"--media cannot be {folder}: it takes a folder that exists")
        self._folders = [folder.resolve() for folder in (*given, *filter(None, [store]))]

    def find(self, locator: str) -> Path:
        """Return a locator's file. Relative paths start from an allowed or the current folder."""
        name = locator.removeprefix("file://")
        if "://" in name:
            raise MediaNotFoundError(f"{locator} is not a local file, and nothing is fetched")
        outside = None
        for start in (*self._folders, Path()):
            for variant in dict.fromkeys([name, name.replace("\\", "/")]):
                try:
                    path = (start / variant).resolve()
                    if not path.is_file():
                        continue
                    if any(map(path.is_relative_to, self._folders)):
                        return path
                    outside = outside or path
                except (OSError, ValueError, RuntimeError):  # Too long, a NUL, or a loop of links.
                    continue
        raise MediaNotFoundError(
            _not_found_message(locator, PurePath(name.replace("\\", "/")), outside)
        )


def _not_found_message(locator: str, path: PurePath, outside: Path | None) -> str:
    if outside:
        option = f"--media {shlex.quote(str(outside.parent))}"
        return f"{locator} is outside the allowed folders. To show it, run again with {option}"
    if path.is_absolute() or not path.parts:
        return f"{locator} is not on this computer"
    needed = f"{path.parts[0]}/" if len(path.parts) > 1 else "it"
    return (
        f"{locator} was not found. To show it, run again with --media DIR, "
        f"where DIR is the folder that holds {needed}"
    )


def annotated_size(path: Path, declared: Size | None) -> Size:
    """Return the (width, height) that annotations refer to, checked against the file."""
    upright = image_size(path)
    if (
        declared
        and abs(declared[0] / declared[1] - upright[0] / upright[1])
        > 0.02 * upright[0] / upright[1]
    ):
        with open_image(path) as image:
            if image.size != declared:
                raise InputError(
                    f"{path} is {upright[0]}x{upright[1]} pixels, but its annotations are for "
                    f"{declared[0]}x{declared[1]}"
                )
    return declared or upright


def load_jpeg(path: Path, declared: Size | None, max_side: int) -> bytes:
    """Return a downscaled JPEG with no metadata, oriented as `load_image` orients it."""
    from PIL import Image, ImageOps

    with open_image(path) as image:
        ignores_exif = image.size == declared and image_size(path) != declared
        image.draft("RGB", (max_side, max_side))
        if not ignores_exif:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
            levels = np.nan_to_num(np.asarray(image, np.float32))
            image = Image.fromarray(
                ((levels - levels.min()) * (255 / (np.ptp(levels) or 1))).astype(np.uint8)
            )
        image = image.convert("RGB")
        image.thumbnail((max_side, max_side))
        image.info.clear()
        return encode_image(image, "JPEG", quality=90 if max_side > 1000 else 75)


def encode_image(image: Any, kind: str, **options: Any) -> bytes:
    """Return a Pillow image as the bytes of a file."""
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def data_url(content: bytes, kind: str) -> str:
    """Return an image as a `data:` URL."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
