"""The `Task` record, and the registry in which everything else looks tasks up."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from truthset_schemas.errors import UsageError, UserCodeError, listed, shown
from truthset_schemas.lazy import provided

if TYPE_CHECKING:
    from truthset._io.batches import BatchReader
    from truthset_evaluators.evaluator import Evaluator
    from truthset_schemas.cases import TestCase
    from truthset_schemas.models import Predictions
    from truthset_schemas.sample import Inference

T = TypeVar("T")

GROUP = "truthset.tasks"
NO_TASK = "mean"  # What a store records for an evaluator that belongs to no task.


class Task:
    """A kind of evaluation: its evaluator, the readers of its files and its type of inference.

    A package registers a task under the entry point group `truthset.tasks`, by the task's name.
    `truthset evaluate` and `truthset harness serve` then offer it, and a store recreates its
    evaluator to compute new slices.

    Any class or function may be given as text of the form `module:name`, which is imported on
    first use.

    Parameters
    ----------
    name
        The name that stores record, which is also the name of its command.
    evaluator
        A subclass of `Evaluator`. Its own subclasses belong to the task too.
    read_ground_truth
        Called as `read_ground_truth(path)`, and returns a `TestCase`.
    read_predictions
        Called as `read_predictions(path, case)`, and returns `Predictions`. Without the two
        readers, files are read as for an evaluator that belongs to no task.
    inference
        The subclass of `Inference` that agents post to the harness.
    command
        A function whose parameters are the task's own arguments and options, as Typer declares
        them. It returns the test case, the predictions and the evaluator, and optionally a function
        to call with the finished evaluation. By default, the command takes two paths and `--set`.
    metrics_sql
        The path of a file with one SQL query, which computes the evaluator's metrics for the macro
        `metrics_by`. Declared measures need none.
    batch_reader
        A subclass of `truthset.formats.BatchReader`, with which an `Accumulator` takes the task's
        arrays. Without one, it takes only `Inference` and `GroundTruth` objects.

    Examples
    --------
    >>> task = Task("boxes", evaluator="truthset.evaluators:DetectionEvaluator")
    >>> task.evaluator.__name__
    'DetectionEvaluator'
    """

    def __init__(
        self,
        name: str,
        *,
        evaluator: type[Evaluator] | str,
        read_ground_truth: Callable[..., TestCase[Any, Any]] | str | None = None,
        read_predictions: Callable[..., Predictions[Any]] | str | None = None,
        inference: type[Inference] | str | None = None,
        command: Callable[..., tuple[Any, ...]] | str | None = None,
        metrics_sql: str | os.PathLike[str] | None = None,
        batch_reader: type[BatchReader] | str | None = None,
    ) -> None:
        if (read_ground_truth is None) != (read_predictions is None):
            raise UsageError(
                f"the task {shown(name)} needs both read_ground_truth and read_predictions, or "
                "neither"
            )
        self.name = name
        self._evaluator, self._inference, self._command = evaluator, inference, command
        self._read_ground_truth, self._read_predictions = read_ground_truth, read_predictions
        self._metrics_sql, self._batch_reader = metrics_sql, batch_reader

    def __repr__(self) -> str:
        return f"Task({self.name!r})"

    @property
    def evaluator(self) -> type[Evaluator]:
        """The evaluator's class."""
        return self._load(self._evaluator)

    @property
    def read_ground_truth(self) -> Callable[..., TestCase[Any, Any]] | None:
        """The reader of ground truth, or None."""
        return self._load(self._read_ground_truth)

    @property
    def read_predictions(self) -> Callable[..., Predictions[Any]] | None:
        """The reader of predictions, or None."""
        return self._load(self._read_predictions)

    @property
    def inference(self) -> type[Inference] | None:
        """The class of inference, or None."""
        return self._load(self._inference)

    @property
    def command(self) -> Callable[..., tuple[Any, ...]] | None:
        """The function that declares the task's own command-line options, or None."""
        return self._load(self._command)

    @property
    def metrics_sql(self) -> Path | None:
        """The file with the task's query for `metrics_by`, or None."""
        return None if self._metrics_sql is None else Path(self._metrics_sql)

    @property
    def batch_reader(self) -> type[BatchReader] | None:
        """The class that reads the batches of an `Accumulator`, or None."""
        return self._load(self._batch_reader)

    def _load(self, value: T | str) -> T:
        loaded: T = _import(self.name, value) if isinstance(value, str) else value
        return loaded


def find_task(name: str) -> Task | None:
    """Return the task that stores record under this name, or None if it is not installed."""
    if name in _built_in():
        return _load_task(name, _built_in()[name])
    if name == NO_TASK or name not in installed_tasks():
        return None
    return _load_task(name, only_place(name, installed_tasks()[name]))


def task_of(evaluator: Evaluator | type[Evaluator]) -> Task | None:
    """Return the task of the nearest registered class that an evaluator is or extends, or None.

    Another package's task is considered only if that package defines one of those classes.
    """
    classes = (evaluator if isinstance(evaluator, type) else type(evaluator)).__mro__
    tasks = {}
    for task in built_in_tasks():
        # A class whose module has not been imported cannot be among them.
        if str(task._evaluator).partition(":")[0] in sys.modules:
            if task.evaluator is classes[0]:
                return task
            tasks[task.evaluator] = task
    installed = _tasks_from(cls.__module__ for cls in classes)
    tasks = {task.evaluator: task for task in installed} | tasks
    return next((tasks[cls] for cls in classes if cls in tasks), None)


def import_data_classes(class_names: Iterable[str] = ()) -> None:
    """Import the tasks' data classes, so that stored objects are read back as their own classes.

    The built-in tasks' are always imported. Another package's are imported if it registers a task
    and one of these stored `module:Class` names is in that package.
    """
    modules = {name.partition(":")[0] for name in class_names} - sys.modules.keys()
    for task in (*built_in_tasks(), *(_tasks_from(modules) if modules else ())):
        _ = task.inference  # A task's other data classes are in the same module.


def built_in_tasks() -> Iterator[Task]:
    """Yield the built-in tasks. Their evaluators and readers are not imported."""
    return (_load_task(name, place) for name, place in _built_in().items())


def installed_tasks() -> dict[str, list[str]]:
    """Return the places of other packages' tasks by name. Nothing is imported."""
    reserved = {NO_TASK, *_built_in()}
    return {name: places for name, places in entry_points(GROUP).items() if name not in reserved}


@functools.cache
def entry_points(group: str) -> Mapping[str, list[str]]:
    """Return the distinct `module:name` places that packages register under each name."""
    from importlib import metadata

    places: dict[str, list[str]] = {}
    entries = {(item.name, item.module, item.attr) for item in metadata.entry_points(group=group)}
    for name, module, attribute in sorted(entries, key=str):
        places.setdefault(name, []).append(f"{module}:{attribute or ''}")
    return places


def only_place(name: str, places: list[str]) -> str:
    """Return the place of an entry point, and refuse one that several packages register."""
    if len(places) > 1:
        raise UsageError(f"{name!r} is registered as {listed(places)}: uninstall all but one")
    return places[0]


def _built_in() -> Mapping[str, str]:
    places: Mapping[str, str] = provided("built_in_tasks")
    return places


def _tasks_from(modules: Iterable[str]) -> list[Task]:
    """The installed tasks that are defined in the same top-level packages as these modules."""
    packages = set(map(_package, modules))
    return [
        _load_task(name, only_place(name, places))
        for name, places in installed_tasks().items()
        if packages.intersection(map(_package, places))
    ]


def _package(place: str) -> str:
    return place.partition(":")[0].partition(".")[0]


def _load_task(name: str, place: str) -> Task:
    task = _import(name, place)
    if not isinstance(task, Task) or task.name != name:
        raise UsageError(f"{place} must be a truthset.Task named {name!r}, not {shown(task)}")
    return task


def _import(task_name: str, place: str) -> Any:
    try:
        return resolve_name(place)
    except Exception as error:
        raise UserCodeError(
            f"the task {task_name!r} cannot load {place}: {type(error).__name__}: {error}"
        ) from error
