"""Finds the tracked objects among the fields of any type, and reads them as arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.fields import (
    Items,
    NoSuchFieldError,
    fields_to_search,
    flatten,
    title_of,
)
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox, Region
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, listed
from truthset_schemas.match_columns import label_of
from truthset_schemas.pixels.spans import points_of
from truthset_schemas.tracking import first_frame_of

_LISTS = ("list", "tuple")


@dataclass(frozen=True)
class TrackedObjects:
    """The true or the predicted objects of all videos, concatenated.

    If they are grouped by frame or by track, `groups` holds those groups, `group_rows` has the one
    that each object is in, and `inner` is the groups' field. An object may leave any attribute to
    its group.
    """

    items: Items
    first_frames: Ints  # Of each video.
    groups: Items | None = None
    group_rows: Ints | None = None
    inner: str = ""

    def __len__(self) -> int:
        return len(self.items)

    def place(self, row: int) -> str:
        """Describe where an object is, for a message."""
        items, path = self.items, self.paths(np.array([row]))
        where = f"{items.owner}.{path if isinstance(path, str) else path[0]}[{items.indexes[row]}]"
        return f"{where} of video {items.sample_ids[items.samples[row]]}"

    def paths(self, rows: Ints) -> str | Column:
        """The field that holds each of these objects."""
        if self.groups is None or self.group_rows is None:
            return self.items.path
        indexes = np.append(self.groups.indexes[self.group_rows], 0)[rows]
        suffix = self.inner and f".{self.inner}"
        paths = [f"{self.groups.path}[{at}]{suffix}" for at in range(indexes.max(initial=0) + 1)]
        return build.coded_texts(indexes, paths)

    def attribute(self, name: str) -> Column | None:
        """Return an attribute of the objects, or else of their groups."""
        column = self.items.attribute(name)
        if column is None and self.groups is not None and self.group_rows is not None:
            column = self.groups.attribute(name) if self.inner else None
            return None if column is None else column.take(self.group_rows)
        return column

    def numbers(self, name: str, missing: Any) -> NDArray[Any]:
        """A numeric attribute, with `missing` where an object lacks it."""
        if self.groups is not None and self.inner and self.items.attribute(name) is None:
            return self.groups.numbers(name, missing)[self.group_rows]
        return self.items.numbers(name, missing)

    def flags(self, name: str) -> Bools:
        """A boolean attribute, which is False where an object lacks it."""
        return self.numbers(name, False)

    @cached_property
    def listed_frames(self) -> Items | None:
        """The groups, if they are not tracks and have no `frame`, and so are all the frames."""
        groups = self.groups
        is_track = groups is not None and self.inner and groups.attribute("track_id") is not None
        return None if is_track or self.attribute("frame") is not None else groups

    @cached_property
    def positions(self) -> Ints:
        """Each object's frame, counted from 0."""
        positions: Ints = self.frames - self.first_frames[self.items.samples]
        return positions

    @cached_property
    def frames(self) -> Ints:
        """The number of each object's frame."""
        if (groups := self.listed_frames) is not None:
            numbers: Ints = groups.indexes[self.group_rows] + self.first_frames[self.items.samples]
            return numbers
        frames = self.numbers("frame", np.nan)
        if not (is_whole := (frames == np.floor(frames)) & (abs(frames) < 2**53)).all():
            raise InputError(f"{self.place(int(is_whole.argmin()))} has no whole number as `frame`")
        return frames.astype(np.int64)

    @cached_property
    def _ids(self) -> tuple[Ints, Ints | list[str]]:
        """Each object's index into the distinct ids, which are numbers or texts, and those ids."""
        column = self.attribute("track_id")
        if column is None:
            return np.full(len(self), -1), np.zeros(0, np.int64)
        if column.layout.kind not in ("int", "float"):
            texts = [None if key in (None, -1) else label_of(key) or str(key) for key in column]
            return arrays.codes_of(build.texts(texts).array)
        ids = arrays.to_numpy(column.array, -1)
        if not (is_whole := (ids == np.floor(ids)) & np.isfinite(ids)).all():
            row = int(is_whole.argmin())
            raise InputError(
                f"{self.place(row)} has the track_id {column[row]}, not a whole number"
            )
        distinct, codes = np.unique(ids.astype(np.int64), return_inverse=True)
        return np.where(ids == -1, -1, codes), distinct

    @property
    def tracks(self) -> Ints:
        """A code for each object's id, which is -1 if the id is None or -1."""
        return self._ids[0]

    def whole_ids(self) -> Ints:
        """Each object's id if all are numbers from 0 up, and otherwise its code. -1 is none."""
        codes, distinct = self._ids
        if isinstance(distinct, list) or distinct.min(initial=0) < -1:
            return codes
        ids: Ints = np.append(distinct, -1)[codes]
        return ids

    def ids_at(self, rows: Ints) -> Column:
        """The ids of these objects, with None for a row of -1."""
        codes, distinct = np.append(self.tracks, -1)[rows], self._ids[1]
        if isinstance(distinct, list):
            return build.coded_texts(codes, distinct)
        return build.numbers(np.append(distinct, 0)[codes], codes >= 0)

    @cached_property
    def labels(self) -> tuple[Ints, list[str]]:
        """Each object's class as an index into a list of names, or -1 if it has none."""
        if self.groups is not None and self.inner and self.items.attribute("label") is None:
            codes, names = self.groups.labels()
            return codes[self.group_rows], names
        return self.items.labels()

    @cached_property
    def scores(self) -> Floats:
        """Each object's confidence, or NaN."""
        return self.numbers("score", np.nan)

    @cached_property
    def boxes(self) -> FloatGrid:
        """Rows of left, top, right, bottom and area."""
        if not len(self):
            return np.zeros((0, 5))
        column = self.items.part(BoundingBox)
        has_box = np.zeros(1, np.bool_) if column is None else column.fields()["top_left"].valid()
        if column is None or not has_box.all():
            raise InputError(
                f"{self.place(int(has_box.argmin()))} has no box. For other shapes, pass the "
                "evaluator an affinity function"
            )
        low, high = (points_of(column.fields()[name]) for name in ("top_left", "bottom_right"))
        size = high - low
        return np.column_stack([low, high, size[:, 0] * size[:, 1]])

    @property
    def is_tracked(self) -> bool:
        """Whether the objects have a `track_id`, even one of None."""
        holders = [self.items.column, *([self.groups.column] if self.groups else [])]
        is_declared = any(
            "track_id" in record.fields for column in holders for record in column.layout.classes
        )
        return is_declared or self.attribute("track_id") is not None


def find_tracked(
    owner: Column,
    samples: Sequence[Any],
    sample_ids: Sequence[str],
    name: str | None,
    *,
    predicted: bool,
) -> TrackedObjects:
    """Return the objects of the only field that has tracked objects, or of the one named."""
    option, title = "inference_field" if predicted else "ground_truth_field", title_of(owner)
    fields = fields_to_search(owner, name, option)
    firsts = np.array(list(map(first_frame_of, samples)), np.int64)
    candidates = [
        objects
        for path, column in fields.items()
        if column.layout.kind in _LISTS
        for objects in _readings(Items(title, path, *flatten(column), sample_ids, None), firsts)
    ]
    tracked = [objects for objects in candidates if len(objects) and objects.is_tracked]
    if len(tracked) > 1:
        paths = [objects.items.path for objects in tracked]
        raise UsageError(
            f"{title} has tracked objects in several fields, {listed(paths)}: choose one, as in "
            f"{option}={paths[0]!r}"
        )
    if tracked:
        return tracked[0]
    # With no objects, only the declared classes can show which list was meant.
    empty = [objects for objects in candidates if not len(objects)]
    declared = [objects for objects in empty if objects.is_tracked]
    has_shapes = any(
        len(objects) and (objects.items.part(Region) or objects.attribute("frame"))
        for objects in candidates
    )
    if declared or (empty and not has_shapes):
        return (declared or empty)[0]
    raise NoSuchFieldError(
        f"{title} has no list of objects with a `track_id` in its fields: "
        f"{listed(fields, 12) or 'it has none'}"
    )


def _readings(outer: Items, firsts: Ints) -> Iterator[TrackedObjects]:
    """Yield the lists within a list's items, or the list itself if they have none of objects."""
    layout = outer.column.layout
    is_grouped = False
    if layout.kind in _LISTS:
        inner_lists = {"": outer.column}
    else:
        inner_lists = {} if outer.part(BoundingBox) is not None else outer.fields
    for inner, column in inner_lists.items():
        if column.layout.kind in _LISTS and column.layout.parts[0].kind in ("object", "none"):
            objects, offsets, indexes = flatten(column)
            items = Items(
                outer.owner,
                outer.path,
                objects,
                offsets[outer.offsets],
                indexes,
                outer.sample_ids,
                None,
            )
            is_grouped = True
            yield TrackedObjects(items, firsts, outer, arrays.owners_of(offsets), inner)
    if not is_grouped and layout.kind in ("object", "none"):
        yield TrackedObjects(outer, firsts)
