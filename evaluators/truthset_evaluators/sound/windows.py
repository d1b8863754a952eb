"""Scores for models that name the classes in each fixed window, however many calls it holds."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.ratios import defined_mean, ratio, share
from truthset_evaluators.sound.counts import Numbers, average_precisions, hit_rates, tally
from truthset_evaluators.sound.events import Scene
from truthset_evaluators.sound.spans import SLACK, keys
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError

_MOST_CELLS = 50_000_000


def _each_window(first: Floats, last: Floats) -> tuple[Ints, Ints]:
    """For each window of each event, the event and the window's number."""
    counts = np.maximum(last - first + 1, 1)
    if counts.sum() > _MOST_CELLS:
        raise InputError(
            f"the events span {counts.sum():,.10g} windows in all: check that window, window_hop "
            "and the events' times are in seconds"
        )
    owners = np.repeat(np.arange(len(first)), counts.astype(np.int64))
    return owners, arrays.ranges(first.astype(np.int64), counts.astype(np.int64))


def window_scores(scene: Scene, length: float, hop: float, threshold: float) -> Numbers:
    """A window has the classes of the calls that reach into it. Every predicted tag counts."""
    size, calls, tags = len(scene.classes), scene.true.classed(), scene.found.tags
    origins = scene.starts[calls.spans.groups]
    starts, ends = calls.spans.starts - origins, calls.spans.ends - origins
    first = np.maximum(np.floor((starts - length + SLACK) / hop) + 1, 0)
    final = np.maximum(np.ceil((scene.durations - length - SLACK) / hop), 0)[calls.spans.groups]
    owners, numbers = _each_window(
        np.fmin(first, final), np.fmin(np.ceil((ends - SLACK) / hop) - 1, final)
    )
    wanted = keys(calls.by_class(size).groups[owners], numbers.astype(np.float64))

    spans = scene.found.shapes.spans(scene.found.clips).take(tags.owners)
    starts, ends = (times - scene.starts[spans.groups] for times in (spans.starts, spans.ends))
    named, numbers = _each_window(np.rint(starts / hop), np.rint((ends - length) / hop))
    given = keys((spans.groups * size + tags.classes)[named], numbers.astype(np.float64))

    cells, places = np.unique(np.concatenate([wanted, given]), return_inverse=True)
    classes = cells.real.astype(np.int64) % max(size, 1)
    scores, is_true = np.full(len(cells), -1.0), np.zeros(len(cells), np.bool_)
    np.maximum.at(scores, places[len(wanted) :], tags.scores[named])
    is_true[places[: len(wanted)]] = True
    is_found = scores >= threshold
    hits, true, found = (
        tally(classes[one], size) for one in (is_true & is_found, is_true, is_found)
    )
    precisions = average_precisions(classes, scores, is_true, true)
    heard = tally(calls.classes[np.unique(owners[is_found[places[: len(wanted)]]])], size)
    return hit_rates("window_", hits, true, found) | Numbers(
        {
            "window_map": defined_mean(precisions),
            "window_call_recall": share(heard.sum(), len(calls.classes)),
        },
        {"window_map": precisions, "window_call_recall": ratio(heard, tally(calls.classes, size))},
    )
