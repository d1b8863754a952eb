"""Lists the files in a dataset's folders."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from truthset._io.spelling import composed
from truthset_schemas.errors import InputError, listed

SPLITS = {
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
    "train": ("train", "training"),
}


def is_clutter(name: str) -> bool:
    """Whether a file manager or a tool left it there."""
    return name.startswith((".", "__MACOSX", "__pycache__"))


def files_under(root: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with these endings, in any case and at any depth, in order."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read as a folder: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folders[:] = [one for one in folders if not (is_clutter(one) or _loops(Path(parent, one)))]
        found += [
            Path(parent, name)
            for name in names
            if os.path.splitext(name)[1].lower() in suffixes and not is_clutter(name)
        ]
    return sorted(found)


def _loops(folder: Path) -> bool:
    """Whether it is a link to a folder that it lies in."""
    if not folder.is_symlink():
        return False
    above = Path(os.path.abspath(folder)).parents
    return any(one.resolve().is_relative_to(folder.resolve()) for one in above)


def folders_in(root: Path) -> list[Path]:
    """A folder's own subfolders, by name."""
    try:
        found = [one for one in root.iterdir() if one.is_dir() and not is_clutter(one.name)]
    except OSError as error:
        raise InputError(f"{root}: cannot be read as a folder: {error.strerror}") from None
    return sorted(found, key=lambda one: composed(one.name))


def split_of(name: str) -> str | None:
    """Which split a folder's name stands for, as `valid` and `val2017` do for `val`."""
    word = re.sub(r"[\d_-]+$", "", name.lower())
    return next((split for split, spellings in SPLITS.items() if word in spellings), None)


def split_among(names: Sequence[str], wanted: str | None, source: object) -> str | None:
    """The name that stands for a split, by default the first of `val`, `test` and `train`."""
    for one in SPLITS if wanted is None else [wanted]:
        if one in names:
            return one
        # `val` may mean `val2017`, but `val2014` does not.
        kind = split_of(one) if one.isalpha() else None
        found = [name for name in names if kind and split_of(name) == kind]
        if len(found) > 1:
            raise InputError(f"{source}: it has the splits {listed(found)}: name one (--split)")
        if found:
            return found[0]
    return None
