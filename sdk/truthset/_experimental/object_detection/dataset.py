"""Kolena's path to the functions that score a dataset's detections."""

from truthset._kolena.experimental.detection_results import (
    compute_object_detection_results,
    upload_object_detection_results,
)

__all__ = ["compute_object_detection_results", "upload_object_detection_results"]
