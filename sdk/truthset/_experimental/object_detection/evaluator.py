"""Kolena's path to `ObjectDetectionEvaluator`."""

from truthset._kolena.experimental.detection_evaluator import ObjectDetectionEvaluator

__all__ = ["ObjectDetectionEvaluator"]
