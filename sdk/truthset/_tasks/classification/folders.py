"""Reads images that are sorted into a folder for each class."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from truthset._io.files import StrPath, checked_path, stem_of
from truthset._io.folders import files_under, folders_in, is_clutter, split_among, split_of
from truthset._io.images import SUFFIXES
from truthset._io.spelling import composed
from truthset._tasks.classification.types import ClassificationGroundTruth, ClassificationImage
from truthset_schemas.cases import Provenance, TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, counted, listed


def read_yolo_classification(
    folder: StrPath, *, split: str | None = None, name: str | None = None
) -> TestCase[ClassificationImage, ClassificationGroundTruth]:
    """Read one split of `split/class/image` folders, or plain `class/image` ones.

    Classes are numbered in the order of their names over all splits, so one that a split lacks
    shifts no other. By default the split is the first of `val`, `test` and `train` that is there.
    """
    given = Path(os.path.abspath(checked_path(folder)))
    root = given.parent if split_of(given.name) and not _splits_in(given) else given
    splits = _splits_in(root)
    chosen = given
    if split is not None or (root == given and splits):
        offered = [one.name for one in (splits if root == given else [given])]
        found = split_among(offered, split, folder)
        if found is None:
            raise InputError(
                f"{folder}: it has no split {split!r}, but {listed(offered) or 'none'}"
            )
        chosen = root / found
    names = sorted(
        {composed(one.name) for parent in splits or [root] for one in folders_in(parent)}
    )
    if (
        (chosen / "images").is_dir()
        and (chosen / "labels").is_dir()
        and files_under(chosen / "labels", [".txt"])
    ):
        raise InputError(f"{folder}: it has images and labels for detection, not class folders")
    pairs = [
        (
            ClassificationImage(str(image), composed(image.relative_to(chosen).as_posix())),
            ClassificationGroundTruth(composed(one.name)),
        )
        for one in folders_in(chosen)
        for image in files_under(one, SUFFIXES)
    ]
    if not pairs:
        raise InputError(f"{chosen}: it has no folder of images, one for each class")
    title = (
        (stem_of(root) + ("" if chosen == root else f"-{chosen.name}")) if name is None else name
    )
    loose = sorted(
        one.name
        for one in chosen.iterdir()
        if one.suffix.lower() in SUFFIXES and one.is_file() and not is_clutter(one.name)
    )
    note = (
        f"{chosen}: left out {counted(len(loose), 'image')} in no class's folder: {listed(loose)}"
    )
    origin = Provenance(str(chosen), (note,) if loose else ())
    content = replace(content_of(TestCase(title, pairs)), provenance=origin)
    return case_from_content(title, content, dict(enumerate(names)))


def _splits_in(folder: Path) -> list[Path]:
    return [one for one in folders_in(folder) if split_of(one.name) and folders_in(one)]
