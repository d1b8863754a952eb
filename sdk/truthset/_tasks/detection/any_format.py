"""Detects the format of a dataset or of predictions, and calls its reader."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from truthset._io.files import detect_format
from truthset._io.folders import files_under, is_clutter
from truthset._io.images import find_on_disk
from truthset._io.spelling import folded
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.detection.coco.dataset import read_coco
from truthset._tasks.detection.coco.results import read_coco_predictions
from truthset._tasks.detection.reading import Angles, Reading, Repeats
from truthset._tasks.detection.shard_folders import holds_shards
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, listed
from truthset_schemas.models import Predictions

_YOLO_SUFFIXES = (".yaml", ".yml", ".data", ".txt")


def format_of(path: Path) -> str:
    """Return `coco`, `yolo`, `voc`, `dota`, `kitti`, or `folders` for a folder for each class."""
    if path.is_file() and path.suffix.lower() == ".xml":
        raise InputError(f"{path}: for a VOC dataset, name the folder of its XML files")
    if not path.is_dir():
        is_yolo = path.suffix.lower() in _YOLO_SUFFIXES and detect_format(path) != "json"
        return "yolo" if is_yolo else "coco"
    from truthset._tasks.detection.text_rows import formats_in
    from truthset._tasks.yolo_description import describe

    folder = Path(os.path.abspath(path))
    if describe(folder).splits:
        return "yolo"
    if files_under(path, [".xml"]):
        return "voc"
    if "yolo" not in (formats := formats_in(folder)) and formats:
        return "kitti" if "kitti" in formats else "dota"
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
    truth_format: str | None = None,
    split: str | None = None,
    classes: Any = None,
    image_sizes: Any = None,
    images: Path | None = None,
    polygons: bool = False,
    track_ids: bool | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> TestCase[Any, Any]:
    """Read a dataset of any format. A COCO file names its own classes."""
    kind = truth_format or format_of(path)
    if kind == "folders":
        raise InputError(
            f"{path}: it has no data.yaml, VOC files, or labels of YOLO, DOTA or KITTI"
        )
    if image_sizes is not None and kind not in ("yolo", "dota"):
        raise InputError(f"{path}: --image-sizes applies only to YOLO and DOTA labels")
    if kind == "coco":
        if split is not None:
            raise InputError(f"{path}: a COCO file is one split, so --split does not apply")
        return read_coco(
            path, image_root=images, repeats=repeats, ignore_rotation=ignore_rotation, angles=angles
        )
    shared: dict[str, Any] = {"split": split, "classes": classes, "repeats": repeats}
    if kind == "yolo":
        from truthset._tasks.detection.yolo.truth import read_yolo

        case = read_yolo(
            path, image_sizes=image_sizes, polygons=polygons, track_ids=track_ids, **shared
        )
    elif kind == "dota":
        from truthset._tasks.detection.dota import read_dota

        case = read_dota(path, image_sizes=image_sizes, ignore_rotation=ignore_rotation, **shared)
    elif kind == "kitti":
        from truthset._tasks.detection.kitti import read_kitti

        case = read_kitti(path, **shared)
    else:
        from truthset._tasks.detection.voc import read_voc

        case = read_voc(path, ignore_rotation=ignore_rotation, angles=angles, **shared)
    return case if truth_format or not path.is_dir() else _with_assumed_format(case)


def _with_assumed_format(case: TestCase[Any, Any]) -> TestCase[Any, Any]:
    """Record that the format was inferred, since a folder may hold labels in several."""
    content = content_of(case)
    choices = tuple(
        replace(choice, assumed=True) if choice.subject == "format" else choice
        for choice in content.provenance.choices
    )
    content = replace(content, provenance=replace(content.provenance, choices=choices))
    return case_from_content(case.name, content, case.labels)


@reads_for_subsets
def read_detections(
    path: Path,
    case: TestCase[Any, Any],
    *,
    classes: Any = None,
    first_class: int | None = None,
    confidence: Any = None,
    row_format: Any = None,
    track_ids: bool | None = None,
    polygons: bool = False,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
    **shared: Any,
) -> Predictions[Any]:
    """Read predictions of any format for a case that `read_detection_dataset` has read.

    `classes` are the model's if the case is from a COCO file. Otherwise the case has them already.
    `shared` are the arguments that all the readers take.
    """
    source = Path(content_of(case).provenance.path or "")
    is_coco = not source.is_dir() and format_of(source) == "coco"
    if row_format and not path.is_dir():
        raise InputError(f"{path}: --row-format applies only to a folder of predictions")
    has_labels = path.is_dir() and (bool(row_format) or not holds_shards(path))
    kind = row_format or (_format_of_results(path, case) if has_labels else None)
    if kind == "kitti":
        from truthset._tasks.detection.kitti import read_kitti_predictions

        return read_kitti_predictions(path, case, **shared)
    if kind == "dota":
        from truthset._tasks.detection.dota import read_dota_predictions

        return read_dota_predictions(path, case, ignore_rotation=ignore_rotation, **shared)
    shared |= {"ignore_rotation": ignore_rotation, "angles": angles}
    if is_coco and classes is None and first_class is None and not has_labels:
        return read_coco_predictions(path, case, **shared)
    if kind == "voc":
        from truthset._tasks.detection.voc import read_voc_predictions

        return read_voc_predictions(path, case, **shared)
    from truthset._tasks.detection.yolo.predictions import read_yolo_predictions

    return read_yolo_predictions(
        path,
        case,
        classes=classes if is_coco else None,
        first_class=first_class,
        confidence=confidence,
        row_format=row_format,
        track_ids=track_ids,
        polygons=polygons,
        **shared,
    )


def format_read(case: TestCase[Any, Any]) -> str | None:
    """Return the format that a case was read from, as its reader names it."""
    choices = content_of(case).provenance.choices
    return next((choice.value for choice in choices if choice.subject == "format"), None)


def _format_of_results(folder: Path, case: TestCase[Any, Any]) -> str | None:
    """Return `kitti`, `dota` or `voc` if a folder's files show it, and otherwise None."""
    from truthset._tasks.detection.text_rows import form_of, formats_in
    from truthset._tasks.detection.voc import class_of_results

    formats = formats_in(folder)
    if "kitti" in formats or (not formats and format_read(case) == "KITTI"):
        return "kitti"
    if "dota results" in formats:
        return "dota"
    labels = set(map(folded, (case.labels or {}).values())) - {""}
    kind = None
    for file in files_under(folder, [".xml", ".txt"]):
        if file.suffix.lower() == ".xml":
            return "voc"
        if folded(class_of_results(file)) in labels and not _is_named_after_image(file, case):
            if form := form_of(file):
                return "dota" if form.endswith("n" * 9) else "voc"
            kind = "voc"
    return kind


def _is_named_after_image(file: Path, case: TestCase[Any, Any]) -> bool:
    """Whether `cat.txt` holds the predictions for `cat.jpg`, and not those of the class."""
    from truthset._tasks.detection.image_sets import find_samples
    from truthset._tasks.detection.named_rows import named_rows
    from truthset._tasks.detection.yolo.rows import MAX_FRACTION

    def are_images(names: list[str]) -> bool:
        try:
            find_samples(names, case, Reading(file))
        except InputError:
            return False
        return True

    if not are_images([file.stem]):
        return file.stem.isdigit()
    rows = list(named_rows(file, 5))
    in_pixels = any(abs(number) > MAX_FRACTION for *_, numbers in rows for number in numbers[1:-1])
    return not (in_pixels and are_images(list({name for _, _, name, _ in rows})))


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
