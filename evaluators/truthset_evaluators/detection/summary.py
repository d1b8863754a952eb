"""COCO's summary numbers, counts and curves, from accumulated totals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.accumulation import RECALL_LEVELS, Totals
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.ratios import f1, ratio
from truthset_schemas.native import Floats, Ints
from truthset_schemas.plot import Curve, CurvePlot

Numbers = dict[str, float | None]


def overall(totals: Totals, settings: Settings) -> Numbers:
    """Each summary number is a mean over the classes that have objects. Counts are sums."""
    metrics = {}
    for name, values in _summaries(totals, settings).items():
        defined = values[~np.isnan(values)]
        metrics[name] = float(defined.mean()) if len(defined) else None
    sums = (counts.sum(keepdims=True) for counts in _counts(totals))
    return metrics | {name: _listed(values)[0] for name, values in _at_confidence(*sums).items()}


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """The same numbers for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | _at_confidence(*_counts(totals))
    rows = zip(totals.names, *map(_listed, columns.values()), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows if name is not None}


def curves(totals: Totals, settings: Settings) -> list[CurvePlot]:
    """For each threshold: interpolated precision by recall, as a mean and for each class."""
    having = np.flatnonzero(totals.objects[:, 0])
    measure = "OKS" if settings.geometry == "keypoints" else "IoU"
    recall = RECALL_LEVELS.tolist()
    plots = []
    for level, threshold in enumerate(settings.thresholds if len(having) else ()):
        precision = totals.precision[having, 0, level]
        lines = [Curve(recall, precision.mean(axis=0).tolist(), "all classes")]
        lines += [
            Curve(recall, line, totals.names[label])
            for label, line in zip(having, precision.tolist(), strict=True)
            if totals.names[label] is not None
        ]
        title = f"Precision and recall at {measure} {threshold:.4g}"
        plots.append(CurvePlot(title, "Recall", "Precision", lines))
    return plots


def _listed(values: NDArray[Any]) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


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
    precision = np.where(totals.objects[..., None] > 0, totals.precision.mean(axis=3), np.nan)
    recalls = ratio(totals.found, totals.objects[..., None, None])
    recall = recalls[..., -1]

    def at_thresholds(prefix: str, values: Floats) -> dict[str, Floats]:
        named = {}
        for percent in (50, 75):
            levels = np.flatnonzero(np.abs(np.array(settings.thresholds) - percent / 100) < 1e-9)
            absent = np.full(len(values), np.nan)
            named[f"{prefix}_{percent}"] = values[:, 0, levels[0]] if len(levels) else absent
        return named

    def in_ranges(prefix: str, values: Floats) -> dict[str, Floats]:
        views = list(enumerate(settings.area_ranges))[1:]
        return {f"{prefix}_{name}": values[:, view].mean(axis=1) for view, name in views}

    summaries = {"map": precision[:, 0].mean(axis=1)}
    summaries |= at_thresholds("map", precision) | in_ranges("map", precision)
    caps = list(enumerate(settings.max_detections))
    if settings.geometry == "keypoints":  # There, `mar_50` is a threshold's and not a cap's.
        summaries |= {"mar": recall[:, 0].mean(axis=1)} | at_thresholds("mar", recall)
        summaries |= {f"mar_top_{cap}": recalls[:, 0, :, at].mean(axis=1) for at, cap in caps[:-1]}
    else:
        summaries |= {f"mar_{cap}": recalls[:, 0, :, at].mean(axis=1) for at, cap in caps}
    return summaries | in_ranges("mar", recall)
