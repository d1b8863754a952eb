"""COCO's summary numbers, counts and curves, from accumulated totals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.accumulation import RECALL_LEVELS, Totals
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.ratios import Counts, Numbers, as_numbers, f1, ratio
from truthset_schemas.native import Floats, Ints
from truthset_schemas.plot import Curve, CurvePlot


class Recipe(NamedTuple):
    """A mean over a run of thresholds in one area range: of AP, or else of recall under a cap.

    Each part is a position in the settings.
    """

    view: int
    levels: tuple[int, ...]
    cap: int | None


def overall(totals: Totals, settings: Settings) -> Numbers:
    """Each summary number is a mean over the classes that have objects. Counts are sums."""
    summaries = _summaries(totals, settings)
    table = np.array(list(summaries.values()))
    means = ratio(np.nansum(table, axis=1), np.count_nonzero(~np.isnan(table), axis=1))
    metrics = dict(zip(summaries, as_numbers(means), strict=True))
    sums = (counts.sum(keepdims=True) for counts in _counts(totals))
    return metrics | {name: as_numbers(values)[0] for name, values in at_confidence(*sums).items()}


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """The same numbers for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | at_confidence(*_counts(totals))
    rows = zip(totals.names, *map(as_numbers, columns.values()), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows if name is not None}


def curves(totals: Totals, settings: Settings) -> list[CurvePlot]:
    """For each threshold: interpolated precision by recall, as a mean and for each class."""
    having = np.flatnonzero(totals.objects[:, 0])
    measure = "OKS" if settings.geometry == "keypoints" else "IoU"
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


def _counts(totals: Totals) -> tuple[Ints, Ints, Ints]:
    return (
        totals.true_positives,
        totals.false_positives,
        totals.objects[:, 0] - totals.true_positives,
    )


def at_confidence(true: Counts, false: Counts, missed: Counts) -> dict[str, NDArray[Any]]:
    """Precision, recall and F1, and the counts that they are made of."""
    return {
        "precision": ratio(true, true + false),
        "recall": ratio(true, true + missed),
        "f1": f1(true, false, missed),
        "true_positives": true,
        "false_positives": false,
        "false_negatives": missed,
    }


def recipes(settings: Settings) -> dict[str, Recipe]:
    """How each summary number is made, in COCO's order."""
    every, last = tuple(range(len(settings.thresholds))), len(settings.max_detections) - 1

    def at_thresholds(prefix: str, cap: int | None) -> dict[str, Recipe]:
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
