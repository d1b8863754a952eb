"""What a detector took for what."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.neighbours import Neighbours
from truthset_evaluators.error_analysis import fill_labels
from truthset_evaluators.match_arrays import (
    MatchArrays,
    pair_rows,
)


def confusions(matches: MatchArrays, close: Neighbours, confidence: float) -> MatchArrays:
    """The matches from a confidence up. False positives then take objects that are left."""
    kept, is_matched = matches.confidences >= confidence, matches.has_kind("matched")
    is_target = matches.has_kind("matched", "false_negative")
    rows = np.arange(len(matches))
    partners = np.where(is_matched & kept, rows, -1)
    affinities, free = matches.affinities.copy(), is_target & (partners < 0)

    close = close.where(kept[close.sources] & free[close.targets])
    order = np.lexsort((-close.overlaps, close.sources, -matches.confidences[close.sources]))
    pairs = (one[order].tolist() for one in (close.sources, close.targets, close.overlaps))
    for source, target, overlap in zip(*pairs, strict=True):
        if partners[source] < 0 and free[target]:
            partners[source], affinities[source], free[target] = target, overlap, False

    is_source = kept & matches.has_kind("matched", "false_positive")
    shown = np.flatnonzero(is_source | free)
    sources = np.where(is_source[shown], shown, -1)
    targets = np.where(is_source[shown], partners[shown], shown)
    return pair_rows(fill_labels(matches), sources, targets, affinities[shown])
