"""Kolena's path to `ThresholdedMetrics`."""

from truthset.workflow.evaluator import ThresholdedMetrics

__all__ = ["ThresholdedMetrics"]
