"""Kolena's plots for classifiers. As there, input that gives no plot gives None."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np

from truthset._kolena.experimental.curves import Sweep, confusion_matrix
from truthset_evaluators.classification.ranking import Ranking
from truthset_schemas.annotation.shapes import Label, ScoredLabel
from truthset_schemas.errors import ParameterError, TruthsetWarning, counted, listed, shown
from truthset_schemas.plot import ConfusionMatrix, Curve, CurvePlot, Histogram
from truthset_schemas.settings import COUNT, NUMBER, Setting

_NUMBERS = Setting(float, "a list of numbers", many=True)
_EDGES = np.arange(51) / 50
_LEAST_STEP = 0.01


def _warn(message: str, stacklevel: int = 3) -> None:
    warnings.warn(message, TruthsetWarning, stacklevel=stacklevel)


def _lengths_differ(caller: str, ground_truths: Sized, inferences: Sized) -> bool:
    if differ := len(ground_truths) != len(inferences):
        given = counted(len(ground_truths), "ground truth"), counted(len(inferences), "inference")
        _warn(f"{caller} gives None, since it was given {' and '.join(given)}", stacklevel=4)
    return differ


def _are_of(label: str, ground_truths: Iterable[Label | None]) -> Any:
    return np.array([truth is not None and truth.label == label for truth in ground_truths], bool)


def get_label_confidence(label: str, inference_labels: Iterable[ScoredLabel]) -> float:
    """Return the score of the first item with this label, or 0 if there is none."""
    return next((item.score for item in inference_labels if item.label == label), 0.0)


def get_histogram_range(values: Sequence[float]) -> tuple[float, float, int] | None:
    """Return the lowest edge, the highest edge and the number of 0.02-wide bins that hold `values`.

    Returns None if there are no values, and with a warning if any is not from 0 to 1.

    Examples
    --------
    >>> get_histogram_range([0.7, 0.85])
    (0.7, 0.86, 8)
    """
    scores = _NUMBERS.validate("values", values)
    if outside := [score for score in scores if not 0 <= score <= 1]:
        _warn(f"get_histogram_range gives None, since it takes 0 to 1, not {listed(outside)}")
    if outside or not scores:
        return None
    low = int(np.searchsorted(_EDGES, min(scores), side="right")) - 1
    high = int(np.searchsorted(_EDGES, max(scores)))
    if low == high:
        low, high = (low, high + 1) if _EDGES[low] < 0.5 else (low - 1, high)
    return float(_EDGES[low]), float(_EDGES[high]), high - low


def create_histogram(
    values: Sequence[float],
    range: tuple[float, float, int],
    title: str = "",
    x_label: str = "",
    y_label: str = "",
) -> Histogram:
    """Return a histogram over `range`: the lowest edge, the highest edge and the number of bins.

    Values outside the range are left out, with a warning. Raises `TruthsetError` if the range is
    invalid.
    """
    scores = _NUMBERS.validate("values", values)
    parts = list(range) if isinstance(range, Iterable) else []
    edges = [NUMBER.validate("range", edge) for edge in parts[:2]]
    if len(parts) != 3 or edges[0] > edges[1]:
        raise ParameterError("range", f"cannot be {shown(range)}: it takes (lowest, highest, bins)")
    counts, buckets = np.histogram(scores, COUNT.validate("range", parts[2]), (edges[0], edges[1]))
    if lost := len(scores) - int(counts.sum()):
        _warn(f"create_histogram leaves out {counted(lost, 'value')} outside {shown(tuple(edges))}")
    return Histogram(title, x_label, y_label, buckets.tolist(), counts.tolist())


def compute_confusion_matrix(
    ground_truths: Sequence[str],
    inferences: Sequence[str],
    title: str = "Confusion Matrix",
    labels: Sequence[str] | None = None,
) -> ConfusionMatrix | None:
    """Return the counts of each true and predicted label, for `labels` or else for all that occur.

    Returns None for no samples or fewer than two labels, and with a warning if the lengths differ.
    """
    if _lengths_differ("compute_confusion_matrix", ground_truths, inferences):
        return None
    pairs = Counter(zip(ground_truths, inferences, strict=True))
    labels = sorted(set().union(*pairs)) if labels is None else labels
    return confusion_matrix(title, pairs, labels) if pairs else None


def compute_roc_curves(
    ground_truths: Sequence[Label | None],
    inferences: Sequence[Sequence[ScoredLabel]],
    labels: Sequence[str] | None = None,
    title: str | None = None,
) -> CurvePlot | None:
    """Return the one-vs-rest ROC curve of each label that has positive and negative samples.

    Returns None for no such label or fewer than three samples, and with a warning if the lengths
    differ.

    Parameters
    ----------
    ground_truths
        Each sample's label. None is a negative for every label.
    inferences
        Each sample's scores. A label that is missing scores 0.
    labels
        The labels to plot. By default, those of the ground truths.
    """
    if _lengths_differ("compute_roc_curves", ground_truths, inferences) or len(inferences) < 3:
        return None
    if labels is None:
        labels = sorted({truth.label for truth in ground_truths if truth is not None})
    by_label = [{item.label: item.score for item in list(row)[::-1]} for row in inferences]
    curves = []
    for label in labels:
        scores = np.array([row.get(label, 0.0) for row in by_label])
        ranking = Ranking.of(scores, _are_of(label, ground_truths))
        if ranking.has_both:
            true, false = ranking.accepted
            is_corner = np.ones(len(true), np.bool_)
            is_corner[2:-1] = (np.diff(true[1:], 2) != 0) | (np.diff(false[1:], 2) != 0)
            x, y = (counts[is_corner] / counts[-1] for counts in (false, true))
            curves.append(Curve(x.tolist(), y.tolist(), label))
    if title is None:
        title = "Receiver Operating Characteristic"
        title += "" if len(next(iter(inferences))) == 1 else " (One-vs-Rest)"
    axes = "False Positive Rate (FPR)", "True Positive Rate (TPR)"
    return CurvePlot(title, *axes, curves) if curves else None


def compute_threshold_curves(
    ground_truths: Sequence[Label | None],
    inferences: Sequence[ScoredLabel],
    thresholds: Sequence[float] | None = None,
) -> list[Curve] | None:
    """Return the curves of one label's precision, recall and F1 against the confidence threshold.

    Returns None for no samples, and with a warning if the lengths differ or the inferences have
    several labels.

    Parameters
    ----------
    thresholds
        By default, the scores and the tenths from 0 to 1, thinned to be at least 0.01 apart.
    """
    if _lengths_differ("compute_threshold_curves", ground_truths, inferences):
        return None
    labels = sorted({inference.label for inference in inferences})
    if len(labels) > 1:
        _warn(f"compute_threshold_curves gives None, since it takes one label: {listed(labels)}")
    if len(labels) != 1:
        return None
    scores = np.array([inference.score for inference in inferences])
    is_true = _are_of(labels[0], ground_truths)
    at: list[Any]
    if thresholds is None:
        at = [0.0]
        for score in np.union1d(scores, np.linspace(0, 1, 11)).tolist():
            if score - at[-1] >= _LEAST_STEP:
                at.append(score)
    else:
        at = sorted(set(_NUMBERS.validate("thresholds", thresholds)))
    rates = Sweep(Ranking.of(scores, is_true), int(is_true.sum())).rates(np.array(at))
    names = "Precision", "Recall", "F1"
    return [Curve(at, rate.tolist(), name) for rate, name in zip(rates, names, strict=True)]
