"""Kolena's ready-made instance segmentation workflow, and a dataset's results from polygons."""

from truthset._kolena.experimental.detection_results import upload_instance_segmentation_results
from truthset._kolena.experimental.instance_segmentation import (
    EvaluatorConfiguration,
    GroundTruth,
    Inference,
    InstanceSegmentationEvaluator,
    Model,
    TestCase,
    TestSample,
    TestSuite,
)

__all__ = [
    "EvaluatorConfiguration",
    "GroundTruth",
    "Inference",
    "InstanceSegmentationEvaluator",
    "Model",
    "TestCase",
    "TestSample",
    "TestSuite",
    "upload_instance_segmentation_results",
]
