"""Kolena's path to the types of the instance segmentation workflow."""

from truthset._kolena.experimental.instance_segmentation import (
    EvaluatorConfiguration,
    GroundTruth,
    Inference,
    Model,
    TestCase,
    TestSample,
    TestSuite,
)

__all__ = [
    "EvaluatorConfiguration",
    "GroundTruth",
    "Inference",
    "Model",
    "TestCase",
    "TestSample",
    "TestSuite",
]
