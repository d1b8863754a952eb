"""What a run records of its evaluator, and the evaluator that a stored run can have again."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

from truthset._core.results.run import HOOKS, PLAIN, Aggregation, RunInfo
from truthset_evaluators.code_hash import FUNCTION_CODE, Code
from truthset_evaluators.evaluator import Evaluator, definer_of, is_custom, settings_as_json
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

# The only classes that a name in a store can bring to life, and their modules.
BUILT_IN = {
    PLAIN: ("evaluator", "Evaluator"),
    "classification": ("classification.evaluator", "ClassificationEvaluator"),
    "detection": ("detection.evaluator", "DetectionEvaluator"),
    "novelty": ("novelty.evaluator", "NoveltyEvaluator"),
    "scene-graph": ("scene_graph.evaluator", "SceneGraphEvaluator"),
    "segmentation": ("segmentation.evaluator", "PixelEvaluator"),
    "sound": ("sound.evaluator", "SoundEventEvaluator"),
}


def _built_in_name(cls: type) -> str | None:
    place = cls.__module__.partition("truthset_evaluators.")[2], cls.__name__
    return next((name for name, home in BUILT_IN.items() if home == place), None)


def overrides_of(evaluator: Evaluator) -> tuple[str, ...]:
    """Those of `HOOKS` that are not a built-in evaluator's."""
    return tuple(
        hook
        for hook in HOOKS
        if hook in vars(evaluator) or _built_in_name(definer_of(evaluator, hook)) is None
    )


def check_measures(evaluator: Evaluator) -> dict[str, Measure]:
    """Return the declared measures. Refuse those that no samples could make right."""
    declared, title = declared_measures(evaluator), type(evaluator).__name__
    if declared and not {"aggregate", "aggregate_labels"}.intersection(overrides_of(evaluator)):
        inherited = aggregate_measures(evaluator)
        for name, measure in declared.items():
            if isinstance(measure, Computed) and measure_named(inherited, name) is None:
                raise UsageError(
                    f"{title}.measures[{name!r}] is Computed, but {title} has no aggregate to "
                    f"compute it. For the mean of the samples' metric, use Mean({name!r})"
                )
    return declared


def aggregation_of(evaluator: Evaluator, whole: BatchResult) -> Aggregation:
    """Describe how an evaluator sums up these results. Measures that do not fit are refused."""
    measures, overrides = check_measures(evaluator), overrides_of(evaluator)
    base = next(filter(None, map(_built_in_name, type(evaluator).__mro__)))
    check_inputs(type(evaluator).__name__, measures, whole)
    if "aggregate" not in overrides and is_custom(evaluator):
        taken = set(evaluator._sample_metrics)
        if base != PLAIN:
            taken.update(evaluator.aggregate(Results(whole)))
        measures |= default_means(measures, whole.metrics, taken)
    return Aggregation(
        base,
        overrides,
        aggregation_code(evaluator) if overrides else None,
        {name: to_json(measure) for name, measure in measures.items()},
    )


def aggregation_code(evaluator: Evaluator) -> str:
    """A hash of the user's own `aggregate` and `aggregate_labels`."""
    return evaluator._aggregation_code or Code(evaluator, "aggregate", "aggregate_labels").hash()


def version_of(evaluator: Evaluator) -> str | None:
    """Its `version` as text. An attribute of that name with another kind of value is none."""
    try:
        version = getattr(evaluator, "version", None)
    except Exception:  # A property with another purpose may fail before the first run.
        return None
    is_version = isinstance(version, str | int | float) and not isinstance(version, bool)
    return str(version) if is_version else None


def recorded_configuration(evaluator: Evaluator) -> dict[str, Any]:
    """The evaluator's settings, as JSON."""
    return {**settings_as_json(evaluator.configuration), **evaluator._fixed_settings()}


def evaluator_for(info: RunInfo, given: object) -> Evaluator | None:
    """The evaluator that the user gave, or else the built-in one that the run names."""
    if given is not None and info.workflow is not None:
        adapted: Evaluator = provided("workflow_evaluator")(given, info)
        return adapted
    if given is not None:
        return _checked_same(info, given)
    return None if info.aggregation.overrides else base_of(info)


def base_of(info: RunInfo) -> Evaluator | None:
    """The built-in evaluator that a run's was or extended, with the same settings."""
    if info.aggregation.base not in BUILT_IN:
        return None
    module, title = BUILT_IN[info.aggregation.base]
    cls: type[Evaluator] = getattr(importlib.import_module(f"truthset_evaluators.{module}"), title)
    return cls.from_configuration(info.configuration)


def _checked_same(info: RunInfo, given: object) -> Evaluator:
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
    if given.task != info.task:
        differences = [f"it was {info.evaluator}, not {class_name(type(given))}"]
    if not differences:
        return given
    message = f"evaluation {info.id} was scored by another evaluator: {'; '.join(differences)}"
    if any(_built_in_name(cls) not in (None, PLAIN) for cls in type(given).__mro__):
        raise UsageError(f"{message}. Its matches hold only for its own settings")
    warnings.warn(message, TruthsetWarning, stacklevel=4)
    return given
