"""A workflow's evaluator as one of the core's, so that `where` and `by` have metrics."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset._core.results.run import RunInfo, Summary
from truthset.workflow._calling import Outcome, fifth_parameter, name_of, outcomes
from truthset.workflow._summaries import summary_of
from truthset.workflow.evaluator import Evaluator as ClassStyle
from truthset.workflow.test_case import TestCase
from truthset.workflow.workflow import Workflow
from truthset_evaluators.code_hash import Code
from truthset_evaluators.evaluator import Evaluator, Metrics, settings_as_json
from truthset_evaluators.measures.declared import declared_measures
from truthset_evaluators.measures.definitions import Computed, Measure
from truthset_schemas.errors import UsageError, listed
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.plot import Plot
from truthset_schemas.results import Results

_SLICE_NUMBERS = itertools.count(1)


class WorkflowEvaluator(Evaluator):
    """Evaluates a slice from scratch, as a test case of its own."""

    def __init__(self, workflow: str, evaluator: Any, configuration: Any) -> None:
        self.task, self.measures = workflow, workflow_measures(evaluator)
        self._aggregation_code = workflow_code(evaluator)
        self._evaluator, self._chosen = unused_copy(evaluator), configuration
        own = {} if configuration is None else settings_as_json(configuration)
        name = None if configuration is None else str(configuration.display_name())
        self.configuration = own | {"evaluator": name_of(evaluator), "display_name": name}

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """The numbers among the test case metrics."""
        return _numbers(self._summary(results).metrics) if results else {}

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """The numbers in the per-class rows."""
        return {label: _numbers(row) for label, row in self._summary(results).labels.items()}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """The test case plots."""
        return [plot for plots in self._outcome(results).plots.values() for plot in plots]

    def _summary(self, results: Sequence[SampleEvaluation]) -> Summary:
        return summary_of(next(iter(self._outcome(results).cases.values()), None))

    def _outcome(self, results: Sequence[SampleEvaluation]) -> Outcome:
        subset = Results.of(results)
        memo = subset.memo
        if self not in memo:
            # A sample may have a row for each case, which counts once. A draw's repeats all count.
            held = [(one.sample, one.ground_truth, one.inference) for one in results]
            rows, firsts = zip(held, subset.rows.tolist(), strict=True), dict[Any, int]()
            triples = [triple for triple, row in rows if firsts.setdefault(triple, row) == row]
            members = [(_Slice(self.task, triples), triples)]
            chosen = [] if self._chosen is None else [self._chosen]
            memo[self] = next(
                outcomes(unused_copy(self._evaluator), chosen, members, None), Outcome(self._chosen)
            )
        outcome: Outcome = memo[self]
        return outcome


def workflow_measures(evaluator: Any) -> dict[str, Measure]:
    """What an evaluator of either style declares. Only it can compute its metrics."""
    while isinstance(evaluator, functools.partial):
        evaluator = evaluator.func
    declared = declared_measures(evaluator)
    for name, measure in declared.items():
        if not isinstance(measure, Computed):
            raise UsageError(
                f"{name_of(evaluator)}.measures[{name!r}] cannot be a {type(measure).__name__}: "
                "a workflow computes its own metrics, so declare it as Computed"
            )
    return declared


def workflow_code(evaluator: Any) -> str:
    """A hash of all that computes a workflow's numbers."""
    methods = (f"compute_test_{level}_metrics" for level in ("sample", "case", "suite"))
    return Code(evaluator, *methods if isinstance(evaluator, ClassStyle) else ()).hash(
        constants=False
    )


def unused_copy(evaluator: Any) -> Any:
    """A copy with caches of its own, since evaluators keep thresholds from one case to the next."""
    if not isinstance(evaluator, ClassStyle):
        return evaluator
    twin = copy.copy(evaluator)
    vars(twin).update({name: _copied(value) for name, value in vars(evaluator).items()})
    return twin


def _copied(value: Any) -> Any:
    """Containers are copied at any depth. Other things, such as a model, are shared."""
    if not isinstance(value, dict | list | set) or isinstance(value, Hashable):
        return value
    twin = copy.copy(value)
    if isinstance(twin, dict | list):
        for key in list(twin) if isinstance(twin, dict) else range(len(twin)):
            twin[key] = _copied(twin[key])
    return twin


def _numbers(values: Mapping[str, Any]) -> Metrics:
    return {name: value for name, value in values.items() if not isinstance(value, str)}


class _Slice(TestCase):
    """A case that no store has. Its name is new, since evaluators often cache by that."""

    def __init__(self, workflow: str, triples: Sequence[tuple[Any, Any, Any]]) -> None:
        vars(self)["workflow"] = Workflow(workflow, *map(type, triples[0]))
        name = f"slice {next(_SLICE_NUMBERS)}"
        self._point_at(Path(), {"name": name, "version": 0, "description": ""})
        self._pairs = [triple[:2] for triple in triples]

    def iter_test_samples(self) -> Iterator[tuple[Any, Any]]:
        return iter(self._pairs)


def adapted(given: Any, info: RunInfo) -> Evaluator:
    """Wrap the evaluator that a user passes in again for a stored run of a workflow."""
    wanted = info.configuration["display_name"]
    known: dict[Any, Any]
    if name_of(given) != info.configuration["evaluator"]:
        raise UsageError(
            f"evaluation {info.id} was scored by {info.configuration['evaluator']}, "
            f"not by {name_of(given)}"
        )
    if isinstance(given, ClassStyle):
        known = {str(one.display_name()): one for one in given.configurations} or {None: None}
    else:
        parameter = fifth_parameter(given)
        bound = (
            None if parameter is None or parameter.default is parameter.empty else parameter.default
        )
        known = {None if bound is None else str(bound.display_name()): bound}
    if wanted not in known:
        raise UsageError(
            f"evaluation {info.id} has the configuration {wanted!r}, and the evaluator given has "
            f"{listed(known)}. Give a function its configuration with functools.partial"
        )
    return WorkflowEvaluator(info.task, given, known[wanted])
