"""Evaluators as classes and as functions, their configurations, and the three levels of metrics."""

from __future__ import annotations

import abc
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Optional

from truthset._kolena.objects import SampleLookup
from truthset._kolena.test_case import TestCase
from truthset._kolena.test_suite import TestSuite
from truthset_evaluators.evaluator import settings_as_json
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.errors import DeclarationError, InputError, UsageError, listed, shown
from truthset_schemas.plot import Plot

_SCALARS = ("none", "bool", "int", "float", "str", "enum", "literal")


@dataclass(frozen=True)
class MetricsTestSample(DataObject):
    """One sample's results: numbers, text, annotations or lists. They are `samples.metrics` in SQL.

    At every level, a NaN is allowed, and is stored as NULL.
    """

    _takes_nan = True


@dataclass(frozen=True)
class MetricsTestCase(DataObject):
    """One test case's results: numbers, text, and lists of `MetricsTestCase` with a row a class.

    In SQL each is a row of `metrics`. A per-class row's `label` is its first text field.
    """

    _takes_nan = True

    @classmethod
    def _check_field(cls, name: str, declared: FieldType) -> None:
        for member in declared.members:
            rows = member.parts[0].members if member.kind in ("list", "tuple") else ()
            if member.kind not in _SCALARS and not (rows and all(map(_is_class_row, rows))):
                raise DeclarationError(
                    f"{cls.__name__}.{name} has the unsupported type {declared}. A test case's "
                    "metric is a number, text, or a list of MetricsTestCase that hold no lists"
                )


def _is_class_row(row: FieldType) -> bool:
    if row.kind != "object" or not issubclass(row.cls, MetricsTestCase):
        return False
    types = field_types(row.cls).values()
    return all(member.kind in _SCALARS for declared in types for member in declared.members)


@dataclass(frozen=True)
class MetricsTestSuite(DataObject):
    """A suite's results: numbers and text. In SQL each is a row of `metrics` with no test case."""

    _takes_nan = True

    @classmethod
    def _check_field(cls, name: str, declared: FieldType) -> None:
        if any(member.kind not in _SCALARS for member in declared.members):
            raise DeclarationError(
                f"{cls.__name__}.{name} has the unsupported type {declared}. "
                "A suite's metric is a number or text"
            )


@dataclass(frozen=True)
class ThresholdedMetrics(DataObject):
    """A sample's results at one threshold. A `MetricsTestSample` holds a list of them."""

    _data_type = "METRICS/THRESHOLDED"
    _takes_nan = True
    threshold: float

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "threshold" in inspect.get_annotations(cls):
            raise DeclarationError(f"{cls.__name__} cannot declare 'threshold', which it inherits")

    def __post_init__(self) -> None:
        for name in (declared.name for declared in fields(self)):
            if isinstance(getattr(self, name, None), dict):
                raise UsageError(f"{type(self).__name__}.{name} cannot be a dict")


@dataclass(frozen=True)
class EvaluatorConfiguration(abc.ABC):
    """One setting of an evaluator. Each gives an evaluation, which records its fields.

    They can be of any type. One with no JSON form, such as a function, is recorded by name.
    """

    @abc.abstractmethod
    def display_name(self) -> str:
        """Return the configuration's name in results."""

    def _to_dict(self) -> dict[str, Any]:
        return settings_as_json(self)


class Evaluator(abc.ABC):
    """Computes metrics for each test case, in the suite's order, under each configuration.

    `inferences` is a list of `(sample, ground_truth, inference)`. An attribute `measures` can
    declare each metric's direction, as in `{"wer": Computed(lower_is_better=True)}`.
    """

    configurations: Sequence[Any] = ()

    def __init__(self, configurations: Sequence[EvaluatorConfiguration] | None = None) -> None:
        self.configurations = unique_configurations(type(self).__name__, configurations)
        if configurations is not None and not self.configurations:
            raise InputError(f"{type(self).__name__}: configurations cannot be empty: give None")

    def _start_run(self) -> None:  # noqa: B027
        """Forget what an earlier run left, even one that was interrupted."""

    def display_name(self) -> str:
        """Return the evaluator's name in results. By default, that of its class."""
        return type(self).__name__

    @abc.abstractmethod
    def compute_test_sample_metrics(
        self, test_case: TestCase, inferences: list[Any], configuration: Any = None
    ) -> Sequence[tuple[Any, MetricsTestSample]]:
        """Return `(sample, metrics)` for each sample."""

    @abc.abstractmethod
    def compute_test_case_metrics(
        self,
        test_case: TestCase,
        inferences: list[Any],
        metrics: list[Any],
        configuration: Any = None,
    ) -> MetricsTestCase:
        """Return the metrics of a test case, given those of its samples."""

    def compute_test_case_plots(
        self,
        test_case: TestCase,
        inferences: list[Any],
        metrics: list[Any],
        configuration: Any = None,
    ) -> Sequence[Plot] | None:
        """Return the plots of a test case. By default, None."""
        return None

    def compute_test_suite_metrics(
        self, test_suite: TestSuite, metrics: list[Any], configuration: Any = None
    ) -> MetricsTestSuite | None:
        """Return the metrics of the suite from `(test_case, metrics)` pairs. By default, None."""
        return None


def unique_configurations(owner: str, configurations: Any) -> list[EvaluatorConfiguration]:
    """Return the configurations as a list, refusing repeated display names."""
    given = list(configurations) if isinstance(configurations, list | tuple) else [configurations]
    if configurations is None:
        return []
    if not all(isinstance(configuration, EvaluatorConfiguration) for configuration in given):
        raise UsageError(
            f"{owner}: configurations cannot be {shown(configurations)}: "
            "it takes a list of EvaluatorConfiguration"
        )
    uses = Counter(configuration.display_name() for configuration in given)
    if repeated := [name for name, count in uses.items() if count > 1]:
        raise InputError(
            f"{owner}: several configurations have the display name {listed(repeated)}"
        )
    return given


@dataclass(frozen=True)
class EvaluationResults:
    """What a function-style evaluator returns."""

    metrics_test_sample: Sequence[tuple[Any, MetricsTestSample]]
    metrics_test_case: Sequence[tuple[TestCase, MetricsTestCase]]
    plots_test_case: Sequence[tuple[TestCase, Sequence[Plot]]] = field(default_factory=list)
    metrics_test_suite: MetricsTestSuite | None = None


BasicEvaluatorFunction = Callable[..., Optional[EvaluationResults]]  # noqa: UP045
"""`f(test_samples, ground_truths, inferences, test_cases[, configuration])`. None skips it."""


class TestCases:
    """The cases of the suite that a function-style evaluator is given."""

    __test__ = False

    def __init__(self, members: Sequence[tuple[TestCase, Sequence[tuple[Any, ...]]]]) -> None:
        self._members = members

    def iter(
        self,
        test_samples: Sequence[Any],
        ground_truths: Sequence[Any],
        inferences: Sequence[Any],
        metrics_test_sample: Sequence[Any],
    ) -> Iterator[tuple[TestCase, list[Any], list[Any], list[Any], list[Any]]]:
        """Yield each test case, with its part of each of the four lists."""
        samples, truths = list(test_samples), list(ground_truths)
        lists = samples, truths, list(inferences), list(metrics_test_sample)
        if len(set(lengths := list(map(len, lists)))) > 1:
            raise InputError(
                f"TestCases.iter takes four lists of one length, not {listed(lengths)}"
            )
        lookup = SampleLookup(samples)
        for case, members in self._members:
            rows = []
            for sample, truth, *_ in members:
                candidates = lookup.rows_of(sample)
                if not candidates:
                    raise InputError(
                        f"TestCases.iter was not given {shown(sample)}, of {case.name!r}"
                    )
                # Two cases may label one sample differently.
                same_truth = (
                    row for row in candidates if len(candidates) == 1 or truths[row] == truth
                )
                rows.append(next(same_truth, candidates[0]))
            part: Any = case, *([values[row] for row in rows] for values in lists)
            yield part


def no_op_evaluator(
    test_samples: Sequence[Any],
    ground_truths: Sequence[Any],
    inferences: Sequence[Any],
    test_cases: TestCases,
) -> EvaluationResults:
    """Compute nothing, so that a run stores only its samples and inferences."""
    blank = [MetricsTestSample()] * len(test_samples)
    parts = test_cases.iter(test_samples, ground_truths, inferences, blank)
    return EvaluationResults(
        list(zip(test_samples, blank, strict=True)),
        [(part[0], MetricsTestCase()) for part in parts],
    )
