"""Detects the format of a dataset or of predictions, and calls its reader."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from truthset._io.files import detect_format
from truthset._io.folders import files_under, is_clutter
from truthset._io.images import find_on_disk
from truthset._io.spelling import folded
from truthset._tasks.detection.coco.dataset import read_coco
from truthset._tasks.detection.coco.results import read_coco_predictions
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed
from truthset_schemas.models import Predictions

_YOLO_SUFFIXES = (".yaml", ".yml", ".data", ".txt")


def format_of(path: Path) -> str:
    """Return `coco`, `yolo`, `voc`, or `folders` for a folder of images for each class."""
    if path.is_file() and path.suffix.lower() == ".xml":
        raise InputError(f"{path}: for a VOC dataset, name the folder of its XML files")
    if not path.is_dir():
        is_yolo = path.suffix.lower() in _YOLO_SUFFIXES and detect_format(path) != "json"
        return "yolo" if is_yolo else "coco"
    from truthset._tasks.yolo_description import describe

    folder = Path(os.path.abspath(path))
    if describe(folder).splits:
        return "yolo"
    if files_under(path, [".xml"]):
        return "voc"
    if (
        any(map(_is_label_file, files_under(folder, [".txt"])))
        or (folder.name == "images" and (folder.parent / "labels").is_dir())
        or (folder.parent.parent / "labels" / folder.name).is_dir()
    ):
        return "yolo"
    if jsons := sorted(file.name for file in path.glob("*.json") if not is_clutter(file.name)):
        raise InputError(f"{path}: for a COCO dataset, name its file, such as {listed(jsons, 3)}")
    return "folders"


def _is_label_file(path: Path) -> bool:
    """Whether a text file's folder or first row shows that it holds YOLO labels."""
    from truthset._tasks.yolo_description import has_rows

    return "labels" in (path.parent.name.lower(), path.parent.parent.name.lower()) or has_rows(path)


def read_detection_dataset(
    path: Path,
    *,
    split: str | None = None,
    classes: Any = None,
    image_sizes: Any = None,
    images: Path | None = None,
) -> TestCase[Any, Any]:
    """Read a COCO, YOLO or VOC dataset. A COCO file names its own classes."""
    kind = format_of(path)
    if kind == "folders":
        raise InputError(f"{path}: it has no data.yaml, YOLO labels or VOC files")
    if image_sizes is not None and kind != "yolo":
        raise InputError(f"{path}: --image-sizes applies only to YOLO labels")
    if kind == "yolo":
        from truthset._tasks.detection.yolo.truth import read_yolo

        return read_yolo(path, split=split, classes=classes, image_sizes=image_sizes)
    if kind == "voc":
        from truthset._tasks.detection.voc import read_voc

        return read_voc(path, split=split, classes=classes)
    if split is not None:
        raise InputError(f"{path}: a COCO file is one split, so --split does not apply")
    return read_coco(path, image_root=images)


def read_detections(
    path: Path,
    case: TestCase[Any, Any],
    *,
    classes: Any = None,
    first_class: int | None = None,
    confidence: Any = None,
) -> Predictions[Any]:
    """Read COCO, YOLO or VOC predictions for a case that `read_detection_dataset` has read.

    `classes` are the model's if the case is from a COCO file. Otherwise the case has them already.
    """
    source = Path(content_of(case).provenance.path or "")
    is_coco = not source.is_dir() and format_of(source) == "coco"
    if is_coco and classes is None and first_class is None and not path.is_dir():
        return read_coco_predictions(path, case)
    if path.is_dir() and _has_voc_results(path, case):
        from truthset._tasks.detection.voc import read_voc_predictions

        return read_voc_predictions(path, case)
    from truthset._tasks.detection.yolo.predictions import read_yolo_predictions

    names = classes if is_coco else None
    return read_yolo_predictions(
        path, case, classes=names, first_class=first_class, confidence=confidence
    )


def _has_voc_results(folder: Path, case: TestCase[Any, Any]) -> bool:
    """Whether a folder has XML files, or text files that are named after classes."""
    from truthset._tasks.detection.voc import class_of_results

    labels = set(map(folded, (case.labels or {}).values())) - {""}
    return any(
        file.suffix.lower() == ".xml"
        or (folded(class_of_results(file)) in labels and not _is_named_after_image(file, case))
        for file in files_under(folder, [".xml", ".txt"])
    )


def _is_named_after_image(file: Path, case: TestCase[Any, Any]) -> bool:
    """Whether `cat.txt` holds the predictions for `cat.jpg`, and not those of the class."""
    from truthset._tasks.detection.image_sets import find_samples
    from truthset._tasks.detection.yolo.rows import read_rows

    try:
        find_samples([file.stem], case, file)
        return all(max(map(abs, row[2:-1]), default=0) <= 2 for row in read_rows(file).values)
    except InputError:
        return file.stem.isdigit()


def find_image_folder(path: Path, case: TestCase[Any, Any]) -> Path:
    """Find the folder near a COCO file that has its first image."""
    split = path.stem.rpartition("_")[2]
    near = [path.parent, path.parent / "images", path.parent / split]
    near += [path.absolute().parent.parent / name for name in (split, f"images/{split}", "images")]
    first = case[0][0].file_name.replace("\\", "/") if len(case) else ""
    for folder in near:
        if os.path.exists(find_on_disk(folder / first)):
            return Path(os.path.abspath(folder))
    raise InputError(
        f"{path}: its image {first!r} is not beside it: name the images' folder (--images)"
    )
