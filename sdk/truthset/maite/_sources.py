"""Ground truths and inferences, of any type, as MAITE's targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset.maite._labels import Names, numbers_by_name
from truthset.maite._targets import DetectionTarget
from truthset_evaluators.classification.label_fields import read_label_fields
from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.detection.objects import find_boxes
from truthset_evaluators.fields import NoSuchFieldError
from truthset_native import Ints
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.settings import one_of

TASKS = ("detection", "classification")  # Those for which MAITE has protocols of images.
TASK = one_of(*TASKS, "tracking")
_UNLABELLED = "object"


def source_of(
    owner: Column,
    ids: Sequence[str],
    *,
    predicted: bool,
    task: str | None = None,
    field: str | None = None,
) -> BoxSource | ClassSource:
    """A source of detection targets if the objects have boxes, or else of class vectors."""
    if task != "classification":
        try:
            return BoxSource(owner, ids, predicted, field)
        except NoSuchFieldError:
            if task:
                raise
    return ClassSource(owner, ids, predicted, field)


class _Source:
    """`labels` are the classes that occur. Call `number_by` before asking for a target."""

    task: str
    labels: Sequence[str]
    paths: Sequence[str]
    place: str

    def number_by(self, names: Names) -> None:
        known = numbers_by_name(names)
        if undeclared := [label for label in self.labels if label not in known]:
            raise InputError(
                f"{self.place} has the class {listed(undeclared)}{self._where(undeclared[0])}, "
                f"which index2label does not declare. That has {listed(names.values(), 10)}"
            )
        self._names, self._known = FrozenDict(names), known

    def _numbers(self, values: Sequence[Any]) -> Ints:
        return np.array([self._known.get(_text(value), -1) for value in values], np.int64)

    def _where(self, label: str) -> str:
        return ""


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


class BoxSource(_Source):
    """Detection targets. Masks and keypoints become objects only when they are asked for."""

    task = "detection"

    def __init__(
        self, owner: Column, ids: Sequence[str], predicted: bool, field: str | None
    ) -> None:
        self._items = items = find_boxes(owner, ids, field, predicted=predicted)
        boxes = BoxSet(items)
        if not boxes.present.all():
            raise InputError(f"{items.place(int(boxes.present.argmin()))} has no box")
        self._corners = np.hstack([boxes.top_left, boxes.bottom_right])
        codes, values = items.labels()
        self._values = [*values, _UNLABELLED]
        self._codes = codes % len(self._values)
        self.labels = [self._values[code] for code in np.unique(self._codes).tolist()]
        self.paths, self.place = [items.path], f"{items.owner}.{items.path}"
        self._scores = items.numbers("score", 1.0)
        self._flags = [items.numbers(name, False) for name in ("crowd", "ignore")]
        self._areas = items.numbers("stated_area", np.nan)
        if not predicted:
            self._areas = np.where(
                np.isnan(self._areas), items.numbers("area", np.nan), self._areas
            )
        self._shapes = [items.part(cls) for cls in (Mask, Keypoints)]

    def number_by(self, names: Names) -> None:
        super().number_by(names)
        self._labels = self._numbers(self._values)[self._codes]

    def target(self, row: int, *, whole_pixels: bool = False) -> DetectionTarget:
        start, stop = self._items.offsets[row : row + 2].tolist()
        boxes = self._corners[start:stop]
        crowd, ignore = (flags[start:stop].copy() for flags in self._flags)
        masks, poses = (None if shapes is None else shapes[start:stop] for shapes in self._shapes)
        return DetectionTarget(
            np.rint(boxes).astype(np.int64) if whole_pixels else boxes.copy(),
            self._labels[start:stop].copy(),
            self._scores[start:stop].copy(),
            crowd,
            ignore,
            self._areas[start:stop].copy(),
            masks,
            poses,
            self._names,
        )

    def _where(self, label: str) -> str:
        row = int((self._codes == self._values.index(label)).argmax())
        return f" (in sample {self._items.sample_ids[self._items.samples[row]]})"


class ClassSource(_Source):
    """Classification targets: scores where there are any, and otherwise 1 for each label."""

    task = "classification"

    def __init__(
        self, owner: Column, ids: Sequence[str], predicted: bool, field: str | None
    ) -> None:
        self._fields = fields = read_label_fields(owner, ids, field, predicted=predicted)
        self._ids, self._predicted = ids, predicted
        self._named = named = fields.scored or (fields.named if fields.table is None else None)
        self.paths, self.place = fields.paths, fields.place
        if named is not None:
            self.labels = [_text(named.values[code]) for code in np.unique(named.codes).tolist()]
        elif fields.table is not None:
            self.labels = list(fields.columns or map(str, range(len(fields.table))))
        else:
            self.labels = ["0", "1"]

    def number_by(self, names: Names) -> None:
        is_positional = self._named is None and self._fields.columns is None
        if is_positional and len(self.labels) == len(names):
            self.labels = list(map(str, sorted(names)))
        super().number_by(names)
        if min(names, default=0) < 0:
            raise InputError(f"a class number is an array index, so it cannot be {min(names)}")
        self._places = self._numbers(self.labels if self._named is None else self._named.values)

    def target(self, row: int, *, whole_pixels: bool = False) -> NDArray[Any]:
        fields, named = self._fields, self._named
        dtype = np.float64 if self._predicted else np.float32
        values = np.zeros(max(self._names, default=-1) + 1, dtype)
        if named is not None:
            span = slice(*np.searchsorted(named.samples, [row, row + 1]))
            scores = 1 if named.scores is None or not self._predicted else named.scores[span]
            values[self._places[named.codes[span]]] = scores
        elif fields.table is not None:
            values[self._places] = fields.table[:, row]
        else:
            assert fields.score is not None
            values[self._places] = 1 - fields.score[row], fields.score[row]
        is_absent = values == -np.inf
        values[is_absent] = min(values.min(initial=0, where=~is_absent), 0)
        return values

    def _where(self, label: str) -> str:
        if self._named is None:
            return ""
        code = list(map(_text, self._named.values)).index(label)
        row = self._named.samples[(self._named.codes == code).argmax()]
        return f" (in sample {self._ids[row]})"
