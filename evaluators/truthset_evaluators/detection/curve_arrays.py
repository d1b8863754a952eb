"""Every precision-recall curve of some results, in the arrays that pycocotools makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truthset_evaluators.detection.curve_kernels import read_levels
from truthset_evaluators.detection.kernels import LANES_PER_WORD, RANK_BITS
from truthset_evaluators.detection.ranked_matches import ranked_matches
from truthset_evaluators.detection.settings import Settings
from truthset_native import Floats, in_threads
from truthset_schemas.results import Results


class CurveArrays(NamedTuple):
    """Indexed by threshold, recall level, class, area range and cap. `recall` has no levels.

    A class is -1 in an area range where it has no object.
    """

    precision: Floats
    recall: Floats
    scores: Floats


def curve_arrays(
    results: Results | None,
    settings: Settings,
    classes: Sequence[str | None],
    levels: Floats,
    caps: Sequence[int],
) -> CurveArrays:
    """Accumulate some results, or none. The levels ascend, and no cap exceeds the settings'."""
    ranges, thresholds = len(settings.area_ranges), len(settings.thresholds)
    precision, scores = np.zeros((2, len(classes), len(caps), settings.lanes, len(levels)))
    running = np.zeros((len(classes), len(caps), 3, settings.lanes), np.int64)
    objects = np.zeros((len(classes), settings.lanes), np.int64)
    if results is not None:
        ranked, order, offsets = ranked_matches(results, settings)
        codes = {name: code for code, name in enumerate(ranked.names)}
        all_confidences = ranked.confidences  # Read once, and not by each thread.

        def accumulate(at: int) -> None:
            rows = order[offsets[codes[classes[at]]] : offsets[codes[classes[at]] + 1]]
            states, confidences = ranked.states.take(rows, axis=0), all_confidences[rows]
            counted, ranks = np.divmod(states[:, 0], 2**RANK_BITS)
            in_ranges = (counted[counted > 0, None] >> np.arange(ranges)) & 1
            objects[at] = np.repeat(in_ranges.sum(axis=0), thresholds)
            for place, cap in enumerate(caps):
                kept = (ranks < cap) & (confidences > -np.inf)  # A miss has no confidence.
                outputs = running[at, place], precision[at, place], scores[at, place]
                predicted = states.compress(kept, axis=0), confidences[kept]
                read_levels(*predicted, LANES_PER_WORD, objects[at], levels, *outputs)

        in_threads(accumulate, [at for at, name in enumerate(classes) if name in codes])

    def arranged(values: Floats) -> Floats:
        values = np.where(objects[:, None, :, None] > 0, values, -1)
        shape = len(classes), len(caps), ranges, thresholds, values.shape[-1]
        return values.reshape(shape).transpose(3, 4, 0, 2, 1)

    precision = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    recall = running[:, :, 0] / np.maximum(objects[:, None], 1)
    return CurveArrays(arranged(precision), arranged(recall[..., None])[:, 0], arranged(scores))
