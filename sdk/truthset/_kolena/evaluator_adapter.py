"""Adapts a workflow's evaluator to `truthset.Evaluator`, so that slices have metrics."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset._core.results.evaluators import aggregation_code
from truthset._core.results.run_data import RunInfo, Summary
from truthset._kolena.evaluator import Evaluator as ClassStyle
from truthset._kolena.evaluator import EvaluatorConfiguration
from truthset._kolena.evaluator_calls import (
    EvaluatorOutput,
    configuration_parameter,
    evaluator_name,
    fields_of,
    run_evaluator,
)
from truthset._kolena.stored import Workflow
from truthset._kolena.test_case import TestCase
from truthset_evaluators.code_hash import Code
from truthset_evaluators.copying import with_own_containers
from truthset_evaluators.evaluator import Evaluator, Metrics, settings_as_json
from truthset_evaluators.measures.declared import declared_measures
from truthset_evaluators.measures.definitions import Computed, Measure
from truthset_schemas.classes import class_tree
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import UsageError, listed
from truthset_schemas.frozen import FrozenDict, freeze
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.plot import Plot
from truthset_schemas.results import Results

_SLICE_NUMBERS = itertools.count(1)
_CLASS_FIELD = re.compile(r"(^|_)(class|label|category)(_?(id|index|idx))?$|^id$", re.IGNORECASE)


class WorkflowEvaluator(Evaluator):
    """Evaluates a slice from scratch, as a test case of its own."""

    def __init__(self, workflow: str, evaluator: Any, configuration: Any) -> None:
        self.task, self.measures = workflow, workflow_measures(evaluator)
        self.code_hash = _hash_code(evaluator)
        self._evaluator, self._workflow_configuration = fresh_copy(evaluator), configuration
        settings = {} if configuration is None else settings_as_json(configuration)
        name = _display_name(configuration)
        self.configuration = settings | {
            "evaluator": evaluator_name(evaluator),
            "display_name": name,
        }

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """The numbers among the test case metrics."""
        return _numbers(self._summary(results).metrics) if results else {}

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """The numbers in the per-class rows."""
        return {label: _numbers(row) for label, row in self._summary(results).labels.items()}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """The test case plots."""
        return [plot for plots in self._output(results).plots.values() for plot in plots]

    def _summary(self, results: Sequence[SampleEvaluation]) -> Summary:
        return summary_of(next(iter(self._output(results).cases.values()), None))

    def _output(self, results: Sequence[SampleEvaluation]) -> EvaluatorOutput:
        subset = Results.of(results)
        return subset.cached(self, lambda: self._run(subset))

    def _run(self, subset: Results) -> EvaluatorOutput:
        # Count a sample once across test cases, but keep the repeats of a bootstrap draw.
        given = [(result.sample, result.ground_truth, result.inference) for result in subset]
        rows, firsts = zip(given, subset.rows.tolist(), strict=True), dict[Any, int]()
        triples = [triple for triple, row in rows if firsts.setdefault(triple, row) == row]
        members = [(_Slice(self.task, triples), triples)]
        chosen = self._workflow_configuration
        outputs = run_evaluator(fresh_copy(self._evaluator), [chosen], members, None)
        return next(outputs, EvaluatorOutput(chosen))


def workflow_measures(evaluator: Any) -> dict[str, Measure]:
    """The measures that a class or a function declares, which must all be `Computed`."""
    while isinstance(evaluator, functools.partial):
        evaluator = evaluator.func
    declared = declared_measures(evaluator)
    for name, measure in declared.items():
        if not isinstance(measure, Computed):
            raise UsageError(
                f"{evaluator_name(evaluator)}.measures[{name!r}] cannot be a "
                f"{type(measure).__name__}: a workflow computes its own metrics, "
                "so declare it as Computed"
            )
    return declared


@aggregation_code.register
def _(evaluator: WorkflowEvaluator) -> str:
    return evaluator.code_hash


def _hash_code(evaluator: Any) -> str:
    """A hash of the code that computes a workflow's metrics."""
    levels = ("sample", "case", "suite") if isinstance(evaluator, ClassStyle) else ()
    methods = (f"compute_test_{level}_metrics" for level in levels)
    return Code(evaluator, *methods, base=ClassStyle).hash(constants=False)


def fresh_copy(evaluator: Any) -> Any:
    """A copy with caches of its own, since evaluators keep thresholds from one case to the next."""
    return with_own_containers(evaluator) if isinstance(evaluator, ClassStyle) else evaluator


def _display_name(configuration: Any) -> str | None:
    return None if configuration is None else str(configuration.display_name())


def _numbers(values: Mapping[str, Any]) -> Metrics:
    return {name: value for name, value in values.items() if not isinstance(value, str)}


class _Slice(TestCase):
    """An unstored test case. Its name is unique, since evaluators often cache by name."""

    def __init__(self, workflow: str, triples: Sequence[tuple[Any, Any, Any]]) -> None:
        vars(self)["workflow"] = Workflow(workflow, *map(type, triples[0]))
        name = f"slice {next(_SLICE_NUMBERS)}"
        self._set_record(Path(), {"name": name, "version": 0, "description": ""})
        self._pairs = [triple[:2] for triple in triples]

    def iter_test_samples(self) -> Iterator[tuple[Any, Any]]:
        return iter(self._pairs)


def adapt_stored(given: Any, info: RunInfo) -> Evaluator:
    """Wrap the evaluator that a user passes in again for a stored run of a workflow."""
    wanted = info.configuration["display_name"]
    if evaluator_name(given) != info.configuration["evaluator"]:
        raise UsageError(
            f"evaluation {info.id} was scored by {info.configuration['evaluator']}, "
            f"not by {evaluator_name(given)}"
        )
    if isinstance(given, ClassStyle):
        configurations = list(given.configurations) or [None]
    else:
        parameter = configuration_parameter(given)
        has_default = parameter is not None and parameter.default is not parameter.empty
        configurations = [parameter.default if parameter and has_default else None]
    known = {_display_name(configuration): configuration for configuration in configurations}
    if wanted is not None and list(known) == [None] and (rebuilt := _rebuilt(given, info)):
        known[wanted] = rebuilt
    if wanted not in known:
        advice = (
            f"Pass an instance that has it, as in {type(given).__name__}([...])"
            if isinstance(given, ClassStyle)
            else "Give a function its configuration with functools.partial"
        )
        raise UsageError(
            f"evaluation {info.id} has the configuration {wanted!r}, and the evaluator given has "
            f"{listed(name for name in known if name is not None) or 'none'}. {advice}"
        )
    return WorkflowEvaluator(info.task, given, known[wanted])


def _rebuilt(evaluator: Any, info: RunInfo) -> EvaluatorConfiguration | None:
    """Make a run's configuration from its recorded fields, with a class of the evaluator's module.

    Returns None unless exactly one class gives back the same fields and display name.
    """
    from pydantic import TypeAdapter

    fields = {
        name: value
        for name, value in info.configuration.items()
        if name not in ("evaluator", "display_name")
    }
    members = getattr(inspect.getmodule(getattr(evaluator, "func", evaluator)), "__dict__", {})
    found = []
    for cls in class_tree(EvaluatorConfiguration):
        if any(cls is member for member in members.values()):
            with contextlib.suppress(Exception):  # The user's checks may raise anything.
                made = TypeAdapter(cls).validate_python(fields)
                is_named = _display_name(made) == info.configuration["display_name"]
                found += [made] if is_named and settings_as_json(made) == fields else []
    return found[0] if len(found) == 1 else None


def summary_of(metrics: DataObject | None) -> Summary:
    """Flatten case or suite metrics. With several per-class lists, names get the list's prefix."""
    if metrics is None:
        return Summary()
    declared = field_types(type(metrics))
    lists = [name for name, kind in declared.items() if any(part.parts for part in kind.members)]
    values = fields_of(metrics)
    labels: dict[str, dict[str, Any]] = {}
    for name in lists:
        rows = [_scalars(fields_of(row)) for row in values.pop(name) or ()]
        prefix = f"{name}." if len(lists) > 1 else ""
        for label, row in _labelled(rows):
            labels.setdefault(label, {}).update({prefix + key: value for key, value in row.items()})
    return Summary(FrozenDict(_scalars(values)), freeze(labels))


def _scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _scalar(value) for name, value in values.items()}


def _scalar(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str | int | float) else value.name
    return int(value) if isinstance(value, bool) else value if value == value else None


def _labelled(rows: Sequence[dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    """Name each row by its first text field or class number, and by its position if need be."""
    shared = [name for name in (rows[0] if rows else ()) if all(name in row for row in rows)]
    texts = [name for name in shared if any(isinstance(row[name], str) for row in rows)]
    key = next(iter(texts or filter(_CLASS_FIELD.search, shared)), None)
    if key is None:
        return [(f"#{position}", row) for position, row in enumerate(rows)]
    labels = [str(row[key]) for row in rows]
    if len(set(labels)) < len(labels):
        return [(f"{row[key]} #{position}", row) for position, row in enumerate(rows)]
    remainders = ({name: value for name, value in row.items() if name != key} for row in rows)
    return [(label, rest or row) for label, rest, row in zip(labels, remainders, rows, strict=True)]
