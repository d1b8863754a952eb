"""The built-in evaluators, and the batch that `Evaluator.evaluate_batch` is given."""

from typing import TYPE_CHECKING

from truthset._tasks.segmentation.evaluator import SegmentationEvaluator
from truthset_evaluators.classification.evaluator import ClassificationEvaluator
from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_schemas.lazy import exports, load_on_use
from truthset_schemas.results import Batch

if TYPE_CHECKING:
    from truthset_evaluators.novelty.evaluator import NoveltyEvaluator
    from truthset_evaluators.scene_graph.evaluator import SceneGraphEvaluator
    from truthset_evaluators.sound.evaluator import SoundEventEvaluator

load_on_use(
    globals(),
    exports("truthset_evaluators.novelty.evaluator", "NoveltyEvaluator")
    | exports("truthset_evaluators.scene_graph.evaluator", "SceneGraphEvaluator")
    | exports("truthset_evaluators.sound.evaluator", "SoundEventEvaluator"),
)

__all__ = [
    "Batch",
    "ClassificationEvaluator",
    "DetectionEvaluator",
    "NoveltyEvaluator",
    "SceneGraphEvaluator",
    "SegmentationEvaluator",
    "SoundEventEvaluator",
]
