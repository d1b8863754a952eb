"""Matches a batch's predictions once, for every overlap threshold and area range."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection import ranking
from truthset_evaluators.detection.boxes import BoxGeometry
from truthset_evaluators.detection.geometry import Geometry, Pairs
from truthset_evaluators.detection.keypoints import KeypointGeometry
from truthset_evaluators.detection.masks import MaskGeometry
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.kernels import LANES_PER_WORD
from truthset_native import (
    Bools,
    Floats,
    IntGrid,
    Ints,
    in_threads,
    split_by_cost,
    together,
)
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column


@dataclass(frozen=True)
class Verdicts:
    """How each prediction fared, and the area ranges that each target counts in, as bits.

    `chosen` (the target, or -1) and `affinities` are at the lowest threshold, over all areas.
    `pairs` are those that the matches must keep.
    """

    ranks: Ints
    hits: IntGrid
    misses: IntGrid
    chosen: Ints
    affinities: Floats
    counted: Ints
    pairs: Pairs | None


@dataclass(frozen=True)
class Groups:
    """Objects ordered by class and sample, with the key and the start of each such group."""

    order: Ints
    offsets: Ints
    keys: Ints

    @classmethod
    def of(cls, labels: Ints, samples: Ints, sample_count: int) -> Groups:
        """Group objects that are in the order of their samples."""
        order, _ = ranking.group(labels, 1)
        keys = (labels * sample_count + samples)[order]
        offsets = ranking.run_offsets(keys)
        return cls(order, offsets, keys[offsets[:-1]])

    def shared_with(self, other: Groups) -> tuple[Ints, Ints]:
        """The groups whose key both have: their numbers here, and there."""
        partners = np.searchsorted(self.keys, other.keys)
        shared = np.flatnonzero(np.append(self.keys, -1)[partners] == other.keys)
        return partners[shared], shared

    def members(self, groups: Ints, counts: Ints) -> Ints:
        """The first `counts` objects of some groups, end to end."""
        return self.order[arrays.ranges(self.offsets[groups], counts)]


def geometry_of(objects: Objects, samples: Column, settings: Settings) -> Geometry:
    """The shapes that the settings name."""
    if settings.geometry == "box":
        return BoxGeometry(objects)
    if settings.geometry == "mask":
        return MaskGeometry(objects, samples)
    return KeypointGeometry(objects, settings)


def never_counted(objects: Objects, geometry: Geometry) -> Bools:
    """The targets that are ignored in every area range."""
    ignored: Bools = objects.crowd | objects.targets.numbers("ignore", False)
    return ignored if geometry.unscorable is None else ignored | geometry.unscorable


def judge(
    objects: Objects,
    geometry: Geometry,
    settings: Settings,
    inside: tuple[Bools, Bools] | None = None,
) -> Verdicts:
    """Apply COCO's matching rule to each image and class.

    Sources and targets that are not `inside` are treated as being outside every area range.
    """
    sources, targets = objects.sources, objects.targets
    sample_count = len(sources.sample_ids)
    found, true = (
        Groups.of(
            labels if settings.by_label else np.zeros_like(labels), items.samples, sample_count
        )
        for labels, items in ((objects.source_labels, sources), (objects.target_labels, targets))
    )
    skipped = sources.numbers("ignore", False)
    scores = np.where(skipped, -np.inf, objects.scores) if skipped.any() else objects.scores
    ranking.sort_runs(found.order, found.offsets, scores)
    ranks = np.empty(len(sources), np.int64)
    ranks[found.order] = np.arange(len(sources)) - np.repeat(
        found.offsets[:-1], np.diff(found.offsets)
    )
    ranked = (ranks < settings.max_detections[-1]) & ~skipped

    ignored, blamed = never_counted(objects, geometry), ranked
    if inside is not None:
        ignored, blamed = ignored | ~inside[1], ranked & inside[0]
    counted = np.zeros(len(targets), np.int64)
    for view, (low, high) in enumerate(settings.area_ranges.values()):
        areas = geometry.target_areas
        counted |= ((areas >= low) & (areas <= high) & ~ignored).astype(np.int64) << view

    misses, ranked_offsets = together(
        lambda: _lanes_in_range(geometry.source_areas, settings) * blamed[:, None],
        lambda: arrays.offsets_of(ranked[found.order])[found.offsets],
        size=len(sources),
    )
    verdicts = Verdicts(
        ranks,
        np.zeros((len(sources), settings.words), np.int64),
        misses,
        np.full(len(sources), -1),
        np.zeros(len(sources)),
        counted,
        geometry.kept_pairs(),
    )
    _match_cells(found, np.diff(ranked_offsets), true, objects, geometry, settings, verdicts)
    return verdicts


def _lanes_in_range(areas: Floats, settings: Settings) -> IntGrid:
    """The lanes in which each prediction is a false positive unless it finds a target."""
    words = np.zeros((len(areas), settings.words), np.int64)
    levels = len(settings.thresholds)
    for view, (low, high) in enumerate(settings.area_ranges.values()):
        inside = (areas >= low) & (areas <= high)
        lanes = (2**levels - 1) << (view * levels)
        for word in range(settings.words):
            words[:, word] |= inside * np.int64(
                (lanes >> (word * LANES_PER_WORD)) % 2**LANES_PER_WORD
            )
    return words


def _match_cells(
    found: Groups,
    ranked_counts: Ints,
    true: Groups,
    objects: Objects,
    geometry: Geometry,
    settings: Settings,
    verdicts: Verdicts,
) -> None:
    """Match the groups that have both predictions and targets, and note the outcome."""
    ours, theirs = found.shared_with(true)
    source_counts, target_counts = ranked_counts[ours], np.diff(true.offsets)[theirs]
    thresholds = settings.least_similarities
    views = len(settings.area_ranges)

    def match(bounds: tuple[int, int]) -> None:
        job = slice(*bounds)
        sources = found.members(ours[job], source_counts[job])
        targets = true.members(theirs[job], target_counts[job])
        cells = Cells.of(source_counts[job], target_counts[job])
        blocks = geometry.overlaps(cells, sources, targets)
        outcome = cells.match_greedily(
            blocks, thresholds, views, verdicts.counted[targets], objects.crowd[targets]
        )
        verdicts.hits[sources] = outcome.hits
        verdicts.misses[sources] &= ~(outcome.hits | outcome.excused)
        verdicts.chosen[sources] = np.append(targets, -1)[outcome.chosen]
        verdicts.affinities[sources] = outcome.affinities

    costs = arrays.offsets_of(source_counts * target_counts)
    in_threads(match, split_by_cost(costs, geometry.pairs_per_job))
