"""Matches a batch's predictions in one pass, for every overlap threshold and area range."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_evaluators.detection import ranking
from truthset_evaluators.detection.cap import warn_of_cap
from truthset_evaluators.detection.geometry import BoxGeometry, Geometry
from truthset_evaluators.detection.groups import Groups, compare_groups
from truthset_evaluators.detection.kernels import RANK_BITS, rank_in_runs
from truthset_evaluators.detection.masks import MaskGeometry
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.poses import KeypointGeometry
from truthset_evaluators.detection.rule_warnings import warn_of_exact_overlaps
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.candidates import Candidates
from truthset_evaluators.matching.pairs import Pairs
from truthset_evaluators.matching.rule_kernels import LANES_PER_WORD
from truthset_evaluators.ratios import f1
from truthset_native import Bools, Floats, IntGrid, Ints, together
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.part_warnings import joined_warnings
from truthset_schemas.results import Batch, BatchResult


@dataclass(frozen=True)
class _Outcomes:
    """The result of matching.

    Attributes
    ----------
    ranks
        Each prediction's rank among those that a cap counts together.
    hits, misses
        For each prediction, a bit for each lane in which it is a true, or a false, positive.
    chosen, affinities
        Each prediction's target, or -1, and their overlap, at the easiest threshold over all areas.
    counted
        For each target, a bit for each area range in which it counts, then one for its frequency.
    """

    ranks: Ints
    hits: IntGrid
    misses: IntGrid
    chosen: Ints
    affinities: Floats
    counted: Ints


def geometry_of(objects: Objects, samples: Column, settings: Settings) -> Geometry:
    """Return the built-in geometry that the settings name."""
    if settings.geometry == "box" and settings.rules.extra_pixel:
        from truthset_evaluators.detection.pixel_boxes import PixelBoxGeometry

        return PixelBoxGeometry(objects)
    if settings.geometry == "box":
        return BoxGeometry(objects)
    if settings.geometry == "mask":
        return MaskGeometry(objects, samples)
    if settings.geometry == "keypoints":
        return KeypointGeometry(objects, settings)
    from truthset_evaluators.detection.rotated import CuboidGeometry, RotatedGeometry

    return CuboidGeometry(objects) if settings.geometry == "3d" else RotatedGeometry(objects)


def always_ignored(objects: Objects, geometry: Geometry) -> Bools:
    """Return the mask of the targets that are ignored in every area range."""
    return objects.ignored if geometry.unscorable is None else objects.ignored | geometry.unscorable


def _ranks(order: Ints, offsets: Ints, scores: Floats) -> Ints:
    """Sort each run of `order` by descending score, and return each item's place in its run."""
    ranking.sort_runs(order, offsets, scores)
    ranks = np.empty(len(order), np.int64)
    rank_in_runs(order, offsets, ranks)
    return ranks


def _match(
    batch: Batch,
    objects: Objects,
    geometry: Geometry,
    settings: Settings,
    inside: tuple[Bools, Bools] | None,
) -> _Outcomes:
    sources, targets, rules = objects.sources, objects.targets, settings.rules
    count = len(sources.sample_ids)

    def grouped(labels: Ints, items: Items) -> Groups:
        classes = labels if settings.by_label else np.zeros_like(labels)
        return Groups.of(classes, items.samples, count)

    predicted, true, misses = together(
        lambda: grouped(objects.source_labels, sources),
        lambda: grouped(objects.target_labels, targets),
        lambda: _lanes_in_range(geometry.source_areas, settings),
        size=len(sources),
    )
    skipped = sources.numbers("ignore", False)
    scores = np.where(skipped, -np.inf, objects.scores) if skipped.any() else objects.scores
    if rules.caps_images:
        ranking.sort_runs(predicted.order, predicted.offsets, scores)
        ranks = _ranks(np.arange(len(sources)), sources.offsets, scores)
    else:
        ranks = _ranks(predicted.order, predicted.offsets, scores)
    ranked = (ranks < settings.caps[-1]) & ~skipped

    ignored, penalized = always_ignored(objects, geometry), ranked
    if inside is not None:
        ignored, penalized = ignored | ~inside[1], ranked & inside[0]
    counted = np.zeros(len(targets), np.int64)
    for area_range, in_range in enumerate(settings.in_area_ranges(geometry.target_areas)):
        counted |= (in_range & ~ignored).astype(np.int64) << area_range
    if rules.is_federated:
        from truthset_evaluators.detection.federated import are_exhaustive, frequency_groups

        is_exhaustive = np.empty(len(sources), np.bool_)
        by_group = are_exhaustive(predicted.keys, true.keys, batch, objects)
        is_exhaustive[predicted.order] = np.repeat(by_group, np.diff(predicted.offsets))
        penalized, groups = penalized & is_exhaustive, frequency_groups(objects, rules)
        counted |= (counted & 1 & (groups >= 0)) << (len(settings.area_ranges) + groups)

    misses[~penalized] = 0
    ranked_offsets = predicted.offsets
    if not ranked.all():
        ranked_offsets = arrays.offsets_of(ranked[predicted.order])[predicted.offsets]
    hits = np.zeros((len(sources), settings.words), np.int64)
    chosen, affinities = np.full(len(sources), -1), np.zeros(len(sources))
    thresholds, range_count = settings.min_similarities, len(settings.area_ranges)

    def match(candidates: Candidates, rows: Ints, columns: Ints) -> None:
        outcome = rules.match(
            candidates, thresholds, range_count, counted[columns], objects.crowd[columns]
        )
        taken = outcome.hits | outcome.excused
        at = np.flatnonzero(taken.any(axis=1) | (outcome.chosen >= 0))  # Most find nothing.
        rows = rows[at]
        hits[rows], affinities[rows] = outcome.hits[at], outcome.affinities[at]
        misses[rows] &= ~taken[at]
        chosen[rows] = np.append(columns, -1)[outcome.chosen[at]]

    compare_groups(geometry, predicted, np.diff(ranked_offsets), true, thresholds[0], match)
    if inside is None and ranks.max(initial=0) >= settings.caps[-1]:
        warn_of_cap(objects, geometry, settings, (predicted, true), ranks, counted)
    warn_of_exact_overlaps(objects, settings, chosen, affinities)
    return _Outcomes(ranks, hits, misses, chosen, affinities, counted)


def _lanes_in_range(areas: Floats, settings: Settings) -> IntGrid:
    """Return the lanes in which each prediction is a false positive unless it is matched."""
    words = np.zeros((len(areas), settings.words), np.int64)
    levels, scratch = len(settings.thresholds), np.empty(len(areas), np.int64)
    for area_range, in_range in enumerate(settings.in_area_ranges(areas)):
        lanes = (2**levels - 1) << (area_range * levels)
        for word in range(settings.words):
            bits = (lanes >> (word * LANES_PER_WORD)) % 2**LANES_PER_WORD
            words[:, word] |= np.multiply(in_range, np.int64(bits), out=scratch)
    return words


def match_objects(
    batch: Batch,
    objects: Objects,
    geometry: Geometry,
    settings: Settings,
    inside: tuple[Bools, Bools] | None = None,
) -> BatchResult:
    """Apply the matching rule to each image and class.

    Each sample gets a match for each prediction, in order, then for each unmatched target. Sources
    and targets that are not `inside` are treated as being outside every area range.
    """
    outcomes = _match(batch, objects, geometry, settings, inside)
    is_unmatched = np.ones(len(objects.targets) + 1, np.bool_)
    is_unmatched[outcomes.chosen] = False
    missed = np.flatnonzero(is_unmatched[:-1])
    offsets = objects.sources.offsets + np.searchsorted(missed, objects.targets.offsets)
    has_source = np.ones(offsets[-1], np.bool_)
    sources_before = objects.sources.offsets[objects.targets.samples[missed] + 1]
    has_source[sources_before + np.arange(len(missed))] = False
    matches = _matches(objects, outcomes, geometry.kept_pairs, has_source, missed, settings)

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
        warnings=joined_warnings(objects.warnings),
    )


def _matches(
    objects: Objects,
    outcomes: _Outcomes,
    pairs: Pairs | None,
    has_source: Bools,
    missed: Ints,
    settings: Settings,
) -> MatchColumns:
    count = len(has_source)

    def spread(of_sources: NDArray[Any], of_missed: Any, dtype: Any = None) -> NDArray[Any]:
        values = np.full(count, of_missed, dtype or of_sources.dtype)
        values[has_source] = of_sources
        return values

    target = spread(outcomes.chosen, -1, np.int32)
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
        states = np.zeros((count, 1 + 2 * words), np.int64)
        for word, values in enumerate([outcomes.ranks, *outcomes.hits.T, *outcomes.misses.T]):
            states[:, word][has_source] = values
        states[paired, 0] |= outcomes.counted[targets] << RANK_BITS
        columns: dict[str, Any] = {"state": states}
        if pairs is not None:
            columns["state"] = _with_pairs(states, np.flatnonzero(has_source), pairs, objects)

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
    words = np.column_stack([indexes, pairs.overlaps.view(np.int64)]).reshape(-1)
    flat = np.insert(states.reshape(-1), np.repeat((rows + 1) * width, 2), words)
    offsets = arrays.offsets_of(width + 2 * np.bincount(rows, minlength=len(states)))
    return arrays.bytes_to_arrow(flat.view(np.uint8), offsets * 8, text=False)
