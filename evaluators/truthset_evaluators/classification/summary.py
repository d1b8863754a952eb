"""What is reported of some decisions: metrics, plots and each sample's result."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.classification.decisions import Decisions, Settings
from truthset_evaluators.classification.label_fields import LabelList
from truthset_evaluators.classification.ranking import ErrorRates, Ranking, ranks
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.declared import average_precisions, higher, lower
from truthset_evaluators.measures.definitions import Measure
from truthset_evaluators.plots import confusion_plot, thinned_curve
from truthset_evaluators.ratios import Numbers, by_label, defined_mean, ratio, share, without_nan
from truthset_evaluators.scored_predictions import Bins, are_probabilities, calibration_counts
from truthset_native import Floats, Ints, in_threads
from truthset_schemas.columns import arrays
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.plot import Curve, CurvePlot, Plot
from truthset_schemas.results import Batch, BatchResult

_DEFAULT_TOP_K = (5,)
_MIN_SAMPLES_FOR_THREADS = 20_000
AVERAGES = {
    f"{name}_{average}": replace(measure, average=average)
    for average in ("macro", "micro")
    for name, measure in RATES.items()
}


def measures_for(settings: Settings) -> dict[str, Measure]:
    """Declare every metric that can occur: overall, for a class or for a sample."""
    measures = (
        higher("accuracy", "balanced_accuracy", per_class="recall")
        | higher(*(f"top_{k}_accuracy" for k in settings.top_k or _DEFAULT_TOP_K))
        | higher(*RATES, "roc_auc", "support", "true_positives", "true_negatives")
        | lower("false_positives", "false_negatives", "false_match_rate", "false_non_match_rate")
        | lower("equal_error_rate", "calibration_error", "rank")
        | lower(*(f"fnmr_at_fmr_{rate:g}" for rate in settings.false_match_rates))
        | higher("roc_auc_ovr_macro", per_class="roc_auc")
        | average_precisions("average_precision")
        | average_precisions("average_precision_macro", per_class="average_precision")
        | AVERAGES
    )
    for name in RATES:
        measures |= higher(f"{name}_weighted", per_class=name)
    return measures


class Summary:
    """The metrics of some decisions. Work that several metrics share is cached."""

    def __init__(self, decisions: Decisions, settings: Settings) -> None:
        self.decisions, self._settings = decisions, settings
        truth, predicted, width = decisions.truth, decisions.predicted, len(decisions.classes)
        if decisions.is_multilabel:
            masks = truth & predicted, predicted, truth
            self._counts = ClassCounts(*(np.count_nonzero(mask, axis=1) for mask in masks))
        else:
            self._counts = ClassCounts(
                np.bincount(truth[truth == predicted], minlength=width),
                np.bincount(predicted + 1, minlength=width + 1)[1:],
                np.bincount(truth, minlength=width),
            )
        self.support = self._counts.true

    def overall(self) -> Numbers:
        """Return the metrics of all classes together."""
        decisions, columns = self.decisions, self.columns
        correct = decisions.is_correct()
        metrics = {"accuracy": share(np.count_nonzero(correct), len(correct))}
        metrics |= self._top_k()
        if not decisions.is_multilabel:
            metrics["balanced_accuracy"] = defined_mean(columns["recall"])
        if decisions.positive is not None:
            metrics |= self._binary(decisions.positive)
        metrics |= {name: float(self._counts.overall(rate)) for name, rate in AVERAGES.items()}
        for name in RATES:
            weighted = np.nan_to_num(columns[name]) * self.support
            metrics[f"{name}_weighted"] = share(math.fsum(weighted.tolist()), self.support.sum())
        if decisions.scores is not None:
            metrics["roc_auc_ovr_macro"] = defined_mean(columns["roc_auc"])
            metrics["average_precision_macro"] = defined_mean(columns["average_precision"])
        if decisions.scores is not None or decisions.confidence is not None:
            metrics["calibration_error"] = self._calibration_error()
        return without_nan(metrics)

    def per_label(self) -> dict[str, Numbers]:
        """Return the metrics of each class that is true or predicted in some sample."""
        occurring = np.flatnonzero(self.support + self._counts.predicted)
        names = [self.decisions.classes[label] for label in occurring]
        return by_label(names, {name: values[occurring] for name, values in self.columns.items()})

    def ranking(self, label: int) -> Ranking:
        """Return one class's one-vs-rest ranking."""
        assert self.decisions.scores is not None
        return Ranking.of(self.decisions.scores[label], self.decisions.is_true(label))

    @cached_property
    def calibration(self) -> Bins | None:
        """Each bin's count, sum of scores and positives. None unless scores are probabilities."""
        if (inputs := calibration_inputs(self.decisions)) is None:
            return None
        given = inputs[0] > -np.inf
        scores, is_positive = (values[given] for values in inputs)
        return calibration_counts(scores, is_positive, self._settings.calibration_bins)

    def _calibration_error(self) -> float:
        if self.calibration is None:
            return math.nan
        counts, sums, true = self.calibration
        return share(float(np.abs(sums - true).sum()), int(counts.sum()))

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """An array for each metric, with a value for each class."""
        columns = self._counts.rates()
        if self.decisions.scores is not None:
            present = np.flatnonzero(self.support).tolist()
            large = self.decisions.scores.shape[1] >= _MIN_SAMPLES_FOR_THREADS
            areas = np.full((len(self.support), 2), np.nan)
            pairs = in_threads(self._areas, present) if large else list(map(self._areas, present))
            areas[present] = np.reshape(pairs, (-1, 2))
            columns |= {"roc_auc": areas[:, 0], "average_precision": areas[:, 1]}
        return columns | {"support": self.support} | self._counts.outcomes()

    def _areas(self, label: int) -> tuple[float, float]:
        ranking = self.ranking(label)
        return ranking.roc_auc(), ranking.average_precision()

    def _top_k(self) -> dict[str, float]:
        decisions, wanted = self.decisions, top_ks(self.decisions, self._settings)
        if decisions.scores is None or not wanted:
            return {f"top_{k}_accuracy": math.nan for k in wanted}
        positions = ranks(decisions.scores, decisions.truth)
        count = len(positions)
        return {f"top_{k}_accuracy": share(np.count_nonzero(positions <= k), count) for k in wanted}

    def _binary(self, positive: int) -> dict[str, float]:
        of_class = binary_metrics(self.columns, positive)
        metrics = {name: value.item() for name, value in of_class.items()}
        if self.decisions.scores is not None:
            rates = ErrorRates(*self.ranking(positive).accepted)
            metrics |= rates.metrics(self._settings.false_match_rates)
        return metrics


def top_ks(decisions: Decisions, settings: Settings) -> Sequence[int]:
    """Return the k of each top-k accuracy that is reported."""
    if decisions.is_multilabel:
        return ()
    has_ranks = decisions.positive is None and decisions.scores is not None
    default = _DEFAULT_TOP_K if has_ranks else ()
    return default if settings.top_k is None else settings.top_k


def binary_metrics(columns: Mapping[str, NDArray[Any]], positive: int) -> dict[str, NDArray[Any]]:
    """Return a binary task's overall metrics, given each class's along the last axis."""
    metrics = {name: values[..., positive] for name, values in columns.items()}
    positives, negatives = metrics.pop("support"), columns["support"][..., 1 - positive]
    return metrics | {
        "true_negatives": negatives - metrics["false_positives"],
        "false_match_rate": ratio(metrics["false_positives"], negatives),
        "false_non_match_rate": ratio(metrics["false_negatives"], positives),
    }


def calibration_inputs(decisions: Decisions) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return the scores to calibrate and whether each came true, or None unless probabilities."""
    scores = decisions.scores
    if scores is not None and decisions.is_multilabel:
        inputs = scores, decisions.truth
    elif scores is not None and decisions.positive is not None:
        inputs = scores[decisions.positive], decisions.is_true(decisions.positive)
    elif decisions.confidence is not None and (scores is None or are_probabilities(scores)):
        inputs = decisions.confidence, decisions.is_correct()
    else:
        return None
    return inputs if are_probabilities(inputs[0]) else None


def plots_of(summary: Summary) -> list[Plot]:
    """Return the plots that apply to these decisions."""
    decisions = summary.decisions
    plots: list[Plot] = []
    if not decisions.is_multilabel:
        plots += confusion_plot(decisions.classes, decisions.truth, decisions.predicted)
    if decisions.scores is not None:
        plots += _ranking_plots(summary)
    if summary.calibration is not None and summary.calibration[0].any():
        counts, sums, true = (values[summary.calibration[0] > 0] for values in summary.calibration)
        x, y = (sums / counts).tolist(), (true / counts).tolist()
        curve = Curve(x, y, extra={"count": counts.tolist()})
        plots.append(CurvePlot("Calibration", "Mean score", "Share that came true", [curve]))
    return plots


def _ranking_plots(summary: Summary) -> list[Plot]:
    decisions = summary.decisions
    rocs, precisions = [], []
    for label in np.flatnonzero(summary.support).tolist():
        if decisions.positive in (None, label):
            ranking, name = summary.ranking(label), decisions.classes[label]
            true, false = ranking.accepted
            recall = true / true[-1]
            precisions.append(thinned_curve(recall[1:], true[1:] / (true + false)[1:], name))
            if ranking.has_both:
                rocs.append(thinned_curve(false / false[-1], recall, name))
    plots = (
        CurvePlot("ROC", "False positive rate", "True positive rate", rocs),
        CurvePlot("Precision and recall", "Recall", "Precision", precisions),
    )
    return [plot for plot in plots if plot.curves]


def batch_result(batch: Batch, decisions: Decisions) -> BatchResult:
    """Return one match for each sample or, if multilabel, for each true or predicted class."""
    truth, predicted, scores = decisions.truth, decisions.predicted, decisions.scores
    metrics, confidence = {}, decisions.confidence
    if decisions.is_multilabel:
        samples, labels = np.nonzero((truth | predicted).T)
        sources = np.where(predicted[labels, samples], labels, -1)
        targets = np.where(truth[labels, samples], labels, -1)
        if scores is not None:
            confidence = np.where(sources >= 0, scores[labels, samples], np.nan)
        metrics = {
            "true_positives": np.count_nonzero(truth & predicted, axis=0),
            "false_positives": np.count_nonzero(~truth & predicted, axis=0),
            "false_negatives": np.count_nonzero(truth & ~predicted, axis=0),
        }
    else:
        samples, sources, targets = np.arange(len(batch)), predicted, truth
        if scores is not None and decisions.positive is None:
            rank = ranks(scores, truth)
            metrics["rank"] = arrays.to_arrow(np.nan_to_num(rank).astype(np.int64), ~np.isnan(rank))
    return BatchResult.from_arrays(
        batch,
        scores=decisions.is_correct(),
        metrics=metrics,
        matches=functools.partial(_matches, decisions, samples, sources, targets, confidence),
        match_counts=np.bincount(samples, minlength=len(batch)),
        warnings=decisions.warnings,
    )


def _matches(
    decisions: Decisions, samples: Ints, sources: Ints, targets: Ints, confidence: Floats | None
) -> MatchColumns:
    classes = decisions.classes
    source_field, source_index = _locate(decisions.predicted_items, len(classes), samples, sources)
    target_field, target_index = _locate(decisions.true_items, len(classes), samples, targets)
    if confidence is not None:
        confidence = np.where(np.isfinite(confidence), confidence, np.nan)
    return MatchColumns(
        source_field=source_field,
        source_index=source_index,
        source_value=arrays.coded_text(np.where(source_index < 0, sources, -1), classes),
        source_label=sources,
        target_field=target_field,
        target_index=target_index,
        target_value=arrays.coded_text(np.where(target_index < 0, targets, -1), classes),
        target_label=targets,
        label_names=classes,
        confidence=confidence,
        affinity=(sources >= 0) & (targets >= 0),
        score=sources == targets,
    )


def _locate(
    items: tuple[LabelList, Ints] | None, class_count: int, samples: Ints, labels: Ints
) -> tuple[str, Ints]:
    """Return the labels' field, and each label's index in it, or -1 if only a score implies it."""
    if items is None or not len(items[1]):
        return "", np.full(len(samples), -1)
    named, codes = items
    keys, wanted = named.samples * class_count + codes, samples * class_count + labels
    order = np.argsort(keys, kind="stable")
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    is_found = (keys[nearest] == wanted) & (labels >= 0)
    return named.path or "", np.where(is_found, named.indexes[nearest], -1)
