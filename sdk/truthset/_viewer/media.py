"""Finds the files that samples name, within the folders that the user allows."""

from __future__ import annotations

import base64
import io
import os
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from truthset._io.images import image_size, opened
from truthset_schemas.errors import InputError

Size = tuple[int, int]


class AbsentError(InputError):
    """A file is not in any allowed folder."""


class Roots:
    """The folders that media may come from. A link is followed only to a file within them."""

    def __init__(self, store: Path | None, folders: Iterable[Path] = ()) -> None:
        given = [Path(os.path.expanduser(folder)) for folder in folders]
        for folder in given:
            if not folder.is_dir():
                raise InputError(f"--media cannot be {folder}: it takes a folder that exists")
        self._folders = [folder.resolve() for folder in (*given, *filter(None, [store]))]

    def find(self, locator: str) -> Path:
        """The file. A relative path starts from an allowed folder, or from the current one."""
        name = locator.removeprefix("file://")
        if "://" in name:
            raise AbsentError(f"{locator} is not a local file, and nothing is fetched")
        outside = None
        for start in (*self._folders, Path()):
            for spelling in dict.fromkeys([name, name.replace("\\", "/")]):
                try:
                    path = (start / spelling).resolve()
                    if not path.is_file():
                        continue
                    if any(map(path.is_relative_to, self._folders)):
                        return path
                    outside = outside or path
                except (OSError, ValueError, RuntimeError):  # Too long, a NUL, or a loop of links.
                    continue
        raise AbsentError(_advice(locator, PurePath(name.replace("\\", "/")), outside))


def _advice(locator: str, named: PurePath, outside: Path | None) -> str:
    if outside:
        option = f"--media {shlex.quote(str(outside.parent))}"
        return f"{locator} is outside the allowed folders. To show it, run again with {option}"
    if named.is_absolute() or not named.parts:
        return f"{locator} is not on this computer"
    held = f"{named.parts[0]}/" if len(named.parts) > 1 else "it"
    return (
        f"{locator} was not found. To show it, run again with --media DIR, "
        f"where DIR is the folder that holds {held}"
    )


def picture_size(path: Path, stated: Size | None) -> Size:
    """The width and height that annotations are measured in."""
    upright = image_size(path)
    if (
        stated
        and abs(stated[0] / stated[1] - upright[0] / upright[1]) > 0.02 * upright[0] / upright[1]
    ):
        with opened(path) as image:
            if image.size != stated:
                raise InputError(
                    f"{path} is {upright[0]}x{upright[1]} pixels, but its annotations are for "
                    f"{stated[0]}x{stated[1]}"
                )
    return stated or upright


def picture(path: Path, stated: Size | None, longest: int) -> bytes:
    """A JPEG of the pixels alone, turned as `load_image` turns them."""
    from PIL import Image, ImageOps

    with opened(path) as image:
        is_unturned = image.size == stated and image_size(path) != stated
        image.draft("RGB", (longest, longest))
        if not is_unturned:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
            levels = np.nan_to_num(np.asarray(image, np.float32))
            image = Image.fromarray(
                ((levels - levels.min()) * (255 / (np.ptp(levels) or 1))).astype(np.uint8)
            )
        image = image.convert("RGB")
        image.thumbnail((longest, longest))
        image.info.clear()
        return encoded(image, "JPEG", quality=90 if longest > 1000 else 75)


def encoded(image: Any, kind: str, **options: Any) -> bytes:
    """A Pillow image as the bytes of a file."""
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def data_url(content: bytes, kind: str) -> str:
    """An image that needs no request."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
