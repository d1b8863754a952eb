"""Panoptic segmentation, from COCO's files."""
