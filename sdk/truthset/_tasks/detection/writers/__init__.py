"""Writes test cases and evaluations as COCO and YOLO files."""
