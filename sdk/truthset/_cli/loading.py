"""Loads what the command line names: a task, a registered evaluator or `module:object`."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import truthset as ts
from truthset._core.tasks import Task, entry_points, find_task, installed_tasks, only_place
from truthset._tasks import BUILT_IN, COMMAND_NAMES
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

EVALUATOR_GROUP = "truthset.evaluators"
BUILT_IN_COMMANDS = {COMMAND_NAMES.get(name, name): name for name in BUILT_IN}


def task_for_command(name: str) -> Task | None:
    """Return the task that has this name on the command line, or None."""
    return None if name in COMMAND_NAMES else find_task(BUILT_IN_COMMANDS.get(name, name))


def task_evaluator(task: Task, settings: Mapping[str, Any]) -> Any:
    """Instantiate a task's evaluator."""
    with _loading(f"the evaluator of the task {task.name!r}"):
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
    with _loading(f"the evaluator {name!r} ({place})"):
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
    found = import_object(text, option)
    with _loading(f"{option} {text}"):
        return found(**settings or {}) if settings or _is_factory(found) else found


def import_object(text: str, option: str) -> Any:
    """Import an object without calling it."""
    if not is_object_path(text):
        raise InputError(f"{option} cannot be {text!r}: it takes module:object, or file.py:object")
    module, _, attribute = text.rpartition(":")
    file = Path(module).absolute() if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{option} {text} cannot be loaded: there is no file {module}")
    sys.path.insert(0, str(file.parent) if file else os.getcwd())
    with _loading(f"{option} {text}"):
        loaded = _import_file(file) if file else importlib.import_module(module)
        return functools.reduce(getattr, attribute.split("."), loaded)


@contextlib.contextmanager
def _loading(title: str) -> Iterator[None]:
    """Report an exception in a user's code as a `UserCodeError`."""
    try:
        yield
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(f"{title} cannot be loaded: {type(error).__name__}: {error}") from error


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


def _is_factory(found: Any) -> bool:
    """Whether it is a class, or a function with no required arguments that is not MAITE's."""
    if not inspect.isfunction(found) or hasattr(found, "metadata"):
        return isinstance(found, type)
    parameters = inspect.signature(found).parameters.values()
    return all(parameter.default is not parameter.empty for parameter in parameters)
