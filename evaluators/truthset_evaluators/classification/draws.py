"""Classification metrics for bootstrap draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truthset_evaluators.classification.ranking import ranks
from truthset_evaluators.classification.settings import Settings
from truthset_evaluators.classification.summary import Summary, is_correct
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw, means_of
from truthset_native import FloatGrid, Floats, Ints


def resampler(whole: Summary, settings: Settings, metrics: Sequence[MetricKey]) -> Resampler:
    """Return a resampler. It skips sorting the scores unless one of the metrics needs that."""
    columns = [_sample_values(whole, metric) for metric in metrics]
    if all(values is not None for values in columns):
        return means_of([values for values in columns if values is not None])

    decisions = whole.decisions
    unscored = Summary(replace(decisions, scores=None, confidence=None), settings)
    known = {name for name in unscored.overall() if not name.startswith("top_")}
    if all(key.name in (known if key.label is None else unscored.columns) for key in metrics):
        decisions = unscored.decisions
    pick = Picker(metrics, decisions.classes)

    def measure(rows: Ints) -> FloatGrid:
        drawn = Summary(decisions.take(rows), settings)
        return pick(1, drawn.overall(), drawn.columns)

    return draw_by_draw(np.arange(decisions.truth.shape[-1]), measure)


def _sample_values(whole: Summary, metric: MetricKey) -> Floats | None:
    """Return the values whose mean over the samples is the metric, or None if it is no mean."""
    decisions = whole.decisions
    if metric == MetricKey("accuracy"):
        return is_correct(decisions).astype(np.float64)
    if metric.label is None and metric.name.startswith("top_") and decisions.scores is not None:
        k = int(metric.name.split("_")[1])
        return (ranks(decisions.scores, decisions.truth) <= k).astype(np.float64)
    return None
