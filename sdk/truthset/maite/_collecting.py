"""Gathers the batches that a MAITE metric is given into a test case and predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truthset._tasks.class_lists import disambiguate_names
from truthset._tasks.detection.boxes import Boxes
from truthset.maite._from_dataset import id_of
from truthset.maite._labels import Names, index2label_of, reconcile_labels
from truthset.maite._metadata import Datum, datum_of, distinct_ids
from truthset.maite._own_types import as_type, require_subclass
from truthset.maite._targets import (
    Target,
    inference_column,
    parse_target,
    require_one_task,
    target_field,
    task_of,
    truth_column,
    warn_of_unlabelled,
)
from truthset.maite._to_dataset import DetectionDataset
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.sample import GroundTruth, Inference


class Collector:
    """The arguments are those of `to_metric`. `shapes` keeps true masks and keypoints."""

    def __init__(
        self, dataset: Any, model: Any, names: Names | None, types: tuple[Any, Any], *, shapes: bool
    ) -> None:
        require_subclass("ground_truth_type", types[0], GroundTruth)
        require_subclass("inference_type", types[1], Inference)
        self._dataset, self._types, self._shapes = dataset, types, shapes
        self._titles = _name_of(dataset, "dataset"), _name_of(model, "model")
        self._given = [
            names or (None if isinstance(component, str) else index2label_of(component))
            for component in (dataset, model)
        ]
        self.reset()
        self.all_names()  # Maps that clash are refused before the model runs.

    def cache_key(self) -> Any:
        """Everything here that affects the metrics."""
        restores = (
            self._dataset.metadata["id"] if isinstance(self._dataset, DetectionDataset) else None
        )
        return [
            [list((mapping or {}).items()) for mapping in self._given],
            restores,
            list(map(repr, self._types)),
        ]

    def reset(self) -> None:
        """Forget the batches."""
        self._names = list(self._given)
        self._data: list[Datum] = []
        self._true: list[Target] = []
        self._found: list[Target] = []

    def add(
        self, predictions: Sequence[Any], targets: Sequence[Any], metadata: Sequence[Any]
    ) -> None:
        """Add a batch. If any datum is invalid, none is added."""
        data = [
            datum_of(item, f"datum number {len(self._data) + at}")
            for at, item in enumerate(metadata)
        ]
        if not len(predictions) == len(targets) == len(data):
            raise InputError(
                f"a batch has {counted(len(predictions), 'prediction')} and "
                f"{counted(len(targets), 'target')} for {counted(len(data), 'image')}: "
                f"{listed(datum.id for datum in data)}"
            )
        for side, given in enumerate((targets, predictions)):  # Our own targets bring their names.
            if (
                self._names[side] is None
                and len(given)
                and (names := target_field(given[0], "index2label"))
            ):
                self._names[side] = dict(names)
                self.all_names()
        true, found = [], []
        for datum, target, prediction in zip(data, targets, predictions, strict=True):
            if task_of(target) != task_of(prediction):
                raise InputError(
                    f"datum {datum.id} has a target for {task_of(target)}, but a prediction for "
                    f"{task_of(prediction)}"
                )
            truth = parse_target(
                target,
                f"the target of datum {datum.id}",
                self._names[0],
                predicted=False,
                shapes=self._shapes,
            )
            true.append(self._restore_flags(truth, datum))
            found.append(
                parse_target(
                    prediction,
                    f"the prediction for datum {datum.id}",
                    self._names[1],
                    predicted=True,
                )
            )
        self._data += data
        self._true += true
        self._found += found

    def all_names(self) -> Names:
        """The dataset's classes and the model's."""
        true, found = self._names
        names = disambiguate_names(true or {})
        return (
            reconcile_labels(names, found, f"the model {self._titles[1]!r}") | names
            if found
            else names
        )

    def collected(self) -> tuple[Predictions[Any], TestCase[Any, Any]]:
        """All the batches, as predictions and a test case."""
        if not self._data:
            raise InputError("the metric has no batches to score: call update first")
        ids, names = FrozenList(distinct_ids(self._data)), self.all_names()
        for side in (self._true, self._found):
            require_one_task(side, ids)
        warn_of_unlabelled(self._true, ids)
        truths, inferences = truth_column(self._true, names), inference_column(self._found, names)
        if self._types[0]:
            truths = Column.of(
                [
                    as_type(self._types[0], truth, names, datum.metadata)
                    for truth, datum in zip(truths, self._data, strict=True)
                ]
            )
        if self._types[1]:
            inferences = Column.of(
                [as_type(self._types[1], inference, names, {}) for inference in inferences]
            )
        if not isinstance(self._true[0], Boxes):
            width = max(len(self._true[0]), len(self._found[0]))
            names = {number: names.get(number, str(number)) for number in range(width)}
        case = case_from_content(
            self._titles[0], CaseContent(ids, Column.of(list(self._data)), truths), names or None
        )
        return predictions_from_content(self._titles[1], PredictionContent(inferences)), case

    def _restore_flags(self, truth: Target, datum: Datum) -> Target:
        """Augmentations and caches copy only boxes, labels and scores, and so lose the crowds."""
        if (
            not isinstance(truth, Boxes)
            or truth.crowd is not None
            or (row := self._rows.get(str(datum.id))) is None
        ):
            return truth
        own = parse_target(
            self._dataset.get_target(row), "", None, predicted=False, shapes=self._shapes
        )
        assert isinstance(own, Boxes)
        return with_original_flags(own, truth)

    @cached_property
    def _rows(self) -> dict[str, int]:
        ids = (
            self._dataset.test_case.sample_ids
            if isinstance(self._dataset, DetectionDataset)
            else ()
        )
        return {sample_id: row for row, sample_id in enumerate(ids)}


def with_original_flags(before: Boxes, after: Boxes) -> Boxes:
    """Copy crowd and ignore flags to boxes that have only moved. Unmoved boxes keep everything."""
    if not np.array_equal(before.numbers, after.numbers):
        return after
    if np.allclose(before.corners, after.corners, rtol=1e-6, atol=1e-6):  # float32 rounding.
        return before
    return replace(
        after, crowd=before.crowd, ignore=before.ignore, areas=None, masks=None, keypoints=None
    )


def _name_of(thing: Any, default: str) -> str:
    if isinstance(thing, str):
        return thing
    if hasattr(thing, "test_case"):
        return str(thing.test_case.name)
    return str(getattr(thing, "name", None) or id_of(thing, default))
