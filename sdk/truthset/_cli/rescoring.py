"""Finds the evaluator and the labels with which `truthset rescore` scores an evaluation again."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import truthset as ts
from truthset._cli.evaluate import annotated_classes
from truthset._cli.loading import load_evaluator, user_code
from truthset._core.results.evaluation import run_of
from truthset._core.results.evaluators import recorded_configuration
from truthset._core.tasks import find_task, task_of
from truthset._io.files import stem_of
from truthset._io.tables.table import ID_NAMES, read_table
from truthset._io.terminal import printable
from truthset_evaluators.code_hash import FUNCTION_CODE
from truthset_schemas.classes import class_name, short_name
from truthset_schemas.errors import InputError, TruthsetError, UsageError, listed, shown


def evaluator_for(old: ts.Evaluation, name: str | None, changes: Mapping[str, Any]) -> ts.Evaluator:
    """Return the evaluator that is named, or else the evaluation's own with some changes."""
    if name is not None:
        evaluator = load_evaluator(name, changes)
        if not isinstance(evaluator, ts.Evaluator):
            raise UsageError(f"--evaluator {name} gives {shown(evaluator)}, not an Evaluator")
        return evaluator
    info = run_of(old)[0].info
    task = find_task(info.aggregation.base or info.task)
    is_own = task is not None and class_name(task.evaluator) == info.evaluator
    if task is None or not is_own or FUNCTION_CODE in info.configuration:
        raise InputError(
            f"evaluation {info.id} was scored by {short_name(info.evaluator)}, which a store "
            "cannot recreate: add --evaluator, with a task's name or as module:object"
        )
    cls = task.evaluator
    _require_parameters(cls, changes, cls.__name__)
    with user_code(f"{cls.__name__} cannot be loaded"):
        settings = _chosen_settings(cls, info.configuration) | dict(changes)
        if changes:  # `from_configuration` may skip a value that the constructor refuses.
            parameters = inspect.signature(cls).parameters
            cls(**{name: value for name, value in settings.items() if name in parameters})
        return cls.from_configuration(settings)


def _chosen_settings(cls: type[ts.Evaluator], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the recorded defaults, since they may follow from a setting that now changes."""
    chosen, full = dict(recorded), recorded_configuration(cls.from_configuration(recorded))
    for name in recorded:
        others = {key: value for key, value in chosen.items() if key != name}
        with contextlib.suppress(TruthsetError, TypeError, KeyError):  # It has no default.
            if recorded_configuration(cls.from_configuration(others)) == full:
                chosen = others
    return chosen


def _require_parameters(function: Callable[..., Any], given: Mapping[str, Any], title: str) -> None:
    known = inspect.signature(function).parameters
    takes_any = any(item.kind is item.VAR_KEYWORD for item in known.values())
    if not takes_any and (unknown := [name for name in given if name not in known]):
        raise InputError(f"{title} has no setting {listed(unknown)}: it has {listed(known, 30)}")


def own_tests(store: ts.Store, old: ts.Evaluation) -> Any:
    """Return the labels that an evaluation was scored on, and say so if there are newer ones."""
    info = run_of(old)[0].info
    kind = "suite" if info.is_suite else "case"
    numbers = [
        version.version
        for version in store.versions(info.tests)
        if (version.kind, version.workflow) == (kind, info.workflow)
    ]
    if info.tests_version is not None and max(numbers, default=0) > info.tests_version:
        _say(
            f"scoring on version {info.tests_version} of {info.tests!r}, as before. For version "
            f"{max(numbers)}, name it with --on"
        )
    return run_of(old)[0].scored.tests


def read_truth(evaluator: ts.Evaluator, path: Path, arguments: Mapping[str, Any]) -> Any:
    """Read labels as a table of the evaluator's own types, or else with its task's reader."""
    task, classes = task_of(evaluator), annotated_classes(evaluator.evaluate_sample)
    read = None if task is None else task.read_ground_truth
    if task and read and classes in (None, annotated_classes(task.evaluator.evaluate_sample)):
        _require_parameters(read, arguments, f"the reader of {task.name}")
        with user_code(f"the {task.name} task's reader failed on {path}"):
            return read(path, **arguments)
    if classes is None:
        raise UsageError(
            f"{type(evaluator).__name__} does not say how to read {path} alone: annotate "
            "evaluate_sample's parameters with your own types, or use a stored case (--on)"
        )

    def read_rows(id_column: str | None = None, columns: Any = None, labels: Any = None) -> Any:
        if isinstance(columns, dict | None):  # The ids are found as `truthset evaluate` finds them.
            key = read_table(path).find(id_column, ID_NAMES)
            columns = ({"id": key} if key else {}) | (columns or {})
        sample, truth, _ = classes
        return ts.TestCase.from_table(
            stem_of(path), path, sample=sample, ground_truth=truth, columns=columns, labels=labels
        )

    _require_parameters(read_rows, arguments, "the reader of tables")
    return read_rows(**arguments)


def report_changes(old: ts.Evaluation, new: ts.Evaluation) -> None:
    """Name the settings that differ, since `--evaluator` and `--truth` start from defaults."""
    before, after = old.configuration, new.configuration
    changes = [
        f"{name} from {shown(before.get(name))} to {shown(after.get(name))}"
        for name in {**before, **after}
        if before.get(name) != after.get(name) and name != FUNCTION_CODE
    ]
    if changes and old.task == new.task:
        _say(f"changed {'; '.join(changes)}")
    was, now = (
        {c.subject: c.value for c in side.reader_choices if c.source == "ground_truth" and c.option}
        for side in (old, new)
    )
    if differing := [name for name in now if was.get(name, now[name]) != now[name]]:
        changes = [f"{name} from {was[name]} to {now[name]}" for name in differing]
        _say(f"the labels were read otherwise (see --read): changed {'; '.join(changes)}")


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
