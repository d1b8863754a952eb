"""Computes and uploads a dataset's results from a model's raw detections."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from truthset._kolena.datasets.chunks import Upload, returning
from truthset._kolena.datasets.results import upload_results
from truthset._kolena.experimental import curves
from truthset._kolena.experimental.detection_matching import (
    Matcher,
    Strategy,
    as_strategy,
    check_region,
    choose_thresholds,
    labels_of,
)
from truthset._kolena.experimental.image_results import ImageResult
from truthset._kolena.experimental.raw_inferences import (
    IGNORE_PROPERTY,
    MATCH_FIELDS,
    SETTINGS,
    Fields,
    RawInferences,
)
from truthset._kolena.experimental.uploaded_matches import UploadedDetections
from truthset_schemas.errors import TruthsetWarning, require_name
from truthset_schemas.settings import FRACTION, validate_settings

if TYPE_CHECKING:
    from pandas import DataFrame

ThresholdStrategy = Literal["F1-Optimal"] | float | Mapping[str, float]

_MAX_THRESHOLDS = 101
_SETTINGS = SETTINGS | {"iou_threshold": FRACTION, "min_confidence_score": FRACTION}


class _Detections:
    """Raw detections, matched and cut at their confidence thresholds."""

    def __init__(self, raw: RawInferences, matcher: Matcher, strategy: Strategy) -> None:
        self._raw, self._matcher, self._matches = raw, matcher, []
        labels, self._is_multiclass = labels_of(raw.title, raw.rows.values())
        for key, row in raw.rows.items():
            with raw.naming(key):
                self._matches.append(matcher.match(row, self._is_multiclass))
        thresholds = choose_thresholds(strategy, self._matches, labels, self._is_multiclass)
        self._results = [ImageResult.of(matches, thresholds) for matches in self._matches]
        self._only_label = labels[0] if len(labels) == 1 else None

    def frame(self) -> Any:
        scores = [item.score for row in self._raw.rows.values() for item in row.inferences]
        if len(scores) >= _MAX_THRESHOLDS:
            scores = np.linspace(min(scores), max(scores), _MAX_THRESHOLDS).tolist()
        grid = sorted(set(scores))
        pairs = zip(self._matches, self._results, strict=True)
        return self._raw.with_columns([self._record(*pair, grid) for pair in pairs])

    def evaluator(self) -> Any:
        parts = zip(self._raw.rows.items(), self._matches, self._results, strict=True)
        pairings = {
            key: self._matcher.pairing(row, matches, result)
            for (key, row), matches, result in parts
        }
        rematch = self._matcher.rematch
        return functools.partial(
            UploadedDetections, raw=self._raw, pairings=pairings, rematch=rematch
        )

    def _record(self, matches: Any, result: ImageResult, grid: list[float]) -> dict[str, Any]:
        fields = result.fields()
        fields["TP"] = [truth.to_dict() | inference.to_dict() for truth, inference in result.found]
        if self._is_multiclass:
            fields["Confused"] = [
                inference.to_dict() | {"actual_label": truth.label}
                for truth, inference in result.confused
            ]
        first = {name: fields[name] for name in ("TP", "FP", "FN")}
        return first | {"thresholded": self._thresholded(matches, grid)} | fields

    def _thresholded(self, matches: Any, grid: list[float]) -> list[dict[str, Any]]:
        sweeps: Mapping[Any, curves.Sweep]
        if self._is_multiclass:
            sweeps = curves.class_sweeps([matches])
        else:
            is_empty = not (matches.matched or matches.unmatched_gt or matches.unmatched_inf)
            sweeps = {None if is_empty else self._only_label: curves.pooled_sweep([matches])}
        rows = []
        for label, sweep in sweeps.items():
            named = {} if label is None else {"label": str(label)}
            counts = (count.tolist() for count in sweep.counts(grid).outcomes().values())
            rows += [
                {"threshold": threshold, **named, "tp": tp, "fp": fp, "fn": fn}
                for threshold, tp, fp, fn in zip(grid, *counts, strict=True)
            ]
        return rows


@validate_settings(**_SETTINGS, gt_ignore_property=IGNORE_PROPERTY)
def compute_object_detection_results(
    dataset_name: str,
    df: DataFrame,
    *,
    ground_truths_field: str = "ground_truths",
    raw_inferences_field: str = "raw_inferences",
    gt_ignore_property: str | None = None,
    iou_threshold: float = 0.5,
    threshold_strategy: ThresholdStrategy = "F1-Optimal",
    min_confidence_score: float = 0.01,
    batch_size: int = 10_000,
) -> DataFrame:
    """Return the frame that `upload_object_detection_results` would upload, and store nothing.

    Before the columns of `df`, it has the lists `TP`, `FP`, `FN` and, with several labels,
    `Confused`, each with a `count_` and a `has_` column. `thresholds` has those that were applied,
    and `thresholded` the counts at up to 101 others.
    """
    title, strategy = "compute_object_detection_results", as_strategy(threshold_strategy)
    fields = Fields(ground_truths_field, raw_inferences_field, gt_ignore_property, (), check_region)
    upload, matcher = Upload(title, df), Matcher(iou_threshold, min_confidence_score, ())
    with returning(lambda: upload.chunks):
        raw = RawInferences(title, dataset_name, upload, fields)
        for message in raw.unscored(raw.rows):
            warnings.warn(f"{title}: {message}", TruthsetWarning, stacklevel=3)
        return _Detections(raw, matcher, strategy).frame()


@validate_settings(
    **_SETTINGS, gt_ignore_property=IGNORE_PROPERTY, required_match_fields=MATCH_FIELDS
)
def upload_object_detection_results(
    dataset_name: str,
    model_name: str,
    df: DataFrame,
    *,
    ground_truths_field: str = "ground_truths",
    raw_inferences_field: str = "raw_inferences",
    gt_ignore_property: str | None = None,
    iou_threshold: float = 0.5,
    threshold_strategy: ThresholdStrategy = "F1-Optimal",
    min_confidence_score: float = 0.01,
    batch_size: int = 10_000,
    required_match_fields: Sequence[str] | None = None,
) -> None:
    """Match a model's boxes or polygons to a dataset's by Pascal VOC's rule, and store the results.

    They are an evaluation with matches, and with precision, recall and F1 for each class. Labels
    must match if both sides have them. All thresholds are inclusive.

    Parameters
    ----------
    df
        The dataset's id fields, or its `locator`, and a list of scored annotations in each row.
    ground_truths_field, raw_inferences_field
        The columns of the dataset and of `df` that hold the annotations.
    gt_ignore_property
        A ground truth for which this property is true is ignored, as is a prediction of it.
    threshold_strategy
        The score from which a prediction counts: a number, a dict by label, or `F1-Optimal` for
        the score that gives each label its best F1 on these rows.
    min_confidence_score
        Predictions below this score are dropped before matching.
    batch_size
        It has no effect, since nothing is sent anywhere.
    required_match_fields
        Only annotations that are equal in these fields can match.

    Raises
    ------
    TruthsetError
        If the dataset, a column or a label's threshold is missing, or a cell is not a list of
        such annotations. Nothing is stored then.
    """
    title = f"upload_object_detection_results({dataset_name!r}, {model_name!r})"
    require_name("upload_object_detection_results", model_name, "model_name")
    strategy, required = as_strategy(threshold_strategy), required_match_fields or ()
    names = ground_truths_field, raw_inferences_field, gt_ignore_property
    config = {
        "iou_threshold": iou_threshold,
        "threshold_strategy": strategy,
        "min_confidence_score": min_confidence_score,
    }
    upload, matcher = Upload(title, df), Matcher(iou_threshold, min_confidence_score, required)
    with returning(lambda: upload.chunks):
        raw = RawInferences(title, dataset_name, upload, Fields(*names, required, check_region))
        detections = _Detections(raw, matcher, strategy)
        results = [(config, detections.frame())]
        upload_results(dataset_name, model_name, results, _evaluator=detections.evaluator())


def upload_instance_segmentation_results(
    dataset_name: str,
    model_name: str,
    df: DataFrame,
    *,
    ground_truths_field: str = "ground_truths",
    raw_inferences_field: str = "raw_inferences",
    iou_threshold: float = 0.5,
    threshold_strategy: ThresholdStrategy = "F1-Optimal",
    min_confidence_score: float = 0.01,
    batch_size: int = 10_000,
) -> None:
    """Store the results for a model's polygons, as `upload_object_detection_results` does."""
    upload_object_detection_results(
        dataset_name,
        model_name,
        df,
        ground_truths_field=ground_truths_field,
        raw_inferences_field=raw_inferences_field,
        iou_threshold=iou_threshold,
        threshold_strategy=threshold_strategy,
        min_confidence_score=min_confidence_score,
        batch_size=batch_size,
    )
