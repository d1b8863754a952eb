"""The built-in evaluators, and the batch that `Evaluator.evaluate_batch` is given."""

from truthset._segmentation import SegmentationEvaluator
from truthset_evaluators.classification.evaluator import ClassificationEvaluator
from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_schemas.results import Batch

__all__ = ["Batch", "ClassificationEvaluator", "DetectionEvaluator", "SegmentationEvaluator"]
