"""The summary numbers, counts and curves for any subset of the samples, from their matches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from truthset_evaluators.detection import kernels
from truthset_evaluators.detection.ranked_matches import ranked_matches
from truthset_evaluators.detection.rules import COCO
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.declared import average_precisions, higher
from truthset_evaluators.measures.definitions import Measure, Sum
from truthset_evaluators.ratios import Numbers, as_numbers, ratio
from truthset_evaluators.resampling import mean_over_classes
from truthset_native import Floats, Ints, in_threads, split_by_cost
from truthset_schemas.plot import Curve, CurvePlot
from truthset_schemas.results import Results

RECALL_LEVELS = COCO.recall_levels
_ROWS_PER_JOB = 100_000


@dataclass(frozen=True)
class Totals:
    """The totals of each class that occurs in the subset. The class with no label is None.

    Attributes
    ----------
    objects
        Targets that count, by class and area range.
    recalled
        True positives, by class, area range, threshold and cap.
    average_precision
        By class, area range and threshold, under the largest cap.
    curves
        The precision behind that, at each recall level. It is empty unless it was asked for.
    positives
        True, then false, positives by class, at the confidence threshold and the easiest overlap.
    frequencies
        For each class, a bit for the frequency that its objects state.
    """

    names: list[str | None]
    objects: Ints
    recalled: Ints
    average_precision: Floats
    curves: Floats
    positives: Ints
    frequencies: Ints

    @property
    def counts(self) -> ClassCounts:
        """The counts behind precision, recall and F1."""
        true, false = self.positives
        return ClassCounts(true, true + false, self.objects[:, 0])


def totals_of(results: Results, settings: Settings, *, curves: bool = False) -> Totals:
    """Accumulate a subset. The matches are sorted once, and all subsets share that order."""
    ranked, order, offsets = ranked_matches(results, settings)
    present = np.flatnonzero(np.diff(offsets))
    offsets = np.append(offsets[present], offsets[-1])

    shape = len(present), len(settings.area_ranges), len(settings.thresholds)
    caps, levels = np.array(settings.caps, np.int64), settings.rules.recall_levels
    totals = Totals(
        [ranked.names[code] for code in present],
        np.zeros(shape[:2], np.int64),
        np.zeros((*shape, len(caps)), np.int64),
        np.zeros(shape),
        np.zeros((len(present) if curves else 0, *shape[1:], len(levels))),
        np.zeros((2, len(present)), np.int64),
        np.zeros(len(present), np.int64),
    )

    def accumulate(bounds: tuple[int, int]) -> None:
        first, stop = bounds
        rows = order[offsets[first] : offsets[stop]]
        states = ranked.states.take(rows, axis=0)
        bounds_in_job = offsets[first : stop + 1] - offsets[first]
        kernels.accumulate(
            states,
            bounds_in_job,
            caps,
            levels,
            totals.objects[first:stop],
            totals.recalled[first:stop].reshape(-1, len(caps)),
            totals.average_precision[first:stop].reshape(-1),
            totals.curves[first:stop].reshape(-1, len(levels) or 1),
            *kernels.scratch(states, settings.lanes, levels),
        )
        if settings.rules.frequencies:
            heads = np.bitwise_or.reduceat(states[:, 0], bounds_in_job[:-1])
            totals.frequencies[first:stop] = heads >> (kernels.RANK_BITS + shape[1])
        confident = ranked.confident[rows]
        for side, word in enumerate((1, 1 + settings.words)):
            flags = states[:, word] & confident
            totals.positives[side, first:stop] = np.add.reduceat(flags, bounds_in_job[:-1])

    in_threads(accumulate, split_by_cost(offsets, _ROWS_PER_JOB))
    return totals


class MetricSpec(NamedTuple):
    """A mean over some thresholds in one area range: of AP, or of recall if there is a `cap`.

    Each field holds positions in the corresponding setting. A `frequency` selects the classes.
    """

    area_range: int
    levels: tuple[int, ...]
    cap: int | None
    frequency: int | None = None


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
    means = mean_over_classes(np.array(list(summaries.values())))
    return dict(zip(summaries, as_numbers(means), strict=True)) | totals.counts.pooled_numbers()


def per_label(totals: Totals, settings: Settings) -> dict[str, Numbers]:
    """Return the same metrics for each class that has an object or a prediction."""
    columns = _summaries(totals, settings) | totals.counts.table()
    rows = zip(totals.names, *map(as_numbers, columns.values()), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows if name is not None}


def curves(results: Results, settings: Settings) -> list[CurvePlot]:
    """Plot each threshold's interpolated precision-recall curves: the mean, and each class's."""
    drawn = replace(settings.rules, recall_steps=settings.rules.recall_steps or COCO.recall_steps)
    totals = totals_of(results, replace(settings, rules=drawn), curves=True)
    present = np.flatnonzero(totals.objects[:, 0])
    measure = "OKS" if settings.geometry == "keypoints" else "IoU"
    measure = settings.geometry if settings.has_custom_geometry else measure
    recall = drawn.recall_levels.tolist()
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


def metric_specs(settings: Settings) -> dict[str, MetricSpec]:
    """Return the definition of each summary metric, in COCO's order."""
    all_levels, last = tuple(range(len(settings.thresholds))), len(settings.caps) - 1

    levels: dict[str, tuple[int, ...]]
    levels = {name: (level,) for level, name in enumerate(_threshold_names(settings))}
    if not (settings.has_custom_geometry or settings.geometry == "3d" or settings.rules.thresholds):
        levels = {name: levels.get(name, ()) for name in ("50", "75")}

    def at_thresholds(prefix: str, cap: int | None) -> dict[str, MetricSpec]:
        return {f"{prefix}_{name}": MetricSpec(0, level, cap) for name, level in levels.items()}

    def in_ranges(prefix: str, cap: int | None) -> dict[str, MetricSpec]:
        ranges = list(enumerate(settings.area_ranges))[1:]
        return {f"{prefix}_{name}": MetricSpec(at, all_levels, cap) for at, name in ranges}

    specs = {"map": MetricSpec(0, all_levels, None)}
    specs |= at_thresholds("map", None) | in_ranges("map", None)
    for at, name in enumerate(settings.rules.frequencies):
        specs[f"map_{name}"] = MetricSpec(0, all_levels, None, at)
    caps = [(cap, MetricSpec(0, all_levels, at)) for at, cap in enumerate(settings.max_detections)]
    if settings.geometry == "keypoints":  # Here `mar_50` refers to a threshold, not to a cap.
        specs |= {"mar": MetricSpec(0, all_levels, last)} | at_thresholds("mar", last)
        return specs | in_ranges("mar", last) | {f"mar_top_{cap}": spec for cap, spec in caps[:-1]}
    recalls = {f"mar_{cap}": spec for cap, spec in caps} or {"mar": MetricSpec(0, all_levels, last)}
    return specs | recalls | in_ranges("mar", last)


def _threshold_names(settings: Settings) -> list[str]:
    """Return `50` for an overlap of 0.5, `at_3` on another scale, or `within_2` for a distance."""
    thresholds = settings.thresholds
    if settings.geometry != "distance" and 0 <= thresholds[0] <= thresholds[-1] <= 1:
        return [f"{100 * threshold:.9g}" for threshold in thresholds]
    word = "within" if settings.geometry == "distance" else "at"
    return [f"{word}_{threshold:.9g}" for threshold in thresholds]


def _summaries(totals: Totals, settings: Settings) -> dict[str, Floats]:
    """Return each summary metric for each class, with NaN where there are no objects."""
    precision = np.where(totals.objects[..., None] > 0, totals.average_precision, np.nan)

    def compute(
        area_range: int, levels: tuple[int, ...], cap: int | None, frequency: int | None
    ) -> Floats:
        if not levels:
            return np.full(len(precision), np.nan)
        span = slice(levels[0], levels[-1] + 1)
        if cap is None:
            means: Floats = precision[:, area_range, span].mean(axis=1)
            if frequency is not None:
                means[totals.frequencies >> frequency & 1 == 0] = np.nan
            return means
        hits = totals.recalled[:, area_range, span, cap].sum(axis=1)
        return ratio(hits, totals.objects[:, area_range] * len(levels))

    return {name: compute(*spec) for name, spec in metric_specs(settings).items()}
