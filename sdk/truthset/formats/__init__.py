"""Readers: each format has one for its ground truth and one for its predictions."""

from typing import TYPE_CHECKING

from truthset._lazy import load_on_use
from truthset.formats._classification.predictions import read_classification_predictions
from truthset.formats._classification.truth import read_classification
from truthset.formats._classification.types import (
    ClassificationGroundTruth,
    ClassificationImage,
    ClassificationInference,
    ClassificationSample,
)
from truthset.formats._coco.dataset import read_coco
from truthset.formats._coco.results import read_coco_predictions
from truthset.formats._coco.types import CocoGroundTruth, CocoImage, CocoInference
from truthset.formats._segmentation import (
    SegmentationGroundTruth,
    SegmentationInference,
    SegmentationSample,
    read_segmentation,
    read_segmentation_predictions,
)
from truthset_schemas.novelty import NoveltyGroundTruth, NoveltyInference, NoveltySample

if TYPE_CHECKING:
    from truthset.formats._sail_on.predictions import read_sail_on_predictions
    from truthset.formats._sail_on.truth import read_sail_on
    from truthset.formats._scene_graph.predictions import read_scene_graph_predictions
    from truthset.formats._scene_graph.truth import read_scene_graphs
    from truthset.formats._scene_graph.writer import write_scene_graph_predictions
    from truthset.formats._sound.aoef_writer import write_aoef
    from truthset.formats._sound.predictions import read_sound_event_predictions
    from truthset.formats._sound.raven_writer import write_raven_errors
    from truthset.formats._sound.truth import read_sound_events
    from truthset.formats._voc import read_voc, read_voc_predictions
    from truthset.formats._yolo.folders import read_yolo_classification
    from truthset.formats._yolo.predictions import read_yolo_predictions
    from truthset.formats._yolo.truth import read_yolo

load_on_use(
    globals(),
    {
        "read_sail_on_predictions": "truthset.formats._sail_on.predictions",
        "read_sail_on": "truthset.formats._sail_on.truth",
        "read_scene_graph_predictions": "truthset.formats._scene_graph.predictions",
        "read_scene_graphs": "truthset.formats._scene_graph.truth",
        "write_scene_graph_predictions": "truthset.formats._scene_graph.writer",
        "write_aoef": "truthset.formats._sound.aoef_writer",
        "read_sound_event_predictions": "truthset.formats._sound.predictions",
        "write_raven_errors": "truthset.formats._sound.raven_writer",
        "read_sound_events": "truthset.formats._sound.truth",
        "read_voc": "truthset.formats._voc",
        "read_voc_predictions": "truthset.formats._voc",
        "read_yolo_classification": "truthset.formats._yolo.folders",
        "read_yolo_predictions": "truthset.formats._yolo.predictions",
        "read_yolo": "truthset.formats._yolo.truth",
    },
)

__all__ = [
    "ClassificationGroundTruth",
    "ClassificationImage",
    "ClassificationInference",
    "ClassificationSample",
    "CocoGroundTruth",
    "CocoImage",
    "CocoInference",
    "NoveltyGroundTruth",
    "NoveltyInference",
    "NoveltySample",
    "SegmentationGroundTruth",
    "SegmentationInference",
    "SegmentationSample",
    "read_classification",
    "read_classification_predictions",
    "read_coco",
    "read_coco_predictions",
    "read_sail_on",
    "read_sail_on_predictions",
    "read_scene_graph_predictions",
    "read_scene_graphs",
    "read_segmentation",
    "read_segmentation_predictions",
    "read_sound_event_predictions",
    "read_sound_events",
    "read_voc",
    "read_voc_predictions",
    "read_yolo",
    "read_yolo_classification",
    "read_yolo_predictions",
    "write_aoef",
    "write_raven_errors",
    "write_scene_graph_predictions",
]
