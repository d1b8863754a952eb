"""Function-style evaluators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Optional

from truthset._kolena.evaluator import MetricsTestCase, MetricsTestSample, MetricsTestSuite
from truthset._kolena.sample_lookup import SampleLookup
from truthset._kolena.test_case import TestCase
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.plot import Plot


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
        samples, truths, predictions, metrics = map(
            list, (test_samples, ground_truths, inferences, metrics_test_sample)
        )
        lengths = [len(values) for values in (samples, truths, predictions, metrics)]
        if len(set(lengths)) > 1:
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
                own = (row for row in candidates if len(candidates) == 1 or truths[row] == truth)
                rows.append(next(own, candidates[0]))
            yield (
                case,
                [samples[row] for row in rows],
                [truths[row] for row in rows],
                [predictions[row] for row in rows],
                [metrics[row] for row in rows],
            )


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
