"""Calls an evaluator of either style as Kolena does, and checks what it returns."""

from __future__ import annotations

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from truthset._core.results.aggregator import checked_plots
from truthset.workflow._lookup import Lookup
from truthset.workflow._summaries import fields_of
from truthset.workflow.evaluator import (
    Evaluator,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
)
from truthset.workflow.evaluator_function import EvaluationResults, TestCases
from truthset.workflow.test_case import TestCase
from truthset.workflow.test_suite import TestSuite
from truthset_schemas.errors import InputError, UsageError, UserCodeError, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plain import plain_dict
from truthset_schemas.plot import Plot

Triple = tuple[Any, Any, Any]
Members = Sequence[tuple[TestCase, Sequence[Triple]]]


@dataclass
class Outcome:
    """What an evaluator gave under one configuration. Each dict goes by a test case's name."""

    configuration: Any
    samples: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    cases: dict[str, MetricsTestCase] = field(default_factory=dict)
    plots: dict[str, list[Plot]] = field(default_factory=dict)
    suite: MetricsTestSuite | None = None
    warnings: list[str] = field(default_factory=list)


def name_of(evaluator: Any) -> str:
    """What an evaluator is called in results."""
    if isinstance(evaluator, Evaluator):
        return str(evaluator.display_name())
    while isinstance(evaluator, functools.partial):
        evaluator = evaluator.func
    return str(getattr(evaluator, "__name__", type(evaluator).__name__))


def fifth_parameter(function: Any) -> inspect.Parameter | None:
    """Where a function-style evaluator takes its configuration, however that is annotated."""
    if isinstance(function, type) or not callable(function):
        raise UsageError(
            f"evaluator cannot be {shown(function)}: it takes a function, or an instance of "
            "truthset.workflow.Evaluator"
        )
    parameters = list(inspect.signature(function).parameters.values())
    if any(one.kind is one.VAR_POSITIONAL for one in parameters[:5]):
        return inspect.Parameter("rest", inspect.Parameter.POSITIONAL_ONLY, default=None)
    if len(parameters) < 4:
        raise UsageError(
            f"{name_of(function)} must take test_samples, ground_truths, inferences and test_cases"
        )
    return next((one for one in parameters[4:5] if one.kind is not one.VAR_KEYWORD), None)


def outcomes(
    evaluator: Any, configurations: Sequence[Any], members: Members, suite: TestSuite | None
) -> Iterator[Outcome]:
    """One for each configuration that the evaluator does not skip. No suite, no suite metrics."""
    if isinstance(evaluator, Evaluator):
        yield from _by_class(evaluator, configurations or [None], members, suite)
        return
    for configuration in configurations or [None]:
        if outcome := _by_function(evaluator, configuration, members):
            yield outcome


def _by_class(
    evaluator: Evaluator, configurations: Sequence[Any], members: Members, suite: TestSuite | None
) -> list[Outcome]:
    found = [Outcome(configuration) for configuration in configurations]
    name = type(evaluator).__name__
    for case, triples in members:
        for outcome in found:
            _evaluate_case(evaluator, case, triples, outcome)
    for outcome in found if suite else ():
        place = _place(f"{name}.compute_test_suite_metrics", "", outcome.configuration)
        by_case = [(case, outcome.cases[case.name]) for case, _ in members]
        result = _guarded(
            place, evaluator.compute_test_suite_metrics, suite, by_case, outcome.configuration
        )
        outcome.suite = None if result is None else _checked(place, result, MetricsTestSuite)
    return found


def _evaluate_case(
    evaluator: Evaluator, case: TestCase, triples: Sequence[Triple], outcome: Outcome
) -> None:
    def call(method: str, *more: Any) -> tuple[str, Any]:
        caller = f"{type(evaluator).__name__}.{method}"
        place = _place(caller, f"on the test case {case.name!r}", outcome.configuration)
        arguments = case, list(triples), *more, outcome.configuration
        return place, _guarded(place, getattr(evaluator, method), *arguments)

    place, given = call("compute_test_sample_metrics")
    pairs = _pairs(place, given, MetricsTestSample)
    outcome.samples[case.name] = _by_row(place, pairs, triples, outcome.warnings)
    metrics = [pair[1] for pair in pairs]
    summed = call("compute_test_case_metrics", list(metrics))
    outcome.cases[case.name] = _checked(*summed, MetricsTestCase)
    outcome.plots[case.name] = checked_plots(*call("compute_test_case_plots", metrics))


def _by_function(function: Any, configuration: Any, members: Members) -> Outcome | None:
    rows: dict[tuple[Any, int], int] = {}
    triples: list[Triple] = []
    places: dict[str, list[int]] = {}
    for case, own in members:
        places[case.name], copies = [], Counter[Any]()  # A bootstrap draw repeats samples.
        for triple in own:
            copies[triple[:2]] += 1
            places[case.name].append(rows.setdefault((triple[:2], copies[triple[:2]]), len(rows)))
            triples += [triple] * (len(rows) - len(triples))
    lists = [[triple[part] for triple in triples] for part in range(3)]
    place, parameter = _place(name_of(function), "", configuration), fifth_parameter(function)
    if configuration is not None and parameter and parameter.kind is parameter.KEYWORD_ONLY:
        function = functools.partial(function, **{parameter.name: configuration})
    elif configuration is not None:
        function = functools.partial(_with_last, function, configuration)
    results = _guarded(place, function, *lists, TestCases(members))
    if results is None:
        return None

    _checked(place, results, EvaluationResults)
    outcome = Outcome(configuration)
    pairs = _pairs(place, results.metrics_test_sample, MetricsTestSample)
    metrics = _by_row(place, pairs, triples, outcome.warnings)
    outcome.samples = {name: [metrics[row] for row in own] for name, own in places.items()}
    for case, one in _pairs(place, results.metrics_test_case, MetricsTestCase):
        if outcome.cases.setdefault(_case_name(place, case, places), one) != one:
            raise InputError(f"{place} gave the test case {case.name!r} two sets of metrics")
    for case, plots in _pairs(place, results.plots_test_case or (), object):
        outcome.plots.setdefault(_case_name(place, case, places), []).extend(
            checked_plots(place, plots)
        )
    if results.metrics_test_suite is not None:
        outcome.suite = _checked(place, results.metrics_test_suite, MetricsTestSuite)
    return outcome


def _with_last(function: Callable[..., Any], last: Any, *arguments: Any) -> Any:
    return function(*arguments, last)


def _place(caller: str, scope: str, configuration: Any) -> str:
    under = "" if configuration is None else f"under {configuration.display_name()!r}"
    return " ".join(filter(None, [caller, scope, under]))


def _guarded(place: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise UserCodeError(f"{place} failed: {type(error).__name__}: {error}") from error


def _checked(place: str, value: Any, cls: type) -> Any:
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
    return [(owner, _checked(place, results, cls)) for owner, results in pairs]


def _case_name(place: str, case: object, known: Mapping[str, Any]) -> str:
    if not isinstance(case, TestCase) or case.name not in known:
        raise InputError(f"{place} gave results for {shown(case)}, which is no case of the suite")
    return case.name


def _by_row(
    place: str, pairs: Sequence[tuple[Any, Any]], triples: Sequence[Triple], warnings: list[str]
) -> list[Mapping[str, Any]]:
    """The metrics of each triple's sample. A sample that is there twice takes its own in turn."""
    samples = [triple[0] for triple in triples]
    found: dict[int, Any] = {}
    if len(pairs) == len(samples) and all(
        pair[0] is one for pair, one in zip(pairs, samples, strict=True)
    ):
        found = {row: pair[1] for row, pair in enumerate(pairs)}
    else:
        lookup, seen = Lookup(samples), Counter[int]()
        for sample, metrics in pairs:
            rows = lookup.rows_of(sample)
            if not rows:
                raise InputError(
                    f"{place} gave metrics for {shown(sample)}, which it was not given"
                )
            row = rows[min(seen[rows[0]], len(rows) - 1)]
            seen[rows[0]] += 1
            if found.setdefault(row, metrics) != metrics:
                raise InputError(f"{place} gave {shown(sample)} two sets of metrics")
    if 0 < len(found) < len(samples):
        lacking = [sample for row, sample in enumerate(samples) if row not in found]
        warnings.append(
            f"{place} gave no metrics for {counted(len(lacking), 'sample')}: {listed(lacking, 3)}"
        )
    return [
        plain_dict(fields_of(found[row])) if row in found else FrozenDict()
        for row in range(len(samples))
    ]
