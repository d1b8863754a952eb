"""The numbers that every family of sound metrics makes of its counts and scores."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.classification.ranking import Ranking
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.ratios import defined_mean, ratio, share
from truthset_native import Bools, Floats, Ints


@dataclass
class Numbers:
    """Metrics of all classes together, and an array for each that the classes have too."""

    overall: dict[str, float] = field(default_factory=dict)
    by_class: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __or__(self, other: Numbers) -> Numbers:
        return Numbers(self.overall | other.overall, self.by_class | other.by_class)


def tally(classes: Ints, size: int, weights: Any = None) -> NDArray[Any]:
    """How often each class occurs, leaving out what has none."""
    return np.bincount(classes + 1, weights, size + 1)[1:]


def hit_rates(prefix: str, hits: NDArray[Any], true: NDArray[Any], found: NDArray[Any]) -> Numbers:
    """Precision, recall and F1. The mean F1 is over the classes that are annotated."""
    counts, names = ClassCounts(hits, found, true), ("f1", "precision", "recall")
    by_class = {prefix + name: counts.rate(RATES[name]) for name in names}
    overall = {prefix + name: float(counts.overall(RATES[name])) for name in names}
    overall[f"{prefix}f1_macro"] = defined_mean(by_class[f"{prefix}f1"][true > 0])
    return Numbers(overall, by_class)


def error_rates(
    prefix: str, hits: NDArray[Any], true: NDArray[Any], found: NDArray[Any], substitutions: float
) -> Numbers:
    """`hit_rates`, and the errors for each true item. A wrong class is one error, and not two."""
    parts = {
        "substitution": substitutions,
        "deletion": (true - hits).sum() - substitutions,
        "insertion": (found - hits).sum() - substitutions,
    }
    parts = {"error": sum(parts.values()), **parts}
    return hit_rates(prefix, hits, true, found) | Numbers(
        {f"{prefix}{name}_rate": share(count, true.sum()) for name, count in parts.items()},
        {f"{prefix}error_rate": ratio(true + found - 2 * hits, true)},
    )


def average_precisions(classes: Ints, scores: Floats, is_true: Bools, true: Ints) -> Floats:
    """Each class's AP, given how many are `true`. What has no score above 0 is never found."""
    found = np.where(true > 0, 0.0, np.nan)
    order = np.flatnonzero(scores > 0)
    order = order[np.argsort(classes[order], kind="stable")]
    bounds = np.searchsorted(classes[order], np.arange(len(true) + 1))
    for label in np.unique(classes[order][is_true[order]]).tolist():
        own = order[bounds[label] : bounds[label + 1]]
        ranking = Ranking.of(scores[own], is_true[own])
        found[label] = ranking.average_precision() * len(ranking.positives) / true[label]
    return found
