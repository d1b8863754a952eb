"""Reads images that are sorted into a folder for each class."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from truthset._images import SUFFIXES
from truthset.formats._classification.types import ClassificationGroundTruth, ClassificationImage
from truthset.formats._files import StrPath, checked_path, stem_of
from truthset.formats._folders import SPLITS, composed, files_under, folders_in, split_of
from truthset_schemas.cases import Provenance, TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, listed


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
    if root == given and (splits or split is not None):
        wanted = list(SPLITS) if split is None else [split_of(split)]
        found = [one for kind in wanted for one in splits if split_of(one.name) == kind]
        if not found:
            raise InputError(
                f"{folder}: it has no split {split!r}, but "
                f"{listed(one.name for one in splits) or 'none'}"
            )
        chosen = found[0]
    names = sorted(
        {composed(one.name) for parent in splits or [root] for one in folders_in(parent)}
    )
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
    content = replace(content_of(TestCase(title, pairs)), provenance=Provenance(str(chosen)))
    return case_from_content(title, content, dict(enumerate(names)))


def _splits_in(folder: Path) -> list[Path]:
    return [one for one in folders_in(folder) if split_of(one.name) and folders_in(one)]
