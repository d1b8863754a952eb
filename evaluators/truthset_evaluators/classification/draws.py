"""Metrics of classification for many draws of samples, leaving out what is not asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truthset_evaluators.classification.ranking import ranks
from truthset_evaluators.classification.settings import Settings
from truthset_evaluators.classification.summary import Summary, is_right
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw, means_of
from truthset_native import FloatGrid, Floats, Ints


def resampler(whole: Summary, settings: Settings, wanted: Sequence[MetricKey]) -> Resampler:
    """Sorting each class's scores is most of the work of `aggregate`, and few metrics need it."""
    shares = [_of_each_sample(whole, one) for one in wanted]
    if all(one is not None for one in shares):
        return means_of([one for one in shares if one is not None])

    decisions = whole.decisions
    unscored = Summary(replace(decisions, scores=None, confidence=None), settings)
    known = {name for name in unscored.overall() if not name.startswith("top_")}
    if all(one.name in (known if one.label is None else unscored.columns) for one in wanted):
        decisions = unscored.decisions
    pick = Picker(wanted, decisions.classes)

    def measure(rows: Ints) -> FloatGrid:
        drawn = Summary(decisions.take(rows), settings)
        return pick(1, drawn.overall(), drawn.columns)

    return draw_by_draw(np.arange(decisions.truth.shape[-1]), measure)


def _of_each_sample(whole: Summary, wanted: MetricKey) -> Floats | None:
    """What the metric is the mean of, if it is a mean over the samples."""
    decisions = whole.decisions
    if wanted == MetricKey("accuracy"):
        return is_right(decisions).astype(np.float64)
    if wanted.label is None and wanted.name.startswith("top_") and decisions.scores is not None:
        k = int(wanted.name.split("_")[1])
        return (ranks(decisions.scores, decisions.truth) <= k).astype(np.float64)
    return None
