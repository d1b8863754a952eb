"""The segment-based and event-based metrics of Mesaros, Heittola and Virtanen (2016)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.ratios import Counts, ratio, share
from truthset_evaluators.sound.counts import MetricValues, class_totals, precision_recall_f1
from truthset_evaluators.sound.events import ClipEvents, LabelledSpans
from truthset_evaluators.sound.settings import Settings
from truthset_evaluators.sound.spans import TOLERANCE, Spans, coverage, touching
from truthset_native import Ints


def segment_metrics(events: ClipEvents, settings: Settings) -> MetricValues:
    """Compare the active classes in each segment. Runs of equal segments are counted at once."""
    n_classes = len(events.classes)

    def in_segments(labelled: LabelledSpans) -> Spans:
        spans, origins = labelled.by_class(max(n_classes, 1)), events.starts[labelled.spans.groups]
        first = np.floor((spans.starts - origins + TOLERANCE) / settings.segment_length)
        stop = np.ceil((spans.ends - origins - TOLERANCE) / settings.segment_length)
        return Spans(spans.groups, first, np.maximum(first, stop))

    pieces, true_depth, predicted_depth = coverage(
        in_segments(events.true.labelled()),
        in_segments(events.predicted.labelled(settings.confidence_threshold)),
    )
    clips, classes = np.divmod(pieces.groups, max(n_classes, 1))
    true, predicted, lengths = true_depth > 0, predicted_depth > 0, pieces.ends - pieces.starts
    by_clip = replace(pieces, groups=clips)
    runs, missed, extra = coverage(by_clip.take(true & ~predicted), by_clip.take(predicted & ~true))
    substitutions = float(np.minimum(missed, extra) @ (runs.ends - runs.starts))
    masks = true & predicted, true, predicted
    counts = (class_totals(classes, n_classes, lengths * mask) for mask in masks)
    return _error_rates("segment_", substitutions, *counts)


def event_metrics(events: ClipEvents, settings: Settings) -> MetricValues:
    """Match as many events of the same class as possible. Other close pairs are substitutions."""
    true = events.true.labelled()
    predicted = events.predicted.labelled(settings.confidence_threshold)
    rows, columns = _within_collar(true.spans, predicted.spans, settings)
    same = np.flatnonzero(true.classes[rows] == predicted.classes[columns])
    chosen = sparse.optimal(rows[same], columns[same], np.ones(len(same)), len(true.classes))
    hits = same[chosen[chosen >= 0]]
    unmatched = np.flatnonzero((chosen[rows] < 0) & ~np.isin(columns, columns[hits]))
    substitutions = np.count_nonzero(sparse.first_come(rows, columns, unmatched, len(chosen)) >= 0)
    labels = true.classes[rows[hits]], true.classes, predicted.classes
    counts = (class_totals(classes, len(events.classes)) for classes in labels)
    return _error_rates("event_", int(substitutions), *counts)


def _within_collar(true: Spans, predicted: Spans, settings: Settings) -> tuple[Ints, Ints]:
    """The pairs whose onsets are close enough, and also their offsets if those are compared."""
    collar = settings.collar + TOLERANCE
    rows, columns = touching(
        Spans(true.groups, true.starts - collar, true.starts + collar),
        replace(predicted, ends=predicted.starts),
    )
    if settings.offset_share is None:
        return rows, columns
    allowed = np.maximum(collar, settings.offset_share * (true.ends - true.starts) + TOLERANCE)
    kept = np.abs(true.ends[rows] - predicted.ends[columns]) <= allowed[rows]
    return rows[kept], columns[kept]


def _error_rates(
    prefix: str, substitutions: float, hits: Counts, true: Counts, predicted: Counts
) -> MetricValues:
    """Precision, recall, F1 and errors per true item. A substitution counts as one error."""
    errors = {
        "substitution": substitutions,
        "deletion": (true - hits).sum() - substitutions,
        "insertion": (predicted - hits).sum() - substitutions,
    }
    errors = {"error": sum(errors.values()), **errors}
    return precision_recall_f1(prefix, hits, true, predicted) | MetricValues(
        {f"{prefix}{name}_rate": share(count, true.sum()) for name, count in errors.items()},
        {f"{prefix}error_rate": ratio(true + predicted - 2 * hits, true)},
    )
