"""Finds a recording's file when its name is not the whole path.

A table of events names its recording with no suffix, or by a path on another computer.
"""

from __future__ import annotations

import filecmp
import itertools
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from truthset._io.audio import ends_with, file_stem, is_audio, stem
from truthset._io.folders import is_clutter
from truthset._viewer.media import MediaNotFoundError, MediaOutsideError, MediaRoots

_LISTING_SECONDS = 10
_listings: dict[Path, tuple[float, dict[str, list[str]]]] = {}  # Each with the time it expires.


def find_recording(locator: str, roots: MediaRoots) -> Path:
    """Return the one file that a locator can mean, or raise `MediaNotFoundError`."""
    try:
        files = roots.find_all(locator)
    except MediaNotFoundError as error:
        if isinstance(error, MediaOutsideError) or "://" in locator.removeprefix("file://"):
            raise
        namesakes = _namesakes(locator, roots)
        if not namesakes and (path := PureWindowsPath(locator)).root:
            raise MediaNotFoundError(
                f"{locator} is not on this computer. To show a copy, run again with --media DIR, "
                f"where DIR is the folder that holds {path.name}"
            ) from None
        if not namesakes:
            raise
        files = [roots.find(str(file)) for file in _best_of(namesakes, locator, roots)]
    first, *others = dict.fromkeys(files)
    for other in others:
        if not filecmp.cmp(first, other, shallow=False):
            raise MediaNotFoundError(
                f"{locator} is ambiguous: it could be {first} or {other}. To show it, run again "
                "with --media folders that hold only the right one"
            )
    return first


def _best_of(namesakes: list[Path], locator: str, roots: MediaRoots) -> list[Path]:
    """Return the files that fit a locator best, unless one fits another recording as well."""
    fits = {file: _fit(locator, file, roots) for file in namesakes}
    best = max(fits.values())
    files = [file for file, fit in fits.items() if fit == best]
    if not best:
        raise MediaNotFoundError(
            f"{locator} was not found. {files[0]} has its name, but another folder or suffix"
        )
    for other in roots.recordings.get(file_stem(locator), ()):
        if stem(other) != stem(locator) and _fit(other, files[0], roots) >= best:
            raise MediaNotFoundError(
                f"{locator} is not shown, since {files[0]} could be the recording {other}. Keep "
                "each in folders that are named as in its path"
            )
    return files


def _fit(locator: str, file: Path, roots: MediaRoots) -> float:
    """Return how well a file of the same name fits a locator, or 0 if it cannot be meant.

    The best is the path itself, and then the one that shares the most folders with it.
    """
    locator = locator.removeprefix("file://")
    if is_audio(locator) and not locator.lower().endswith(file.suffix.lower()):
        return 0
    name, whole = stem(locator).removeprefix("./"), stem(file.as_posix())
    folders = filter(file.is_relative_to, roots.folders)
    relative = [stem(file.relative_to(folder).as_posix()) for folder in folders]
    if name in relative:
        return math.inf
    parts = zip(reversed(name.split("/")), reversed(whole.split("/")), strict=False)
    shared = list(itertools.takewhile(lambda pair: pair[0] == pair[1], parts))
    # Only an absolute path is expected to start differently on another computer.
    is_moved = bool(PureWindowsPath(name).root) and any(ends_with(name, end) for end in relative)
    return len(shared) if is_moved or ends_with(whole, name) else 0


def _namesakes(locator: str, roots: MediaRoots) -> list[Path]:
    """Return the audio files of that name, at any depth and with any suffix."""
    name = file_stem(locator)
    return [Path(file) for folder in roots.folders for file in _audio_files(folder).get(name, ())]


def _audio_files(folder: Path) -> Mapping[str, list[str]]:
    """List them by name. Links to folders could lead out, so they are skipped."""
    expiry, listing = _listings.get(folder, (-math.inf, {}))
    if (started := time.monotonic()) > expiry:
        listing = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not is_clutter(name))
            for name in sorted(filter(is_audio, names)):
                listing.setdefault(stem(name), []).append(os.path.join(parent, name))
        # A slow disk is listed less often.
        _listings[folder] = started + _LISTING_SECONDS + 20 * (time.monotonic() - started), listing
    return listing
