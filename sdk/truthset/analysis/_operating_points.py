"""Counts at any confidence, and the thresholds that suit each class."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import explaining
from truthset._core.results.evaluation import Evaluation
from truthset_evaluators.ratios import by_label
from truthset_evaluators.scored_predictions import ScoredPredictions
from truthset_native import Floats
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.frozen import FrozenDict, freeze
from truthset_schemas.match_columns import label_of


@dataclass(frozen=True)
class OperatingPoint:
    """A model's numbers when only predictions from some confidence up are kept.

    Attributes
    ----------
    metrics
        `precision`, `recall`, `f1`, `true_positives`, `false_positives` and `false_negatives`, over
        all classes.
    labels
        The same for each class that has an object or a prediction.
    """

    metrics: Mapping[str, Any]
    labels: Mapping[str, Mapping[str, Any]]


def operating_point(
    evaluation: Evaluation,
    confidence: float | Mapping[Any, float | None],
    *,
    default: float | None = None,
) -> OperatingPoint:
    """Counts, precision, recall and F1 at a confidence threshold. Nothing is matched again.

    Parameters
    ----------
    confidence
        The score from which a prediction is kept, inclusive: one number, or one for each class, as
        `fit_thresholds` gives. A class whose threshold is None keeps nothing.
    default
        The threshold of classes that the mapping lacks. Without it, their predictions are refused.
    """
    with explaining("operating_point", evaluation) as diagnosis:
        claims = diagnosis.claims()
        thresholds = _thresholds(claims, confidence, default)
        diagnosis.check_above(thresholds.min(initial=math.inf))
    counts = claims.counts(thresholds)
    named = {name: at for at in claims.occurring() if (name := claims.names[at]) is not None}
    each = {name: values[list(named.values())] for name, values in counts.table().items()}
    return OperatingPoint(FrozenDict(counts.pooled_numbers()), freeze(by_label(list(named), each)))


def _thresholds(claims: ScoredPredictions, given: Any, default: float | None) -> Floats:
    if not isinstance(given, Mapping):
        return np.full(len(claims.names), checked_confidence("operating_point", given))
    known = {
        label_of(label): (
            math.inf
            if value is None
            else checked_confidence("operating_point", value, f"confidence[{shown(label)}]")
        )
        for label, value in given.items()
    }
    rest = math.inf
    if default is not None:
        rest = checked_confidence("operating_point", default, "default")
    else:
        said = map(claims.names.__getitem__, np.flatnonzero(np.bincount(claims.labels)).tolist())
        if lacking := [name for name in said if name not in known]:
            raise InputError(
                f"operating_point: there is no threshold for the predictions of {listed(lacking)}: "
                "add one, or pass one for all such classes, as in default=0.5"
            )
    return np.array([known.get(name, rest) for name in claims.names], np.float64)


def fit_thresholds(
    evaluation: Evaluation, *, precision: float | None = None
) -> dict[str | None, float | None]:
    """For each class, the confidence threshold of best F1. Of equals, it is the highest.

    A class is given None if no threshold keeps a right prediction at the precision asked for.
    Objects that are scored without classes are under None. Thresholds look better on the samples
    that they were fitted on, so judge them on others, with `operating_point`.

    Parameters
    ----------
    precision
        Take the best recall among the thresholds with at least this precision instead.
    """
    if precision is not None and not (_is_number(precision) and 0 <= precision <= 1):
        raise InputError(
            f"fit_thresholds: precision cannot be {shown(precision)}: it takes a number from 0 to 1"
        )
    with explaining("fit_thresholds", evaluation) as diagnosis:
        claims = diagnosis.claims()
        diagnosis.check_above()
    best = claims.best_thresholds(precision)
    return {claims.names[label]: best[label] for label in claims.occurring()}


def checked_confidence(function: str, value: Any, name: str = "confidence") -> float:
    """Refuse a threshold that is not a number."""
    if not _is_number(value):
        raise InputError(f"{function}: {name} cannot be {shown(value)}: it takes a number")
    return float(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)
