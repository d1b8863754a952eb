"""Corrects a sample's true classes from the prediction that disagrees with them."""

from __future__ import annotations

from typing import Any

from truthset_evaluators.class_names import has_digit_names
from truthset_evaluators.classification.decisions import Decisions, Settings
from truthset_evaluators.classification.label_fields import read_label_fields
from truthset_evaluators.editing import created, declared_class, edited, label_value, relabelled
from truthset_evaluators.fields import fields_to_search, item_layout
from truthset_evaluators.match_arrays import MatchArrays
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError, listed
from truthset_schemas.results import Batch


def corrected(batch: Batch, decisions: Decisions, settings: Settings, errors: MatchArrays) -> Any:
    """Return the ground truth of the sample that has these label errors, without them."""
    assert decisions.true_items is not None
    truth, path = batch.ground_truths[int(errors.samples[0])], decisions.true_items[0].path or ""
    numbers = {name: number for number, name in (batch.label_names or {}).items()}
    numbers = numbers or {"false": 0, "true": 1}
    if has_digit_names(batch.label_names or {}):  # Its integers may be names or numbers.
        numbers = _as_written(batch, decisions, path)

    def edit(items: list[Any]) -> None:
        removed = []
        rows = zip(errors.source_labels, errors.target_labels, errors.target_indexes, strict=True)
        for predicted, true, index in rows:
            name = errors.names[true if predicted < 0 else predicted]
            _check_class(name, batch, settings)
            if predicted < 0:
                removed.append(index)
            elif true < 0:
                items.append(_new(_item_class(batch, truth, path), name, numbers.get(name)))
            else:
                items[index] = relabelled(items[index], name, numbers.get(name))
        for index in sorted(removed, reverse=True):
            del items[index]

    return edited(truth, path, edit)


def _as_written(batch: Batch, decisions: Decisions, path: str) -> dict[str, Any]:
    """The integer that the ground truth has, or would have, for each class."""
    side = read_label_fields(batch.ground_truths, batch.sample_ids, path, predicted=False)
    written, by_number = side.named or side.scored, batch.label_names or {}
    assert written is not None
    assert decisions.true_items is not None
    pairs = zip(written.values, decisions.true_items[0].values, strict=True)
    are_names = all(str(value) == name for value, name in pairs)
    return {name: name if are_names else number for number, name in by_number.items()}


def _check_class(name: str, batch: Batch, settings: Settings) -> None:
    if members := (settings.merge_classes or {}).get(name):
        raise InputError(
            f"{name!r} stands for {listed(members)}, and the labels have no merged classes: score "
            "without merge_classes to mend them"
        )
    if batch.labels is not None and name not in batch.labels:
        raise InputError(f"{name!r} is not among the classes, {listed(sorted(batch.labels), 10)}")


def _item_class(batch: Batch, truth: Any, path: str) -> Any:
    layout = item_layout(fields_to_search(batch.ground_truths, path, "")[path].layout)
    if layout.kind == "object" and len(layout.classes) == 1:
        return layout.classes[0].object_class
    return declared_class(type(truth), path) or {"int": int}.get(layout.kind, str)


def _new(cls: Any, name: str, number: Any) -> Any:
    if not issubclass(cls, DataObject):
        return label_value(cls, name, number)
    return created(cls, {"label": label_value(declared_class(cls, "label"), name, number)})
