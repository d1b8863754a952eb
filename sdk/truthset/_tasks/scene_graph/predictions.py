"""Reads SGBench's predictions: JSON for boxes, or a ZIP of that and TIFF files for masks."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.archives import read_member
from truthset._io.files import StrPath, as_path, padded, stem_of, to_utf8
from truthset._io.folders import is_clutter
from truthset._io.json.kernels import STRING
from truthset._io.json.values import Members, Values, read_json
from truthset._io.segments import mask_fields
from truthset._io.spelling import to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.detection.coco.ids import positions_of
from truthset._tasks.scene_graph import lists
from truthset._tasks.scene_graph.masks import MAX_MASK_BYTES, read_layers
from truthset_evaluators.class_names import is_number
from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.detection.objects import find_boxes
from truthset_native import Ints
from truthset_schemas.annotation import LabeledBoundingBox, LabeledMask, Mask
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import (
    InputError,
    UsageError,
    counted,
    listed,
    memory_errors,
    option,
    shown,
)
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.pixels.layers import spans_of_layers
from truthset_schemas.pixels.spans import image_sizes
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.scene_graph import SceneGraphPrediction

INDEX, VERSION = "triplets.json", 1
_IS_UTF8 = 0x800
_MAX_NORMALIZED = 1.5  # A box may reach past the edge.


def is_archive(path: Path) -> bool:
    """Whether the file begins as a ZIP does."""
    with contextlib.suppress(OSError):  # The reader that comes next reports the error.
        if path.is_file():
            with path.open("rb") as file:
                return file.read(2) == b"PK"
    return False


def names_in(case: TestCase[Any, Any]) -> tuple[list[str], list[str]]:
    """A case's predicates and instance classes, in the order of their numbers."""
    labels = (case.labels if isinstance(case, TestCase) else None) or {}
    predicates = [name for key, name in labels.items() if isinstance(key, int)]
    if not predicates or not all(number in labels for number in range(len(predicates))):
        raise UsageError(
            "SGBench's files number the predicates, so they need a TestCase whose labels are "
            f"those, from 0, and not {shown(case)}"
        )
    count = sum(str(key).startswith(lists.CLASS_KEY) for key in labels)
    classes = [labels[f"{lists.CLASS_KEY}{number}"] for number in range(count)]
    return [labels[number] for number in range(len(predicates))], classes


@memory_errors("reading files")
@reads_for_subsets
def read_scene_graph_predictions(
    path: StrPath, case: TestCase[Any, Any], *, name: str | None = None, workers: int | None = None
) -> Predictions[SceneGraphPrediction]:
    """Read SGBench's predictions: a JSON file of boxes, or a ZIP archive with masks.

    Returns a `SceneGraphPrediction` for each image of `case`. Raises `TruthsetError` if the file is
    malformed, has none of the case's images, or has masks while the case has only boxes.

    Parameters
    ----------
    path
        The file, in either of SGBench's layouts. Each member of an archive may hold up to 1 GiB.
    workers
        How many images are decoded at once. By default, one for each core.
    """
    file, warnings = as_path(path), list[str]()
    names_in(case)  # Raises unless this is a case of scene graphs.
    if not (has_masks := is_archive(file)):
        column = _graphs(read_json(file), case, None, warnings, workers)
    else:
        if _truths(case).part(Mask) is None:
            raise InputError(
                f"{file}: it has masks, but image {case.sample_ids[0]!r} and the others of "
                f"{case.name!r} have only boxes: name the folder of their panoptic PNG files "
                f"with {option('gt_masks')}"
            )
        try:
            opened = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            raise InputError(f"{file}: this ZIP file is damaged or cut short: {error}") from None
        with opened:
            archive = _Archive(opened, file)
            column = _graphs(archive.index(), case, archive, warnings, workers)
    # SGBench's format fixes all of these.
    facts = {
        "instances": "masks" if has_masks else "boxes, as x1, y1, x2, y2 in pixels",
        "pairing": "by image id",
        "classes and predicates": "numbered as in the ground truth, from 0",
        "ranking": "the order of the triplets",
    }
    choices = tuple(ReaderChoice(*fact, assumed=False) for fact in facts.items())
    origin = Provenance(os.path.abspath(file), tuple(warnings), choices=choices)
    content = PredictionContent(column, case.sample_ids, origin)
    return predictions_from_content(stem_of(file) if name is None else name, content)


def _truths(case: TestCase[Any, Any]) -> Any:
    return find_boxes(content_of(case).ground_truths, case.sample_ids, None)


class _Archive:
    """A ZIP archive whose names are relative to its index file, which may be in a folder."""

    def __init__(self, opened: zipfile.ZipFile, path: Path) -> None:
        self._opened, self.path = opened, path
        self._entries = {_member_name(entry): entry for entry in opened.infolist()}
        indexes = [
            name
            for name in self._entries
            if posixpath.basename(name).lower() == INDEX and not is_clutter(name)
        ]
        if len(indexes) != 1:
            contents = listed(indexes or self._entries) or "none"
            raise InputError(f"{path}: it needs one {INDEX}, but has {contents}")
        self._folder, self._index = posixpath.split(indexes[0])

    def read(self, name: str, place: str) -> bytes:
        inside = posixpath.normpath(posixpath.join(self._folder, name.replace("\\", "/")))
        if inside not in self._entries:
            raise InputError(f"{place}: it is not in the archive")
        try:
            return read_member(self._opened, self._entries[inside], MAX_MASK_BYTES)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def index(self) -> Values:
        place = Path(f"{self.path}: {INDEX}")
        contents = to_utf8(place, padded(self.read(self._index, str(place))))
        return read_json(place, contents)


def _member_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and Windows may write backslashes."""
    name = entry.filename
    if not entry.flag_bits & _IS_UTF8:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return posixpath.normpath(to_nfc(name).replace("\\", "/"))


def _images(top: Members, case: TestCase[Any, Any], warnings: list[str]) -> Members:
    """The file's entry for each of the case's images."""
    file, entries = top.owners.tape.path, top["images"].elements()[0]
    if top["version"].value(0) not in (VERSION, str(VERSION), None):
        raise top["version"].error(0, f"{VERSION}, the only one that is known")
    ids = lists.ids_of(entries.records("an image, with an id")["id"])
    positions = positions_of(ids, case.sample_ids)
    ids = [case.sample_ids[at] if at >= 0 else key for key, at in zip(ids, positions, strict=True)]
    places = {key: row for row, key in enumerate(ids)}
    rows = [places.get(key, -1) for key in case.sample_ids]
    if max(rows, default=-1) < 0:
        raise InputError(
            f"{file}: none of its images, {listed(ids, 3) or 'which are none'}, is in "
            f"{case.name!r}, which has {listed(case.sample_ids, 3)}"
        )
    warnings += top.owners.tape.warnings
    if repeated := [key for row, key in enumerate(ids) if places[key] != row]:
        warnings.append(
            f"{file}: the last entry counts for the images that it has again: {listed(repeated)}"
        )
    if missing := [key for key in case.sample_ids if key not in places]:
        warnings.append(
            f"{file}: it has nothing for {counted(len(missing), 'image')}, whose triplets count as "
            f"missed: {listed(missing)}"
        )
    images = lists.images_at(entries, rows, case.sample_ids)
    images["triplets"].require(
        (images["triplets"].nodes > 0) | (np.array(rows) < 0), "a list of triplets"
    )
    return images


def _instance_values(images: Members, inner: str, outer: str) -> tuple[Values, Ints]:
    """Each instance's value, from `annotation[].inner` or else from the list `outer`."""
    entries, nested = lists.items_of(images["annotation"], "a list of instances")
    inside = entries.records("an instance")[inner]
    plain, flat = lists.items_of(images[outer].only(np.diff(nested) == 0), "a list")
    owners = np.append(arrays.owners_of(nested), arrays.owners_of(flat))
    both = Values(
        inside.tape,
        np.append(inside.nodes, plain.nodes),
        lambda row: inside.place(row) if row < len(inside) else plain.place(row - len(inside)),
    )
    return both.take(np.argsort(owners, kind="stable")), nested + flat


def _graphs(
    roots: Values,
    case: TestCase[Any, Any],
    archive: _Archive | None,
    warnings: list[str],
    workers: int | None,
) -> Column:
    top = lists.top_level(roots, "images", "a file of SGBench's predictions")
    (predicates, classes), images = names_in(case), _images(top, case, warnings)
    file, names = roots.tape.path, _truths(case).labels()[1]
    if not classes and not all(map(is_number, names)):
        raise UsageError(
            f"SGBench's files number the classes, and {case.name!r} has {listed(names)} with no "
            f"numbers: give it labels such as {{'{lists.CLASS_KEY}0': {names[0]!r}}}"
        )
    categories, offsets = _instance_values(images, "category", "categories")
    labels = {"label": lists.labels_of(categories, classes)}
    rankings = {"triplets": lists.relations_of(images["triplets"], offsets, predicates)}
    if "ng_triplets" in images:
        rankings["ng_triplets"] = lists.relations_of(
            images["ng_triplets"], offsets, predicates, optional=True
        )
    if archive is None:
        boxes, box_offsets = _instance_values(images, "bbox", "bboxes")
        images["bboxes"].require(
            np.diff(box_offsets) == np.diff(offsets),
            "a box for each category. Masks are read from a ZIP",
        )
        corners = lists.corners_of(boxes)
        instances = build.objects(LabeledBoundingBox, lists.box_fields(corners) | labels)
        if len(corners) and corners.max() <= _MAX_NORMALIZED < _max_coordinate(case):
            warnings.append(
                f"{file}: no corner of its boxes is past {corners.max():g}. They were taken as "
                "pixels, and may be shares of the image's size"
            )
        if "seg_filename" in images:
            warnings.append(
                f"{file}: its boxes were scored. To score its masks, put it in a ZIP with them"
            )
    else:
        masks = _masks(images, case, archive, offsets, workers)
        instances = build.objects(LabeledMask, {**masks, **labels})
    fields = {"instances": build.lists(instances, offsets), **rankings}
    return build.objects(SceneGraphPrediction, fields)


def _max_coordinate(case: TestCase[Any, Any]) -> float:
    return float(BoxSet(_truths(case)).bottom_right.max(initial=0))


def _masks(
    images: Members, case: TestCase[Any, Any], archive: _Archive, offsets: Ints, workers: int | None
) -> dict[str, Column]:
    files, counts = images["seg_filename"], np.diff(offsets)
    files.require((files.kinds == STRING) | (counts == 0), "the name of a TIFF file")
    names, sizes = files.strings().to_pylist(), image_sizes(content_of(case).samples).tolist()

    def read(image: int) -> tuple[Any, Any]:
        place = f"{archive.path}: {names[image]!r}, of image {case.sample_ids[image]!r}"
        layers = read_layers(io.BytesIO(archive.read(names[image], place)), place)
        wanted = (int(counts[image]), *(sizes[image] if all(sizes[image]) else layers.shape[1:]))
        if layers.shape != wanted:
            raise InputError(
                f"{place}, has masks of the shape {layers.shape}, but the image's instances and "
                f"size make {wanted}"
            )
        return spans_of_layers(layers), layers.shape[1:]

    return mask_fields(read, offsets, workers)
