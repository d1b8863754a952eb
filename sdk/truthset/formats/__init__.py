"""Readers: each format has one for its ground truth and one for its predictions."""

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
from truthset.formats._voc import read_voc, read_voc_predictions
from truthset.formats._yolo.folders import read_yolo_classification
from truthset.formats._yolo.predictions import read_yolo_predictions
from truthset.formats._yolo.truth import read_yolo

__all__ = [
    "ClassificationGroundTruth",
    "ClassificationImage",
    "ClassificationInference",
    "ClassificationSample",
    "CocoGroundTruth",
    "CocoImage",
    "CocoInference",
    "SegmentationGroundTruth",
    "SegmentationInference",
    "SegmentationSample",
    "read_classification",
    "read_classification_predictions",
    "read_coco",
    "read_coco_predictions",
    "read_segmentation",
    "read_segmentation_predictions",
    "read_voc",
    "read_voc_predictions",
    "read_yolo",
    "read_yolo_classification",
    "read_yolo_predictions",
]
