"""Pascal VOC: an XML file for each image, and results in a text file for each class."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Mapping
from itertools import filterfalse
from pathlib import Path
from typing import Any

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.folders import files_under, find_split, folders_in, split_of
from truthset._io.images import image_size
from truthset._io.joining import require_distinct
from truthset._io.spelling import similar_name_warnings, to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import Classes, read_classes
from truthset._tasks.detection.boxes import as_column
from truthset._tasks.detection.coco.results import require_labels
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset._tasks.detection.image_sets import detection_case, find_samples, short_names
from truthset._tasks.detection.label_folders import images_in, listed_files
from truthset._tasks.detection.named_rows import named_rows
from truthset._tasks.detection.reading import Angles, JoinBy, Reading, Repeats
from truthset._tasks.detection.text_rows import refuse_other_format
from truthset._tasks.detection.voc_objects import (
    VocObject,
    as_boxes,
    check_object,
    class_numbers,
    number_at,
    parse_xml,
    read_objects,
    settle_repeats,
    text_at,
)
from truthset._tasks.yolo_description import is_auxiliary_file
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, listed, memory_errors, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content

_DEVKIT_NAME = re.compile(r"(?:(?:comp\d\S*?_)?det_[a-z]+|Task[12])_(.+)")


@memory_errors("reading files")
def read_voc(
    folder: StrPath,
    *,
    split: str | None = None,
    name: str | None = None,
    classes: Classes | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Read a folder of XML files, or a VOC folder with `Annotations`, into COCO's types.

    Corners are taken as they are written. An object marked `difficult` is ignored. One that
    has a `robndbox` or a rotation has its corners as its `rotated_box`.

    Returns a `TestCase` with a sample for each XML file, sorted by id. Raises `InputError` if a
    file is not valid VOC, or the split is absent.

    Parameters
    ----------
    split
        A list in `ImageSets/Main`, or a subfolder. By default the first of `val`, `test` and
        `train` that is there, or else all files.
    classes
        The name of each class number. By default, the sorted names of all splits, from 1.
    repeats, ignore_rotation, angles
        As for `read_coco`.
    """
    given = Path(os.path.abspath(as_path(folder)))
    years = [path for path in folders_in(given) if (path / "ImageSets").is_dir()]
    if len(years) > 1 and not any(split_of(path.name) for path in years):
        raise InputError(
            f"{given}: it has {listed(path.name for path in years)}: name the one to read"
        )
    if len(years) == 1 and not (given / "Annotations").is_dir() and not split_of(years[0].name):
        given = years[0]  # As in VOCdevkit/VOC2007.
    root = given.parent if split_of(given.name) else given
    parsed = {file: parse_xml(file) for file in _xml_files(given)}
    files, split_name = _select_split(given, list(parsed), split)
    reading = Reading(given, None, repeats, ignore_rotation, angles=angles)
    labels, warnings = read_classes(classes), reading.warnings
    reading.choose("format", "VOC", "--truth-format")
    if split_name:
        reading.choose("split", repr(split_name), "--split", assumed=split is None)
    numbering = "as given" if labels else "numbered from 1 in order of name"
    reading.choose("classes", numbering, "--classes", assumed=not labels)
    if labels is None:
        splits = [path for path in folders_in(root) if split_of(path.name)] if root != given else []
        siblings = (path for path in splits if path != given)
        others = [parse_xml(file) for path in siblings for file in files_under(path, [".xml"])]
        names = {
            to_nfc(text_at(element, "name"))
            for tree in (*parsed.values(), *others)
            for element in tree.iterfind(".//object")
        }
        labels = dict(enumerate(sorted(names - {""}), 1))
        warnings += similar_name_warnings(labels.values(), given)
    objects = [read_objects(file, parsed[file], reading) for file in files]
    objects = settle_repeats(objects, reading)
    numbers = class_numbers(objects, labels, given, warnings)
    images, listing = [], functools.cache(images_in)
    for file, short, image_objects in zip(files, short_names(files), objects, strict=True):
        image = _image(file, parsed[file], os.path.splitext(short)[0], listing)
        images.append((image, as_boxes(image_objects, numbers, file)))
    title = "-".join(filter(None, [stem_of(given), split_name])) if name is None else name
    return detection_case(title, images, labels, reading.provenance())


@memory_errors("reading files")
@reads_for_subsets
def read_voc_predictions(
    folder: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> Predictions[Any]:
    """Read a folder of VOC results.

    It holds either a text file for each class, with rows of `image score xmin ymin xmax ymax`, or
    an XML file for each image, with a score for each object.

    Returns `Predictions` with a `CocoInference` for each sample of `case`. `name` is the folder's
    by default. Raises `InputError` if a file is malformed, or names an image or a class that `case`
    lacks. The other arguments are as for `read_coco_predictions`.
    """
    given = as_path(folder)
    reading = Reading(given, join_by, repeats, ignore_rotation, angles=angles)
    labels = dict(enumerate(require_labels("read_voc_predictions", case).values()))
    by_image: dict[str, list[VocObject]] = {}
    if files := files_under(given, [".xml"]):
        names = [to_nfc(file.relative_to(given).with_suffix("").as_posix()) for file in files]
        samples = find_samples(names, case, reading)
        require_distinct([case.sample_ids[sample] for sample in samples], str(given))
        for image, file in zip(names, files, strict=True):
            by_image[image] = read_objects(file, parse_xml(file), reading, scored=True)
    by_class: dict[str, Path] = {}
    for file in () if files else filterfalse(is_auxiliary_file, files_under(given, [".txt"])):
        if (other := by_class.setdefault(class_of_results(file), file)) != file:
            raise InputError(f"{file}: {other} has results of the same class: keep one of them")
        _add_results(file, by_image)
    if not files and not by_class:
        raise InputError(f"{given}: it has no .txt or .xml file of predictions")
    reading.choose(
        "format", f"VOC, a file for each {'image' if files else 'class'}", "--row-format"
    )
    reading.choose("classes", "by name")
    if not files:
        samples = find_samples(list(by_image), case, reading)
    objects: list[list[VocObject]] = [[] for _ in range(len(case))]
    for image, sample in zip(by_image, samples, strict=True):
        objects[sample] += by_image[image]
    objects = settle_repeats(objects, reading)
    numbers = class_numbers(objects, labels, given, reading.warnings)
    boxes = [as_boxes(image_objects, numbers, given) for image_objects in objects]
    origin = reading.provenance()
    content = PredictionContent(as_column(boxes, labels, predicted=True), case.sample_ids, origin)
    return predictions_from_content(stem_of(given.resolve()) if name is None else name, content)


def class_of_results(file: Path) -> str:
    """Return the class that a results file is named after."""
    named = _DEVKIT_NAME.fullmatch(file.stem)
    return to_nfc(named[1] if named else file.stem)


def _add_results(file: Path, by_image: dict[str, list[VocObject]]) -> None:
    refuse_other_format(file)
    label = class_of_results(file)
    for number, line, image, (score, *corners) in named_rows(file, 5):
        place = f"{file}: line {number}"
        check_object(corners, score, f"{place}, {shown(line)},")
        item = VocObject(place, label, tuple(corners), score=score)
        by_image.setdefault(image, []).append(item)


def _xml_files(folder: Path) -> list[Path]:
    inner = [path for path in folders_in(folder) if path.name.lower() == "annotations"]
    files = files_under(inner[0] if inner else folder, [".xml"])
    if not files:
        raise InputError(f"{folder}: it has no .xml file")
    return files


def _select_split(
    folder: Path, files: list[Path], split: str | None
) -> tuple[list[Path], str | None]:
    main = folder / "ImageSets" / "Main"
    lists = {file.stem: file for file in files_under(main, [".txt"])} if main.is_dir() else {}
    lists = {name: file for name, file in lists.items() if file.stat().st_size}
    if name := find_split(list(lists), split, main):
        return listed_files(lists[name], files, "XML"), name
    folders = {file: file.relative_to(folder).parts[:-1] for file in files}
    if name := find_split(sorted(set().union(*folders.values())), split, folder):
        inside = [file for file in files if name in folders[file]]
        return inside, split_of(name) if name.isalpha() and split is None else name
    if split is not None and not find_split([folder.name], split, folder):
        raise InputError(f"{folder}: it has no split {split!r}, in ImageSets/Main or as a folder")
    return files, None


def _image(
    file: Path, tree: Any, image_id: str, listing: Callable[[Path], Mapping[str, Path]]
) -> CocoImage:
    stated = text_at(tree, "filename").replace("\\", "/").rpartition("/")[2]
    folders = [file.parent]
    for parent, inner in zip(file.parents, ("", "", file.parent.name), strict=False):
        folders += [parent / "JPEGImages" / inner, parent / "images" / inner]
    # Files are often renamed after they were labelled, so the XML's own name comes first.
    places = (listing(place).get(file.stem, place / (stated or file.stem)) for place in folders)
    path = next(filter(os.path.isfile, places), None)
    fallback = stated if Path(stated).stem == file.stem else f"{file.stem}.jpg"
    file_name = path.name if path else fallback
    size: Any = [number_at(tree, f"size/{side}") for side in ("width", "height")]
    if not all(1 <= side < 2**31 for side in size):
        size = 0, 0
        with contextlib.suppress(InputError):  # What needs the size will say that it is unknown.
            size = image_size(path) if path else size
    width, height = (int(side) or None for side in size)
    locator = str(path or file.with_name(file_name))
    return CocoImage(locator, image_id, to_nfc(file_name), width, height)
