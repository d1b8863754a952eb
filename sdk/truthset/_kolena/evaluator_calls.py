"""Calls an evaluator of either style as Kolena does, and checks what it returns."""

from __future__ import annotations

import functools
import inspect
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from truthset._core.results.aggregator import as_plots
from truthset._kolena.evaluator import (
    EvaluationResults,
    Evaluator,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
    TestCases,
)
from truthset._kolena.objects import SampleLookup
from truthset._kolena.test_case import TestCase
from truthset._kolena.test_suite import TestSuite
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, UsageError, UserCodeError, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plain import plain_dict
from truthset_schemas.plot import Plot

Triple = tuple[Any, Any, Any]
Members = Sequence[tuple[TestCase, Sequence[Triple]]]


@dataclass
class EvaluatorOutput:
    """What an evaluator returned for one configuration. Each dict is keyed by test case name."""

    configuration: Any
    samples: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    cases: dict[str, MetricsTestCase] = field(default_factory=dict)
    plots: dict[str, list[Plot]] = field(default_factory=dict)
    suite: MetricsTestSuite | None = None
    warnings: list[str] = field(default_factory=list)


def fields_of(metrics: DataObject) -> dict[str, Any]:
    """Each field's value."""
    return {name: getattr(metrics, name) for name in field_types(type(metrics))}


def evaluator_name(evaluator: Any) -> str:
    """The evaluator's name in results."""
    if isinstance(evaluator, Evaluator):
        return str(evaluator.display_name())
    while isinstance(evaluator, functools.partial):
        evaluator = evaluator.func
    return str(getattr(evaluator, "__name__", type(evaluator).__name__))


def configuration_parameter(function: Any) -> inspect.Parameter | None:
    """The parameter by which a function-style evaluator takes its configuration, if any."""
    if isinstance(function, type) or not callable(function):
        raise UsageError(
            f"evaluator cannot be {shown(function)}: it takes a function, or an instance of "
            "truthset.workflow.Evaluator"
        )
    parameters = list(inspect.signature(function).parameters.values())
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters[:5]):
        return inspect.Parameter("rest", inspect.Parameter.POSITIONAL_ONLY, default=None)
    if len(parameters) < 4:
        raise UsageError(
            f"{evaluator_name(function)} must take test_samples, ground_truths, inferences "
            "and test_cases"
        )
    takes_one = len(parameters) > 4 and parameters[4].kind is not inspect.Parameter.VAR_KEYWORD
    return parameters[4] if takes_one else None


def run_evaluator(
    evaluator: Any, configurations: Sequence[Any], members: Members, suite: TestSuite | None
) -> Iterator[EvaluatorOutput]:
    """Run the evaluator once for each configuration. Suite metrics need a `suite`."""
    if isinstance(evaluator, Evaluator):
        yield from _run_class(evaluator, configurations or [None], members, suite)
        return
    for configuration in configurations or [None]:
        if output := _run_function(evaluator, configuration, members):
            yield output


def _run_class(
    evaluator: Evaluator, configurations: Sequence[Any], members: Members, suite: TestSuite | None
) -> list[EvaluatorOutput]:
    outputs = [EvaluatorOutput(configuration) for configuration in configurations]
    name = type(evaluator).__name__
    evaluator._start_run()
    for case, triples in members:
        for output in outputs:
            _evaluate_case(evaluator, case, triples, output)
    for output in outputs if suite else ():
        place = _describe_call(f"{name}.compute_test_suite_metrics", "", output.configuration)
        by_case = [(case, output.cases[case.name]) for case, _ in members]
        result = _call_user_code(
            place, evaluator.compute_test_suite_metrics, suite, by_case, output.configuration
        )
        output.suite = None if result is None else _require_type(place, result, MetricsTestSuite)
    return outputs


def _evaluate_case(
    evaluator: Evaluator, case: TestCase, triples: Sequence[Triple], output: EvaluatorOutput
) -> None:
    def call(method: str, *more: Any) -> tuple[str, Any]:
        caller = f"{type(evaluator).__name__}.{method}"
        place = _describe_call(caller, f"on the test case {case.name!r}", output.configuration)
        arguments = case, list(triples), *more, output.configuration
        return place, _call_user_code(place, getattr(evaluator, method), *arguments)

    place, given = call("compute_test_sample_metrics")
    pairs = _pairs(place, given, MetricsTestSample)
    output.samples[case.name] = _metrics_by_row(place, pairs, triples, output.warnings)
    metrics = [pair[1] for pair in pairs]
    case_metrics = call("compute_test_case_metrics", list(metrics))
    output.cases[case.name] = _require_type(*case_metrics, MetricsTestCase)
    output.plots[case.name] = as_plots(*call("compute_test_case_plots", metrics))


def _run_function(function: Any, configuration: Any, members: Members) -> EvaluatorOutput | None:
    rows: dict[tuple[Any, int], int] = {}
    triples: list[Triple] = []
    places: dict[str, list[int]] = {}
    for case, case_rows in members:
        places[case.name], copies = [], Counter[Any]()  # A bootstrap draw repeats samples.
        for triple in case_rows:
            copies[triple[:2]] += 1
            places[case.name].append(rows.setdefault((triple[:2], copies[triple[:2]]), len(rows)))
            triples += [triple] * (len(rows) - len(triples))
    lists = [[triple[part] for triple in triples] for part in range(3)]
    place = _describe_call(evaluator_name(function), "", configuration)
    parameter = configuration_parameter(function)
    if configuration is not None and parameter and parameter.kind is parameter.KEYWORD_ONLY:
        function = functools.partial(function, **{parameter.name: configuration})
    elif configuration is not None:
        function = functools.partial(_with_last, function, configuration)
    results = _call_user_code(place, function, *lists, TestCases(members))
    if results is None:
        return None

    _require_type(place, results, EvaluationResults)
    output = EvaluatorOutput(configuration)
    pairs = _pairs(place, results.metrics_test_sample, MetricsTestSample)
    metrics = _metrics_by_row(place, pairs, triples, output.warnings)
    output.samples = {name: [metrics[row] for row in places[name]] for name in places}
    for case, case_metrics in _pairs(place, results.metrics_test_case, MetricsTestCase):
        if output.cases.setdefault(_case_name(place, case, places), case_metrics) != case_metrics:
            raise InputError(f"{place} gave the test case {case.name!r} two sets of metrics")
    for case, plots in _pairs(place, results.plots_test_case or (), object):
        output.plots.setdefault(_case_name(place, case, places), []).extend(as_plots(place, plots))
    if results.metrics_test_suite is not None:
        output.suite = _require_type(place, results.metrics_test_suite, MetricsTestSuite)
    return output


def _with_last(function: Callable[..., Any], last: Any, *arguments: Any) -> Any:
    return function(*arguments, last)


def _describe_call(caller: str, scope: str, configuration: Any) -> str:
    under = "" if configuration is None else f"under {configuration.display_name()!r}"
    return " ".join(filter(None, [caller, scope, under]))


def _call_user_code(place: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise UserCodeError(f"{place} failed: {type(error).__name__}: {error}") from error


def _require_type(place: str, value: Any, cls: type) -> Any:
    if not isinstance(value, cls):
        raise UsageError(f"{place} must give an instance of {cls.__name__}, not {shown(value)}")
    return value


def _pairs(place: str, given: Any, cls: type) -> list[tuple[Any, Any]]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(
                f"{place} must give a list of pairs, each a sample or a test case and its "
                f"results, not {shown(pair)}"
            )
    return [(owner, _require_type(place, results, cls)) for owner, results in pairs]


def _case_name(place: str, case: object, known: Mapping[str, Any]) -> str:
    if not isinstance(case, TestCase) or case.name not in known:
        raise InputError(f"{place} gave results for {shown(case)}, which is not in the suite")
    return case.name


def _metrics_by_row(
    place: str, pairs: Sequence[tuple[Any, Any]], triples: Sequence[Triple], warnings: list[str]
) -> list[Mapping[str, Any]]:
    """Order the returned metrics as the samples are. A repeated sample takes them in turn."""
    samples = [triple[0] for triple in triples]
    by_row: dict[int, Any] = {}
    returned = [pair[0] for pair in pairs]
    if len(returned) == len(samples) and all(map(operator.is_, returned, samples)):
        by_row = {row: pair[1] for row, pair in enumerate(pairs)}
    else:
        lookup, seen = SampleLookup(samples), Counter[int]()
        for sample, metrics in pairs:
            rows = lookup.rows_of(sample)
            if not rows:
                raise InputError(
                    f"{place} gave metrics for {shown(sample)}, which it was not given"
                )
            row = rows[min(seen[rows[0]], len(rows) - 1)]
            seen[rows[0]] += 1
            if by_row.setdefault(row, metrics) != metrics:
                raise InputError(f"{place} gave {shown(sample)} two sets of metrics")
    if 0 < len(by_row) < len(samples):
        missing = [sample for row, sample in enumerate(samples) if row not in by_row]
        warnings.append(
            f"{place} gave no metrics for {counted(len(missing), 'sample')}: {listed(missing, 3)}"
        )
    return [
        plain_dict(fields_of(by_row[row])) if row in by_row else FrozenDict()
        for row in range(len(samples))
    ]
