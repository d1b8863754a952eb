"""Kolena's path to `InstanceSegmentationEvaluator`."""

from truthset._kolena.experimental.instance_segmentation import InstanceSegmentationEvaluator

__all__ = ["InstanceSegmentationEvaluator"]
