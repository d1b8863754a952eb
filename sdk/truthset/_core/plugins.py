"""Evaluators that other packages register, and how the files for one are read."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import truthset as ts
from truthset_schemas.errors import (
    NotFoundError,
    TruthsetError,
    UsageError,
    UserCodeError,
    listed,
    shown,
)

if TYPE_CHECKING:
    from truthset import Evaluator, Predictions, TestCase

GROUP = "truthset.evaluators"


def registered() -> dict[str, list[EntryPoint]]:
    """The entry points by name. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        if all(entry.value != other.value for other in found.setdefault(entry.name, [])):
            found[entry.name].append(entry)
    return found


def make_evaluator(name: str, settings: Mapping[str, Any]) -> Evaluator:
    """Import a registered class or function, and call it with the settings."""
    known = registered()
    if name not in known:
        raise NotFoundError(
            f"no package registers the evaluator {name!r}. There are: {listed(known) or 'none'}"
        )
    entry, *rivals = known[name]
    if rivals:
        raise UsageError(
            f"the evaluator {name!r} is registered as {listed(one.value for one in known[name])}: "
            "uninstall all but one"
        )
    try:
        loaded = entry.load()
        evaluator = (
            loaded if isinstance(loaded, ts.Evaluator) and not settings else loaded(**settings)
        )
    except Exception as error:
        raise UserCodeError(
            f"the evaluator {name!r} ({entry.value}) cannot be made: {type(error).__name__}: "
            f"{error}"
        ) from error
    if not isinstance(evaluator, ts.Evaluator):
        raise UsageError(
            f"the evaluator {name!r} ({entry.value}) gives {shown(evaluator)}, not a "
            "truthset.Evaluator. A workflow's evaluator runs through truthset.workflow.test"
        )
    return evaluator


def read_files(
    evaluator: Evaluator, truth: Path, predictions: Path, model: str | None
) -> tuple[TestCase[Any, Any], Predictions[Any]]:
    """Read by the evaluator's own `read_files`, or into the types that it names, or as its base."""
    if hasattr(evaluator, "read_files"):
        return _read_by_evaluator(evaluator, truth, predictions, model)
    if types := _own_types(evaluator):
        from truthset._core.from_table.objects import read_typed_files

        return read_typed_files(truth, predictions, types, model)
    readers: Any = None
    if isinstance(evaluator, ts.evaluators.ClassificationEvaluator):
        readers = ts.formats.read_classification, ts.formats.read_classification_predictions
    elif isinstance(evaluator, ts.evaluators.SegmentationEvaluator):
        readers = ts.formats.read_segmentation, ts.formats.read_segmentation_predictions
    if readers is None:
        return _read_as_detection(evaluator, truth, predictions, model)
    case = readers[0](truth)
    return case, readers[1](predictions, case, name=model)


def _read_as_detection(
    evaluator: Evaluator, truth: Path, predictions: Path, model: str | None
) -> tuple[Any, Any]:
    from truthset._tasks.detection.recognising import format_of, read_dataset, read_detections

    kind = format_of(truth)
    if kind == "folders" or (kind == "coco" and ".json" not in truth.suffixes):
        raise UsageError(
            f"{type(evaluator).__name__} does not say how to read {truth}, which is not COCO, YOLO "
            "or VOC: it needs a read_files method, or its own types on evaluate_sample's parameters"
        )
    case = read_dataset(truth, kind)
    return case, read_detections(predictions, case, kind, name=model)


def _read_by_evaluator(
    evaluator: Any, truth: Path, predictions: Path, model: str | None
) -> tuple[Any, Any]:
    from truthset_schemas.models import predicted_content, predictions_from_content

    method = f"{type(evaluator).__name__}.read_files"
    try:
        read = evaluator.read_files(truth, predictions)
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"{method} failed on {truth} and {predictions}: {type(error).__name__}: {error}"
        ) from error
    if not (isinstance(read, tuple) and len(read) == 2 and isinstance(read[1], ts.Predictions)):
        raise UsageError(f"{method} must return a TestCase and Predictions, not {shown(read)}")
    return (
        read
        if model is None
        else (read[0], predictions_from_content(model, predicted_content(read[1])))
    )


def _own_types(evaluator: Evaluator) -> list[Any] | None:
    """The three classes that `evaluate_sample` is annotated with, if they are the user's."""
    from truthset_schemas.declarations import is_built_in

    try:
        hints = typing.get_type_hints(evaluator.evaluate_sample)
    except NameError:  # Types that are imported only for checking.
        return None
    types: list[Any] = [
        hints.get(name) for name in inspect.signature(evaluator.evaluate_sample).parameters
    ][:3]
    bases = ts.TestSample, ts.GroundTruth, ts.Inference
    named = sum(
        isinstance(cls, type) and issubclass(cls, base)
        for cls, base in zip(types, bases, strict=False)
    )
    return types if named == 3 and not all(map(is_built_in, types[1:])) else None
