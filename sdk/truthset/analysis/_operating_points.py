"""Metrics at any confidence threshold, and the best threshold for each class."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import explaining
from truthset._core.results.evaluation import Evaluation
from truthset_evaluators.error_analysis import check_predictions_kept
from truthset_evaluators.ratios import by_label
from truthset_evaluators.scored_predictions import (
    ScoredPredictions,
    best_thresholds,
    counts_at,
    occurring_classes,
)
from truthset_native import Floats
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.frozen import FrozenDict, freeze
from truthset_schemas.match_columns import class_text
from truthset_schemas.settings import FRACTION, Setting, validate_settings

THRESHOLD = Setting(float, "a number", ge=-math.inf)  # The bound rejects only NaN.


@dataclass(frozen=True)
class OperatingPoint:
    """A model's metrics when only predictions at or above a confidence threshold are kept.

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
    """Compute counts, precision, recall and F1 at a confidence threshold, from stored matches.

    Returns an `OperatingPoint`. Raises `InputError` if a predicted class has no threshold, and
    `UsageError` if the predictions have no scores, or the evaluator dropped some that would count.

    Parameters
    ----------
    confidence
        The lowest score that is kept: one number, or one for each class, as `fit_thresholds`
        returns. A class whose threshold is None keeps nothing.
    default
        The threshold of the classes that the mapping lacks.

    Examples
    --------
    >>> operating_point(evaluation, 0.7).metrics["recall"]  # doctest: +SKIP
    """
    with explaining("operating_point", evaluation) as analysis:
        predictions = analysis.scored_predictions()
        thresholds = _thresholds(predictions, confidence, default)
        check_predictions_kept(analysis, thresholds.min(initial=math.inf))
    counts = counts_at(predictions, thresholds)
    names = predictions.names
    codes = {
        name: code for code in occurring_classes(predictions) if (name := names[code]) is not None
    }
    per_class = {name: values[list(codes.values())] for name, values in counts.table().items()}
    return OperatingPoint(
        FrozenDict(counts.pooled_numbers()), freeze(by_label(list(codes), per_class))
    )


def _thresholds(predictions: ScoredPredictions, confidence: Any, default: float | None) -> Floats:
    names = predictions.names
    if not isinstance(confidence, Mapping):
        return np.full(len(names), THRESHOLD.validate("confidence", confidence))
    by_class = {
        class_text(label): (
            math.inf if value is None else THRESHOLD.validate(f"confidence[{shown(label)}]", value)
        )
        for label, value in confidence.items()
    }
    if default is None:
        codes = np.flatnonzero(np.bincount(predictions.labels)).tolist()
        predicted = [names[code] for code in codes]
        if missing := [name for name in predicted if name not in by_class]:
            raise InputError(
                f"operating_point: there is no threshold for the predictions of {listed(missing)}: "
                "add one, or pass one for all such classes, as in default=0.5"
            )
    fallback = math.inf if default is None else THRESHOLD.validate("default", default)
    return np.array([by_class.get(name, fallback) for name in names], np.float64)


@validate_settings(precision=FRACTION)
def fit_thresholds(
    evaluation: Evaluation, *, precision: float | None = None
) -> dict[str | None, float | None]:
    """Find the confidence threshold with the best F1 for each class. Ties go to the highest.

    Thresholds look better on the samples that they were fitted on, so test them on others.

    Returns a dict by class, with None where no threshold keeps a correct prediction at the
    requested precision. Objects that are scored without classes are under the key None. Raises
    `UsageError` if the predictions have no scores, or the evaluator dropped some.

    Parameters
    ----------
    precision
        Instead, maximize recall among the thresholds that reach this precision.

    Examples
    --------
    >>> operating_point(test, fit_thresholds(validation, precision=0.9))  # doctest: +SKIP
    """
    with explaining("fit_thresholds", evaluation) as analysis:
        predictions = analysis.scored_predictions()
        check_predictions_kept(analysis)
    best = best_thresholds(predictions, precision)
    return {predictions.names[label]: best[label] for label in occurring_classes(predictions)}
