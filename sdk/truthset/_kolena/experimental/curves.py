"""Kolena's curves, thresholds and average precision, from the results of its matchers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from truthset._kolena.matching import InferenceMatches, MulticlassInferenceMatches
from truthset_evaluators.classification.ranking import Ranking
from truthset_evaluators.measures.counts import ClassCounts
from truthset_native import Floats
from truthset_schemas.errors import InputError, shown
from truthset_schemas.plot import ConfusionMatrix, Curve, CurvePlot
from truthset_schemas.settings import NUMBER, Setting, validate_settings

Matches = InferenceMatches[Any, Any] | MulticlassInferenceMatches[Any, Any]
T = TypeVar("T")

_MAX_POINTS = 501
_SERIES = Setting(float, "a list of finite numbers", many=True, allow_inf_nan=False)
_PLOTS = {
    "pr": ("Precision vs. Recall", "Recall", "Precision"),
    "f1": ("F1-Score vs. Confidence Threshold", "Confidence Threshold", "F1-Score"),
}


@dataclass(frozen=True)
class Sweep:
    """The scores of the correct and of the wrong predictions, and the number of true objects."""

    ranking: Ranking
    objects: int

    @classmethod
    def of(cls, correct: Sequence[float], wrong: Sequence[float], missed: int = 0) -> Sweep:
        """Sort the scores. `missed` counts the objects that no prediction finds."""
        sides = (np.sort(np.array(scores, np.float64)) for scores in (correct, wrong))
        return cls(Ranking(*sides), len(correct) + missed)

    @property
    def scores(self) -> Floats:
        """The distinct scores, rising."""
        return np.union1d(self.ranking.positives, self.ranking.negatives)

    def counts(self, thresholds: Floats | Sequence[float]) -> ClassCounts:
        """The counts of the predictions at or above each threshold."""
        hits, wrong = (
            len(side) - np.searchsorted(side, thresholds)
            for side in (self.ranking.positives, self.ranking.negatives)
        )
        return ClassCounts(hits, hits + wrong, np.full(len(hits), self.objects))

    def rates(self, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
        """Precision, recall and F1 at each threshold, with 0 where one is undefined."""
        rates = self.counts(thresholds).rates()
        precision, recall = np.nan_to_num(rates["precision"]), np.nan_to_num(rates["recall"])
        total = precision + recall  # As in `f1_score`, whose rounding decides Kolena's ties.
        return precision, recall, 2 * precision * recall / np.where(total > 0, total, 1)

    def best_threshold(self) -> float:
        """The lowest score with the best F1, or 0 if no prediction is correct."""
        scores = self.scores
        f1 = self.rates(scores)[2]
        return float(scores[f1.argmax()]) if f1.any() else 0.0

    def average_precision(self) -> float:
        """Pascal VOC's average precision, over every distinct score."""
        precision, recall, _ = self.rates(self.scores)
        return _area(precision, recall)

    def curve(self, kind: Literal["pr", "f1"], label: str | None) -> Curve | None:
        """The curve, with the best point for each recall, or None if it has fewer than two."""
        thresholds = self.scores
        if not len(thresholds):
            return None
        if len(thresholds) >= _MAX_POINTS:
            thresholds = np.linspace(thresholds[0], thresholds[-1], _MAX_POINTS)
        thresholds = thresholds[np.diff(self.counts(thresholds).hits, append=-1) != 0]
        points = np.array([thresholds, *self.rates(thresholds)])
        if kind == "pr" and points[2, -1] > 0:  # Extend the line to the vertical axis.
            points = np.column_stack([points, points[:, -1]])
            points[2, -1] = 0
        at, precision, recall, f1 = points.tolist()
        if len(at) < 2:
            return None
        if kind == "f1":
            return Curve(at, f1, label, {"Precision": precision, "Recall": recall})
        return Curve(recall, precision, label, {"F1": f1, "Threshold": at})


def missed_objects(matches: Matches) -> list[tuple[Any, Any]]:
    """Each missed ground truth, with the inference of another label that overlaps it, or None."""
    if isinstance(matches, MulticlassInferenceMatches):
        return matches.unmatched_gt
    return [(truth, None) for truth in matches.unmatched_gt]


def predictions_in(matches: Matches) -> list[Any]:
    """The matched inferences, and then the others."""
    return [inference for _, inference in matches.matched] + matches.unmatched_inf


def _checked(all_matches: Iterable[Matches]) -> Iterator[Matches]:
    for matches in all_matches if isinstance(all_matches, Iterable) else [None]:
        if not isinstance(matches, InferenceMatches | MulticlassInferenceMatches):
            raise InputError(
                f"all_matches cannot be {shown(all_matches)}: it takes a list with the result of "
                "match_inferences or match_inferences_multiclass for each image"
            )
        yield matches


def pooled_sweep(all_matches: Iterable[Matches]) -> Sweep:
    """The sweep of all classes together."""
    images = list(_checked(all_matches))
    return Sweep.of(
        [inference.score for matches in images for _, inference in matches.matched],
        [inference.score for matches in images for inference in matches.unmatched_inf],
        sum(len(matches.unmatched_gt) for matches in images),
    )


def class_sweeps(all_matches: Iterable[Matches]) -> dict[str, Sweep]:
    """The sweep of each label that has an object or a prediction, in sorted order."""
    correct, wrong, missed = defaultdict(list), defaultdict(list), Counter[str]()
    for matches in _checked(all_matches):
        for truth, inference in matches.matched:
            correct[truth.label].append(inference.score)
        for inference in matches.unmatched_inf:
            wrong[inference.label].append(inference.score)
        missed.update(truth.label for truth, _ in missed_objects(matches))
    return {
        label: Sweep.of(correct[label], wrong[label], missed[label])
        for label in sorted({*correct, *wrong, *missed})
    }


def _area(precisions: Floats, recalls: Floats) -> float:
    order = np.argsort(recalls, kind="stable")
    envelope = np.maximum.accumulate(precisions[order][::-1])[::-1]
    return float(np.diff(recalls[order], prepend=0) @ envelope)


def _plot(kind: str, curves: Iterable[Curve | None], suffix: str = "") -> CurvePlot | None:
    title, x_label, y_label = _PLOTS[kind]
    drawn = [curve for curve in curves if curve is not None]
    return CurvePlot(title + suffix, x_label, y_label, drawn) if drawn else None


def _class_plot(kind: Literal["pr", "f1"], all_matches: Iterable[Matches]) -> CurvePlot | None:
    sweeps = class_sweeps(all_matches).items()
    return _plot(kind, (sweep.curve(kind, label) for label, sweep in sweeps), " Per Class")


def confusion_matrix(
    title: str, pairs: Counter[tuple[str, str]], labels: Sequence[str]
) -> ConfusionMatrix | None:
    """The counts of `(actual, predicted)` pairs, or None for fewer than two labels."""
    matrix: Any = [[pairs[actual, predicted] for predicted in labels] for actual in labels]
    return ConfusionMatrix(title, list(labels), matrix) if len(labels) > 1 else None


def filter_inferences(
    inferences: Iterable[T],
    confidence_score: float | None = None,
    labels: Collection[str] | None = None,
) -> list[T]:
    """Return the inferences with a `score` of at least `confidence_score`, and one of `labels`."""
    kept: list[Any] = list(inferences)
    if confidence_score:
        least = NUMBER.validate("confidence_score", confidence_score)
        kept = [inference for inference in kept if inference.score >= least]
    wanted = {labels} if isinstance(labels, str) else labels
    return [inference for inference in kept if wanted is None or inference.label in wanted]


@validate_settings(precisions=_SERIES, recalls=_SERIES)
def compute_average_precision(precisions: Sequence[float], recalls: Sequence[float]) -> float:
    """Return the area under a precision-recall curve, interpolated as in Pascal VOC from 2010.

    The points may be in any order. Raises `TruthsetError` if the lengths differ.

    Examples
    --------
    >>> compute_average_precision([1, 0.5], [0.5, 1])
    0.75
    """
    if len(precisions) != len(recalls):
        raise InputError(
            f"precisions and recalls differ in length: {len(precisions)} and {len(recalls)}"
        )
    return _area(np.array(precisions, np.float64), np.array(recalls, np.float64))


def compute_optimal_f1_threshold(all_matches: Iterable[Matches]) -> float:
    """Return the lowest score with the best F1 over all images, or 0 if nothing is matched."""
    return pooled_sweep(all_matches).best_threshold()


def compute_optimal_f1_threshold_multiclass(all_matches: Iterable[Matches]) -> dict[str, float]:
    """Return what `compute_optimal_f1_threshold` gives for each label."""
    return {label: sweep.best_threshold() for label, sweep in class_sweeps(all_matches).items()}


def compute_pr_curve(
    all_matches: Iterable[Matches], curve_label: str | None = None
) -> Curve | None:
    """Return precision against recall over all images, or None if nothing is matched.

    With over 500 distinct scores, the curve is drawn at 501 evenly spaced thresholds.
    """
    return pooled_sweep(all_matches).curve("pr", curve_label)


def compute_pr_plot(
    all_matches: Iterable[Matches], curve_label: str | None = None
) -> CurvePlot | None:
    """Return a plot of `compute_pr_curve`, or None if there is no curve."""
    return _plot("pr", [compute_pr_curve(all_matches, curve_label)])


def compute_pr_plot_multiclass(all_matches: Iterable[Matches]) -> CurvePlot | None:
    """Return a plot of each label's precision against recall, or None if there is no curve."""
    return _class_plot("pr", all_matches)


def compute_f1_plot(
    all_matches: Iterable[Matches], curve_label: str | None = None
) -> CurvePlot | None:
    """Return a plot of F1 against the confidence threshold, or None for fewer than two points."""
    return _plot("f1", [pooled_sweep(all_matches).curve("f1", curve_label)])


def compute_f1_plot_multiclass(all_matches: Iterable[Matches]) -> CurvePlot | None:
    """Return a plot of each label's F1 against the threshold, or None if there is no curve."""
    return _class_plot("f1", all_matches)


def compute_confusion_matrix_plot(
    all_matches: Iterable[Matches], plot_title: str = "Confusion Matrix"
) -> ConfusionMatrix | None:
    """Return the counts of found and of confused objects, or None for fewer than two labels."""
    pairs, labels = Counter[tuple[str, str]](), set[str]()
    for matches in _checked(all_matches):
        missed = missed_objects(matches)
        pairs.update((truth.label, truth.label) for truth, _ in matches.matched)
        pairs.update((truth.label, other.label) for truth, other in missed if other is not None)
        labels.update(truth.label for truth, _ in missed)
    return confusion_matrix(plot_title, pairs, sorted(labels.union(*pairs)))
