"""Readers and writers of file formats. Each has a reader of ground truth and of predictions."""

from typing import TYPE_CHECKING

from truthset._tasks.classification.predictions import read_classification_predictions
from truthset._tasks.classification.truth import read_classification
from truthset._tasks.classification.types import (
    ClassificationGroundTruth,
    ClassificationImage,
    ClassificationInference,
    ClassificationSample,
)
from truthset._tasks.detection.coco.dataset import read_coco
from truthset._tasks.detection.coco.results import read_coco_predictions
from truthset._tasks.detection.coco.types import (
    CocoGroundTruth,
    CocoImage,
    CocoInference,
    LvisGroundTruth,
)
from truthset._tasks.segmentation.readers import (
    SegmentationGroundTruth,
    SegmentationInference,
    SegmentationSample,
    read_segmentation,
    read_segmentation_predictions,
)
from truthset_schemas.lazy import exports, load_on_use
from truthset_schemas.novelty import NoveltyGroundTruth, NoveltyInference, NoveltySample
from truthset_schemas.provenance import ReaderChoice

if TYPE_CHECKING:
    from truthset._io.batches import BatchReader
    from truthset._tasks.classification.folders import read_yolo_classification
    from truthset._tasks.detection.dota import read_dota, read_dota_predictions
    from truthset._tasks.detection.kitti import read_kitti, read_kitti_predictions
    from truthset._tasks.detection.voc import read_voc, read_voc_predictions
    from truthset._tasks.detection.writers.coco import write_coco
    from truthset._tasks.detection.writers.yolo import write_yolo
    from truthset._tasks.detection.yolo.predictions import read_yolo_predictions
    from truthset._tasks.detection.yolo.truth import read_yolo
    from truthset._tasks.novelty.predictions import read_sail_on_predictions
    from truthset._tasks.novelty.truth import read_sail_on
    from truthset._tasks.panoptic.readers import (
        PanopticGroundTruth,
        PanopticInference,
        read_panoptic,
        read_panoptic_predictions,
    )
    from truthset._tasks.scene_graph.predictions import read_scene_graph_predictions
    from truthset._tasks.scene_graph.truth import read_scene_graphs
    from truthset._tasks.scene_graph.writer import write_scene_graph_predictions
    from truthset._tasks.sound.aoef_writer import write_aoef
    from truthset._tasks.sound.predictions import read_sound_event_predictions
    from truthset._tasks.sound.raven_writer import write_raven_errors
    from truthset._tasks.sound.truth import read_sound_events
    from truthset._tasks.spans.readers import (
        SpanGroundTruth,
        SpanInference,
        SpanSample,
        read_span_predictions,
        read_spans,
    )
    from truthset._tasks.transcripts.readers import (
        TranscriptGroundTruth,
        TranscriptInference,
        Utterance,
        read_transcript_predictions,
        read_transcripts,
    )

load_on_use(
    globals(),
    exports("truthset._tasks.detection.voc", "read_voc", "read_voc_predictions")
    | exports("truthset._tasks.detection.dota", "read_dota", "read_dota_predictions")
    | exports("truthset._tasks.detection.kitti", "read_kitti", "read_kitti_predictions")
    | exports("truthset._io.batches", "BatchReader")
    | exports("truthset._tasks.classification.folders", "read_yolo_classification")
    | exports("truthset._tasks.detection.yolo.predictions", "read_yolo_predictions")
    | exports("truthset._tasks.detection.yolo.truth", "read_yolo")
    | exports("truthset._tasks.detection.writers.yolo", "write_yolo")
    | exports("truthset._tasks.detection.writers.coco", "write_coco")
    | exports("truthset._tasks.novelty.predictions", "read_sail_on_predictions")
    | exports("truthset._tasks.novelty.truth", "read_sail_on")
    | exports(
        "truthset._tasks.panoptic.readers",
        "PanopticGroundTruth",
        "PanopticInference",
        "read_panoptic",
        "read_panoptic_predictions",
    )
    | exports(
        "truthset._tasks.spans.readers",
        "SpanGroundTruth",
        "SpanInference",
        "SpanSample",
        "read_span_predictions",
        "read_spans",
    )
    | exports(
        "truthset._tasks.transcripts.readers",
        "TranscriptGroundTruth",
        "TranscriptInference",
        "Utterance",
        "read_transcript_predictions",
        "read_transcripts",
    )
    | exports("truthset._tasks.scene_graph.predictions", "read_scene_graph_predictions")
    | exports("truthset._tasks.scene_graph.truth", "read_scene_graphs")
    | exports("truthset._tasks.scene_graph.writer", "write_scene_graph_predictions")
    | exports("truthset._tasks.sound.aoef_writer", "write_aoef")
    | exports("truthset._tasks.sound.predictions", "read_sound_event_predictions")
    | exports("truthset._tasks.sound.raven_writer", "write_raven_errors")
    | exports("truthset._tasks.sound.truth", "read_sound_events"),
)

__all__ = [
    "BatchReader",
    "ClassificationGroundTruth",
    "ClassificationImage",
    "ClassificationInference",
    "ClassificationSample",
    "CocoGroundTruth",
    "CocoImage",
    "CocoInference",
    "LvisGroundTruth",
    "NoveltyGroundTruth",
    "NoveltyInference",
    "NoveltySample",
    "PanopticGroundTruth",
    "PanopticInference",
    "ReaderChoice",
    "SegmentationGroundTruth",
    "SegmentationInference",
    "SegmentationSample",
    "SpanGroundTruth",
    "SpanInference",
    "SpanSample",
    "TranscriptGroundTruth",
    "TranscriptInference",
    "Utterance",
    "read_classification",
    "read_classification_predictions",
    "read_coco",
    "read_coco_predictions",
    "read_dota",
    "read_dota_predictions",
    "read_kitti",
    "read_kitti_predictions",
    "read_panoptic",
    "read_panoptic_predictions",
    "read_sail_on",
    "read_sail_on_predictions",
    "read_scene_graph_predictions",
    "read_scene_graphs",
    "read_segmentation",
    "read_segmentation_predictions",
    "read_sound_event_predictions",
    "read_sound_events",
    "read_span_predictions",
    "read_spans",
    "read_transcript_predictions",
    "read_transcripts",
    "read_voc",
    "read_voc_predictions",
    "read_yolo",
    "read_yolo_classification",
    "read_yolo_predictions",
    "write_aoef",
    "write_coco",
    "write_raven_errors",
    "write_scene_graph_predictions",
    "write_yolo",
]
