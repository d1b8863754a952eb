"""The evaluator of the ready-made object detection workflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from truthset._kolena import formulas
from truthset._kolena.evaluator import Evaluator, EvaluatorConfiguration
from truthset._kolena.experimental import curves
from truthset._kolena.experimental.curves import Matches, Sweep
from truthset._kolena.experimental.detection_types import (
    F1_OPTIMAL,
    ClassMetricsPerTestCase,
    TestCaseMetrics,
    TestCaseMetricsSingleClass,
    TestSampleMetrics,
    TestSampleMetricsSingleClass,
    TestSuiteMetrics,
    ThresholdConfiguration,
)
from truthset._kolena.experimental.image_results import ImageResult
from truthset._kolena.matching import (
    MulticlassInferenceMatches,
    match_inferences,
    match_inferences_multiclass,
)
from truthset._kolena.test_case import TestCase
from truthset._kolena.test_suite import TestSuite
from truthset_evaluators.evaluator import mean
from truthset_evaluators.measures.declared import average_precisions, higher, lower
from truthset_evaluators.measures.definitions import Measure
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.plot import Plot

_KINDS = "TP", "FP", "FN"
_RATES = "Precision", "Recall", "F1"
_NOTHING = Sweep.of([], [])


@dataclass(frozen=True)
class _Case:
    """A test case's matches, with one entry for each image. An ignored image's is empty."""

    matches: list[Matches]
    labels: set[str]
    locators: set[str]
    is_multiclass: bool


@dataclass
class _Run:
    """One model on one suite, under one configuration."""

    configuration: ThresholdConfiguration
    cases: dict[str, _Case] = field(default_factory=dict)
    fitted: dict[str | None, float] = field(default_factory=dict)
    is_finished: bool = False

    def add(self, name: str, case: _Case) -> None:
        if not self.cases and self.configuration.threshold_strategy == F1_OPTIMAL:
            best = curves.compute_optimal_f1_threshold(case.matches)
            self.fitted[None] = max(best, self.configuration.min_confidence_score)
            self.fitted.update(curves.compute_optimal_f1_threshold_multiclass(case.matches).items())
        self.cases[name] = case

    def threshold(self, label: str | None) -> float:
        strategy = self.configuration.threshold_strategy
        if isinstance(strategy, str):
            return self.fitted.get(label, self.configuration.min_confidence_score)
        return strategy


class ObjectDetectionEvaluator(Evaluator):
    """Matches boxes or polygons by Pascal VOC's rule, under each `ThresholdConfiguration`.

    `F1-Optimal` thresholds are fitted on a suite's first test case, which should hold all its
    samples, and are applied to every case. Each run fits them afresh.

    Examples
    --------
    >>> evaluator = ObjectDetectionEvaluator([ThresholdConfiguration(threshold_strategy=0.3)])
    >>> test(model, suite, evaluator)  # doctest: +SKIP
    """

    measures: ClassVar[Mapping[str, Measure]] = {
        **higher(*_RATES, "TP", "count_TP", "has_TP"),
        **{
            name: measure
            for rate in _RATES
            for name, measure in higher(f"macro_{rate}", f"micro_{rate}", per_class=rate).items()
        },
        **average_precisions("AP", "mean_AP", per_class="AP"),
        **lower(*(kind + name for kind in ("", "count_", "has_") for name in ("FP", "FN"))),
        **lower("count_Confused", "has_Confused"),
    }
    _objects_field: ClassVar[str] = "bboxes"

    def __init__(self, configurations: Sequence[EvaluatorConfiguration] | None = None) -> None:
        super().__init__(configurations)
        self._start_run()

    def _start_run(self) -> None:
        self._runs: dict[str, _Run] = {}

    def compute_test_sample_metrics(
        self, test_case: TestCase, inferences: list[Any], configuration: Any = None
    ) -> list[tuple[Any, Any]]:
        """Return each sample with its `TestSampleMetrics` or `TestSampleMetricsSingleClass`."""
        run = self._run_of(configuration)
        if run.is_finished or test_case.name in run.cases:
            run = self._runs[configuration.display_name()] = _Run(configuration)
        case = self._case_of(run, test_case, inferences)
        cls = TestSampleMetrics if case.is_multiclass else TestSampleMetricsSingleClass
        return [
            (sample, cls(**ImageResult.of(matches, run.threshold).fields(), ignored=given.ignored))
            for (sample, _, given), matches in zip(inferences, case.matches, strict=True)
        ]

    def compute_test_case_metrics(
        self,
        test_case: TestCase,
        inferences: list[Any],
        metrics: list[Any],
        configuration: Any = None,
    ) -> TestCaseMetrics | TestCaseMetricsSingleClass:
        """Return the counts, the rates and the average precision. An undefined one is 0."""
        run = self._run_of(configuration)
        case = self._case_of(run, test_case, inferences)
        totals = _counts(
            *(sum(getattr(row, f"count_{name}") for row in metrics) for name in _KINDS)
        )
        totals["nIgnored"] = sum(row.ignored for row in metrics)
        if not case.is_multiclass:
            area = curves.pooled_sweep(case.matches).average_precision()
            return TestCaseMetricsSingleClass(**totals, AP=area)
        sweeps, images = curves.class_sweeps(case.matches), Counter[str]()
        for matches in case.matches:
            images.update({truth.label for truth, _ in matches.matched + matches.unmatched_gt})
        rows = [
            _class_row(label, sweeps.get(label, _NOTHING), run.threshold(label), images[label])
            for label in sorted(case.labels)
        ]
        counted = [row for row in rows if row.Class in sweeps]
        for rate in _RATES:
            totals[f"micro_{rate}"] = totals.pop(rate)
            totals[f"macro_{rate}"] = mean(getattr(row, rate) for row in counted) or 0.0
        return TestCaseMetrics(rows, **totals, mean_AP=mean(row.AP for row in counted) or 0.0)

    def compute_test_case_plots(
        self,
        test_case: TestCase,
        inferences: list[Any],
        metrics: list[Any],
        configuration: Any = None,
    ) -> list[Plot]:
        """Return precision-recall and F1 curves and, with several classes, a confusion matrix."""
        run = self._run_of(configuration)
        case = self._case_of(run, test_case, inferences)
        plots: list[Plot | None]
        if case.is_multiclass:
            images = (ImageResult.of(matches, run.threshold) for matches in case.matches)
            kept = [MulticlassInferenceMatches(one.found, list(one.confused), []) for one in images]
            plots = [
                curves.compute_f1_plot_multiclass(case.matches),
                curves.compute_pr_plot_multiclass(case.matches),
                curves.compute_confusion_matrix_plot(kept),
            ]
        else:
            plots = [curves.compute_pr_plot(case.matches), curves.compute_f1_plot(case.matches)]
        return [plot for plot in plots if plot is not None]

    def compute_test_suite_metrics(
        self, test_suite: TestSuite, metrics: list[Any], configuration: Any = None
    ) -> TestSuiteMetrics:
        """Return the number of distinct images, and the mean of the test cases' AP."""
        run = self._run_of(configuration)
        run.is_finished = True
        cases = [run.cases[case.name] for case, _ in metrics]
        areas = (row.mean_AP if hasattr(row, "mean_AP") else row.AP for _, row in metrics)
        return TestSuiteMetrics(
            n_images=len(set().union(*(case.locators for case in cases))),
            mean_AP=mean(areas) or 0.0,
            threshold=None if any(case.is_multiclass for case in cases) else run.threshold(None),
        )

    def _run_of(self, configuration: Any) -> _Run:
        if not isinstance(configuration, ThresholdConfiguration):
            raise UsageError(
                f"the configuration cannot be {shown(configuration)}: give one, as in "
                f"{type(self).__name__}(configurations=[ThresholdConfiguration()])"
            )
        return self._runs.setdefault(configuration.display_name(), _Run(configuration))

    def _case_of(self, run: _Run, test_case: TestCase, inferences: list[Any]) -> _Case:
        if test_case.name not in run.cases:
            run.add(test_case.name, self._match(run, inferences))
        return run.cases[test_case.name]

    def _match(self, run: _Run, inferences: list[Any]) -> _Case:
        name, settings = self._objects_field, run.configuration
        labels = {
            item.label for _, *sides in inferences for side in sides for item in getattr(side, name)
        }
        is_multiclass = settings.multiclass
        if is_multiclass is None:  # A case with one of the suite's classes keeps their thresholds.
            is_multiclass = len(labels.union(*(case.labels for case in run.cases.values()))) > 1
        match = match_inferences_multiclass if is_multiclass else match_inferences
        matches: list[Matches] = [
            match([], [])
            if inference.ignored
            else match(
                getattr(truth, name),
                curves.filter_inferences(getattr(inference, name), settings.min_confidence_score),
                ignored_ground_truths=getattr(truth, f"ignored_{name}"),
                iou_threshold=settings.iou_threshold,
            )
            for _, truth, inference in inferences
        ]
        return _Case(matches, labels, {row[0].locator for row in inferences}, is_multiclass)


def _counts(found: int, wrong: int, missed: int) -> dict[str, Any]:
    return {
        "Objects": found + missed,
        "Inferences": found + wrong,
        "TP": found,
        "FN": missed,
        "FP": wrong,
        "Precision": formulas.precision(found, wrong),
        "Recall": formulas.recall(found, missed),
        "F1": formulas.f1_score(found, wrong, missed),
    }


def _class_row(label: str, sweep: Sweep, threshold: float, images: int) -> ClassMetricsPerTestCase:
    counts = _counts(*(int(count[0]) for count in sweep.counts([threshold]).outcomes().values()))
    return ClassMetricsPerTestCase(label, images, threshold, **counts, AP=sweep.average_precision())
