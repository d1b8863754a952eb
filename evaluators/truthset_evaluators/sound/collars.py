"""The segment-based and event-based scores of Mesaros, Heittola and Virtanen (2016)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.sound.counts import Numbers, error_rates, tally
from truthset_evaluators.sound.events import Classed, Scene
from truthset_evaluators.sound.settings import Settings
from truthset_evaluators.sound.spans import SLACK, Spans, depths, touching
from truthset_native import Ints


def segment_scores(scene: Scene, settings: Settings) -> Numbers:
    """Compare the classes that sound in each segment. Runs of segments are counted at once."""
    size = max(len(scene.classes), 1)

    def in_segments(events: Classed) -> Spans:
        spans, origins = events.by_class(size), scene.starts[events.spans.groups]
        first = np.floor((spans.starts - origins + SLACK) / settings.segment_length)
        stop = np.ceil((spans.ends - origins - SLACK) / settings.segment_length)
        return Spans(spans.groups, first, np.maximum(first, stop))

    found_events = scene.found.classed(settings.confidence_threshold)
    pieces, true_depth, found_depth = depths(
        *map(in_segments, (scene.true.classed(), found_events))
    )
    clips, classes = np.divmod(pieces.groups, size)
    true, found, lengths = true_depth > 0, found_depth > 0, pieces.ends - pieces.starts
    counts = (
        tally(classes, len(scene.classes), lengths * one) for one in (true & found, true, found)
    )
    in_clips = replace(pieces, groups=clips)
    runs, missed, spurious = depths(in_clips.take(true & ~found), in_clips.take(found & ~true))
    substitutions = np.minimum(missed, spurious) @ (runs.ends - runs.starts)
    return error_rates("segment_", next(counts), next(counts), next(counts), float(substitutions))


def _fitting(true: Spans, found: Spans, settings: Settings) -> tuple[Ints, Ints]:
    """The pairs whose onsets, and offsets unless those are not scored, are close enough."""
    collar = settings.collar + SLACK
    rows, columns = touching(
        Spans(true.groups, true.starts - collar, true.starts + collar),
        replace(found, ends=found.starts),
    )
    if settings.offset_share is None:
        return rows, columns
    allowed = np.maximum(collar, settings.offset_share * (true.ends - true.starts) + SLACK)
    kept = np.abs(true.ends[rows] - found.ends[columns]) <= allowed[rows]
    return rows[kept], columns[kept]


def event_scores(scene: Scene, settings: Settings) -> Numbers:
    """Pair as many events of one class as fit. Those left that fit in time are substitutions."""
    true, found = scene.true.classed(), scene.found.classed(settings.confidence_threshold)
    rows, columns = _fitting(true.spans, found.spans, settings)
    alike = np.flatnonzero(true.classes[rows] == found.classes[columns])
    chosen = sparse.optimal(rows[alike], columns[alike], np.ones(len(alike)), len(true.classes))
    hits = alike[chosen[chosen >= 0]]
    left = np.flatnonzero((chosen[rows] < 0) & ~np.isin(columns, columns[hits]))
    substitutions = np.count_nonzero(sparse.first_come(rows, columns, left, len(chosen)) >= 0)
    size = len(scene.classes)
    counts = (tally(one, size) for one in (true.classes[rows[hits]], true.classes, found.classes))
    return error_rates("event_", next(counts), next(counts), next(counts), int(substitutions))
