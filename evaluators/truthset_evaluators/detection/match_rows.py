"""Converts the outcome of matching to each sample's score, metrics and matches."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_evaluators.detection.geometry import Pairs
from truthset_evaluators.detection.kernels import RANK_BITS
from truthset_evaluators.detection.matching import MatchOutcomes
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.ratios import f1
from truthset_native import Bools, IntGrid, Ints, together
from truthset_schemas.columns import arrays
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch, BatchResult


def batch_result(
    batch: Batch, objects: Objects, outcomes: MatchOutcomes, settings: Settings
) -> BatchResult:
    """Give each sample a match for each prediction, in order, then for each unmatched target."""
    is_unmatched = np.ones(len(objects.targets) + 1, np.bool_)
    is_unmatched[outcomes.chosen] = False
    missed = np.flatnonzero(is_unmatched[:-1])
    offsets = objects.sources.offsets + np.searchsorted(missed, objects.targets.offsets)
    has_source = np.ones(offsets[-1], np.bool_)
    has_source[
        objects.sources.offsets[objects.targets.samples[missed] + 1] + np.arange(len(missed))
    ] = False
    matches = _matches(objects, outcomes, has_source, missed, settings)

    def per_sample(samples: Ints, flags: Bools) -> Ints:
        return np.bincount(samples[flags], minlength=len(batch))

    confident = np.flatnonzero(objects.scores >= settings.confidence_threshold)
    true, false = (
        per_sample(objects.sources.samples[confident], lanes[confident, 0] & 1 == 1)
        for lanes in (outcomes.hits, outcomes.misses)
    )
    missed_count = per_sample(objects.targets.samples, outcomes.counted & 1 == 1) - true
    return BatchResult.from_arrays(
        batch,
        scores=f1(true, false, missed_count),
        metrics={"true_positives": true, "false_positives": false, "false_negatives": missed_count},
        matches=matches,
        match_counts=np.diff(offsets),
        warnings=objects.warnings,
    )


def _matches(
    objects: Objects, outcomes: MatchOutcomes, has_source: Bools, missed: Ints, settings: Settings
) -> MatchColumns:
    count = len(has_source)

    def spread(of_sources: NDArray[Any], of_missed: Any, dtype: Any = None) -> NDArray[Any]:
        values = np.full(count, of_missed, dtype or of_sources.dtype)
        values[has_source] = of_sources
        return values

    target = spread(outcomes.chosen, -1)
    target[~has_source] = missed
    paired = np.flatnonzero(target >= 0)
    targets = target[paired]

    def of_targets(values: Ints) -> NDArray[Any]:
        rows = np.full(count, -1, np.int32)
        rows[paired] = values[targets]
        return rows

    def labels(codes: NDArray[Any]) -> NDArray[Any]:
        codes[codes == len(objects.names)] = -1
        return codes

    def sides() -> dict[str, Any]:
        return {
            "source_field": objects.sources.path,
            "source_index": spread(objects.sources.indexes, -1, np.int32),
            "source_label": labels(spread(objects.source_labels, -1, np.int32)),
            "target_field": objects.targets.path,
            "target_index": of_targets(objects.targets.indexes),
            "target_label": labels(of_targets(objects.target_labels)),
            "confidence": spread(objects.scores, np.nan),
        }

    def results() -> dict[str, Any]:
        words = outcomes.hits.shape[1]
        states = np.empty((count, 1 + 2 * words), np.int64)
        states[:, 0] = spread(outcomes.ranks, 0)
        states[paired, 0] |= outcomes.counted[targets] << RANK_BITS
        for word, lanes in enumerate([*outcomes.hits.T, *outcomes.misses.T], start=1):
            states[:, word] = spread(lanes, 0)
        columns: dict[str, Any] = {"state": states}
        if outcomes.pairs is not None:
            columns["state"] = _with_pairs(
                states, np.flatnonzero(has_source), outcomes.pairs, objects
            )

        ignored = states[:, 1 + words] & 1 == 0
        ignored[paired[outcomes.counted[targets] & 1 == 1]] = False
        affinities = scores = spread(outcomes.affinities, 0)
        if settings.has_custom_geometry or not settings.thresholds[0]:
            is_pair, similarities = has_source & (target >= 0), affinities
            affinities = np.where(is_pair, settings.as_affinity(similarities), 0)
            scores = np.where(is_pair, settings.score_of(affinities), 0)
            if settings.geometry == "distance":
                columns["metrics"] = {"distance": np.where(is_pair, np.abs(similarities), np.nan)}
        scores = np.where(ignored, np.nan, scores)
        return columns | {"affinity": affinities, "score": scores, "ignored": ignored}

    side_columns, result_columns = together(sides, results, size=count)
    return MatchColumns(label_names=objects.names, **side_columns, **result_columns)


def _with_pairs(states: IntGrid, source_rows: Ints, pairs: Pairs, objects: Objects) -> pa.Array:
    """Return the states as bytes, each followed by the similarities of its source's pairs."""
    width, rows = states.shape[1], source_rows[pairs.sources]
    indexes = pairs.targets - objects.targets.offsets[objects.targets.samples[pairs.targets]]
    words = np.column_stack([indexes, pairs.similarities.view(np.int64)]).reshape(-1)
    flat = np.insert(states.reshape(-1), np.repeat((rows + 1) * width, 2), words)
    offsets = arrays.offsets_of(width + 2 * np.bincount(rows, minlength=len(states)))
    return arrays.bytes_to_arrow(flat.view(np.uint8), offsets * 8, text=False)
