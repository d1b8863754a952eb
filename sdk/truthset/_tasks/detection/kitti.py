"""KITTI's object labels: a text file for each frame, with a 2D and a 3D box in each row."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.joining import require_distinct
from truthset._io.numbers import as_number, parse_numbers
from truthset._io.spelling import match_class_spellings, to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import Classes
from truthset._tasks.detection.angles import require
from truthset._tasks.detection.coco.results import require_labels
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage, CocoInference
from truthset._tasks.detection.image_sets import find_samples, short_names
from truthset._tasks.detection.label_folders import (
    find_label_files,
    images_in,
    number_classes,
    text_files,
)
from truthset._tasks.detection.reading import SOLID, JoinBy, Reading, Repeats
from truthset._tasks.detection.text_rows import cells_of
from truthset._tasks.detection.word_rows import WordRows
from truthset_native import Bools, FloatGrid, Ints
from truthset_schemas.annotation import BoundingBox, Instance, LabeledBoundingBox3D, ScoredInstance
from truthset_schemas.annotation import ScoredLabeledBoundingBox3D as ScoredBox3D
from truthset_schemas.annotation.rotated import MAX_RADIANS
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import counted, listed, memory_errors
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.sample import GroundTruth, Inference
from truthset_schemas.scalars import Finite

_ROW = "type truncated occluded alpha left top right bottom h w l x y z rotation_y"
_NOTES = ("truncated", "occluded")
_NOWHERE = -1000  # The position of an object that has no 3D box.


@dataclass(frozen=True)
class KittiObject(LabeledBoundingBox3D):
    """A row of labels. `box` is its place in the image, and -1 means unknown."""

    box: BoundingBox | None
    truncated: Finite = field(default=-1, kw_only=True)
    occluded: Finite = field(default=-1, kw_only=True)
    alpha: Finite


@dataclass(frozen=True)
class ScoredKittiObject(ScoredBox3D):
    """A row of results. Its score only ranks it, so it may be any finite number."""

    score: Finite
    box: BoundingBox | None
    alpha: Finite


@dataclass(frozen=True)
class KittiGroundTruth(GroundTruth):
    """A frame's objects, in file order."""

    objects: list[KittiObject]


@dataclass(frozen=True)
class KittiInference(Inference):
    """A frame's results, in file order."""

    objects: list[ScoredKittiObject]


@memory_errors("reading files")
def read_kitti(
    folder: StrPath,
    *,
    split: str | None = None,
    name: str | None = None,
    classes: Classes | None = None,
    repeats: Repeats | None = None,
) -> TestCase[CocoImage, Any]:
    """Read a folder of KITTI's object labels, or one that has a `label_2`.

    A ground truth's `objects` are each a `LabeledBoundingBox3D`, in metres from the camera: x is to
    the right, y is forward and z is up. Each also has its 2D `box`, `truncated`, `occluded` and
    `alpha`. `DontCare` rows are left out. Files with only 2D boxes are read into COCO's types.

    Returns a `TestCase` with a sample for each file, sorted by name. Raises `InputError` if a row
    is malformed, or the split is absent.

    Parameters
    ----------
    split
        A list in `ImageSets`, or a subfolder.
    classes, repeats
        As for `read_voc`.
    """
    given = Path(os.path.abspath(as_path(folder)))
    reading = Reading(given, None, repeats)
    reading.choose("format", "KITTI", "--truth-format")
    home, files, split_name = find_label_files(reading, "label_2", split)
    rows = _read_rows(files, reading, scored=False)
    labels, numbers = number_classes(rows.words, classes, reading)
    offsets = np.searchsorted(rows.files, np.arange(len(files) + 1))
    truths = _objects(rows, [labels[numbers[word]] for word in rows.words], offsets, reading)

    ids = FrozenList(os.path.splitext(short)[0] for short in short_names(files))
    require_distinct(ids, str(given))
    pictures = images_in(home.parent / "image_2")
    paths = [
        pictures.get(file.stem, home.parent / "image_2" / f"{file.stem}.png") for file in files
    ]
    images = [CocoImage(str(path), at, path.name) for at, path in zip(ids, paths, strict=True)]
    content = CaseContent(ids, Column.of(images), truths, reading.provenance())
    title = "-".join(filter(None, [stem_of(given), split_name])) if name is None else name
    return case_from_content(title, content, labels)


@memory_errors("reading files")
@reads_for_subsets
def read_kitti_predictions(
    folder: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
) -> Predictions[Any]:
    """Read a folder of KITTI's results, whose rows are those of its labels and then a score.

    Returns `Predictions` for each sample of `case`, with `objects` as `read_kitti` gives them.
    `name` is the folder's by default. Raises `InputError` if a row is malformed, or a file is for a
    frame that `case` lacks. The other arguments are as for `read_coco_predictions`.
    """
    given, known = as_path(folder), require_labels("read_kitti_predictions", case).values()
    reading = Reading(given, join_by, repeats)
    reading.choose("format", "KITTI", "--row-format")
    reading.choose("classes", "by name")
    files = text_files(given, "predictions")
    rows = _read_rows(files, reading, scored=True)
    names = [to_nfc(file.relative_to(given).with_suffix("").as_posix()) for file in files]
    samples: Ints = np.array(find_samples(names, case, reading), np.int64)
    require_distinct([case.sample_ids[sample] for sample in samples], str(given))
    if absent := [case.sample_ids[at] for at in np.setdiff1d(np.arange(len(case)), samples)]:
        reading.warn(
            f"it has no file for {counted(len(absent), 'frame')}, {listed(absent, 3)}, whose "
            "objects all count as missed. If the results are for one split, name it (--split)"
        )
    rows, offsets = rows.by_sample(samples[rows.files], len(case))
    variants = match_class_spellings(rows.words, list(known), given, reading.warnings)
    column = _objects(rows, [variants.get(word, word) for word in rows.words], offsets, reading)
    content = PredictionContent(column, case.sample_ids, reading.provenance())
    return predictions_from_content(stem_of(given.resolve()) if name is None else name, content)


def _read_rows(files: Sequence[Path], reading: Reading, *, scored: bool) -> WordRows:
    def parse(row: str) -> tuple[str, list[float]] | None:
        cells, start = cells_of(row), 1
        while start < len(cells) - 14 and math.isnan(as_number(cells[start])):
            start += 1  # A name may have spaces.
        word, numbers = " ".join(cells[:start]), parse_numbers(" ".join(cells[start:]))
        if word.lower() == "dontcare":
            reading.choose("DontCare rows", "left out", assumed=False)
            return None
        # Labelling tools write a score for true objects too.
        return word, numbers[:14] if len(numbers) == 15 and not scored else numbers

    form = f"`{_ROW}{' score' * scored}`"
    return WordRows.read(files, parse, 14 + scored, "kitti", form).settle_repeats(reading)


def _objects(rows: WordRows, labels: list[str], offsets: Ints, reading: Reading) -> Column:
    """Return each sample's ground truth or inference. Files with no 3D box give COCO's types."""
    left, top, right, bottom, height, width, length, x, y, z, turn = rows.numbers.T[3:14]
    distinct = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.array([distinct[label] for label in labels], np.int64)[rows.codes]
    fields = {"label": build.coded_texts(codes, list(distinct))}
    notes = {"alpha": build.numbers(rows.numbers[:, 2])}
    if scored := rows.numbers.shape[1] == 15:
        fields["score"] = build.numbers(rows.numbers[:, 14])
    else:
        notes |= {name: build.numbers(rows.numbers[:, at]) for at, name in enumerate(_NOTES)}

    sizes = np.column_stack([length, width, height])
    is_flat = (z == _NOWHERE) | (sizes == -1).all(axis=1) | ~sizes.any(axis=1)
    if len(rows) and is_flat.all():
        require((right >= left) & (bottom >= top), rows.place, "a negative width or height")
        reading.choose("shapes", "2D boxes")
        fields |= _corners(rows, None) | {"extras": build.records(notes, len(rows))}
        objects = build.lists(
            build.objects(ScoredInstance if scored else Instance, fields), offsets
        )
        return build.objects(CocoInference if scored else CocoGroundTruth, {"objects": objects})

    require(~is_flat, rows.place, "no 3D box, though other rows have one")
    require(sizes.min(axis=1) >= 0, rows.place, "a negative height, width or length")
    require(np.abs(turn) <= MAX_RADIANS, rows.place, "a rotation_y that is too large for radians")
    reading.choices.append(SOLID)
    # Models that see only points write a placeholder, such as zeros, for the 2D box.
    has_box, level = (right >= left) & (bottom >= top), np.zeros(len(rows))
    has_box &= ((right > left) & (bottom > top)).any()
    # The camera's y points down, and a row gives the centre of the box's base.
    fields |= notes | {
        "center": _triples(np.column_stack([x, z, height / 2 - y])),
        "dimensions": _triples(sizes),
        "rotations": _triples(np.column_stack([level, level, level - turn])),
        "box": build.objects(BoundingBox, _corners(rows, has_box), has_box),
    }
    objects = build.lists(
        build.objects(ScoredKittiObject if scored else KittiObject, fields), offsets
    )
    return build.objects(KittiInference if scored else KittiGroundTruth, {"objects": objects})


def _corners(rows: WordRows, valid: Bools | None) -> dict[str, Column]:
    starts, ends = rows.numbers[:, 3:5], rows.numbers[:, 5:7]
    return {"top_left": build.pairs(starts, valid), "bottom_right": build.pairs(ends, valid)}


def _triples(rows: FloatGrid) -> Column:
    return build.lists(build.numbers(rows.ravel()), np.arange(0, rows.size + 1, 3), kind="tuple")
