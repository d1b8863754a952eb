"""Loads what the command line names: an evaluation, a task, an evaluator or `module:object`."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import truthset as ts
from truthset._cli.metadata import MetadataJoin
from truthset._core.tasks import Task, entry_points, find_task, installed_tasks, only_place
from truthset._tasks import BUILT_IN, COMMAND_NAMES, LATER_TASKS
from truthset._tasks.options import parse_settings
from truthset_schemas.errors import (
    InputError,
    NotFoundError,
    TruthsetError,
    UsageError,
    UserCodeError,
    listed,
    shown,
)

EMPTY_STORE_ADVICE = "Run `truthset demo` or `truthset evaluate`, or name another with --store"
EVALUATOR_GROUP = "truthset.evaluators"
BUILT_IN_COMMANDS = {COMMAND_NAMES.get(name, name): name for name in BUILT_IN}


def existing_store(path: Path | None) -> ts.Store:
    """Open a store, which must exist."""
    store = ts.Store(path)
    if not store.path.is_dir():
        raise InputError(f"there is no store at {store.path}. {EMPTY_STORE_ADVICE}")
    return store


def stored_tests(store: ts.Store, reference: str, prefer: str = "case") -> Any:
    """Open `name` or `name@version`. `prefer` decides if a case and a suite have that name."""
    name, _, number = reference.rpartition("@")
    is_versioned = name and number.isdecimal() and not store.versions(reference)
    name, version = (name, int(number)) if is_versioned else (reference, None)
    kinds = {item.kind for item in store.versions(name)}
    is_suite = "suite" in kinds and (prefer == "suite" or "case" not in kinds)
    return store.test_suite(name, version) if is_suite else store.test_case(name, version)


class EvaluationLoader:
    """Opens stored evaluations, applying `--evaluator`, `--tests`, `--task` and `--metadata`.

    Attributes
    ----------
    warnings
        Those given so far about references that may have meant another evaluation.
    """

    def __init__(
        self,
        store: Path | None,
        evaluator: str | None,
        settings: list[str] | None,
        tests: str | None,
        task: str | None,
        metadata: Path | None,
        metadata_on: list[str] | None,
    ) -> None:
        self._store = existing_store(store)
        self._evaluator = optional_evaluator(evaluator, settings)
        self._tests, self._task = tests, task
        self._join = MetadataJoin(metadata, metadata_on)
        self.warnings: list[str] = []

    def __call__(
        self, reference: str, tests: str | None = None, task: str | None = None
    ) -> ts.Evaluation:
        """Open an evaluation. `tests` and `task` take the place of the flags."""
        found = self._store._look_up(reference, tests or self._tests, task or self._task)
        for message in found.warnings:
            if message not in self.warnings:
                self.warnings.append(message)
                warnings.warn(message, ts.TruthsetWarning, stacklevel=1)
        return self._join(self._store.evaluation(found.id, evaluator=self._evaluator))


def select(evaluation: ts.Evaluation, case: str | None, where: str | None) -> ts.Evaluation:
    """Apply `--case` and `--where`. An empty slice is an error."""
    if case is not None and case not in evaluation.cases:
        raise InputError(
            f"{evaluation.tests!r} has no test case {case!r}, but {listed(evaluation.cases, 12)}"
        )
    part = evaluation if case is None else evaluation.cases[case]
    if where is not None and not len(part := part.where(where)):
        raise InputError(f"no sample of {evaluation.model!r} satisfies {where}")
    return part


@contextlib.contextmanager
def suggesting_evaluator() -> Iterator[None]:
    """Make an error about a missing evaluator say how to pass one."""
    from truthset._core.results.aggregator import MissingEvaluatorError

    try:
        yield
    except MissingEvaluatorError as error:
        raise InputError(
            f"{str(error).rstrip('.')}. Add --evaluator module:object, or use the mean of a "
            "sample metric, as in metrics.x"
        ) from None


def task_for_command(name: str) -> Task | None:
    """Return the task that has this name on the command line, or None."""
    if name in LATER_TASKS and name in entry_points(EVALUATOR_GROUP):
        return None
    return None if name in COMMAND_NAMES else find_task(BUILT_IN_COMMANDS.get(name, name))


def task_evaluator(task: Task, settings: Mapping[str, Any]) -> Any:
    """Instantiate a task's evaluator."""
    with user_code(f"the evaluator of the task {task.name!r} cannot be loaded"):
        return task.evaluator(**settings)


def optional_evaluator(name: str | None, settings: list[str] | None) -> Any:
    """Return the evaluator that `--evaluator` and `--set` describe, or None."""
    if name is None and settings:
        raise InputError("--set gives arguments to --evaluator, which is missing")
    return None if name is None else load_evaluator(name, parse_settings(settings))


def load_evaluator(name: str, settings: Mapping[str, Any], option: str = "--evaluator") -> Any:
    """Return the evaluator of `module:object`, of an entry point, or else of a task."""
    if is_object_path(name):
        return load_object(name, option, settings)
    registered = entry_points(EVALUATOR_GROUP)
    if name not in registered:
        if task := task_for_command(name):
            return task_evaluator(task, settings)
        known = listed([*BUILT_IN_COMMANDS, *installed_tasks(), *registered], 20)
        raise NotFoundError(f"no package registers the evaluator {name!r}. There are: {known}")
    place = only_place(name, registered[name])
    with user_code(f"the evaluator {name!r} ({place}) cannot be loaded"):
        evaluator = resolve_name(place)
        if settings or not isinstance(evaluator, ts.Evaluator):
            evaluator = evaluator(**settings)
    if not isinstance(evaluator, ts.Evaluator):
        raise UsageError(
            f"the evaluator {name!r} ({place}) gives {shown(evaluator)}, not a "
            "truthset.Evaluator. A workflow's evaluator runs through truthset.workflow.test"
        )
    return evaluator


def is_object_path(text: str) -> bool:
    """Whether text has the form `package.module:object` or `folder/file.py:object`."""
    return bool(re.fullmatch(r"([\w.]+|.+\.py):[A-Za-z_][\w.]*", text))


def load_object(text: str, option: str, settings: Mapping[str, Any] | None = None) -> Any:
    """Import an object, and call it if it is a factory or if there are settings."""
    imported = import_object(text, option)
    with user_code(f"{option} {text} cannot be loaded"):
        return imported(**settings or {}) if settings or _is_factory(imported) else imported


def import_object(text: str, option: str) -> Any:
    """Import an object without calling it."""
    if not is_object_path(text):
        raise InputError(f"{option} cannot be {text!r}: it takes module:object, or file.py:object")
    module, _, attribute = text.rpartition(":")
    file = Path(module).absolute() if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{option} {text} cannot be loaded: there is no file {module}")
    sys.path.insert(0, str(file.parent) if file else os.getcwd())
    with user_code(f"{option} {text} cannot be loaded"):
        loaded = _import_file(file) if file else importlib.import_module(module)
        return functools.reduce(getattr, attribute.split("."), loaded)


@contextlib.contextmanager
def user_code(failure: str) -> Iterator[None]:
    """Report an exception in a user's code as a `UserCodeError` that begins with `failure`."""
    try:
        yield
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(f"{failure}: {type(error).__name__}: {error}") from error


def _import_file(file: Path) -> Any:
    """Import a file, under a longer name if another module has its name."""
    name = file.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_factory(value: Any) -> bool:
    """Whether it is a class, or a function with no required arguments that is not MAITE's."""
    if not inspect.isfunction(value) or hasattr(value, "metadata"):
        return isinstance(value, type)
    parameters = inspect.signature(value).parameters.values()
    return all(parameter.default is not parameter.empty for parameter in parameters)
