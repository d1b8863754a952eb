"""The built-in evaluators, and the classes with which yours can do all that they do."""

from typing import TYPE_CHECKING

from truthset._tasks.segmentation.evaluator import SegmentationEvaluator
from truthset_evaluators.classification.evaluator import ClassificationEvaluator
from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_evaluators.evaluator import with_subclass_measures
from truthset_evaluators.fields import find_field
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.measures.declared import AggregateMeasures
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.lazy import exports, load_on_use
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch, BatchResult, Results

if TYPE_CHECKING:
    from truthset_evaluators.error_analysis import ErrorAnalysis, ObjectFields
    from truthset_evaluators.novelty.evaluator import NoveltyEvaluator
    from truthset_evaluators.panoptic.evaluator import PanopticEvaluator
    from truthset_evaluators.scene_graph.evaluator import SceneGraphEvaluator
    from truthset_evaluators.scored_predictions import ScoredPredictions
    from truthset_evaluators.sound.evaluator import SoundEventEvaluator
    from truthset_evaluators.spans.evaluator import SpanEvaluator
    from truthset_evaluators.transcripts.evaluator import TranscriptEvaluator

load_on_use(
    globals(),
    exports("truthset_evaluators.error_analysis", "ErrorAnalysis", "ObjectFields")
    | exports("truthset_evaluators.scored_predictions", "ScoredPredictions")
    | exports("truthset_evaluators.novelty.evaluator", "NoveltyEvaluator")
    | exports("truthset_evaluators.panoptic.evaluator", "PanopticEvaluator")
    | exports("truthset_evaluators.spans.evaluator", "SpanEvaluator")
    | exports("truthset_evaluators.transcripts.evaluator", "TranscriptEvaluator")
    | exports("truthset_evaluators.scene_graph.evaluator", "SceneGraphEvaluator")
    | exports("truthset_evaluators.sound.evaluator", "SoundEventEvaluator"),
)

__all__ = [
    "AggregateMeasures",
    "Batch",
    "BatchResult",
    "ClassificationEvaluator",
    "DetectionEvaluator",
    "ErrorAnalysis",
    "MatchArrays",
    "MatchColumns",
    "MetricKey",
    "NoveltyEvaluator",
    "ObjectFields",
    "PanopticEvaluator",
    "Results",
    "SceneGraphEvaluator",
    "ScoredPredictions",
    "SegmentationEvaluator",
    "SoundEventEvaluator",
    "SpanEvaluator",
    "TranscriptEvaluator",
    "find_field",
    "with_subclass_measures",
]
