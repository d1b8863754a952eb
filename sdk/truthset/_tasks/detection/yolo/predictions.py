"""Reads predictions in a text file for each image, and a YOLO model's JSON."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from truthset._io.files import StrPath, as_path, detect_format, read_string, stem_of
from truthset._io.folders import files_under
from truthset._io.joining import require_distinct
from truthset._io.name_lists import read_zero_based_names
from truthset._io.numbers import as_number
from truthset._io.spelling import match_class_spellings, match_spellings, to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import Classes, disambiguate_names, read_classes
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.results import read_results, require_labels
from truthset._tasks.detection.image_sets import find_samples, samples_by_name
from truthset._tasks.detection.reading import Angles, JoinBy, Reading, Repeats, require_one_of
from truthset._tasks.detection.shard_folders import advice_on_shards, holds_shards
from truthset._tasks.detection.text_rows import refuse_other_format
from truthset._tasks.detection.yolo.box_rows import BOX_FORMATS, has_box_rows, read_box_rows
from truthset._tasks.detection.yolo.numbering import (
    Numbering,
    candidate_numberings,
    choose_numbering,
    is_from_coco,
)
from truthset._tasks.detection.yolo.oriented import check_quadrilaterals, mark_oriented
from truthset._tasks.detection.yolo.rows import read_rows, settle_repeats
from truthset._tasks.detection.yolo.scored_rows import ScoredRows
from truthset._tasks.yolo_description import find_name_file, has_rows, is_auxiliary_file
from truthset_evaluators.class_names import is_number
from truthset_native import Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed, memory_errors
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.provenance import ReaderChoice

_DECLARED_POLYGONS = ReaderChoice("shapes", "polygons", "--polygons", assumed=False)


@memory_errors("reading files")
@reads_for_subsets
def read_yolo_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    classes: Classes | None = None,
    first_class: int | None = None,
    confidence: Literal["last", "second", "none"] | None = None,
    row_format: Literal["yolo", "xyxy", "xywh", "cxcywh"] | None = None,
    track_ids: bool | None = None,
    polygons: bool = False,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> Predictions[Any]:
    """Read a text file for each image, or Ultralytics' JSON or shards, for a case of any format.

    Returns `Predictions` with a `CocoInference` for each sample of `case`. `name` is the folder's
    or file's by default. Raises `InputError` if a file is malformed, names an unknown image, or
    numbers its classes ambiguously.

    Parameters
    ----------
    classes
        The model's own class names by number. By default it has the case's, in their order.
    first_class
        The number of the first class. Needed only if the files are ambiguous.
    confidence
        The column of the confidence in a row of text. With `none`, every score is 1.
    row_format
        `yolo`, or the box in rows such as `name confidence x1 y1 x2 y2`: its corners (`xyxy`), or
        its size after its top left corner (`xywh`) or its centre (`cxcywh`).
    track_ids
        Whether YOLO's rows may end in a tracker's id. By default, this is inferred.
    polygons
        Declares that rows longer than a box are plain polygons, and not poses or oriented boxes.
    join_by, repeats, ignore_rotation, angles
        As for `read_coco_predictions`.
    """
    given, labels = as_path(path), require_labels("read_yolo_predictions", case)
    require_one_of("confidence", confidence, "last", "second", "none")
    require_one_of("row_format", row_format, "yolo", *BOX_FORMATS)
    reading = Reading(given, join_by, repeats, ignore_rotation, angles=angles)
    is_label_file = given.is_file() and given.suffix.lower() in (".txt", ".xml")
    if is_label_file and detect_format(given) != "json":
        raise InputError(f"{given}: name the folder of such files, not one of them")
    has_labels = given.is_dir() and (bool(row_format) or not holds_shards(given))
    candidates = _numberings(case, read_classes(classes), first_class, reading, has_labels)
    if not has_labels:
        return read_results(
            reading, case, name, lambda found: choose_numbering(candidates, found, case, reading)
        )

    files, names = _files_by_sample(case, reading), None
    true_choices = content_of(case).provenance.choices
    may_be_oriented = not polygons and _DECLARED_POLYGONS not in true_choices
    if row_format in BOX_FORMATS or (not row_format and has_box_rows(files.values())):
        reading.choose("format", "rows of a class and a box", "--row-format")
        found, words = read_box_rows(files, case, reading, row_format, confidence)
        if all(map(_is_class_number, words)):
            numbers = np.array(list(map(as_number, words)), np.int64)
            found = {at: replace(one, numbers=numbers[one.numbers]) for at, one in found.items()}
            if "as the ground truth does" in candidates:
                by_name = {int(label): label for label in labels.values() if is_number(label)}
                candidates = {**candidates, "by their names": by_name}
        else:
            variants = match_class_spellings(words, list(labels.values()), given, reading.warnings)
            names = {code: variants.get(word, word) for code, word in enumerate(words)}
            reading.choose("classes", "by name")
    else:
        reading.choose("format", "YOLO", "--row-format", assumed=not row_format)
        rows = settle_repeats(list(map(read_rows, files.values())), reading)
        for file in rows if len(candidates) == 1 else ():
            file.require_classes(next(iter(candidates.values())))
        scored = ScoredRows(dict(zip(files, rows, strict=True)), case, reading, polygons)
        found = scored.read(confidence, track_ids)
        if may_be_oriented:
            check_quadrilaterals(rows, list(found.values()), reading)
    images = [found.get(sample, Boxes.none()) for sample in range(len(case))]
    if may_be_oriented:
        images = mark_oriented(images, reading, declared=False)
    if names is None:
        names = dict(choose_numbering(candidates, _flattened(images), case, reading))
    column = as_column(images, names, predicted=True)
    content = PredictionContent(column, case.sample_ids, reading.provenance())
    return predictions_from_content(_model_name(given) if name is None else name, content)


def _is_class_number(word: str) -> bool:
    return as_number(word).is_integer() and abs(as_number(word)) < 2**31


def _flattened(images: list[Boxes]) -> tuple[Ints, Ints, Floats]:
    """Each prediction's class number, sample and score."""
    numbers = np.concatenate([boxes.numbers for boxes in images])
    scores = np.concatenate([[], *(boxes.scores for boxes in images if boxes.scores is not None)])
    return numbers, np.repeat(np.arange(len(images)), list(map(len, images))), scores


def _numberings(
    case: TestCase[Any, Any],
    classes: Numbering | None,
    first: int | None,
    reading: Reading,
    has_labels: bool,
) -> Mapping[str, Numbering]:
    """The ways in which the model may number its classes, keyed by description."""
    labels, path, title = case.labels or {}, reading.path, "as given"
    if classes is None and first is None and path.is_dir():
        classes, title = _read_model_classes(path, labels, reading.warnings), "as its folder lists"
    if classes:
        known = list(labels.values())
        variants = match_class_spellings(classes.values(), known, path, reading.warnings)
        return {title: {number: variants.get(label, label) for number, label in classes.items()}}
    counts_from_zero = list(labels) == list(range(len(labels))) and not is_from_coco(case)
    if counts_from_zero and first is None and has_labels:
        return {"as the ground truth does": dict(enumerate(labels.values()))}
    return candidate_numberings(case, first)


def _read_model_classes(
    folder: Path, labels: Mapping[Any, str], warnings: list[str]
) -> dict[int, str] | None:
    """Read the model's classes, if its folder of predictions has a list of them."""
    file = find_name_file(folder) or find_name_file(folder / "labels")
    names = read_zero_based_names(file) if file else None
    if not names:
        return None
    names, known = disambiguate_names(names), list(labels.values())
    if set(known).isdisjoint(names.values()) and not match_spellings(names.values(), known):
        warnings.append(
            f"{file}: it was not used, since the ground truth has none of its classes, but "
            f"{listed(known)}"
        )
        return None
    return names


def _model_name(folder: Path) -> str:
    """Name a model after its folder, or after the parent of Ultralytics' `labels` folder."""
    folder = Path(os.path.abspath(folder))
    return stem_of(folder.parent if folder.name == "labels" else folder)


def _files_by_sample(case: TestCase[Any, Any], reading: Reading) -> dict[int, Path]:
    folder, warnings = reading.path, reading.warnings
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    paths = [path for path in files_under(folder, [".txt"]) if not is_auxiliary_file(path)]
    names = [to_nfc(path.relative_to(folder).as_posix()[:-4]) for path in paths]
    require_distinct(names, str(folder))
    files = dict(zip(names, paths, strict=True))
    by_name, ids = zip(names, samples_by_name(names, case), strict=True), set(case.sample_ids)
    unknown = [name for name, sample in by_name if sample < 0 and name not in ids]
    for name in unknown:
        refuse_other_format(files[name])
    if skipped := [name for name in unknown if _has_words(files[name])]:
        warnings.append(
            f"{folder}: left out {listed(files.pop(name).name for name in skipped)}, with no "
            "rows of numbers and no image of that name"
        )
    if not files:
        raise InputError(f"{folder}: it has no .txt file of predictions{advice_on_shards(folder)}")
    samples = find_samples(list(files), case, reading)
    require_distinct([case.sample_ids[sample] for sample in samples], str(folder))
    return dict(zip(samples, files.values(), strict=True))


def _has_words(file: Path) -> bool:
    return bool(read_string(file)[0].strip()) and not has_rows(file) and not has_box_rows([file])
