"""Kolena's formulas and matchers, with its answers. `truthset.matching` is the general form."""

from truthset._kolena.formulas import accuracy, f1_score, fpr, precision, recall, specificity
from truthset._kolena.matching import (
    InferenceMatches,
    MulticlassInferenceMatches,
    iou,
    match_inferences,
    match_inferences_multiclass,
)

__all__ = [
    "InferenceMatches",
    "MulticlassInferenceMatches",
    "accuracy",
    "f1_score",
    "fpr",
    "iou",
    "match_inferences",
    "match_inferences_multiclass",
    "precision",
    "recall",
    "specificity",
]
