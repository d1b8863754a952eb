"""Kolena's ready-made object detection workflow, and a dataset's results from raw detections."""

from truthset._kolena.experimental.detection_evaluator import ObjectDetectionEvaluator
from truthset._kolena.experimental.detection_results import (
    compute_object_detection_results,
    upload_object_detection_results,
)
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
    "ObjectDetectionEvaluator",
    "TestCase",
    "TestCaseMetrics",
    "TestCaseMetricsSingleClass",
    "TestSample",
    "TestSampleMetrics",
    "TestSampleMetricsSingleClass",
    "TestSuite",
    "TestSuiteMetrics",
    "ThresholdConfiguration",
    "compute_object_detection_results",
    "upload_object_detection_results",
]
