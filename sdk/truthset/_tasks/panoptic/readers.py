"""Reads COCO's panoptic files. Each segment of a PNG file becomes a run-length mask."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.joining import rows_by_id
from truthset._io.json.documents import read_document
from truthset._io.segments import mask_fields, read_segment_ids
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import disambiguate_names
from truthset._tasks.detection.coco.types import CocoImage
from truthset._tasks.panoptic.types import PanopticGroundTruth, PanopticInference
from truthset._tasks.reading import FileReading
from truthset_native import in_threads
from truthset_schemas.annotation import LabeledMask
from truthset_schemas.cases import TestCase
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import (
    InputError,
    TruthsetError,
    counted,
    listed,
    memory_errors,
    option,
    shown,
)
from truthset_schemas.models import Predictions
from truthset_schemas.pixels.layers import spans_of_ids
from truthset_schemas.pixels.spans import Spans


class _Segment(pydantic.BaseModel):
    id: int = pydantic.Field(ge=1, lt=2**24)  # 0 is void.
    category_id: int
    iscrowd: bool = False
    area: float | None = None


class _Annotation(pydantic.BaseModel):
    image_id: int | str
    file_name: str
    segments_info: list[_Segment]


class _Image(pydantic.BaseModel, extra="allow"):
    id: int | str
    file_name: str | None = None
    width: Any = None  # The PNG file's size is used.
    height: Any = None


class _Named(pydantic.BaseModel):
    id: int
    name: str | None = None


class _Category(_Named):
    isthing: bool


class _Results(pydantic.BaseModel):
    annotations: list[_Annotation]
    categories: list[_Named] = []


class _Dataset(pydantic.BaseModel):
    annotations: list[_Annotation] = pydantic.Field(min_length=1)
    categories: list[_Category]
    images: list[_Image] = []


@memory_errors("reading files")
def read_panoptic(
    path: StrPath,
    *,
    name: str | None = None,
    masks: StrPath | None = None,
    images: StrPath | None = None,
) -> TestCase[CocoImage, PanopticGroundTruth]:
    """Read COCO panoptic ground truth, and return a `TestCase` with a sample for each annotation.

    Raises `TruthsetError` if a file is malformed, or a PNG and the JSON differ in their segments.

    Parameters
    ----------
    masks
        The folder of PNG files. By default, `path` without its ending.
    images
        The folder that each image's `file_name` is joined to, to make its `locator`.
    """
    file = FileReading(as_path(path))
    dataset = _parse(file, _Dataset)
    labels = _labels(file, dataset.categories)
    folder = _folder(file.path, masks, "masks")
    segments, sizes = _read_segments(file, dataset.annotations, folder, labels, is_truth=True)
    described, samples = {str(image.id): image for image in dataset.images}, []
    for entry, (height, width) in zip(dataset.annotations, sizes, strict=True):
        image = described.pop(str(entry.image_id), None) or _Image(id=entry.image_id)
        file_name, others = image.file_name or entry.file_name, image.model_extra or {}
        locator = file_name if images is None else os.path.join(as_path(images), file_name)
        try:
            samples.append(CocoImage(locator, entry.image_id, file_name, width, height, others))
        except TruthsetError as error:
            raise InputError(f"{file.path}: the image {shown(image.id)}: {error}") from None
    if described:
        file.warnings.append(
            f"{file.path}: {counted(len(described), 'image')} with no annotation cannot be scored: "
            f"{listed(described)}"
        )
    stuff = [labels[entry.id] for entry in dataset.categories if not entry.isthing]
    names = build.coded_texts(np.tile(np.arange(len(stuff)), len(samples)), stuff)
    lists = build.lists(names, np.arange(len(samples) + 1) * len(stuff))
    truths = build.objects(PanopticGroundTruth, {"segments": segments, "stuff": lists})
    return file.case(name, samples, truths, labels)


@memory_errors("reading files")
@reads_for_subsets
def read_panoptic_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    predicted_masks: StrPath | None = None,
) -> Predictions[PanopticInference]:
    """Read COCO panoptic results, and return `Predictions` with an inference for each sample.

    `predicted_masks` is the folder of PNG files, by default `path` without its ending. Raises
    `TruthsetError` as `read_panoptic` does, and if the images or categories are not the case's.
    """
    file, labels = FileReading(as_path(path)), case.labels or {}
    results = _parse(file, _Results)
    by_name = {label: number for number, label in labels.items()}
    for entry in results.categories:
        if by_name.get(entry.name or "", entry.id) != entry.id:
            raise InputError(
                f"{file.path}: it gives {shown(entry.name)} the id {entry.id}, but {case.name!r} "
                f"gives it {by_name[entry.name]}: use the ground truth's category ids"
            )
    ids = [str(entry.image_id) for entry in results.annotations]
    rows = rows_by_id(ids, case.sample_ids, str(file.path), repr(case.name), "annotation")
    entries = [results.annotations[row] for row in rows.tolist()]
    folder = _folder(file.path, predicted_masks, "predicted_masks")
    segments, _ = _read_segments(file, entries, folder, labels, is_truth=False)
    return file.predictions(name, case, build.objects(PanopticInference, {"segments": segments}))


def _parse(file: FileReading, form: Any) -> Any:
    document, warnings = read_document(file.path)
    file.warnings += warnings
    try:
        parsed = form.model_validate(
            {"annotations": document} if isinstance(document, list) else document
        )
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        problem = f"cannot be {shown(first['input'])}: {first['msg'].lower()}"
        if first["type"] == "missing":
            problem = "is missing, and COCO's panoptic format requires it"
        raise InputError(f"{file.path}: {place[1:] or 'its content'} {problem}") from None
    _refuse_repeats(file, "annotations", "image_id", [str(e.image_id) for e in parsed.annotations])
    return parsed


def _refuse_repeats(file: FileReading, place: str, key: str, values: list[Any]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{file.path}: {place} has the {key} {listed(repeated)} more than once")


def _labels(file: FileReading, categories: list[_Category]) -> dict[int, str]:
    _refuse_repeats(file, "categories", "id", [entry.id for entry in categories])
    names = {entry.id: (entry.name or "").strip() or str(entry.id) for entry in categories}
    return disambiguate_names(names)


def _read_segments(
    file: FileReading,
    entries: list[_Annotation],
    folder: Path,
    labels: Mapping[Any, str],
    *,
    is_truth: bool,
) -> tuple[Column, list[Any]]:
    """Return each image's list of masks, and its height and width."""
    sizes: list[Any] = [None] * len(entries)
    misstated: set[int] = set()

    def read(row: int) -> tuple[Spans, Any]:
        entry, info = entries[row], entries[row].segments_info
        place, ids = f"the annotation of image {shown(entry.image_id)}", [one.id for one in info]
        _refuse_repeats(file, place, "segment id", ids)
        if unknown := [one.category_id for one in info if one.category_id not in labels]:
            raise InputError(
                f"{file.path}: {place} has the category_id {listed(dict.fromkeys(unknown))}, but "
                f"the ground truth's are {listed(labels)}"
            )
        png = folder / entry.file_name.replace("\\", "/")
        spans, sizes[row] = _read_png(png, ids, f"{file.path}: {place}")
        stated = zip(info, spans.areas().tolist(), strict=True)
        misstated.update(one.id for one, area in stated if one.area not in (None, area))
        return spans, sizes[row]

    segments = [segment for entry in entries for segment in entry.segments_info]
    offsets = arrays.offsets_of([len(entry.segments_info) for entry in entries])
    in_threads(read, np.flatnonzero(np.diff(offsets) == 0).tolist())  # These must be all void.
    ids = build.numbers(np.array([one.id for one in segments], np.int64))
    fields = mask_fields(read, offsets, None) | {
        "label": build.texts([labels[one.category_id] for one in segments]),
        "crowd": build.numbers(np.array([is_truth and one.iscrowd for one in segments], np.bool_)),
        "extras": build.records({"id": ids}, len(segments)),
    }
    if is_truth and misstated:
        file.warnings.append(
            f"{file.path}: the `area` of {counted(len(misstated), 'segment')} is not their number "
            f"of pixels, which is used instead: {listed(sorted(misstated))}"
        )
    return build.lists(build.objects(LabeledMask, fields), offsets), sizes


def _folder(path: Path, given: StrPath | None, parameter: str) -> Path:
    folder = path.with_name(stem_of(path)) if given is None else as_path(given)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder: give that of {path}'s PNG files as {option(parameter)}"
        )
    return folder


def _read_png(png: Path, ids: list[int], place: str) -> tuple[Spans, Any]:
    """Return the pixels of each id, and the image's size."""
    pixels = read_segment_ids(png)
    spans = spans_of_ids(pixels, np.array([*ids, 0], np.int64))
    *areas, void = spans.areas().tolist()
    if 0 in areas:
        raise InputError(
            f"{place} lists the segment {ids[areas.index(0)]} as segments_info[{areas.index(0)}], "
            f"but no pixel of {png} has that id ({counted(areas.count(0), 'segment')} in all)"
        )
    if sum(areas) + void != pixels.size:
        unlisted = np.setdiff1d(pixels, [*ids, 0]).tolist()
        raise InputError(f"{place} does not list the segments {listed(unlisted)} of {png}")
    return Spans(spans.spans[: spans.starts[-1]], spans.starts[:-1], spans.stops[:-1]), pixels.shape
