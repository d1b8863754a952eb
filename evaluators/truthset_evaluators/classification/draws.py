"""The metrics of many bootstrap draws at once. Whatever does not depend on a draw is done once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.classification.decisions import Decisions, Settings
from truthset_evaluators.classification.ranking import ErrorRates, ranks
from truthset_evaluators.classification.summary import (
    AVERAGES,
    binary_metrics,
    calibration_inputs,
    top_ks,
)
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.rankings import Rankings
from truthset_evaluators.ratios import ratio
from truthset_evaluators.resampling import (
    MetricKey,
    Picker,
    Resampler,
    Tally,
    mean_over_classes,
    means_of,
)
from truthset_evaluators.scored_predictions import calibration_bins
from truthset_native import FloatGrid, Floats, IntGrid, in_threads
from truthset_schemas.columns import arrays

# Adds its metrics of the draws to the overall ones and to the per-class ones.
_Step = Callable[[IntGrid, dict[str, Any], dict[str, Any]], None]


def resampler(decisions: Decisions, settings: Settings, metrics: Sequence[MetricKey]) -> Resampler:
    """Return a resampler that computes only the kinds of metric that are asked for."""
    names, positive = {key.name for key in metrics}, decisions.positive
    means = _sample_values(decisions, settings, names)
    steps = [_means(means)] if means else []
    if names - means.keys():
        steps.append(_counts(decisions, names))
    if "calibration_error" in names:
        steps += _calibration(decisions, settings)
    if decisions.scores is not None:
        if any(name.startswith(("roc_auc", "average_precision")) for name in names):
            steps.append(_areas(decisions, decisions.scores))
        is_wanted = any(name.startswith(("equal_error_rate", "fnmr_at_")) for name in names)
        if positive is not None and is_wanted:
            steps.append(_error_rates(decisions, decisions.scores[positive], settings))
    pick = Picker(metrics, decisions.classes)

    def draw(weights: IntGrid) -> FloatGrid:
        overall: dict[str, Any] = {}
        by_class: dict[str, Any] = {}
        for step in steps:
            step(weights, overall, by_class)
        if positive is not None and by_class:
            overall |= binary_metrics(by_class, positive)
        return pick(len(weights), overall, by_class)

    return draw


def _sample_values(decisions: Decisions, settings: Settings, names: set[str]) -> dict[str, Floats]:
    """Return the values of each sample for those metrics that are means over the samples."""
    values = {"accuracy": decisions.is_correct()} if "accuracy" in names else {}
    ks = [k for k in top_ks(decisions, settings) if f"top_{k}_accuracy" in names]
    if ks and decisions.scores is not None:
        positions = ranks(decisions.scores, decisions.truth)
        values |= {f"top_{k}_accuracy": positions <= k for k in ks}
    return {name: flags.astype(np.float64) for name, flags in values.items()}


def _means(values: dict[str, Floats]) -> _Step:
    means = means_of(list(values.values()))
    return lambda weights, overall, _: overall.update(zip(values, means(weights).T, strict=True))


def _counts(decisions: Decisions, names: set[str]) -> _Step:
    truth, predicted, width = decisions.truth, decisions.predicted, len(decisions.classes)
    if decisions.is_multilabel:
        cells = (np.nonzero(mask) for mask in (truth & predicted, predicted, truth))
        tallies = [Tally(rows, labels, width, np.ones(len(rows))) for labels, rows in cells]
    else:
        samples = np.arange(len(truth))
        sides = (truth, truth == predicted), (predicted, predicted >= 0), (truth, truth >= 0)
        tallies = [Tally(samples, labels, width, mask) for labels, mask in sides]

    def step(weights: IntGrid, overall: dict[str, Any], by_class: dict[str, Any]) -> None:
        counts = ClassCounts(*(tally(weights) for tally in tallies))
        by_class |= counts.table() | {"support": counts.true}
        overall |= {name: counts.overall(AVERAGES[name]) for name in names & AVERAGES.keys()}
        for name in RATES:
            if f"{name}_weighted" in names:
                weighted = (np.nan_to_num(by_class[name]) * counts.true).sum(axis=1)
                overall[f"{name}_weighted"] = ratio(weighted, counts.true.sum(axis=1))
        if "balanced_accuracy" in names and not decisions.is_multilabel:
            overall["balanced_accuracy"] = mean_over_classes(by_class["recall"])

    return step


def _calibration(decisions: Decisions, settings: Settings) -> list[_Step]:
    if (inputs := calibration_inputs(decisions)) is None:
        return []
    (scores, is_positive), bins = inputs, settings.calibration_bins
    count, is_given = scores.shape[-1], scores > -np.inf
    # One entry for each sample and bin, however many classes a sample has scores for.
    cells = np.nonzero(is_given)[-1] * bins + calibration_bins(scores[is_given], bins)
    gaps, sizes = (
        Tally(
            *np.divmod(np.arange(count * bins), bins), bins, np.bincount(cells, one, count * bins)
        )
        for one in (scores[is_given] - is_positive[is_given], None)
    )

    def step(weights: IntGrid, overall: dict[str, Any], _: dict[str, Any]) -> None:
        overall["calibration_error"] = ratio(
            np.abs(gaps(weights)).sum(axis=1), sizes(weights).sum(axis=1)
        )

    return [step]


def _areas(decisions: Decisions, scores: FloatGrid) -> _Step:
    def rank(label: int) -> tuple[Any, ...]:
        row, is_true = scores[label], decisions.is_true(label)
        # What is below the last hit adds to neither area.
        kept = np.flatnonzero(row >= row.min(initial=np.inf, where=is_true))
        order = kept[np.argsort(-row[kept])]
        return order.astype(np.int32), is_true[order], row[order]

    samples, is_hit, descending = zip(*in_threads(rank, range(len(scores))), strict=True)
    offsets = arrays.offsets_of(list(map(len, samples)))
    rankings = Rankings.of(
        np.concatenate(samples), np.concatenate(is_hit), np.concatenate(descending), offsets
    )

    def step(weights: IntGrid, overall: dict[str, Any], by_class: dict[str, Any]) -> None:
        (precisions, inversions), support = rankings.sums(weights), by_class["support"]
        pairs = support * (weights.sum(axis=1, keepdims=True) - support)
        by_class["average_precision"] = ratio(precisions, support)
        by_class["roc_auc"] = ratio(pairs - inversions, pairs)
        overall["average_precision_macro"] = mean_over_classes(by_class["average_precision"])
        overall["roc_auc_ovr_macro"] = mean_over_classes(by_class["roc_auc"])

    return step


def _error_rates(decisions: Decisions, scores: Floats, settings: Settings) -> _Step:
    order = np.argsort(-scores)
    is_true = (decisions.truth == decisions.positive)[order]
    ends = np.flatnonzero(np.append(scores[order][1:] != scores[order][:-1], True))

    def of_draw(counts: Any) -> dict[str, float]:
        true, kept = (np.append(0, np.cumsum(one)[ends]) for one in (counts * is_true, counts))
        return ErrorRates(true, kept - true).metrics(settings.false_match_rates)

    def step(weights: IntGrid, overall: dict[str, Any], _: dict[str, Any]) -> None:
        rows = [of_draw(counts[order]) for counts in weights]
        overall |= {name: [row[name] for row in rows] for name in rows[0]}

    return step
