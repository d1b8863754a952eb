"""Stands in for `pycocotools.cocoeval`, on pycocotools' own `COCO` objects."""

from truthset._tasks.detection.cocoapi.cocoeval import COCOeval
from truthset._tasks.detection.cocoapi.params import Params

__all__ = ["COCOeval", "Params"]
