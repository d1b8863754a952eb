"""Reads true labels from a file or from a folder for each class."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from truthset._tasks.class_lists import Classes, disambiguate_names, read_classes
from truthset._tasks.classification.truth import read_classification
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, listed


def read_labels(
    path: Path, *, split: str | None = None, classes: Classes | None = None, **file_options: Any
) -> TestCase[Any, Any]:
    """Read a file of labels, or class folders. `classes` gives the model's numbering."""
    if not path.is_dir():
        if split is not None and path.is_file():
            raise InputError(f"{path}: a file is one split, so --split does not apply")
        return read_classification(path, classes=classes, **file_options)
    from truthset._tasks.classification.folders import read_yolo_classification

    case = read_yolo_classification(path, split=split)
    if (given := read_classes(classes)) is None:
        return case
    names = disambiguate_names(given)
    if unknown := sorted({str(truth.label) for _, truth in case} - set(names.values())):
        raise InputError(f"{path}: it has the classes {listed(unknown)}, which --classes lacks")
    return case_from_content(case.name, content_of(case), names)
