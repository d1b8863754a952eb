"""Tells the formats of image datasets and of their predictions apart."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from truthset import formats
from truthset._io.files import kind_of_file
from truthset._io.folders import files_under, is_clutter
from truthset._io.images import on_disk
from truthset._io.spelling import folded
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, listed
from truthset_schemas.models import Predictions

_YOLO_ENDINGS = (".yaml", ".yml", ".data", ".txt")


def format_of(path: Path) -> str:
    """One of `coco`, `yolo`, `voc` and `folders`, which is a folder of images for each class."""
    if path.is_file() and path.suffix.lower() == ".xml":
        raise InputError(f"{path}: for a VOC dataset, name the folder of its XML files")
    if not path.is_dir():
        return (
            "yolo"
            if path.suffix.lower() in _YOLO_ENDINGS and kind_of_file(path) != "json"
            else "coco"
        )
    from truthset._tasks.detection.yolo.description import describe

    described = describe(Path(os.path.abspath(path)))
    if described.splits:
        return "yolo"
    if files_under(path, [".xml"]):
        return "voc"
    folder = Path(os.path.abspath(path))
    if (
        any(map(_is_a_label_file, files_under(folder, [".txt"])))
        or (folder.name == "images" and (folder.parent / "labels").is_dir())
        or (folder.parent.parent / "labels" / folder.name).is_dir()
    ):
        return "yolo"
    if jsons := sorted(one.name for one in path.glob("*.json") if not is_clutter(one.name)):
        raise InputError(f"{path}: for a COCO dataset, name its file, such as {listed(jsons, 3)}")
    return "folders"


def _is_a_label_file(path: Path) -> bool:
    """Whether it is YOLO's by its place or its first row, and not a note or a list of classes."""
    from truthset._tasks.detection.yolo.rows import has_rows

    return "labels" in (path.parent.name.lower(), path.parent.parent.name.lower()) or has_rows(path)


def read_dataset(
    path: Path,
    kind: str,
    *,
    split: str | None = None,
    classes: Any = None,
    image_sizes: Any = None,
    images: Path | None = None,
) -> TestCase[Any, Any]:
    """Read a dataset in a format that `format_of` names."""
    if image_sizes is not None and kind != "yolo":
        raise InputError(f"{path}: --image-sizes applies only to YOLO labels")
    if images is not None and kind != "coco":
        raise InputError(f"{path}: --images applies only to a COCO file")
    if kind == "yolo":
        return formats.read_yolo(path, split=split, classes=classes, image_sizes=image_sizes)
    if kind == "voc":
        return formats.read_voc(path, split=split, classes=classes)
    if kind == "folders":
        return formats.read_yolo_classification(path, split=split)
    if split is not None:
        raise InputError(f"{path}: a COCO file is one split, so --split does not apply")
    return formats.read_coco(path, image_root=images)


def read_detections(
    path: Path,
    case: TestCase[Any, Any],
    kind: str,
    *,
    name: str | None,
    classes: Any = None,
    first_class: int | None = None,
    confidence: Any = None,
) -> Predictions[Any]:
    """Read predictions in any format, for a case that was read from a dataset of some `kind`."""
    from truthset._tasks.detection.voc import class_of_results

    if path.is_dir():
        files = files_under(path, [".xml", ".txt"])
        labels = set(map(folded, (case.labels or {}).values())) - {""}
        if any(
            one.suffix.lower() == ".xml"
            or (folded(class_of_results(one)) in labels and not _is_for_an_image(one, case))
            for one in files
        ):
            return formats.read_voc_predictions(path, case, name=name)
    elif kind == "coco" and classes is None and first_class is None:
        return formats.read_coco_predictions(path, case, name=name)
    return formats.read_yolo_predictions(
        path, case, name=name, classes=classes, first_class=first_class, confidence=confidence
    )


def _is_for_an_image(file: Path, case: TestCase[Any, Any]) -> bool:
    """Whether `cat.txt` holds the predictions for `cat.jpg`, and not those of the class."""
    from truthset._tasks.detection.yolo.predictions import samples_named
    from truthset._tasks.detection.yolo.rows import read_rows

    try:
        samples_named([file.stem], case, file)
        return all(max(map(abs, row[2:-1]), default=0) <= 2 for row in read_rows(file).values)
    except InputError:
        return file.stem.isdigit()


def image_folder(path: Path, case: TestCase[Any, Any]) -> Path:
    """The folder near a COCO file that has its first image."""
    split = path.stem.rpartition("_")[2]
    near = [path.parent, path.parent / "images", path.parent / split]
    near += [path.absolute().parent.parent / one for one in (split, f"images/{split}", "images")]
    first = case[0][0].file_name.replace("\\", "/") if len(case) else ""
    for folder in near:
        if os.path.exists(on_disk(folder / first)):
            return Path(os.path.abspath(folder))
    raise InputError(
        f"{path}: its image {first!r} is not beside it: name the images' folder (--images)"
    )
