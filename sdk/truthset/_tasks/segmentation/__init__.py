"""Semantic segmentation: folders of masks."""
