"""Writes verdicts as the matches and the sample metrics of a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.geometry import Pairs
from truthset_evaluators.detection.kernels import RANK_BITS
from truthset_evaluators.detection.matching import Verdicts
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.ratios import f1
from truthset_native import Bools, IntGrid, Ints, together
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.match import STATUSES
from truthset_schemas.results import Batch, BatchResult

MATCHED, FALSE_POSITIVE, FALSE_NEGATIVE, IGNORED = range(len(STATUSES))


def batch_result(
    batch: Batch, objects: Objects, verdicts: Verdicts, settings: Settings
) -> BatchResult:
    """Each sample gets a row for each prediction, in order, then one for each target left over."""
    left_over = np.ones(len(objects.targets) + 1, np.bool_)
    left_over[verdicts.chosen] = False
    missed = np.flatnonzero(left_over[:-1])
    offsets = objects.sources.offsets + np.searchsorted(missed, objects.targets.offsets)
    has_source = np.ones(offsets[-1], np.bool_)
    has_source[
        objects.sources.offsets[objects.targets.samples[missed] + 1] + np.arange(len(missed))
    ] = False
    matches = _matches(objects, verdicts, has_source, missed, settings)

    def per_sample(samples: Ints, flags: Bools) -> Ints:
        return np.bincount(samples[flags], minlength=len(batch))

    confident = np.flatnonzero(objects.scores >= settings.confidence_threshold)
    true, false = (
        per_sample(objects.sources.samples[confident], lanes[confident, 0] & 1 == 1)
        for lanes in (verdicts.hits, verdicts.misses)
    )
    lost = per_sample(objects.targets.samples, verdicts.counted & 1 == 1) - true
    counts = {"true_positives": true, "false_positives": false, "false_negatives": lost}
    metrics = build.records({name: build.numbers(one) for name, one in counts.items()}, len(batch))
    scores = build.numbers(f1(true, false, lost))
    return BatchResult(batch, scores, metrics, offsets, matches, objects.warnings)


def _matches(
    objects: Objects, verdicts: Verdicts, has_source: Bools, missed: Ints, settings: Settings
) -> Column:
    count = len(has_source)

    def spread(of_sources: NDArray[Any], of_missed: Any, dtype: Any = None) -> NDArray[Any]:
        values = np.full(count, of_missed, dtype or of_sources.dtype)
        values[has_source] = of_sources
        return values

    target = spread(verdicts.chosen, -1)
    target[~has_source] = missed
    has_target = target >= 0
    paired = np.flatnonzero(has_target)
    targets = target[paired]

    def of_targets(values: Ints, absent: int, dtype: Any) -> NDArray[Any]:
        rows = np.full(count, absent, dtype)
        rows[paired] = values[targets]
        return rows

    def labels(codes: NDArray[Any]) -> Column:
        codes[codes == len(objects.names)] = -1
        return build.coded_texts(codes, objects.names)

    def sides() -> dict[str, Column]:
        found, true = objects.sources, objects.targets
        return {
            "source_field": build.coded_texts(has_source.view(np.int8) - 1, [found.path]),
            "source_index": build.numbers(spread(found.indexes, 0, np.int32), has_source),
            "target_field": build.coded_texts(has_target.view(np.int8) - 1, [true.path]),
            "target_index": build.numbers(of_targets(true.indexes, 0, np.int32), has_target),
            "source_label": labels(spread(objects.source_labels, -1, np.int32)),
            "target_label": labels(of_targets(objects.target_labels, -1, np.int32)),
            "confidence": build.numbers(spread(objects.scores, 0), has_source),
        }

    def outcomes() -> dict[str, Column]:
        words = verdicts.hits.shape[1]
        states = np.empty((count, 1 + 2 * words), np.int64)
        states[:, 0] = spread(verdicts.ranks, 0)
        states[paired, 0] |= verdicts.counted[targets] << RANK_BITS
        for word, lanes in enumerate([*verdicts.hits.T, *verdicts.misses.T], start=1):
            states[:, word] = spread(lanes, 0)
        flat, offsets = states.reshape(-1), np.arange(count + 1) * states.shape[1]
        if verdicts.pairs is not None:
            flat, offsets = _with_pairs(states, np.flatnonzero(has_source), verdicts.pairs, objects)
        state = arrays.bytes_to_arrow(flat.view(np.uint8), offsets * 8, text=False)

        status = np.where(states[:, 1 + words] & 1, np.int8(FALSE_POSITIVE), np.int8(IGNORED))
        counted = paired[verdicts.counted[targets] & 1 == 1]
        status[counted] = np.where(has_source[counted], MATCHED, FALSE_NEGATIVE)
        affinities = scores = spread(verdicts.affinities, 0)
        more = {}
        if settings.is_custom or not settings.thresholds[0]:
            is_pair, similarities = has_source & has_target, affinities
            affinities = np.where(is_pair, settings.as_affinity(similarities), 0)
            scores = np.where(is_pair, settings.score_of(affinities), 0)
            if settings.geometry == "distance":
                distances = build.numbers(np.abs(similarities), is_pair)
                more["metrics"] = build.records({"distance": distances}, count)
        return more | {
            "affinity": build.numbers(affinities),
            "score": build.numbers(scores, status != IGNORED),
            "status": build.coded_texts(status, STATUSES),
            "state": Column(state, Layout("bytes")),
        }

    first, last = together(sides, outcomes, size=count)
    return build.records(first | last, count)


def _with_pairs(
    states: IntGrid, source_rows: Ints, pairs: Pairs, objects: Objects
) -> tuple[Ints, Ints]:
    """The states end to end, each followed by its source's pairs, and where each starts."""
    width, rows = states.shape[1], source_rows[pairs.sources]
    places = pairs.targets - objects.targets.offsets[objects.targets.samples[pairs.targets]]
    words = np.column_stack([places, pairs.similarities.view(np.int64)]).reshape(-1)
    flat = np.insert(states.reshape(-1), np.repeat((rows + 1) * width, 2), words)
    return flat, arrays.offsets_of(width + 2 * np.bincount(rows, minlength=len(states)))
