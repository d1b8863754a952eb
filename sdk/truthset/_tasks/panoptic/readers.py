"""Reads COCO's panoptic files. Each segment of a PNG file becomes a run-length mask."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.joining import rows_by_id
from truthset._io.json.documents import read_document
from truthset._io.spelling import qualified
from truthset._tasks.detection.coco.types import CocoImage
from truthset._tasks.reading import FileReading
from truthset._tasks.scene_graph.masks import read_ids
from truthset_native import in_threads
from truthset_schemas.annotation import LabeledMask
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, TruthsetError, counted, listed, memory_errors, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import Predictions
from truthset_schemas.pixels.layers import as_counts, spans_of_ids
from truthset_schemas.sample import GroundTruth, Inference


@dataclass(frozen=True)
class PanopticGroundTruth(GroundTruth):
    """An image's segments, and the dataset's classes of stuff. Pixels in no segment are void."""

    segments: list[LabeledMask]
    stuff: list[str] = field(default_factory=FrozenList)


@dataclass(frozen=True)
class PanopticInference(Inference):
    """An image's predicted segments."""

    segments: list[LabeledMask]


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
    width: int | None = None
    height: int | None = None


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
    stuff = FrozenList(labels[entry.id] for entry in dataset.categories if not entry.isthing)
    described = {str(image.id): image for image in dataset.images}
    pairs, misstated = [], []
    for entry, (size, segments, areas) in zip(
        dataset.annotations, _segments(file, dataset.annotations, masks, labels), strict=True
    ):
        image = described.pop(str(entry.image_id), None) or _Image(id=entry.image_id)
        file_name = image.file_name or entry.file_name
        locator = file_name if images is None else os.path.join(as_path(images), file_name)
        try:
            sample = CocoImage(locator, entry.image_id, file_name, *size[::-1], image.model_extra)
        except TruthsetError as error:
            raise InputError(f"{file.path}: the image {shown(image.id)}: {error}") from None
        pairs.append((sample, PanopticGroundTruth(segments, stuff)))
        stated = zip(entry.segments_info, areas, strict=True)
        misstated += [segment.id for segment, area in stated if segment.area not in (None, area)]
    if misstated:
        file.warnings.append(
            f"{file.path}: the `area` of {counted(len(misstated), 'segment')} is not their number "
            f"of pixels, which is used instead: {listed(misstated)}"
        )
    if described:
        file.warnings.append(
            f"{file.path}: {counted(len(described), 'image')} with no annotation cannot be scored: "
            f"{listed(described)}"
        )
    return file.case(name, pairs, labels)


@memory_errors("reading files")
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
    found = _segments(file, entries, predicted_masks, labels, has_crowds=False)
    return file.predictions(name, case, [PanopticInference(own) for _, own, _ in found])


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
    counts = Counter(names.values())
    return {key: qualified(name, key) if counts[name] > 1 else name for key, name in names.items()}


def _segments(
    file: FileReading,
    entries: list[_Annotation],
    masks: StrPath | None,
    labels: Mapping[Any, str],
    *,
    has_crowds: bool = True,
) -> list[tuple[tuple[int, int], list[LabeledMask], list[int]]]:
    """Return each image's height and width, its segments, and their numbers of pixels."""
    folder = file.path.with_name(stem_of(file.path)) if masks is None else as_path(masks)
    if entries and not folder.is_dir():
        flag = "--masks" if has_crowds else "--predicted-masks"
        raise InputError(f"{folder} is no folder: name that of {file.path}'s PNG files ({flag})")

    def read(entry: _Annotation) -> tuple[tuple[int, int], list[LabeledMask], list[int]]:
        place, info = f"the annotation of image {shown(entry.image_id)}", entry.segments_info
        _refuse_repeats(file, place, "segment id", [segment.id for segment in info])
        if unknown := [one.category_id for one in info if one.category_id not in labels]:
            raise InputError(
                f"{file.path}: {place} has the category_id {listed(dict.fromkeys(unknown))}, but "
                f"the ground truth's are {listed(labels)}"
            )
        png = folder / entry.file_name.replace("\\", "/")
        size, counts, areas = _read_png(png, [one.id for one in info], f"{file.path}: {place}")
        segments = [
            LabeledMask(
                size,
                labels[segment.category_id],
                counts=runs,
                crowd=has_crowds and segment.iscrowd,
                extras={"id": segment.id},
            )
            for segment, runs in zip(info, counts, strict=True)
        ]
        return size, segments, areas

    return in_threads(read, entries)


def _read_png(png: Path, ids: list[int], place: str) -> tuple[Any, list[str], list[int]]:
    """Return the image's size, and the run lengths and the area of each id."""
    pixels = read_ids(png)
    spans = spans_of_ids(pixels, np.array([*ids, 0], np.int64))
    *areas, void = spans.areas().tolist()
    if absent := [f"segments_info[{at}]" for at, area in enumerate(areas) if not area]:
        raise InputError(
            f"{place} lists the segment {ids[areas.index(0)]} as {absent[0]}, but no pixel of "
            f"{png} has that id ({counted(len(absent), 'segment')} in all)"
        )
    if sum(areas) + void != pixels.size:
        unlisted = np.setdiff1d(pixels, [*ids, 0]).tolist()
        raise InputError(f"{place} does not list the segments {listed(unlisted)} of {png}")
    text, starts = as_counts(spans, pixels.size)
    joined, offsets = text.tobytes().decode(), starts.tolist()
    return pixels.shape, [joined[offsets[at] : offsets[at + 1]] for at in range(len(ids))], areas
