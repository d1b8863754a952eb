"""Chooses the readers for the files of an evaluator that has no command of its own."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import truthset as ts
from truthset._core.tasks import Task, task_of
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import TruthsetError, UsageError, UserCodeError, shown


def read_files(
    evaluator: ts.Evaluator, truth: Path, predictions: Path, task: Task | None = None
) -> tuple[ts.TestCase[Any, Any], ts.Predictions[Any]]:
    """Read the ground truth and the predictions, by the first of these that applies.

    1. The evaluator's `read_files` method.
    2. As tables, if `evaluate_sample` is annotated with data classes that are not its task's.
    3. Its task's readers.
    4. The readers of detection.
    """
    title = type(evaluator).__name__
    if hasattr(evaluator, "read_files"):
        return _call_reader(f"{title}.read_files", evaluator.read_files, truth, predictions)
    task, classes = task or task_of(evaluator), _annotated_classes(evaluator.evaluate_sample)
    if (
        task is not None
        and task.read_ground_truth is not None
        and classes in (None, _annotated_classes(task.evaluator.evaluate_sample))
    ):
        read = functools.partial(_read_for_task, task)
        return _call_reader(f"the {task.name} task's readers", read, truth, predictions)
    if classes is not None:
        from truthset._core.from_table.objects import read_typed_files

        return read_typed_files(truth, predictions, classes, None)
    from truthset._tasks.detection.any_format import format_of
    from truthset._tasks.detection.task import TASK

    kind = format_of(truth)
    if kind == "folders" or (kind == "coco" and ".json" not in truth.suffixes):
        raise UsageError(
            f"{title} does not say how to read {truth}, which is not COCO, YOLO or VOC: give it a "
            "read_files method, or annotate evaluate_sample's parameters with your own types"
        )
    return _read_for_task(TASK, truth, predictions)


def _read_for_task(task: Any, truth: Path, predictions: Path) -> tuple[Any, Any]:
    case = task.read_ground_truth(truth)
    return case, task.read_predictions(predictions, case)


def _call_reader(
    title: str, read: Callable[[Path, Path], Any], truth: Path, predictions: Path
) -> tuple[Any, Any]:
    try:
        result = read(truth, predictions)
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"{title} failed on {truth} and {predictions}: {type(error).__name__}: {error}"
        ) from error
    if not (
        isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], ts.Predictions)
    ):
        raise UsageError(f"{title} must return a TestCase and Predictions, not {shown(result)}")
    return result


def _annotated_classes(method: Callable[..., Any]) -> list[Any] | None:
    """The three classes that `evaluate_sample` is annotated with, if they are the user's own."""
    try:
        hints = typing.get_type_hints(method)
    except NameError:  # The types are imported only for type checkers.
        return None
    names = [name for name in inspect.signature(method).parameters if name != "self"]
    classes: list[Any] = [hints.get(name) for name in names[:3]]
    bases = ts.TestSample, ts.GroundTruth, ts.Inference
    is_annotated = len(classes) == 3 and all(
        isinstance(cls, type) and issubclass(cls, base)
        for cls, base in zip(classes, bases, strict=True)
    )
    return classes if is_annotated and not all(map(is_built_in, classes[1:])) else None
