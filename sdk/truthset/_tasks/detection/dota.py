"""DOTA: a text file of rotated boxes for each image, and results in a file for each class."""

from __future__ import annotations

import contextlib
import math
import os
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.images import image_size
from truthset._io.numbers import as_number, parse_numbers
from truthset._io.spelling import match_class_spellings
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import Classes
from truthset._tasks.detection.angles import checked_corners, upright_around
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.results import require_labels
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset._tasks.detection.image_sets import (
    ImageInfo,
    ImageSizes,
    detection_case,
    find_samples,
    look_up_sizes,
    short_names,
)
from truthset._tasks.detection.label_folders import (
    find_label_files,
    images_in,
    number_classes,
    text_files,
)
from truthset._tasks.detection.reading import JoinBy, Reading, Repeats
from truthset._tasks.detection.text_rows import DOTA_HEADER, cells_of, lines_of
from truthset._tasks.detection.voc import class_of_results
from truthset._tasks.detection.word_rows import WordRows
from truthset_native import FloatGrid, Ints
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, memory_errors
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content

_LABEL = "`x1 y1 x2 y2 x3 y3 x4 y4 class`, and then 0 or 1 for difficult"
_RESULT = "`image score x1 y1 x2 y2 x3 y3 x4 y4`"


@memory_errors("reading files")
def read_dota(
    folder: StrPath,
    *,
    split: str | None = None,
    name: str | None = None,
    classes: Classes | None = None,
    image_sizes: ImageSizes | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Read a folder of DOTA's label files, or one that has a `labelTxt`, into COCO's types.

    Each object has its corners as its `rotated_box`. One that is marked difficult is ignored.

    Returns a `TestCase` with a sample for each label file, sorted by id. Raises `InputError` if a
    row is malformed or its sides cross, or the split is absent.

    Parameters
    ----------
    split
        A subfolder. By default the first of `val`, `test` and `train` that is there.
    classes
        The name of each class number. By default, the sorted names, from 1.
    image_sizes
        As for `read_yolo`. Only YOLO's text predictions need the sizes.
    repeats
        As for `read_coco`.
    ignore_rotation
        Whether to keep only the upright box around each object.
    """
    given = Path(os.path.abspath(as_path(folder)))
    reading = Reading(given, None, repeats, ignore_rotation)
    reading.choose("format", "DOTA", "--truth-format")
    reading.found_rotated()
    home, files, split_name = find_label_files(reading, "labelTxt.*|annfiles", split)
    rows = WordRows.read(files, _parse_label, 9, "dota", _LABEL).settle_repeats(reading)
    labels, numbers = number_classes(rows.words, classes, reading)
    codes = np.array([numbers[word] for word in rows.words], np.int64)[rows.codes]
    boxes = _boxes(rows, rows.numbers[:, :8], codes, reading)
    boxes = replace(boxes, ignore=rows.numbers[:, 8] != 0)

    pictures = images_in(home) | images_in(home.parent / "images")
    stems = [os.path.splitext(short)[0] for short in short_names(files)]
    paths = [pictures.get(file.stem, home.parent / "images" / f"{file.stem}.png") for file in files]
    infos = look_up_sizes(image_sizes, [path.name for path in paths])
    images = map(_image, files, stems, paths, infos)
    offsets = np.searchsorted(rows.files, np.arange(len(files) + 1))
    pairs = list(zip(images, (boxes.part(*ends) for ends in pairwise(offsets)), strict=True))
    title = "-".join(filter(None, [stem_of(given), split_name])) if name is None else name
    return detection_case(title, pairs, labels, reading.provenance())


@memory_errors("reading files")
@reads_for_subsets
def read_dota_predictions(
    folder: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
) -> Predictions[Any]:
    """Read a folder of `Task1_<class>.txt` files, for a case of any format.

    Their rows are `image score x1 y1 x2 y2 x3 y3 x4 y4`.

    Returns `Predictions` with a `CocoInference` for each sample of `case`. `name` is the folder's
    by default. Raises `InputError` if a row is malformed, its sides cross, or it names an image
    that `case` lacks. The other arguments are as for `read_coco_predictions`.
    """
    given, known = as_path(folder), require_labels("read_dota_predictions", case).values()
    reading = Reading(given, join_by, repeats, ignore_rotation)
    reading.choose("format", "DOTA", "--row-format")
    reading.choose("classes", "by name")
    files = text_files(given, "predictions")
    files = [file for file in files if file.name.startswith("Task1_")] or files
    by_class: dict[str, Path] = {}
    for file in files:
        if (other := by_class.setdefault(class_of_results(file), file)) != file:
            raise InputError(f"{file}: {other} has results of the same class: keep one of them")
    rows = WordRows.read(files, _parse_result, 9, "dota results", _RESULT).settle_repeats(reading)
    samples = np.array(find_samples(rows.words, case, reading), np.int64)
    rows, offsets = rows.by_sample(samples[rows.codes], len(case))
    boxes = _boxes(rows, rows.numbers[:, 1:], rows.files, reading)
    boxes = replace(boxes, scores=rows.numbers[:, 0])
    variants = match_class_spellings(by_class, list(known), given, reading.warnings)
    labels = dict(enumerate(variants.get(label, label) for label in by_class))
    column = as_column([boxes.part(*ends) for ends in pairwise(offsets)], labels, predicted=True)
    content = PredictionContent(column, case.sample_ids, reading.provenance())
    return predictions_from_content(stem_of(given.resolve()) if name is None else name, content)


def _parse_label(row: str) -> tuple[str, list[float]] | None:
    if DOTA_HEADER.match(row):
        return None
    cells = cells_of(row)
    words, difficult = cells[8:], as_number(cells[-1]) if len(cells) > 9 else math.nan
    if math.isnan(difficult):
        difficult = 0.0
    else:
        words.pop()
    # A name may have spaces, but a number in one is more likely a column too many or too few.
    is_name = (len(cells), len(words)) == (10, 1) or all(
        math.isnan(as_number(one)) for one in words
    )
    is_valid = is_name and difficult.is_integer()
    return " ".join(words) * is_valid, [*parse_numbers(" ".join(cells[:8])), difficult]


def _parse_result(row: str) -> tuple[str, list[float]]:
    cells = cells_of(row)
    return " ".join(cells[:-9]), parse_numbers(" ".join(cells[-9:]))


def _boxes(rows: WordRows, corners: FloatGrid, classes: Ints, reading: Reading) -> Boxes:
    corners = checked_corners(corners, rows.place)
    rotated = None if reading.ignore_rotation else corners
    return Boxes(upright_around(corners), classes, rotated=rotated)


def _image(file: Path, image_id: str, path: Path, info: ImageInfo | None) -> CocoImage:
    headers = takewhile(bool, (DOTA_HEADER.match(row) for _, row in lines_of(file)))
    metadata: dict[str, Any] = {found[1].lower(): found[2] for found in headers if found}
    if "gsd" in metadata:  # Metres on the ground for each pixel, or `null`.
        gsd = as_number(metadata.pop("gsd"))
        metadata |= {} if math.isnan(gsd) else {"gsd": gsd}
    size: Any = info.size if info else (None, None)
    with contextlib.suppress(InputError):  # What needs the size will say that it is unknown.
        size = image_size(path) if path.is_file() else size
    return CocoImage(str(path), image_id, path.name, size[0], size[1], metadata)
