"""The ready-made instance segmentation workflow: object detection's, on polygons."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset._kolena.experimental import detection_types
from truthset._kolena.experimental.detection_evaluator import ObjectDetectionEvaluator
from truthset._kolena.model import define_workflow
from truthset_schemas import sample
from truthset_schemas.annotation.shapes import (
    LabeledBoundingBox,
    LabeledPolygon,
    ScoredLabeledPolygon,
)

_NAMESPACE = "instance_segmentation."


@dataclass(frozen=True)
class TestSample(detection_types.TestSample):
    """An image with metadata."""

    _namespace = _NAMESPACE


@dataclass(frozen=True)
class GroundTruth(sample.GroundTruth):
    """An image's objects. A prediction that matches one of `ignored_polygons` does not count.

    `n_polygons` is always the length of `polygons`.
    """

    _namespace = _NAMESPACE
    polygons: list[LabeledPolygon]
    ignored_polygons: list[LabeledBoundingBox | LabeledPolygon] = field(default_factory=list)
    n_polygons: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_polygons", len(self.polygons))


@dataclass(frozen=True)
class Inference(sample.Inference):
    """An image's predictions. If it is `ignored`, neither they nor its objects count."""

    _namespace = _NAMESPACE
    polygons: list[ScoredLabeledPolygon]
    ignored: bool = False


_, TestCase, TestSuite, Model = define_workflow(
    "Instance Segmentation", TestSample, GroundTruth, Inference
)


@dataclass(frozen=True)
class EvaluatorConfiguration(detection_types.ThresholdConfiguration):
    """The thresholds of one evaluation, as in `ThresholdConfiguration`."""


class InstanceSegmentationEvaluator(ObjectDetectionEvaluator):
    """Scores `polygons` as `ObjectDetectionEvaluator` scores `bboxes`."""

    _objects_field = "polygons"
