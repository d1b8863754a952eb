"""Interprets a single score that comes with a predicted label, in a binary task."""

from __future__ import annotations

import re

import numpy as np

from truthset_evaluators.classification.label_fields import LabelFields
from truthset_native import Bools, Floats
from truthset_schemas.errors import InputError

_MIN_SAMPLES_PER_LABEL = 8  # With fewer, confidences may separate the labels by chance.


def meaning_by_name(name: str) -> str | None:
    """Guess from a field's name whether it is a `confidence` or the `positive` class's score."""
    name = name.lower()
    if re.search(r"positive|similarity|logit|^y_(score|prob)", name):
        return "positive"
    return "confidence" if "conf" in name else None


def positive_scores(inference: LabelFields, scores: Floats, says_positive: Bools) -> Floats:
    """Return the positive class's scores, going by the field's type, its name or its values."""
    in_its_label = inference.score is None
    meaning = "confidence" if in_its_label else meaning_by_name(inference.score_path)
    if meaning is None:
        high, low = scores[says_positive], scores[~says_positive]
        splits = high.min(initial=np.inf) > low.max(initial=-np.inf)
        over_half = bool(((scores >= 0.5) & (scores <= 1)).all())
        if splits and (not over_half or min(len(high), len(low)) >= _MIN_SAMPLES_PER_LABEL):
            meaning = "positive"
        elif over_half:
            meaning = "confidence"
        else:
            raise InputError(
                f"{inference.place}: the labels do not follow from a threshold on the score, "
                f"nor is it always from 0.5 to 1. Name it `confidence` if it is the predicted "
                "label's, or `positive_score` if it is the positive class's"
            )
    if meaning == "positive":
        return scores
    if ((scores < 0) | (scores > 1)).any():
        raise InputError(f"{inference.place}: a confidence in one of two classes runs from 0 to 1")
    return np.where(says_positive, scores, 1 - scores)
