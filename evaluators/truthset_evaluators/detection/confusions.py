"""The pairs behind a detector's confusion matrix."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.neighbours import Neighbours
from truthset_evaluators.error_analysis import fill_labels
from truthset_evaluators.match_arrays import (
    MatchArrays,
    pair_rows,
)
from truthset_evaluators.matching import sparse


def confusions(matches: MatchArrays, close: Neighbours, confidence: float) -> MatchArrays:
    """Keep the matches from a confidence up, then pair false positives with unmatched objects."""
    kept, is_matched = matches.confidences >= confidence, matches.has_kind("matched")
    is_target = matches.has_kind("matched", "false_negative")
    rows = np.arange(len(matches))
    partners = np.where(is_matched & kept, rows, -1)
    affinities, free = matches.affinities.copy(), is_target & (partners < 0)

    close = close.where(kept[close.sources] & free[close.targets])
    chosen = sparse.greedy(close.sources, close.targets, close.overlaps, matches.confidences)
    taken = chosen[chosen >= 0]
    partners[close.sources[taken]] = close.targets[taken]
    affinities[close.sources[taken]] = close.overlaps[taken]
    free[close.targets[taken]] = False

    is_source = kept & matches.has_kind("matched", "false_positive")
    kept_rows = np.flatnonzero(is_source | free)
    sources = np.where(is_source[kept_rows], kept_rows, -1)
    targets = np.where(is_source[kept_rows], partners[kept_rows], kept_rows)
    return pair_rows(fill_labels(matches), sources, targets, affinities[kept_rows])
