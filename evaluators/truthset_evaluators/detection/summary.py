"""COCO's summary numbers, counts and curves, from accumulated totals."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.accumulation import RECALL_LEVELS, Totals
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.ratios import Numbers, as_numbers, f1, ratio
from truthset_schemas.native import Floats, Ints
from truthset_schemas.plot import Curve, CurvePlot


def overall(totals: Totals, settings: Settings) -> Numbers:
    """Each summary number is a mean over the classes that have objects. Counts are sums."""
    summaries = _summaries(totals, settings)
    table = np.array(list(summaries.values()))
    means = ratio(np.nansum(table, axis=1), np.count_nonzero(~np.isnan(table), axis=1))
    metrics = dict(zip(summaries, as_numbers(means), strict=True))
    sums = (counts.sum(keepdims=True) for counts in _counts(totals))
    return metrics | {name: as_numbers(values)[0] for name, values in _at_confidence(*sums).items()}


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """The same numbers for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | _at_confidence(*_counts(totals))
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


def _at_confidence(true: Ints, false: Ints, missed: Ints) -> dict[str, NDArray[Any]]:
    return {
        "precision": ratio(true, true + false),
        "recall": ratio(true, true + missed),
        "f1": f1(true, false, missed),
        "true_positives": true,
        "false_positives": false,
        "false_negatives": missed,
    }


def _summaries(totals: Totals, settings: Settings) -> dict[str, Floats]:
    """Each summary number for each class, in COCO's order. It is NaN where there are no objects."""
    precision = np.where(totals.objects[..., None] > 0, totals.average_precision, np.nan)
    recall = ratio(totals.found[..., -1], totals.objects[..., None])
    capped = ratio(totals.found[:, 0].sum(axis=1), totals.objects[:, :1] * len(settings.thresholds))

    def at_thresholds(prefix: str, values: Floats) -> dict[str, Floats]:
        named = {f"{prefix}_{percent}": np.full(len(values), np.nan) for percent in (50, 75)}
        for level, threshold in enumerate(settings.thresholds):
            if (name := f"{prefix}_{100 * threshold:.9g}") in named:
                named[name] = values[:, 0, level]
        return named

    def in_ranges(prefix: str, values: Floats) -> dict[str, Floats]:
        names = [prefix, *(f"{prefix}_{name}" for name in list(settings.area_ranges)[1:])]
        return dict(zip(names, values.mean(axis=2).T, strict=True))

    maps, mars = in_ranges("map", precision), in_ranges("mar", recall)
    summaries = {"map": maps.pop("map")} | at_thresholds("map", precision) | maps
    overall_recall = mars.pop("mar")
    caps = list(zip(settings.max_detections, capped.T, strict=True))
    if settings.geometry == "keypoints":  # There, `mar_50` is a threshold's and not a cap's.
        summaries |= {"mar": overall_recall} | at_thresholds("mar", recall)
        return summaries | mars | {f"mar_top_{cap}": values for cap, values in caps[:-1]}
    return summaries | {f"mar_{cap}": values for cap, values in caps} | mars
