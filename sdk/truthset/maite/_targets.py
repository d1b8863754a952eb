"""MAITE's targets, validated and converted to columns."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._tasks.classification.labels import Labels
from truthset._tasks.classification.types import (
    ClassificationGroundTruth,
    ClassificationInference,
)
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.targets import SHAPES, parse_boxes, target_field
from truthset.maite._labels import Names
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import NamedVector
from truthset_schemas.errors import InputError, TruthsetWarning, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plain import as_array

# One datum's validated target: its objects, or a number for each class.
Target = Boxes | NDArray[Any]


@dataclass(frozen=True)
class DetectionTarget:
    """MAITE's target for detection. It is given, with empty arrays, also when nothing is found.

    Attributes
    ----------
    boxes, labels, scores
        Rows of x0, y0, x1, y1, and a class number and a score for each.
    crowd, ignore, area, masks, keypoints
        Additions to MAITE, each with an entry for each box, or None. `to_metric` uses them.
    index2label
        The names of the class numbers.
    """

    boxes: NDArray[Any]
    labels: NDArray[np.int64]
    scores: NDArray[Any]
    crowd: NDArray[np.bool_] | None = None
    ignore: NDArray[np.bool_] | None = None
    area: NDArray[np.float64] | None = None
    masks: Sequence[Mask | None] | None = field(default=None, repr=False)
    keypoints: Sequence[Keypoints | None] | None = field(default=None, repr=False)
    index2label: Mapping[int, str] | None = field(default=None, repr=False)


def target_task(target: Any) -> str:
    """`detection` or `classification`."""
    return "classification" if target_field(target, "boxes") is None else "detection"


def parse_target(
    target: Any,
    place: str,
    names: Names | None,
    *,
    predicted: bool,
    shapes: bool = True,
    has_original: bool = False,
    class_count: int = 0,
) -> Target:
    """Validate a target and copy its arrays. Its classes must be in `names`.

    Parameters
    ----------
    shapes
        Whether to keep masks and keypoints.
    has_original
        Whether the caller restores the flags, so that those left unfiltered need no warning.
    class_count
        How many classes a true class number is one of, if there are no `names`.
    """
    if target_task(target) == "classification":
        return _parse_class_vector(target, place, names, predicted, class_count)

    def warn(key: str, problem: str) -> None:
        if not has_original:
            message = (
                f"{place}: its {key} was left out, since {problem}. If boxes are filtered, filter "
                f"{key} too"
            )
            warnings.warn(message, TruthsetWarning, stacklevel=2)

    boxes = parse_boxes(
        target, place, names, predicted=predicted, on_mismatch=warn, shapes=SHAPES * shapes
    )
    _require_declared(set(boxes.numbers.tolist()), names, place)
    return boxes


def _require_declared(numbers: set[int], names: Names | None, place: str) -> None:
    if names is not None and not numbers <= names.keys():
        raise InputError(
            f"{place}: it has the class {listed(sorted(numbers - names.keys()))}, which "
            f"index2label does not declare. That has {listed(names, 10)}"
        )


def _parse_class_vector(
    target: Any, place: str, names: Names | None, predicted: bool, class_count: int
) -> NDArray[Any]:
    values = as_array(target)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    class_count = max(names) + 1 if names else class_count
    is_number = values.shape in ((), (1,)) and values.dtype.kind in "biuf"
    if is_number and not predicted and class_count > 1:
        return _one_hot(values.item(), class_count, names, place)
    if is_number and not predicted and not class_count and values.item() > 1:
        raise InputError(
            f"{place}: it is the class number {values.item()}, which needs index2label"
        )
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(
            f"{place}: a target has boxes, or is a number for each class, but this is "
            f"{shown(target)}"
        )
    if not predicted:
        if not np.isin(values, (0, 1)).all():
            raise InputError(
                f"{place}: a true class is marked by 1 among 0s, not as in "
                f"{listed(values.tolist())}"
            )
        _require_declared(set(np.flatnonzero(values).tolist()), names, place)
        return np.asarray(values == 1)
    if np.isnan(values).any():
        raise InputError(f"{place}: the score of class {np.isnan(values).argmax()} is NaN")
    if names is not None and len(values) != max(names) + 1:
        raise InputError(
            f"{place}: it has {counted(len(values), 'score')}, but index2label declares "
            f"{max(names) + 1} classes"
        )
    return np.asarray(values, np.float64).copy()


def _one_hot(number: float, count: int, names: Names | None, place: str) -> NDArray[np.bool_]:
    if number not in (names or range(count)):
        raise InputError(
            f"{place}: it is the class {number}, but the classes are "
            f"{listed(names or range(count), 10)}"
        )
    return np.asarray(np.arange(count) == number)


def require_one_task(targets: Sequence[Target], ids: Sequence[str]) -> None:
    """Refuse a mix of detection and classification, or of numbers of classes."""
    forms = [
        "boxes" if isinstance(target, Boxes) else f"a value for each of {len(target)} classes"
        for target in targets
    ]
    for form, datum_id in zip(forms, ids, strict=True):
        if form != forms[0]:
            raise InputError(f"datum {datum_id} has {form}, but datum {ids[0]} has {forms[0]}")


def warn_of_unlabelled(truths: Sequence[Target], ids: Sequence[str]) -> None:
    """Warn of rows of zeros among one-hot rows, which make the task multilabel."""
    counts = [np.count_nonzero(truth) for truth in truths if not isinstance(truth, Boxes)]
    if 0 in counts and max(counts) <= 1:
        empty = [datum_id for datum_id, count in zip(ids, counts, strict=True) if not count]
        advice = ", or give index2label if each target is a class number" * (len(truths[0]) == 1)
        warnings.warn(
            f"no class is marked for datum {listed(empty)}, so the task is taken as multilabel. "
            f"Leave out unlabelled data to score one class for each image{advice}",
            TruthsetWarning,
            stacklevel=3,
        )


def truth_column(targets: Sequence[Any], names: Names) -> Column:
    """A ground truth for each datum. A detection's score is kept as an extra, unless it is 1."""
    if isinstance(targets[0], Boxes):
        return as_column([_scores_as_extras(target) for target in targets], names, predicted=False)
    class_names = [names.get(number, str(number)) for number in range(len(targets[0]))]
    labels = Labels.of_flags(np.stack(targets), class_names, multilabel=False)
    return build.objects(ClassificationGroundTruth, labels.fields())


def _scores_as_extras(boxes: Boxes) -> Boxes:
    if boxes.scores is None or (boxes.scores == 1).all():
        return boxes
    return replace(boxes, extras=[FrozenDict(score=score) for score in boxes.scores.tolist()])


def inference_column(
    targets: Sequence[Any], names: Names, missing_classes: Sequence[str] = ()
) -> Column:
    """An inference for each datum. A classifier ranks its `missing_classes` last."""
    if isinstance(targets[0], Boxes):
        return as_column(targets, names, predicted=True)
    class_names = [names[at] if at in names else str(at) for at in range(len(targets[0]))]
    keys = tuple(dict.fromkeys([*missing_classes, *class_names]))
    table = np.stack(targets)
    if list(keys) != class_names:  # Of several classes that are renamed to one, the best counts.
        places = {key: place for place, key in enumerate(keys)}
        given, table = table, np.full((len(targets), len(keys)), -np.inf)
        np.maximum.at(table.T, [places[name] for name in class_names], given.T)
    blank = ClassificationInference()
    inferences = [copy.copy(blank) for _ in targets]
    for inference, scores in zip(inferences, NamedVector.rows(keys, table), strict=True):
        # `parse_target` has validated the scores, and doing so again would be slow.
        object.__setattr__(inference, "scores", scores)
    return Column.of(inferences)
