"""Rates and average precision from counts and scores, shared by all sound metrics."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.classification.ranking import Ranking
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.ratios import Counts, defined_mean
from truthset_native import Bools, Floats, Ints


@dataclass
class MetricValues:
    """Overall metrics, and per-class metrics as arrays of shape (n_classes,)."""

    overall: dict[str, float] = field(default_factory=dict)
    by_class: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __or__(self, other: MetricValues) -> MetricValues:
        return MetricValues(self.overall | other.overall, self.by_class | other.by_class)


def class_totals(classes: Ints, n_classes: int, weights: Any = None) -> Counts:
    """The count or the total weight of each class. Rows with no class are left out."""
    return np.bincount(classes + 1, weights, n_classes + 1)[1:]


def precision_recall_f1(prefix: str, hits: Counts, true: Counts, predicted: Counts) -> MetricValues:
    """Precision, recall and F1. The macro F1 averages over the classes that are annotated."""
    counts, names = ClassCounts(hits, predicted, true), ("f1", "precision", "recall")
    by_class = {prefix + name: counts.rate(RATES[name]) for name in names}
    overall = {prefix + name: float(counts.overall(RATES[name])) for name in names}
    overall[f"{prefix}f1_macro"] = defined_mean(by_class[f"{prefix}f1"][true > 0])
    return MetricValues(overall, by_class)


def average_precisions(classes: Ints, scores: Floats, is_true: Bools, support: Ints) -> Floats:
    """The average precision of each class. Rows whose score is not positive are never retrieved."""
    precisions = np.where(support > 0, 0.0, np.nan)
    order = np.flatnonzero(scores > 0)
    order = order[np.argsort(classes[order], kind="stable")]
    bounds = np.searchsorted(classes[order], np.arange(len(support) + 1))
    for label in np.unique(classes[order][is_true[order]]).tolist():
        rows = order[bounds[label] : bounds[label + 1]]
        ranking = Ranking.of(scores[rows], is_true[rows])
        precisions[label] = ranking.average_precision() * len(ranking.positives) / support[label]
    return precisions
