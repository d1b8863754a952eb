"""Kolena's path to `upload_instance_segmentation_results`."""

from truthset._kolena.experimental.detection_results import upload_instance_segmentation_results

__all__ = ["upload_instance_segmentation_results"]
