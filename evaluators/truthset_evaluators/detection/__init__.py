"""COCO-style scoring of boxes, masks and keypoints."""
