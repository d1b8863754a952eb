"""Reads one chunk of COCO results, as far as it can be read without the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truthset._io.json.inference import remaining_fields
from truthset._io.json.kernels import STRING
from truthset._io.json.values import Members, Values
from truthset._io.records import RecordFile
from truthset._tasks.detection.coco import shapes
from truthset._tasks.detection.coco.ids import Id, read_ids
from truthset._tasks.detection.coco.listing import require_list
from truthset._tasks.detection.coco.rows import Rows, narrow
from truthset._tasks.detection.coco.sources import Source
from truthset._tasks.detection.reading import Reading
from truthset_native import Floats, IntGrid, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.errors import InputError

# How a result names its image: by an id, or by an id and a file name.
ImageKey = Id | tuple[Id, str]


@dataclass(frozen=True)
class Context:
    """What only all the chunks together can tell: images' sizes, and what areas are measured on.

    `samples` maps image keys to samples for each dataset file, and under None for plain results.
    """

    samples: Mapping[RecordFile | None, Mapping[ImageKey, int]]
    sizes: IntGrid
    area_rule: str | None


@dataclass(frozen=True)
class Summary:
    """What a chunk has besides its rows.

    Attributes
    ----------
    first_shape
        `box`, `mask` or `keypoints`: what its first result is measured on, if it has one.
    area_rule
        What its areas were measured on, or None if it has no masks or keypoints.
    """

    category_ids: list[Id]
    reading: Reading
    first_shape: str | None
    area_rule: str | None
    has_masks: bool
    has_polygons: bool
    error_without_masks: InputError | None


@dataclass(frozen=True)
class ResultChunk:
    rows: Rows
    place: Callable[[int], str]
    image_keys: Sequence[ImageKey]
    summary: Summary


def read_chunk(
    source: Source,
    reading: Reading,
    context: Context | None,
    file: RecordFile,
    results: Values,
    *,
    numbered: bool,
) -> ResultChunk:
    """Read results. Without a context, polygons are on images of one pixel."""
    if "annotations" in file:
        require_list(file, "annotations")
    elif file.is_object and "image_id" not in file:
        raise results.error(0, "a list of results, or a dataset with `annotations`")
    results, reading = source.placed(results), reading.for_chunk(file.path)
    records = results.records("a result: an object with image_id, category_id, score and a shape")
    images, keys = _image_keys(records)
    categories, category_ids = _categories(records["category_id"], numbered)
    scores = records["score"].numbers("a finite number, to rank the prediction by")

    sizes, rule = np.ones((len(keys), 2), np.int64), None
    if context:
        samples = context.samples.get(file if "annotations" in file else None, {})
        sizes = context.sizes[[samples.get(key, 0) for key in keys]]
        rule = context.area_rule
    geometry = shapes.read_shapes(
        records, sizes, images, reading, predicted=True, measure=rule == "mask"
    )
    first = _first_shape(geometry)
    rule = rule or (first if geometry.masks or geometry.poses else None)
    areas = _areas(geometry, rule)
    if source.states_areas:
        stated = shapes.stated_areas(records)
        areas = stated if areas is None else np.where(np.isnan(stated), areas, stated)
    optional = geometry.columns() | ({} if areas is None else {"area": build.numbers(areas)})
    used = (*shapes.KEYS, *geometry.rotations.keys, "score", *["area"] * source.states_areas)
    rows = Rows(
        narrow(images, len(keys)),
        narrow(categories, len(category_ids)),
        geometry.corners,
        geometry.sizes,
        scores,
        optional,
        remaining_fields(records, used) | geometry.rotations.extras(),
    )
    summary = Summary(
        category_ids,
        reading,
        first,
        rule,
        bool(geometry.masks),
        geometry.has_polygons,
        geometry.error_without_masks,
    )
    return ResultChunk(rows, results.place, keys, summary)


def _image_keys(records: Members) -> tuple[Ints, Sequence[ImageKey]]:
    """The distinct ways in which results name an image, preceded by each result's index there."""
    codes, ids = read_ids(records["image_id"])
    if "file_name" not in records or not (records["file_name"].kinds == STRING).all():
        return codes, ids
    name_codes, names = arrays.codes_of(records["file_name"].strings())
    pairs, codes = np.unique(name_codes * len(ids) + codes, return_inverse=True)
    return codes, [(ids[n % len(ids)], names[n // len(ids)]) for n in pairs.tolist()]


def _categories(values: Values, numbered: bool) -> tuple[Ints, list[Id]]:
    if numbered:
        numbers = values.numbers("a class number")
        values.require((numbers % 1 == 0) & (np.abs(numbers) < 2**31), "a class number")
    return read_ids(values)


def _first_shape(geometry: shapes.Shapes) -> str | None:
    if not len(geometry.has_box):
        return None
    if geometry.has_box[0]:
        return "box"
    has_mask, has_pose = (part and part.present[0] for part in (geometry.masks, geometry.poses))
    return "keypoints" if has_pose and not has_mask else "mask"


def _areas(geometry: shapes.Shapes, rule: str | None) -> Floats | None:
    """As in pycocotools, the first result decides what all areas are measured on: the `rule`."""
    if rule is None:
        return geometry.rotations.areas()
    areas = geometry.sizes[:, 0] * geometry.sizes[:, 1]
    if rule == "mask" and geometry.masks:
        return np.where(geometry.masks.present, geometry.masks.areas, areas)
    if rule == "keypoints" and geometry.poses:
        extents = shapes.pose_extents(geometry.poses, labelled_only=False)
        return np.where(geometry.poses.present, extents[:, 2] * extents[:, 3], areas)
    return areas
