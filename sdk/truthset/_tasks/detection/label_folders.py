"""Finds the label files, images and classes of a dataset with a text file for each image."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from truthset._io.files import read_string
from truthset._io.folders import files_under, find_split, folders_in
from truthset._io.images import SUFFIXES
from truthset._io.joining import by_file_name
from truthset._io.spelling import match_class_spellings, similar_name_warnings, to_nfc
from truthset._tasks.class_lists import Classes, read_classes
from truthset._tasks.detection.reading import Reading
from truthset._tasks.yolo_description import is_auxiliary_file
from truthset_schemas.errors import InputError, listed


def find_label_files(
    reading: Reading, pattern: str, split: str | None
) -> tuple[Path, list[Path], str | None]:
    """Return the folder of labels, its files in a split, and the split's name.

    `pattern` is for the usual name of that folder. A split is a folder above it, or a list in
    `ImageSets`, which is used only if it is asked for.
    """
    given = reading.path

    def labels_in(folder: Path) -> list[Path]:
        return [path for path in folders_in(folder) if re.fullmatch(pattern, path.name, re.I)]

    homes = {path.name: path for path in folders_in(given) if labels_in(path)}
    listings = (place / "ImageSets" / f"{split}.txt" for place in (given, *given.parents[:2]))
    listing = next(filter(Path.is_file, listings), None) if split else None
    name = None if labels_in(given) else find_split(list(homes), None if listing else split, given)
    if split and not (name or listing):
        raise InputError(f"{given}: it has no split {split!r}, in ImageSets or as a folder")
    folders = labels_in(homes[name] if name else given) or [given]
    if len(folders) > 1:
        names = listed(path.name for path in folders)
        raise InputError(f"{folders[0].parent}: it has {names}: name the one to read")
    files = text_files(folders[0], "labels")
    if listing:
        files, name = listed_files(listing, files, "label"), split
    if name:
        reading.choose("split", repr(name), "--split", assumed=split is None)
    return folders[0], files, name


def text_files(folder: Path, what: str) -> list[Path]:
    """Return a folder's text files, but for a README or a list of classes."""
    files = [file for file in files_under(folder, [".txt"]) if not is_auxiliary_file(file)]
    if not files:
        raise InputError(f"{folder}: it has no .txt file of {what}")
    return files


def listed_files(listing: Path, files: Collection[Path], kind: str) -> list[Path]:
    """Return the files that a list of images names."""
    known = {to_nfc(file.with_suffix("").as_posix()): file for file in files}
    lines = list(filter(None, map(str.strip, read_string(listing)[0].splitlines())))
    names = by_file_name(lines, list(known))
    if missing := [name for name in names if name not in known]:
        raise InputError(f"{listing}: there is no single {kind} file for {listed(missing)}")
    if not names:
        raise InputError(f"{listing}: it lists no image")
    return [known[name] for name in dict.fromkeys(names)]


def images_in(folder: Path) -> dict[str, Path]:
    """A folder's images by stem. Of several with one stem, that of the most usual type."""
    files = [
        path for path in folder.glob("*") if path.suffix.lower() in SUFFIXES and path.is_file()
    ]
    files.sort(key=lambda path: (SUFFIXES.index(path.suffix.lower()), path.suffix.isupper()))
    return {path.stem: path for path in reversed(files)}


def number_classes(
    used: Collection[str], classes: Classes | None, reading: Reading
) -> tuple[dict[int, str], dict[str, int]]:
    """Return the name of each class number, and the number of each name that the files use."""
    labels = read_classes(classes)
    numbering = "as given" if labels else "numbered from 1 in order of name"
    reading.choose("classes", numbering, "--classes", assumed=not labels)
    if labels is None:
        labels = dict(enumerate(sorted(used), 1))
        reading.warnings += similar_name_warnings(used, reading.path)
    known = {name: number for number, name in labels.items()}
    variants = match_class_spellings(sorted(used), known, reading.path, reading.warnings)
    if unknown := sorted(set(used) - known.keys() - variants.keys()):
        raise InputError(
            f"{reading.path}: it has {listed(unknown)}, which is not among the classes, "
            f"{listed(known, 10)}. Name them all (--classes)"
        )
    return labels, {name: known[variants.get(name, name)] for name in used}
