"""COCO's summary numbers, counts and curves, from accumulated totals."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthset_evaluators.detection.accumulation import RECALL_LEVELS, Totals
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.definitions import Measure, Sum
from truthset_evaluators.measures.shorthand import average_precisions, higher
from truthset_evaluators.ratios import Numbers, as_numbers, ratio
from truthset_native import Floats
from truthset_schemas.plot import Curve, CurvePlot


class MetricSpec(NamedTuple):
    """A mean over some thresholds in one area range: of AP, or of recall if there is a `cap`.

    Each field holds positions in the corresponding setting.
    """

    area_range: int
    levels: tuple[int, ...]
    cap: int | None


def measures_for(settings: Settings) -> dict[str, Measure]:
    """Declare every metric. Each also exists for each class."""
    measures: dict[str, Measure] = {}
    for name, spec in metric_specs(settings).items():
        measures |= average_precisions(name) if spec.cap is None else higher(name)
    for name, rate in RATES.items():
        measures[name] = replace(rate, confidence_threshold=settings.confidence_threshold)
    for name in ("true_positives", "false_positives", "false_negatives"):
        measures[name] = Sum(name, lower_is_better=name != "true_positives")
    return measures


def overall(totals: Totals, settings: Settings) -> Numbers:
    """Return the summary metrics, averaged over the classes with objects, and the total counts."""
    summaries = _summaries(totals, settings)
    table = np.array(list(summaries.values()))
    means = ratio(np.nansum(table, axis=1), np.count_nonzero(~np.isnan(table), axis=1))
    metrics = dict(zip(summaries, as_numbers(means), strict=True))
    return metrics | _counts(totals).pooled_numbers()


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """Return the same metrics for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | _counts(totals).table()
    rows = zip(totals.names, *map(as_numbers, columns.values()), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows if name is not None}


def curves(totals: Totals, settings: Settings) -> list[CurvePlot]:
    """Plot each threshold's interpolated precision-recall curves: the mean, and each class's."""
    present = np.flatnonzero(totals.objects[:, 0])
    measure = "OKS" if settings.geometry == "keypoints" else "IoU"
    measure = settings.geometry if settings.has_custom_geometry else measure
    recall = RECALL_LEVELS.tolist()
    plots = []
    for level, threshold in enumerate(settings.thresholds if len(present) else ()):
        precision = totals.curves[present, 0, level]
        lines = [Curve(recall, precision.mean(axis=0).tolist(), "all classes")]
        lines += [
            Curve(recall, line, totals.names[label])
            for label, line in zip(present, precision.tolist(), strict=True)
            if totals.names[label] is not None
        ]
        title = f"Precision and recall at {measure} {threshold:.4g}"
        plots.append(CurvePlot(title, "Recall", "Precision", lines))
    return plots


def _counts(totals: Totals) -> ClassCounts:
    hits = totals.true_positives
    return ClassCounts(hits, hits + totals.false_positives, totals.objects[:, 0])


def metric_specs(settings: Settings) -> dict[str, MetricSpec]:
    """Return the definition of each summary metric, in COCO's order."""
    all_levels, last = tuple(range(len(settings.thresholds))), len(settings.max_detections) - 1

    def at_thresholds(prefix: str, cap: int | None) -> dict[str, MetricSpec]:
        if settings.has_custom_geometry:
            names = _threshold_names(settings)
            return {
                f"{prefix}_{name}": MetricSpec(0, (level,), cap) for level, name in enumerate(names)
            }
        percents = [f"{100 * threshold:.9g}" for threshold in settings.thresholds]
        levels = {text: (level,) for level, text in enumerate(percents)}
        return {
            f"{prefix}_{text}": MetricSpec(0, levels.get(text, ()), cap) for text in ("50", "75")
        }

    def in_ranges(prefix: str, cap: int | None) -> dict[str, MetricSpec]:
        range_count = list(enumerate(settings.area_ranges))[1:]
        return {
            f"{prefix}_{name}": MetricSpec(area_range, all_levels, cap)
            for area_range, name in range_count
        }

    specs = (
        {"map": MetricSpec(0, all_levels, None)}
        | at_thresholds("map", None)
        | in_ranges("map", None)
    )
    caps = [(cap, MetricSpec(0, all_levels, at)) for at, cap in enumerate(settings.max_detections)]
    if settings.geometry == "keypoints":  # Here `mar_50` refers to a threshold, not to a cap.
        specs |= {"mar": MetricSpec(0, all_levels, last)} | at_thresholds("mar", last)
        return specs | in_ranges("mar", last) | {f"mar_top_{cap}": spec for cap, spec in caps[:-1]}
    return specs | {f"mar_{cap}": spec for cap, spec in caps} | in_ranges("mar", last)


def _threshold_names(settings: Settings) -> list[str]:
    """Return `50` for an affinity of 0.5, `at_3` on another scale, or `within_2` for a distance."""
    thresholds = settings.thresholds
    if settings.geometry == "affinity" and 0 <= thresholds[0] <= thresholds[-1] <= 1:
        return [f"{100 * threshold:.9g}" for threshold in thresholds]
    word = "within" if settings.geometry == "distance" else "at"
    return [f"{word}_{threshold:.9g}" for threshold in thresholds]


def _summaries(totals: Totals, settings: Settings) -> dict[str, Floats]:
    """Return each summary metric for each class, with NaN where there are no objects."""
    precision = np.where(totals.objects[..., None] > 0, totals.average_precision, np.nan)

    def compute(area_range: int, levels: tuple[int, ...], cap: int | None) -> Floats:
        if not levels:
            return np.full(len(precision), np.nan)
        span = slice(levels[0], levels[-1] + 1)
        if cap is None:
            means: Floats = precision[:, area_range, span].mean(axis=1)
            return means
        found = totals.found[:, area_range, span, cap].sum(axis=1)
        return ratio(found, totals.objects[:, area_range] * len(levels))

    return {name: compute(*spec) for name, spec in metric_specs(settings).items()}
