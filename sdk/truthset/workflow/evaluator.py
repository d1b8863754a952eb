"""The same as `kolena.workflow.evaluator`."""

from truthset._kolena.evaluator import (
    Evaluator,
    EvaluatorConfiguration,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
    ThresholdedMetrics,
)

__all__ = [
    "Evaluator",
    "EvaluatorConfiguration",
    "MetricsTestCase",
    "MetricsTestSample",
    "MetricsTestSuite",
    "ThresholdedMetrics",
]
