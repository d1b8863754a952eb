"""Gathers a MAITE metric's batches into a test case and predictions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from truthset._tasks.class_lists import disambiguate_names
from truthset._tasks.detection.boxes import Boxes
from truthset._tasks.detection.targets import target_field
from truthset.maite._flags import lost_flags_warnings, with_original_flags
from truthset.maite._labels import (
    Names,
    id_of,
    index2label_of,
    reconcile_labels,
)
from truthset.maite._loaders import dataset_of
from truthset.maite._objects import (
    Datum,
    as_type,
    as_types,
    datum_of,
    distinct_ids,
    require_subclass,
)
from truthset.maite._targets import (
    Target,
    inference_column,
    parse_target,
    require_one_task,
    target_task,
    truth_column,
    warn_of_unlabelled,
)
from truthset.maite._to_dataset import DetectionDataset
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.provenance import Provenance
from truthset_schemas.sample import GroundTruth, Inference


class Collector:
    """Gathers batches into a test case and predictions.

    The arguments are those of `to_metric`. `shapes` keeps true masks and keypoints.
    """

    def __init__(
        self, dataset: Any, model: Any, names: Names | None, types: tuple[Any, Any], *, shapes: bool
    ) -> None:
        require_subclass("ground_truth_type", types[0], GroundTruth)
        require_subclass("inference_type", types[1], Inference)
        self._types, self._shapes = types, shapes
        dataset = dataset_of(dataset)
        # Only our own dataset has the flags that `_original` gives.
        self._dataset = dataset if isinstance(dataset, DetectionDataset) else None
        self._titles = _name_of(dataset, "dataset"), _name_of(model, "model")
        self._given = [
            names or (None if isinstance(component, str) else index2label_of(component))
            for component in (dataset, model)
        ]
        self.reset()
        self.all_names()  # Maps that clash are refused before the model runs.

    def cache_key(self) -> Any:
        """Everything here that affects the metrics."""
        maps = [list((names or {}).items()) for names in self._given]
        return [maps, self._dataset and self._dataset.metadata["id"], list(map(repr, self._types))]

    def reset(self) -> None:
        """Forget the batches."""
        self._names = list(self._given)
        self._data: list[Datum] = []
        self._true: list[Target] = []
        self._predicted: list[Target] = []
        self._unsure: list[int | str] = []  # The images whose flags could not be restored.

    def add(
        self, predictions: Sequence[Any], targets: Sequence[Any], metadata: Sequence[Any]
    ) -> None:
        """Add a batch. If any datum is invalid, none is added."""
        numbered = enumerate(metadata, len(self._data))
        data = [datum_of(item, f"datum number {number}") for number, item in numbered]
        if not len(predictions) == len(targets) == len(data):
            raise InputError(
                f"a batch has {counted(len(predictions), 'prediction')} and "
                f"{counted(len(targets), 'target')} for {counted(len(data), 'image')}: "
                f"{listed(datum.id for datum in data)}"
            )
        for side, given in enumerate((targets, predictions)):  # Our own targets bring their names.
            is_needed = self._names[side] is None and len(given)
            if is_needed and (names := target_field(given[0], "index2label")):
                self._names[side] = dict(names)
                self.all_names()
        true, predicted, unsure, (true_names, model_names) = [], [], [], self._names
        for datum, target, prediction in zip(data, targets, predictions, strict=True):
            task, other = target_task(target), target_task(prediction)
            if task != other:
                raise InputError(
                    f"datum {datum.id} has a target for {task}, but a prediction for {other}"
                )
            place = f"the prediction for datum {datum.id}"
            predicted.append(parse_target(prediction, place, model_names, predicted=True))
            row = self._rows.get(str(datum.id))
            truth = parse_target(
                target,
                f"the target of datum {datum.id}",
                true_names,
                predicted=False,
                shapes=self._shapes,
                has_original=row is not None,
                class_count=len(predicted[-1]),
            )
            if row is not None and isinstance(truth, Boxes) and truth.crowd is None:
                truth, is_certain = with_original_flags(self._original(row), truth)
                unsure += [] if is_certain else [datum.id]
            true.append(truth)
        self._unsure += unsure
        self._data += data
        self._true += true
        self._predicted += predicted

    def all_names(self) -> Names:
        """The dataset's classes and the model's."""
        names, model_names = disambiguate_names(self._names[0] or {}), self._names[1]
        if not model_names:
            return names
        return reconcile_labels(names, model_names, f"the model {self._titles[1]!r}") | names

    def collected(self) -> tuple[Predictions[Any], TestCase[Any, Any]]:
        """All the batches, as predictions and a test case."""
        if not self._data:
            raise InputError("the metric has no batches to score: call update first")
        ids, names = FrozenList(distinct_ids(self._data)), self.all_names()
        for side in (self._true, self._predicted):
            require_one_task(side, ids)
        warn_of_unlabelled(self._true, ids)
        truths, inferences = (
            truth_column(self._true, names),
            inference_column(self._predicted, names),
        )
        if cls := self._types[0]:
            truths = as_types(cls, truths, names, self._data)
        if cls := self._types[1]:
            inferences = Column.of([as_type(cls, inference, names, {}) for inference in inferences])
        if not isinstance(self._true[0], Boxes):
            width = max(len(self._true[0]), len(self._predicted[0]))
            names = {number: names.get(number, str(number)) for number in range(width)}
        origin = Provenance(warnings=lost_flags_warnings(self._unsure))
        content = CaseContent(ids, Column.of(list(self._data)), truths, origin)
        case = case_from_content(self._titles[0], content, names or None)
        return predictions_from_content(self._titles[1], PredictionContent(inferences)), case

    def _original(self, row: int) -> Boxes:
        """Augmentations and caches copy only boxes, labels and scores, and so lose the crowds."""
        assert self._dataset is not None
        target = self._dataset.get_target(row)
        original = parse_target(target, "", None, predicted=False, shapes=self._shapes)
        assert isinstance(original, Boxes)
        return original

    @cached_property
    def _rows(self) -> dict[str, int]:
        ids = self._dataset.test_case.sample_ids if self._dataset else ()
        return {sample_id: row for row, sample_id in enumerate(ids)}


def _name_of(thing: Any, default: str) -> str:
    if isinstance(thing, str):
        return thing
    if hasattr(thing, "test_case"):
        return str(thing.test_case.name)
    return str(getattr(thing, "name", None) or id_of(thing, default))
