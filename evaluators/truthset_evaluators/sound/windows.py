"""Metrics for models that predict the classes in fixed windows, instead of single events."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.ratios import defined_mean, ratio, share
from truthset_evaluators.sound.counts import (
    MetricValues,
    average_precisions,
    class_totals,
    precision_recall_f1,
)
from truthset_evaluators.sound.events import ClipEvents
from truthset_evaluators.sound.spans import TOLERANCE, sort_keys
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, option

_MAX_WINDOWS = 50_000_000


def _expand(first: Floats, last: Floats) -> tuple[Ints, Floats]:
    """One row for each window of each event: the event's index and the window's number."""
    counts = np.maximum(last - first + 1, 1)
    if counts.sum() > _MAX_WINDOWS:
        raise InputError(
            f"the events span {counts.sum():,.10g} windows in all: check that {option('window')}, "
            "window_hop and the events' times are in seconds"
        )
    windows = arrays.ranges(first.astype(np.int64), counts.astype(np.int64))
    return np.repeat(np.arange(len(first)), counts.astype(np.int64)), windows.astype(np.float64)


def window_metrics(events: ClipEvents, length: float, hop: float, threshold: float) -> MetricValues:
    """A window's true classes are those of the calls that overlap it. All predicted tags count."""
    n_classes, calls, tags = len(events.classes), events.true.labelled(), events.predicted.tags
    origins = events.starts[calls.spans.groups]
    starts, ends = calls.spans.starts - origins, calls.spans.ends - origins
    first = np.maximum(np.floor((starts - length + TOLERANCE) / hop) + 1, 0)
    last = np.ceil((ends - TOLERANCE) / hop) - 1
    limit = np.maximum(np.ceil((events.durations - length - TOLERANCE) / hop), 0)
    limit = limit[calls.spans.groups]
    call_rows, windows = _expand(np.fmin(first, limit), np.fmin(last, limit))
    true_keys = sort_keys(calls.by_class(n_classes).groups[call_rows], windows)

    spans = events.predicted.shapes.spans(events.predicted.clips).take(tags.owners)
    starts, ends = (times - events.starts[spans.groups] for times in (spans.starts, spans.ends))
    tag_rows, windows = _expand(np.rint(starts / hop), np.rint((ends - length) / hop))
    predicted_keys = sort_keys((spans.groups * n_classes + tags.classes)[tag_rows], windows)

    # A cell is one class in one window of one clip.
    cells, inverse = np.unique(np.concatenate([true_keys, predicted_keys]), return_inverse=True)
    true_cells, predicted_cells = np.split(inverse, [len(true_keys)])
    classes = cells.real.astype(np.int64) % max(n_classes, 1)
    scores, is_true = np.full(len(cells), -1.0), np.zeros(len(cells), np.bool_)
    np.maximum.at(scores, predicted_cells, tags.scores[tag_rows])
    is_true[true_cells] = True
    is_predicted = scores >= threshold
    masks = is_true & is_predicted, is_true, is_predicted
    hits, true, predicted = (class_totals(classes[mask], n_classes) for mask in masks)
    precisions = average_precisions(classes, scores, is_true, true)
    detected_calls = np.unique(call_rows[is_predicted[true_cells]])
    detected = class_totals(calls.classes[detected_calls], n_classes)
    recalls = ratio(detected, class_totals(calls.classes, n_classes))
    return precision_recall_f1("window_", hits, true, predicted) | MetricValues(
        {
            "window_map": defined_mean(precisions),
            "window_call_recall": share(detected.sum(), len(calls.classes)),
        },
        {"window_map": precisions, "window_call_recall": recalls},
    )
