"""Matches predictions to ground truth by any affinity or distance."""

from truthset_evaluators.matching.affinities import iou, mask_iou, oks
from truthset_evaluators.matching.functions import vectorized
from truthset_evaluators.matching.match import match

__all__ = ["iou", "mask_iou", "match", "oks", "vectorized"]
