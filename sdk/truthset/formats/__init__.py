"""Readers: each format has one for its ground truth and one for its predictions."""

from truthset.formats._coco.dataset import read_coco
from truthset.formats._coco.results import read_coco_predictions
from truthset.formats._coco.types import CocoGroundTruth, CocoImage, CocoInference

__all__ = ["CocoGroundTruth", "CocoImage", "CocoInference", "read_coco", "read_coco_predictions"]
