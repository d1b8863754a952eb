"""Kolena's path to `ThresholdedMetrics`."""

from truthset._kolena.evaluator import ThresholdedMetrics

__all__ = ["ThresholdedMetrics"]
