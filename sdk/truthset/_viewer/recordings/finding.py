"""Finds a recording's file when its name is not the whole path.

A table of events names its recording with no suffix, or by a path on another computer.
"""

from __future__ import annotations

import filecmp
import functools
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from truthset._io.audio import ends_with, file_stem, is_audio, stem
from truthset._io.folders import is_clutter
from truthset._viewer.media import MediaNotFoundError, MediaOutsideError, MediaRoots

_LISTING_SECONDS = 10


def find_recording(locator: str, roots: MediaRoots) -> Path:
    """Return the one file that a locator can mean, or raise `MediaNotFoundError`."""
    try:
        files = roots.find_all(locator)
    except MediaNotFoundError as error:
        is_url = "://" in locator.removeprefix("file://")
        is_elsewhere = is_url or isinstance(error, MediaOutsideError)
        if is_elsewhere or not (namesakes := _namesakes(locator, roots)):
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
        return float("inf")
    parts = zip(reversed(name.split("/")), reversed(whole.split("/")), strict=False)
    shared = list(itertools.takewhile(lambda pair: pair[0] == pair[1], parts))
    # Only an absolute path is expected to start differently on another computer.
    is_moved = bool(PureWindowsPath(name).root) and any(ends_with(name, end) for end in relative)
    return len(shared) if is_moved or ends_with(whole, name) else 0


def _namesakes(locator: str, roots: MediaRoots) -> list[Path]:
    """Return the audio files of that name, at any depth and with any suffix."""
    period, name = time.monotonic() // _LISTING_SECONDS, file_stem(locator)
    listings = (_audio_files(folder, period) for folder in roots.folders)
    return [Path(file) for files in listings for file in files.get(name, ())]


@functools.lru_cache(maxsize=16)
def _audio_files(folder: Path, period: float) -> Mapping[str, list[str]]:
    """List them by name, once in each `period`. Links to folders could lead out, so are skipped."""
    files = defaultdict(list)
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for name in sorted(filter(is_audio, names)):
            files[stem(name)].append(os.path.join(parent, name))
    return files
