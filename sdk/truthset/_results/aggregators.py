"""Finds the evaluator that sums up a stored run, and checks what evaluators return."""

from __future__ import annotations

import importlib
import inspect
import math
import numbers
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from truthset._results.run import RunInfo
from truthset_evaluators.evaluator import Evaluator, definer_of, settings_as_json
from truthset_schemas.classes import class_name
from truthset_schemas.errors import TruthsetWarning, UsageError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import Plot
from truthset_schemas.scalars import unwrapped

# The only classes that a name in a store can bring to life, and their modules.
BUILT_IN = {
    "mean": ("evaluator", "Evaluator"),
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


def aggregator_name(evaluator: Evaluator) -> str | None:
    """The built-in evaluator that sums up results just as this one does, if any."""
    hooks = "aggregate", "aggregate_labels", "plots"
    definer = None if vars(evaluator).keys() & set(hooks) else definer_of(evaluator, *hooks)
    return None if definer is None else _built_in_name(definer)


def recorded_configuration(evaluator: Evaluator) -> dict[str, Any]:
    """The evaluator's settings, as JSON."""
    return {**settings_as_json(evaluator.configuration), **evaluator._fixed_settings()}


def evaluator_for(info: RunInfo, given: object) -> Evaluator | None:
    """The evaluator that the user gave, or else the built-in one that the run names."""
    if given is not None and info.workflow is not None:
        from truthset.workflow._slices import adapted

        return adapted(given, info)
    if given is not None:
        return _checked_same(info, given)
    if info.aggregator not in BUILT_IN:
        return None
    module, title = BUILT_IN[info.aggregator]
    cls: type[Evaluator] = getattr(importlib.import_module(f"truthset_evaluators.{module}"), title)
    accepted = inspect.signature(cls).parameters
    return cls(**{name: value for name, value in info.configuration.items() if name in accepted})


def _checked_same(info: RunInfo, given: object) -> Evaluator:
    if not isinstance(given, Evaluator):
        raise UsageError(
            f"evaluator cannot be {shown(given)}: it takes an instance of an Evaluator"
        )
    settings = recorded_configuration(given)
    differences = [
        f"{name} was {shown(value)}, not {shown(settings[name])}"
        for name, value in info.configuration.items()
        if settings.get(name, value) != value
    ]
    if given.task != info.task:
        differences = [f"it was {info.evaluator}, not {class_name(type(given))}"]
    if not differences:
        return given
    message = f"evaluation {info.id} was scored by another evaluator: {'; '.join(differences)}"
    if any(_built_in_name(cls) not in (None, "mean") for cls in type(given).__mro__):
        raise UsageError(f"{message}. Its matches hold only for its own settings")
    warnings.warn(message, TruthsetWarning, stacklevel=4)
    return given


def checked_metrics(method: str, metrics: object) -> FrozenDict[str, float | None]:
    """Return what `aggregate` gave as Python numbers, with None for NaN."""
    if not isinstance(metrics, Mapping):
        raise UsageError(f"{method} must return a dict of numbers by name, not {shown(metrics)}")
    checked: dict[str, float | None] = {}
    for name, given in metrics.items():
        value = given if type(given) is float else unwrapped(given)
        if not isinstance(name, str) or not isinstance(value, numbers.Real | None):
            raise UsageError(
                f"{method} must return numbers or None by name, but {shown(name)} is {shown(given)}"
            )
        if isinstance(value, numbers.Integral):
            checked[name] = int(value)
        else:
            checked[name] = None if value is None or math.isnan(value) else float(value)
    return FrozenDict(checked)


def checked_plots(method: str, plots: object) -> list[Plot]:
    """Return what `plots` gave as a list. None is no plots."""
    found = list(plots) if isinstance(plots, Iterable) else [] if plots is None else None
    if found is None or not all(isinstance(plot, Plot) for plot in found):
        raise UsageError(f"{method} must give a list of plots, not {shown(plots)}")
    return found
