"""COCO's summary numbers, counts and curves, from accumulated totals."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthset_evaluators.detection.accumulation import RECALL_LEVELS, Totals
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.definitions import (
    Measure,
    Sum,
)
from truthset_evaluators.measures.shorthand import average_precisions, higher
from truthset_evaluators.ratios import Numbers, as_numbers, ratio
from truthset_native import Floats
from truthset_schemas.plot import Curve, CurvePlot


class Recipe(NamedTuple):
    """A mean over a run of thresholds in one area range: of AP, or else of recall under a cap.

    Each part is a position in the settings.
    """

    view: int
    levels: tuple[int, ...]
    cap: int | None


def measures_for(settings: Settings) -> dict[str, Measure]:
    """Every metric, each of which the classes have too."""
    found: dict[str, Measure] = {}
    for name, recipe in recipes(settings).items():
        found |= average_precisions(name) if recipe.cap is None else higher(name)
    for name, rate in RATES.items():
        found[name] = replace(rate, confidence_threshold=settings.confidence_threshold)
    for name in ("true_positives", "false_positives", "false_negatives"):
        found[name] = Sum(name, lower_is_better=name != "true_positives")
    return found


def overall(totals: Totals, settings: Settings) -> Numbers:
    """Each summary number is a mean over the classes that have objects. Counts are sums."""
    summaries = _summaries(totals, settings)
    table = np.array(list(summaries.values()))
    means = ratio(np.nansum(table, axis=1), np.count_nonzero(~np.isnan(table), axis=1))
    metrics = dict(zip(summaries, as_numbers(means), strict=True))
    return metrics | _counts(totals).pooled_numbers()


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """The same numbers for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | _counts(totals).table()
    rows = zip(totals.names, *map(as_numbers, columns.values()), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows if name is not None}


def curves(totals: Totals, settings: Settings) -> list[CurvePlot]:
    """For each threshold: interpolated precision by recall, as a mean and for each class."""
    having = np.flatnonzero(totals.objects[:, 0])
    measure = "OKS" if settings.geometry == "keypoints" else "IoU"
    measure = settings.geometry if settings.is_custom else measure
    recall = RECALL_LEVELS.tolist()
    plots = []
    for level, threshold in enumerate(settings.thresholds if len(having) else ()):
        precision = totals.curves[having, 0, level]
        lines = [Curve(recall, precision.mean(axis=0).tolist(), "all classes")]
        lines += [
            Curve(recall, line, totals.names[label])
            for label, line in zip(having, precision.tolist(), strict=True)
            if totals.names[label] is not None
        ]
        title = f"Precision and recall at {measure} {threshold:.4g}"
        plots.append(CurvePlot(title, "Recall", "Precision", lines))
    return plots


def _counts(totals: Totals) -> ClassCounts:
    hits = totals.true_positives
    return ClassCounts(hits, hits + totals.false_positives, totals.objects[:, 0])


def recipes(settings: Settings) -> dict[str, Recipe]:
    """How each summary number is made, in COCO's order."""
    every, last = tuple(range(len(settings.thresholds))), len(settings.max_detections) - 1

    def at_thresholds(prefix: str, cap: int | None) -> dict[str, Recipe]:
        if settings.is_custom:
            names = _threshold_names(settings)
            return {
                f"{prefix}_{name}": Recipe(0, (level,), cap) for level, name in enumerate(names)
            }
        percents = [f"{100 * threshold:.9g}" for threshold in settings.thresholds]
        levels = {text: (level,) for level, text in enumerate(percents)}
        return {f"{prefix}_{text}": Recipe(0, levels.get(text, ()), cap) for text in ("50", "75")}

    def in_ranges(prefix: str, cap: int | None) -> dict[str, Recipe]:
        views = list(enumerate(settings.area_ranges))[1:]
        return {f"{prefix}_{name}": Recipe(view, every, cap) for view, name in views}

    made = {"map": Recipe(0, every, None)} | at_thresholds("map", None) | in_ranges("map", None)
    caps = [(cap, Recipe(0, every, at)) for at, cap in enumerate(settings.max_detections)]
    if settings.geometry == "keypoints":  # There, `mar_50` is a threshold's and not a cap's.
        made |= {"mar": Recipe(0, every, last)} | at_thresholds("mar", last)
        return made | in_ranges("mar", last) | {f"mar_top_{cap}": one for cap, one in caps[:-1]}
    return made | {f"mar_{cap}": one for cap, one in caps} | in_ranges("mar", last)


def _threshold_names(settings: Settings) -> list[str]:
    """`50` for an affinity of 0.5, `at_3` for one on another scale, `within_2` for a distance."""
    thresholds = settings.thresholds
    if settings.geometry == "affinity" and 0 <= thresholds[0] <= thresholds[-1] <= 1:
        return [f"{100 * one:.9g}" for one in thresholds]
    word = "within" if settings.geometry == "distance" else "at"
    return [f"{word}_{one:.9g}" for one in thresholds]


def _summaries(totals: Totals, settings: Settings) -> dict[str, Floats]:
    """Each summary number for each class. It is NaN where there are no objects."""
    precision = np.where(totals.objects[..., None] > 0, totals.average_precision, np.nan)

    def made(view: int, levels: tuple[int, ...], cap: int | None) -> Floats:
        if not levels:
            return np.full(len(precision), np.nan)
        span = slice(levels[0], levels[-1] + 1)
        if cap is None:
            means: Floats = precision[:, view, span].mean(axis=1)
            return means
        found = totals.found[:, view, span, cap].sum(axis=1)
        return ratio(found, totals.objects[:, view] * len(levels))

    return {name: made(*recipe) for name, recipe in recipes(settings).items()}
