"""What the COCO and YOLO writers share: the samples to write, and what a file leaves out."""

from __future__ import annotations

import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.subsets import failing_rows
from truthset._io.files import as_path
from truthset._io.images import SUFFIXES, find_on_disk, image_size
from truthset._io.paths import local_path
from truthset._tasks.detection.image_sets import ImageSizes, look_up_sizes
from truthset._tasks.detection.reading import require_one_of
from truthset._tasks.detection.writers.objects import NO_LABEL, WrittenObject, objects_of
from truthset_evaluators.detection.objects import find_boxes
from truthset_evaluators.fields import Items, NoSuchFieldError
from truthset_schemas.annotation import BoundingBox3D
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import (
    InputError,
    ParameterError,
    TruthsetWarning,
    UsageError,
    counted,
    listed,
    shown,
)
from truthset_schemas.match_columns import class_text
from truthset_schemas.pixels.spans import image_sizes
from truthset_schemas.results import Batch, Results, batch_of, origins_of, rows_of

_GEOMETRIES = ("box", "mask", "keypoints")
_IMAGE_KEYS = ("id", "file_name", "width", "height")


class Writing:
    """One writer's pass over a test case or an evaluation.

    Attributes
    ----------
    geometry
        The one that was asked for, or else the evaluation's, or None.
    truths, predictions
        The objects of each sample. `predictions` is empty unless they were asked for.
    class_lists
        Those of the named fields of the ground truths that list classes, with each sample's list.
    labels
        The declared classes by their numbers, followed by any others that an object has.
    """

    def __init__(
        self,
        writer: str,
        source: TestCase[Any, Any] | Evaluation,
        *,
        failures: bool,
        predictions: bool,
        geometry: str | None,
        ground_truth_field: str | None,
        sizes: ImageSizes | None,
        class_lists: Sequence[str] = (),
    ) -> None:
        require_one_of("geometry", geometry, *_GEOMETRIES)
        self._notes: list[str] = []
        self._writer, self._given_sizes = writer, sizes
        self._batch = batch = _batch_of(writer, source, failures, predictions)
        settings = source.configuration if isinstance(source, Evaluation) else {}
        self.geometry = geometry or settings.get("geometry")
        if self.geometry not in (None, *_GEOMETRIES):
            raise InputError(
                f"{writer} cannot hold the geometry {shown(self.geometry)} that was scored. To "
                f"write another, pass geometry as one of {listed(_GEOMETRIES)}"
            )
        self.sample_ids, self.samples = batch.sample_ids, list(batch.samples)
        self._sizes = {
            sample: (width, height)
            for sample, (height, width) in enumerate(image_sizes(batch.samples).tolist())
            if width > 0 and height > 0
        }
        truths = batch.ground_truths
        self.class_lists = {
            name: [None if items is None else list(map(_class_name, items)) for items in column]
            for name, column in truths.fields().items()
            if name in class_lists and column.layout.kind in ("list", "tuple")
        }
        field = ground_truth_field or settings.get("ground_truth_field")
        self.truths = self._objects(truths, field, predicted=False)
        self.predictions = []
        if predictions:
            field = settings.get("inference_field")
            self.predictions = self._objects(batch.inferences, field, predicted=True)
        self.labels = self._numbered_labels()
        for part, reason in origins_of(batch)[0].unreadable.items():
            self.note(f"no {part} was written, since none was read: {reason}")

    def note(self, problem: str) -> None:
        """Add a warning."""
        self._notes.append(f"{self._writer}: {problem}")

    def note_each(self, objects: Iterable[WrittenObject], problem: str) -> None:
        """Add a warning about some objects, if there are any. `{}` stands for their number."""
        if found := list(objects):
            count = counted(len(found), "object")
            self.note(f"{problem.format(count)}. The first is {found[0].place()}")

    def note_order(self, keys: Sequence[Any], reader: str) -> None:
        """Warn if a reader that sorts the images by these keys would change their order."""
        if list(keys) != sorted(keys):
            self.note(
                f"{reader} will sort these images, which changes their order. Give their "
                "predictions by id, and expect tied scores to be ranked differently"
            )

    def warn(self) -> None:
        """Issue the warnings, at the caller of the writer."""
        for note in dict.fromkeys(self._notes):
            warnings.warn(note, TruthsetWarning, stacklevel=3)

    def all_truths(self) -> list[WrittenObject]:
        return list(itertools.chain(*self.truths))

    def file_of(self, sample: int) -> Path | None:
        """A sample's image file, if it is on this machine."""
        locator = str(getattr(self.samples[sample], "locator", "")).removeprefix("file://")
        path = find_on_disk(Path(locator))
        return path if path.suffix.lower() in SUFFIXES and os.path.isfile(path) else None

    def known_size(self, sample: int) -> tuple[int, int] | None:
        """A sample's (width, height): its own, or else as given, or else its file's."""
        if sample not in self._sizes:
            if info := self._size_infos[sample]:
                self._sizes[sample] = info.size
            elif file := self.file_of(sample):
                self._sizes[sample] = image_size(file)
        return self._sizes.get(sample)

    def size_of(self, sample: int) -> tuple[int, int]:
        """Like `known_size`, where the size is needed."""
        if size := self.known_size(sample):
            return size
        raise InputError(
            f"{self._writer} needs the size of {self.file_names[sample]!r}, which is not an image "
            "file here: give the samples a width and a height, or pass image_sizes"
        )

    @cached_property
    def file_names(self) -> list[str]:
        """Each sample's `file_name`, or else its locator or its id."""
        return [
            str(getattr(sample, "file_name", None) or getattr(sample, "locator", None) or name)
            for sample, name in zip(self.samples, self.sample_ids, strict=True)
        ]

    @cached_property
    def image_ids(self) -> list[Any]:
        """The samples' own ids if they have them, and otherwise numbers from 1."""
        stated = [getattr(sample, "id", None) for sample in self.samples]
        if list(map(str, stated)) != list(self.sample_ids):
            return list(range(1, len(stated) + 1))
        return stated if all(type(one) is int for one in stated) else list(self.sample_ids)

    def image_entries(self) -> list[dict[str, Any]]:
        """COCO's `images`, with the samples' other fields and their metadata as further keys."""
        entries = []
        for row, sample in enumerate(self.samples):
            fields = {one.name: getattr(sample, one.name) for one in dataclasses.fields(sample)}
            fields.pop("locator", None)
            entry = {"id": self.image_ids[row], "file_name": self.file_names[row]}
            entry |= dict(zip(("width", "height"), self.known_size(row) or (), strict=False))
            if str(entry["id"]) != self.sample_ids[row]:
                entry["sample_id"] = self.sample_ids[row]
            if fields.get("id") is not None and str(fields["id"]) != str(entry["id"]):
                entry["original_id"] = fields["id"]
            metadata = fields.get("metadata")
            if isinstance(metadata, Mapping) and not metadata.keys() & {*fields, *_IMAGE_KEYS}:
                fields |= fields.pop("metadata")
            others = {key: value for key, value in fields.items() if key not in _IMAGE_KEYS}
            entries.append(entry | others)
        return entries

    @cached_property
    def _size_infos(self) -> list[Any]:
        return look_up_sizes(self._given_sizes, self.file_names)

    def _objects(
        self, owner: Column, field: str | None, *, predicted: bool
    ) -> list[list[WrittenObject]]:
        def find(geometry: str) -> Items:
            return find_boxes(owner, self.sample_ids, field, geometry=geometry, predicted=predicted)

        try:
            items = find(self.geometry or "box")
        except NoSuchFieldError as error:
            try:
                items = find(self.geometry or "keypoints")
            except NoSuchFieldError:
                raise error from None
        others = [
            name
            for name, column in owner.fields().items()
            if name != items.path.partition(".")[0] and column.valid().any()
            if predicted or name not in self.class_lists
        ]
        if others:
            self.note(f"wrote {items.owner}.{items.path}, and left out {listed(others)}")
        if items.part(BoundingBox3D) is items.column:
            self.note(
                f"wrote 2D boxes for {items.owner}.{items.path}: the 3D boxes cannot be read back"
            )
        objects = objects_of(items, self.size_of, predicted=predicted)
        if len(items) and (items.labels()[0] < 0).all():
            self.note(f"{items.owner}.{items.path} has no labels, so its class is {NO_LABEL!r}")
        for sample, found in enumerate(objects):
            for one, mask in ((one, one.mask) for one in found if one.mask):
                size = self._sizes.setdefault(sample, mask.size[::-1])
                if size != mask.size[::-1]:
                    raise InputError(
                        f"{one.place()} has a mask of size {list(mask.size)}, but its image has "
                        f"{list(size[::-1])}. Sizes are [height, width]"
                    )
        if predicted:
            skipped = (one for found in objects for one in found if one.ignore)
            self.note_each(skipped, "left out of the predictions the {} marked `ignore`")
            return [[one for one in found if not one.ignore] for found in objects]
        return objects

    def _numbered_labels(self) -> dict[Any, str]:
        labels: dict[Any, str] = dict(self._batch.label_names or {})
        used = {one.label for found in (*self.truths, *self.predictions) for one in found}
        for lists in self.class_lists.values():
            used.update(*filter(None, lists))
        start = max((key for key in labels if isinstance(key, int)), default=0) + 1
        kind = str if labels and not any(isinstance(key, int) for key in labels) else int
        free = (key for key in map(kind, itertools.count(start)) if key not in labels)
        others = sorted(used.union(self._batch.labels or ()) - set(labels.values()))
        return labels | dict(zip(free, others, strict=False))


def _class_name(label: Any) -> str:
    return class_text(label) or str(label)


def _batch_of(writer: str, source: object, failures: bool, predictions: bool) -> Batch:
    if isinstance(source, TestCase):
        for name, is_given in (("failures", failures), ("predictions", predictions)):
            if is_given:
                raise ParameterError(name, "needs an Evaluation, not a TestCase", writer)
        content = content_of(source)
        columns = content.samples, content.ground_truths, Column.of([])
        batch = batch_of([source], content.sample_ids, columns)
    elif isinstance(source, Evaluation):
        run, rows = run_of(source)
        whole = run.scored.results
        rows = failing_rows(run, rows) if failures else Results(whole, rows).rows
        batch = rows_of(whole.batch, rows)
    else:
        raise UsageError(f"{writer} takes a TestCase or an Evaluation, not {shown(source)}")
    if not len(batch):
        why = "no sample has a false positive or a miss" if failures else "it has no samples"
        raise InputError(f"{writer} has nothing to write for {source!r}: {why}")
    return batch


def destinations(path: object, predictions: object) -> list[Path]:
    """The path of the labels, followed by that of the predictions if there is one."""
    given = [path] if predictions is None else [path, predictions]
    paths = [local_path(as_path(one)) for one in given]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"{path} cannot hold both the labels and the predictions")
    return paths


def make_parent(path: Path) -> None:
    """Make the folders that lead to a path."""
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
