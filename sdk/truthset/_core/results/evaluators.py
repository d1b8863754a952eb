"""Records an evaluator in a run, and recreates it for a stored run."""

from __future__ import annotations

import functools
import warnings
from typing import Any

from truthset._core.results.run_data import HOOKS, Aggregation, RunInfo
from truthset._core.tasks import NO_TASK, find_task, task_of
from truthset_evaluators.code_hash import FUNCTION_CODE, Code
from truthset_evaluators.evaluator import Evaluator, definer_of, overrides_scoring, settings_as_json
from truthset_evaluators.measures.checking import check_inputs
from truthset_evaluators.measures.computing import default_means
from truthset_evaluators.measures.declared import (
    aggregate_measures,
    declared_measures,
    measure_named,
)
from truthset_evaluators.measures.definitions import Computed, Measure, to_json
from truthset_schemas.classes import class_name
from truthset_schemas.errors import TruthsetWarning, UsageError, shown
from truthset_schemas.lazy import provided
from truthset_schemas.results import BatchResult, Results


def base_class_of(evaluator: Evaluator) -> type[Evaluator]:
    """Return the nearest of the evaluator's classes that a store can recreate."""
    task = task_of(evaluator)
    return Evaluator if task is None else task.evaluator


def overrides_of(evaluator: Evaluator) -> tuple[str, ...]:
    """Return the names in `HOOKS` whose code a store cannot recreate."""
    registered = base_class_of(evaluator).__mro__
    return tuple(
        hook
        for hook in HOOKS
        if hook in vars(evaluator) or definer_of(evaluator, hook) not in registered
    )


def check_measures(evaluator: Evaluator) -> dict[str, Measure]:
    """Return the declared measures. Raise `UsageError` for a `Computed` that nothing computes."""
    declared, title = declared_measures(evaluator), type(evaluator).__name__
    aggregates = {"aggregate", "aggregate_labels"}
    if declared and not aggregates.intersection(overrides_of(evaluator)):
        inherited = aggregate_measures(evaluator)
        inherited |= declared_measures(definer_of(evaluator, *aggregates))
        for name, measure in declared.items():
            if isinstance(measure, Computed) and measure_named(inherited, name) is None:
                raise UsageError(
                    f"{title}.measures[{name!r}] is Computed, but {title} has no aggregate to "
                    f"compute it. For the mean of the samples' metric, use Mean({name!r})"
                )
    return declared


def aggregation_of(evaluator: Evaluator, whole: BatchResult) -> Aggregation:
    """Describe how the evaluator aggregates these results.

    Raises `UsageError` if a measure reads something that the results lack.
    """
    measures, overrides = check_measures(evaluator), overrides_of(evaluator)
    check_inputs(type(evaluator).__name__, measures, whole)
    aggregator = definer_of(evaluator, "aggregate")
    if "aggregate" not in overrides and overrides_scoring(evaluator, aggregator):
        skipped = set(getattr(evaluator.aggregate, "not_averaged", ()))
        if aggregator is not Evaluator:
            skipped.update(evaluator.aggregate(Results(whole)))
        measures |= default_means(measures, whole.metrics, skipped)
    task = task_of(evaluator)
    return Aggregation(
        NO_TASK if task is None else task.name,
        overrides,
        aggregation_code(evaluator) if overrides else None,
        {name: to_json(measure) for name, measure in measures.items()},
    )


@functools.singledispatch
def aggregation_code(evaluator: Evaluator) -> str:
    """Hash the user's `aggregate` and `aggregate_labels`. An adapter registers its own hash."""
    return Code(evaluator, "aggregate", "aggregate_labels", base=base_class_of(evaluator)).hash()


def version_of(evaluator: Evaluator) -> str | None:
    """Return the evaluator's `version` as text, or None unless it is text or a number."""
    try:
        version = getattr(evaluator, "version", None)
    except Exception:  # A property with another purpose may fail before the first run.
        return None
    is_version = isinstance(version, str | int | float) and not isinstance(version, bool)
    return str(version) if is_version else None


def recorded_configuration(evaluator: Evaluator) -> dict[str, Any]:
    """Return the evaluator's settings as JSON."""
    required = settings_as_json(evaluator.required_configuration())
    return settings_as_json(evaluator.configuration) | required


def recreate(info: RunInfo) -> Evaluator | None:
    """Recreate the run's evaluator, or return None if that needs a user's code."""
    return None if info.aggregation.overrides else recreate_base(info)


def recreate_base(info: RunInfo) -> Evaluator | None:
    """Recreate the registered evaluator that the run used or extended, if it is installed."""
    if (base := info.aggregation.base) == NO_TASK:
        return Evaluator()
    task = None if base is None else find_task(base)
    return None if task is None else task.evaluator.from_configuration(info.configuration)


def accept_evaluator(info: RunInfo, given: object) -> Evaluator:
    """Return the evaluator that a user passed for a stored run, after comparing its settings."""
    if info.workflow is not None:
        adapted: Evaluator = provided("workflow_evaluator")(given, info)
        return adapted
    if not isinstance(given, Evaluator):
        raise UsageError(
            f"evaluator cannot be {shown(given)}: it takes an instance of an Evaluator"
        )
    settings = recorded_configuration(given)
    differences = [
        f"{name} was {shown(value)}, not {shown(settings[name])}"
        for name, value in info.configuration.items()
        if settings.get(name, value) != value and name != FUNCTION_CODE
    ]
    if type(given) is base_class_of(given) and given.task == info.task and not differences:
        # A setting at its default may go unrecorded, on either side.
        original = recorded_configuration(recreate_base(info) or given)
        differences = [
            f"{name} was {shown(original.get(name))}, not {shown(settings.get(name))}"
            for name in sorted(original.keys() ^ settings.keys())
        ]
    if given.task != info.task:
        differences = [f"it was {info.evaluator}, not {class_name(type(given))}"]
    if not differences:
        return given
    message = f"evaluation {info.id} was scored by another evaluator: {'; '.join(differences)}"
    if task_of(given) is not None:
        raise UsageError(f"{message}. Its matches are valid only for the original settings")
    warnings.warn(message, TruthsetWarning, stacklevel=4)
    return given
