"""The areas and overlaps of objects that have keypoints."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet, ShapeGeometry
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.poses import HUMAN_SIGMAS, SIGMAS, Poses, reaches, similarities
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import Keypoints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, counted, option
from truthset_schemas.pixels.spans import extents

OKS_SIGMAS = "oks_sigmas"  # An extra of the keypoints of a dataset that states its own.


def _poses_of(items: Items) -> Poses:
    if (keypoints := items.part(Keypoints)) is not None:
        return Poses.of(keypoints)
    return Poses(np.zeros((0, 2)), np.zeros(0, np.bool_), np.zeros(len(items) + 1, np.int64))


def stated_sigmas(targets: Items) -> tuple[float, ...] | None:
    """Return the sigmas that the true keypoints carry, which must all be the same."""
    keypoints = targets.part(Keypoints)
    extras = None if keypoints is None else keypoints.fields().get("extras")
    column = None if extras is None else extras.fields().get(OKS_SIGMAS)
    stated = set() if column is None else set(filter(None, column))
    if len(stated) > 1:
        raise InputError(
            f"the true keypoints have {len(stated)} different sets of {OKS_SIGMAS}: evaluate "
            f"their datasets separately, or pass {option('sigmas')}"
        )
    return SIGMAS.validate(OKS_SIGMAS, stated.pop()) if stated else None


def _check_absent(objects: Objects, absent: Bools, stated: Floats) -> None:
    """Warn that objects without keypoints are ignored, unless `num_keypoints` is 0."""
    absent = absent & ~objects.crowd
    if (absent & (stated > 0)).any():
        row = int((absent & (stated > 0)).argmax())
        raise InputError(
            f"{objects.targets.place(row)} has no keypoints, "
            f"but its num_keypoints is {stated[row]:g}"
        )
    if (unstated := absent & np.isnan(stated)).any():
        objects.warnings.append(
            f"{objects.targets.place(int(unstated.argmax()))} has no keypoints, so it is ignored "
            f"({counted(int(unstated.sum()), 'object')} in all)"
        )


class KeypointGeometry(ShapeGeometry):
    """Overlap is object keypoint similarity. A target with no labelled point is ignored."""

    pairs_per_job = 50_000

    def __init__(self, objects: Objects, settings: Settings) -> None:
        sources, targets = objects.sources, objects.targets
        predicted, true = self._sources, self._targets = _poses_of(sources), _poses_of(targets)
        if len(targets) and not len(true.points) and objects.all_sources is not None:
            raise InputError(f"{targets.place(0)} has no keypoints, and nor has any other object")
        if not (sizes := np.diff(predicted.offsets)).all():
            raise InputError(f"{sources.place(int(sizes.argmin()))} has no keypoints")
        self._check_skeletons(objects, settings)

        stated = targets.numbers("num_keypoints", np.nan)
        self.unscorable = ~np.where(np.isnan(stated), true.any_labelled(), stated != 0)
        _check_absent(objects, np.diff(true.offsets) == 0, stated)
        given = BoxSet(targets)
        boxes = np.hstack([given.top_left, given.size])
        if not given.present.all():
            boxes = np.where(given.present[:, None], boxes, true.labelled_extents())
        self._set_areas(
            objects, lambda: self._predicted_areas(sources), lambda: boxes[:, 2] * boxes[:, 3]
        )
        self._boxes = np.column_stack([boxes, self.target_areas])

    def _predicted_areas(self, sources: Items) -> Floats:
        boxes = BoxSet(sources)
        around = extents(self._sources.points, self._sources.offsets)
        return np.where(boxes.present, boxes.areas(), around[:, 2] * around[:, 3])

    def _check_skeletons(self, objects: Objects, settings: Settings) -> None:
        """Assign each class its sigmas, and refuse objects with a different number of points."""
        sigmas, names = settings.sigmas or stated_sigmas(objects.targets), [*objects.names, ""]
        if isinstance(sigmas, Mapping):
            if not settings.by_label:
                raise InputError("DetectionEvaluator: sigmas for each class need by_label=True")
            skeletons = [sigmas.get(name, ()) for name in names]
        else:
            skeletons = [sigmas or HUMAN_SIGMAS] * len(names)
        offsets = arrays.offsets_of(list(map(len, skeletons)))
        self._sigmas = np.array([sigma for skeleton in skeletons for sigma in skeleton], np.float64)
        self._skeletons = np.column_stack([offsets[:-1], offsets[1:]])[objects.target_labels]
        compared = np.isin(np.arange(len(names)), objects.target_labels) | (not settings.by_label)
        compared |= np.array([name in objects.true_classes for name in names])

        for items, poses, labels in (
            (objects.targets, self._targets, objects.target_labels),
            (objects.sources, self._sources, objects.source_labels),
        ):
            points, expected = np.diff(poses.offsets), np.diff(offsets)[labels]
            mismatched = (points != expected) & (points > 0) & compared[labels]
            if mismatched.any():
                row = int(mismatched.argmax())
                given = "COCO's human skeleton has" if sigmas is None else "its class was given"
                raise InputError(
                    f"{items.place(row)} has {counted(int(points[row]), 'keypoint')}, but {given} "
                    f"{counted(int(expected[row]), 'OKS sigma')}: pass {option('sigmas')}, with "
                    "one for each keypoint"
                )

    def comparable_groups(self) -> tuple[Ints, Ints]:
        return np.diff(self._sources.offsets), np.diff(self._skeletons)[:, 0]

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Floats:
        poses = self._sources, sources, self._targets, targets
        skeletons = self._skeletons[targets]
        return similarities(cells, *poses, self._boxes[targets], self._sigmas, skeletons, minimum)

    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        poses = self._sources, sources, self._targets, targets
        return reaches(*poses, self._boxes[targets], self._sigmas)
