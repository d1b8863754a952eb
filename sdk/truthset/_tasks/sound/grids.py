"""Recognises the output of a model that works in fixed windows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from truthset_evaluators.fields import flatten
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.models import Predictions, predicted_content

_SHORTEST = 100  # Milliseconds.


def window_grid(
    predictions: Predictions[Any], case: TestCase[Any, Any]
) -> tuple[float, float] | None:
    """The length and the hop, if most events are of the greatest length and all are on a grid."""
    events, offsets, _ = flatten(predicted_content(predictions).inferences.fields()["sound_events"])
    if not len(events):
        return None
    shapes = Shapes.of_column(events.fields()["sound_event"].fields()["geometry"])
    origins = np.repeat([clip.start_time for clip in content_of(case).samples], np.diff(offsets))
    starts, lengths = (
        np.rint(1000 * seconds.clip(-1e9, 1e9)).astype(np.int64).tolist()
        for seconds in (shapes.starts - origins, shapes.ends - shapes.starts)
    )
    length = max(lengths)
    if length < _SHORTEST or lengths.count(length) < len(lengths) / 2:
        return None
    hop = math.gcd(*starts) if any(start % length for start in starts) else length
    is_regular = hop == length or (_SHORTEST <= hop < length and len(set(starts)) > 2)
    return (length / 1000, hop / 1000) if is_regular else None
