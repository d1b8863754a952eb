"""Kolena's path to the types of the object detection workflow."""

from truthset._kolena.experimental.detection_types import (
    ClassMetricsPerTestCase,
    GroundTruth,
    Inference,
    Model,
    TestCase,
    TestCaseMetrics,
    TestCaseMetricsSingleClass,
    TestSample,
    TestSampleMetrics,
    TestSampleMetricsSingleClass,
    TestSuite,
    TestSuiteMetrics,
    ThresholdConfiguration,
)

__all__ = [
    "ClassMetricsPerTestCase",
    "GroundTruth",
    "Inference",
    "Model",
    "TestCase",
    "TestCaseMetrics",
    "TestCaseMetricsSingleClass",
    "TestSample",
    "TestSampleMetrics",
    "TestSampleMetricsSingleClass",
    "TestSuite",
    "TestSuiteMetrics",
    "ThresholdConfiguration",
]
