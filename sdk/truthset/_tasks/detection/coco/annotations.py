"""Reads the annotations of a COCO dataset, a chunk at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from truthset._io.json.inference import remaining_fields
from truthset._io.json.kernels import NULL, TRUE
from truthset._io.json.values import Members, Values
from truthset._io.records import RecordFile, map_records
from truthset._tasks.detection.coco import shapes
from truthset._tasks.detection.coco.ids import Id, IdIndex, read_ids
from truthset._tasks.detection.coco.listing import Listing, ListingReader
from truthset._tasks.detection.coco.rows import Gatherer, Rows
from truthset._tasks.detection.coco.sources import Source
from truthset._tasks.detection.reading import Reading
from truthset_native import Bools, Ints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed


@dataclass(frozen=True)
class _Unlisted:
    """The annotations of a chunk whose image, or whose category, the dataset omits."""

    count: int
    ids: list[Id]
    place: str
    error: InputError


@dataclass(frozen=True)
class _Summary:
    """`total` counts the annotations that were left out too, and `ignored` those so marked."""

    category_ids: list[Id]
    reading: Reading
    total: int
    ignored: int
    unlisted: dict[str, _Unlisted]


_Chunk = tuple[Rows, Callable[[int], str], Ints, _Summary]


def read_annotations(source: Source, reading: Reading) -> tuple[Listing, Gatherer, int]:
    """Return the dataset's lists, its annotations, and how many of those are marked `ignore`.

    In a long file the lists may follow the annotations. If that turns out to matter, as when an
    annotation has to be left out, the file is read again.
    """
    file, lists = source.file(), ListingReader()

    def read_early(file: RecordFile, annotations: Values) -> _Chunk | bool:
        if file.is_whole:
            return _read_chunk(source, reading, lists.read(file), file, annotations)
        with contextlib.suppress(InputError):
            if early := lists.read_images(file):
                return _read_chunk(source, reading, early, file, annotations)
        return False

    gatherer, summaries = _gather(file, read_early)
    listing = lists.read(file)
    reading.warnings += [*file.warnings, *listing.warnings]
    if not file.is_whole and not (
        summaries
        and lists.were_images_final
        and all((listing.categories.positions(one.category_ids) >= 0).all() for one in summaries)
    ):
        gatherer, summaries = _gather(source.file(), partial(_read_chunk, source, reading, listing))
    for key in ("images", "categories"):
        _report_unlisted(summaries, key, reading)
    for chunk, summary in zip(gatherer.chunks, summaries, strict=True):
        chunk.labels = listing.categories.positions(summary.category_ids).astype(np.int32)
        reading.add(summary.reading)
    return listing, gatherer, sum(summary.ignored for summary in summaries)


def _gather(
    file: RecordFile, read: Callable[[RecordFile, Values], _Chunk | bool]
) -> tuple[Gatherer, list[_Summary]]:
    """Read every chunk. There are no summaries if `read` gave up on any."""
    gatherer, summaries, is_complete = Gatherer([file]), [], True
    for _, chunk in map_records([file], read):
        if isinstance(chunk, bool):
            is_complete = False
        elif is_complete:
            rows, place, samples, summary = chunk
            gatherer.add(file.path, place, rows).samples = samples.astype(np.int32)
            summaries.append(summary)
    return gatherer, summaries if is_complete else []


def _read_chunk(
    source: Source, reading: Reading, listing: Listing, file: RecordFile, values: Values
) -> _Chunk:
    values, reading = source.placed(values), reading.for_chunk(file.path)
    annotations, place = values.records("an annotation"), values.place
    images, image_ids = read_ids(annotations["image_id"])
    categories, category_ids = read_ids(annotations["category_id"])
    samples, unlisted = listing.image_ids.positions(image_ids), {}
    is_kept = np.ones(len(values), np.bool_)
    for key, name, codes, ids, index in (
        ("images", "image_id", images, image_ids, listing.image_ids),
        ("categories", "category_id", categories, category_ids, listing.categories),
    ):
        if listing.is_complete or key == "images":
            is_listed = (samples if key == "images" else index.positions(ids)) >= 0
            if not is_listed.all():
                unlisted[key] = _unlisted(annotations[name], codes, ids, is_listed, key, index)
                is_kept &= is_listed[codes]
    if unlisted:
        kept, all_places = np.flatnonzero(is_kept), place
        annotations, place = annotations.take(kept), lambda row: all_places(kept[row])
        images, categories = images[kept], categories[kept]

    sizes = listing.sizes[samples] if len(listing.sizes) else np.zeros((len(samples), 2), np.int64)
    geometry = shapes.read_shapes(annotations, sizes, images, reading, predicted=False)
    crowd = _flags(annotations["iscrowd"])
    optional = geometry.columns() | {"area": build.numbers(shapes.stated_areas(annotations))}
    if (enclosed := geometry.rotations.areas()) is not None:
        optional["enclosed"] = build.numbers(enclosed)
    extras = _extras(annotations, geometry)
    rows = Rows(
        images, categories, geometry.corners, geometry.sizes, crowd.astype(float), optional, extras
    )
    # pycocotools' own evaluation leaves `ignore` and `_ignore` on the annotations in memory.
    ignore = annotations["ignore"].only(~crowd & (annotations["_ignore"].kinds == NULL))
    ignored = int(np.count_nonzero((ignore.floats()[0] > 0) | (ignore.kinds == TRUE)))
    return rows, place, samples, _Summary(category_ids, reading, len(values), ignored, unlisted)


def _unlisted(
    values: Values, codes: Ints, ids: list[Id], is_listed: Bools, key: str, index: IdIndex
) -> _Unlisted:
    rows = np.flatnonzero(~is_listed[codes])
    error = values.error(
        0, f"the id of one of the {key}: {listed(index.known) or 'there are none'}"
    )
    unknown = [ids[code] for code in np.flatnonzero(~is_listed)]
    return _Unlisted(len(rows), unknown, values.place(int(rows[0])), error)


def _report_unlisted(summaries: list[_Summary], key: str, reading: Reading) -> None:
    if not (found := [summary.unlisted[key] for summary in summaries if key in summary.unlisted]):
        return
    count = sum(unlisted.count for unlisted in found)
    if count == sum(summary.total for summary in summaries):
        raise found[0].error
    ids = dict.fromkeys(one for unlisted in found for one in unlisted.ids)
    reading.warn(
        f"left out {counted(count, 'annotation')}, because `{key}` does not list {listed(ids)} "
        f"(the first is {found[0].place})"
    )


def _extras(annotations: Members, geometry: shapes.Shapes) -> dict[str, Column]:
    known = *shapes.KEYS, *geometry.rotations.keys, "area", "iscrowd"
    extras = remaining_fields(annotations, known)
    if "num_keypoints" in extras and extras["num_keypoints"].layout.kind != "int":
        counts = annotations["num_keypoints"].numbers("a number of keypoints", optional=True)
        extras["num_keypoints"] = build.numbers(counts)  # Scoring reads it, so it cannot stay text.
    return extras | geometry.rotations.extras()


def _flags(values: Values) -> Bools:
    kinds = values.kinds
    numbers = values.only(kinds > TRUE).numbers("0 or 1", optional=True)
    values.require(np.isnan(numbers) | (numbers == 0) | (numbers == 1), "0 or 1")
    flags: Bools = (kinds == TRUE) | (numbers == 1)
    return flags
