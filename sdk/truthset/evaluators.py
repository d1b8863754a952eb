"""The built-in evaluators, and the batch that `Evaluator.evaluate_batch` is given."""

from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_schemas.results import Batch

__all__ = ["Batch", "DetectionEvaluator"]
