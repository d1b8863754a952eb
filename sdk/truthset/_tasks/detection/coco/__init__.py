"""COCO's JSON files: datasets and results."""
