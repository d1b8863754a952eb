"""Datasets, models and metrics to and from MAITE, for detection, classification and tracking."""

from truthset._io.images import load_image
from truthset.maite._from_dataset import from_dataset
from truthset.maite._from_metric import from_metric
from truthset.maite._from_model import from_model
from truthset.maite._objects import Datum
from truthset.maite._running import evaluate
from truthset.maite._targets import DetectionTarget
from truthset.maite._to_dataset import ClassificationDataset, DetectionDataset, to_dataset
from truthset.maite._to_metric import (
    ClassificationMetric,
    DetectionMetric,
    TrackingMetric,
    to_metric,
)
from truthset.maite._to_model import ClassificationModel, DetectionModel, to_model
from truthset.maite._tracking.datasets import TrackingDataset
from truthset.maite._tracking.models import TrackingModel
from truthset.maite._tracking.streams import load_frames
from truthset.maite._tracking.targets import TrackingTarget

__all__ = [
    "ClassificationDataset",
    "ClassificationMetric",
    "ClassificationModel",
    "Datum",
    "DetectionDataset",
    "DetectionMetric",
    "DetectionModel",
    "DetectionTarget",
    "TrackingDataset",
    "TrackingMetric",
    "TrackingModel",
    "TrackingTarget",
    "evaluate",
    "from_dataset",
    "from_metric",
    "from_model",
    "load_frames",
    "load_image",
    "to_dataset",
    "to_metric",
    "to_model",
]
