"""Reads a YOLO model's predictions: a text file for each image, or Ultralytics' JSON."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from truthset._io.files import StrPath, as_path, detect_format, read_string, stem_of
from truthset._io.folders import files_under
from truthset._io.joining import by_file_name, require_distinct
from truthset._io.name_lists import read_zero_based_names
from truthset._io.spelling import match_class_spellings, match_spellings, to_nfc
from truthset._tasks.class_lists import Classes, disambiguate_names, read_classes
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.results import read_results, require_labels
from truthset._tasks.detection.numbering import (
    Numbering,
    candidate_numberings,
    choose_numbering,
    is_from_coco,
)
from truthset._tasks.detection.yolo.description import find_name_file, is_auxiliary_file
from truthset._tasks.detection.yolo.poses import pose_shape
from truthset._tasks.detection.yolo.rows import Rows, has_rows, read_rows
from truthset_evaluators.detection.boxes import BoxSet
from truthset_evaluators.detection.objects import find_boxes
from truthset_evaluators.matching.cells import Cells
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.cases import Provenance, TestCase, content_of
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.pixels.spans import image_sizes
from truthset_schemas.settings import one_of

_SCORE_AT = {"last": -1, "second": 1}
_MAX_SAMPLED_IMAGES = 200


def read_yolo_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    classes: Classes | None = None,
    first_class: int | None = None,
    confidence: Literal["last", "second"] | None = None,
) -> Predictions[Any]:
    """Read a text file for each image, or Ultralytics' JSON, for a case of any format.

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
        The column of the confidence in a row of text. Needed only if the files are ambiguous.
    """
    given, labels = as_path(path), require_labels("read_yolo_predictions", case)
    model_classes, warnings = read_classes(classes), list[str]()
    if model_classes is None and first_class is None and given.is_dir():
        model_classes = _read_model_classes(given, labels, warnings)
    if model_classes:
        variants = match_class_spellings(
            model_classes.values(), list(labels.values()), given, warnings
        )
        model_classes = {
            number: variants.get(label, label) for number, label in model_classes.items()
        }
    candidates: Mapping[str, Numbering] = (
        {"as given": model_classes} if model_classes else candidate_numberings(case, first_class)
    )
    if (
        given.is_file()
        and given.suffix.lower() in (".txt", ".xml")
        and detect_format(given) != "json"
    ):
        raise InputError(f"{given}: name the folder of such files, not one of them")
    if not given.is_dir():

        def numbering(found: Any, notes: list[str]) -> Numbering:
            notes += warnings
            return choose_numbering(candidates, found, case, str(given), notes)

        return read_results(given, case, name, numbering)
    if confidence not in (None, *_SCORE_AT):
        one_of(*_SCORE_AT).validate("confidence", confidence)

    if (
        not model_classes
        and first_class is None
        and list(labels) == list(range(len(labels)))
        and not is_from_coco(case)
    ):
        candidates = {"as the ground truth does": dict(enumerate(labels.values()))}
    files = _rows_by_sample(given, case, warnings)
    for rows in files.values() if len(candidates) == 1 else ():
        rows.require_classes(next(iter(candidates.values())))
    reader = _TextReader(case, files, given, warnings)
    found = reader.boxes(_SCORE_AT[confidence or reader.confidence_column()])
    numbers = np.concatenate([boxes.numbers for boxes in found])
    scores = np.concatenate(
        [np.zeros(0), *(boxes.scores for boxes in found if boxes.scores is not None)]
    )
    samples = np.repeat(np.arange(len(found)), list(map(len, found)))
    names = choose_numbering(candidates, (numbers, samples, scores), case, str(given), warnings)
    provenance = Provenance(os.path.abspath(given), tuple(warnings))
    content = PredictionContent(
        as_column(found, names, predicted=True), case.sample_ids, provenance
    )
    return predictions_from_content(_model_name(given) if name is None else name, content)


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


def find_samples(names: Sequence[str], case: TestCase[Any, Any], source: Path) -> list[int]:
    """Return the position of the sample for each image name. An unknown name is an error."""
    found = _by_name(names, case)
    # Match by id for all files or for none, lest a stray `7.txt` go to the image with id 7.
    ids = {name: position for position, name in enumerate(case.sample_ids)}
    by_id = [ids.get(name, -1) for name in names]
    if -1 in found and all(row in (-1, other) for row, other in zip(found, by_id, strict=True)):
        found = by_id
    if unknown := [name for name, position in zip(names, found, strict=True) if position < 0]:
        raise InputError(
            f"{source}: it has predictions for {counted(len(unknown), 'image')} that {case.name!r} "
            f"lacks: {listed(unknown)}. Its images are {listed(_image_names(case), 3)}"
        )
    return found


def _image_names(case: TestCase[Any, Any]) -> list[str]:
    fields = content_of(case).samples.fields()
    return list(fields.get("file_name") or fields.get("locator") or case.sample_ids)


def _by_name(names: Sequence[str], case: TestCase[Any, Any]) -> list[int]:
    """The position of the only sample with each image name, or -1."""
    known = _image_names(case)
    uses = Counter(known)
    places = {name: position for position, name in enumerate(known) if uses[name] == 1}
    return [places.get(name, -1) for name in by_file_name(names, known)]


def _rows_by_sample(folder: Path, case: TestCase[Any, Any], warnings: list[str]) -> dict[int, Rows]:
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    paths = [path for path in files_under(folder, [".txt"]) if not is_auxiliary_file(path)]
    names = [to_nfc(path.relative_to(folder).as_posix()[:-4]) for path in paths]
    require_distinct(names, str(folder))
    files = dict(zip(names, paths, strict=True))
    found, ids = zip(files, _by_name(list(files), case), strict=True), set(case.sample_ids)
    unknown = (name for name, sample in found if sample < 0 and name not in ids)
    if skipped := [name for name in unknown if _has_words(files[name])]:
        warnings.append(
            f"{folder}: left out {listed(files.pop(name).name for name in skipped)}, with no "
            "rows of numbers and no image of that name"
        )
    if not files:
        raise InputError(f"{folder}: it has no .txt file of predictions")
    samples = find_samples(list(files), case, folder)
    require_distinct([case.sample_ids[sample] for sample in samples], str(folder))
    return dict(zip(samples, map(read_rows, files.values()), strict=True))


def _has_words(file: Path) -> bool:
    return bool(read_string(file)[0].strip()) and not has_rows(file)


class _TextReader:
    def __init__(
        self, case: TestCase[Any, Any], files: Mapping[int, Rows], folder: Path, warnings: list[str]
    ) -> None:
        content = content_of(case)
        self._case, self._files, self._folder, self._warnings = case, files, folder, warnings
        self._sizes = image_sizes(content.samples)[:, ::-1].tolist()
        if unsized := [case.sample_ids[sample] for sample in files if not all(self._sizes[sample])]:
            raise InputError(
                f"{folder}: YOLO's boxes need each image's size, which {case.name!r} lacks for "
                f"{listed(unsized)}"
            )
        self._truths = find_boxes(content.ground_truths, case.sample_ids, None)
        poses = self._truths.part(Keypoints)
        points = (
            0 if poses is None else int(np.diff(poses.fields()["points"].items()[1]).max(initial=0))
        )
        # A polygon may be as long as a pose, but then other rows have other lengths.
        lengths = {len(row) for rows in files.values() for row in rows.values} - {6}
        are_poses = len(lengths) == 1 and any(
            5 + scored + points * dimensions in lengths
            for dimensions in (2, 3)
            for scored in (0, 1)
        )
        self._keypoint_shape = (points, 3) if points and are_poses else self._infer_keypoint_shape()

    def _infer_keypoint_shape(self) -> tuple[int, int] | None:
        """Infer the keypoint shape from the rows alone, unless the ground truth has masks."""
        if self._truths.part(Mask) is not None:
            return None
        shape = pose_shape([row for rows in self._files.values() for row in rows.shapes(-1)])
        if shape:
            self._warnings.append(
                f"{self._folder}: its rows were taken as poses of {counted(shape[0], 'point')}, "
                "which fit them better than polygons do"
            )
        return shape

    def boxes(self, score_at: int) -> list[Boxes]:
        return [self._boxes(sample, score_at) for sample in range(len(self._case))]

    def confidence_column(self) -> str:
        """Infer the confidence's column: the last, unless the second matches far more objects."""
        truths, filled = (
            BoxSet(self._truths),
            [sample for sample, rows in self._files.items() if rows.values],
        )
        fits = {}
        for title, score_at in _SCORE_AT.items():
            try:
                fits[title] = sum(
                    self._count_hits(sample, score_at, truths)
                    for sample in filled[:_MAX_SAMPLED_IMAGES]
                )
            except InputError:
                fits[title] = -1
        if fits["last"] < 0:  # One faulty row must be reported, not read in another way.
            return "second" if fits["second"] >= 0 and self._has_percentages_second() else "last"
        if fits["second"] <= 2 * fits["last"]:
            return "last"
        self._warnings.append(
            f"{self._folder}: the second number of each row was taken as its confidence, which "
            "fits the ground truth best. To be sure, say where it is (--confidence-column)"
        )
        return "second"

    def _has_percentages_second(self) -> bool:
        seconds = [row[1] for rows in self._files.values() for row in rows.values]
        return min(seconds) >= 0 and max(seconds) <= 100 and bool(np.mean(seconds) > 2)

    def _boxes(self, sample: int, score_at: int) -> Boxes:
        if sample not in self._files:
            return Boxes.none()
        width, height = self._sizes[sample]
        return self._files[sample].boxes((width, height), self._keypoint_shape, score_at)

    def _count_hits(self, sample: int, score_at: int, truths: BoxSet) -> int:
        """Count an image's objects that have a prediction with an IoU of at least 0.5."""
        corners = self._boxes(sample, score_at).corners
        found = np.column_stack([corners, (corners[:, 2:] - corners[:, :2]).prod(axis=1)])
        true = truths.rows(np.arange(*self._truths.offsets[sample : sample + 2]))
        overlaps = Cells.single(len(found), len(true)).box_overlaps(
            found, true, np.zeros(len(true), np.bool_)
        )
        return int((overlaps.reshape(len(found), -1).max(axis=0) >= 0.5).sum()) if len(true) else 0
