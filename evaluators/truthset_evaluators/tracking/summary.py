"""The metrics of any set of videos, from the totals that each video's result keeps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.measures.declared import Measures
from truthset_evaluators.measures.definitions import Computed
from truthset_evaluators.ratios import Numbers, ratio
from truthset_evaluators.resampling import MetricKey, Picker, Resampler
from truthset_evaluators.tracking.scoring import ALPHAS
from truthset_native import FloatGrid, Floats, IntGrid, Ints

Totals = Mapping[str, Any]  # As `TrackMatching.totals` gives them, with a `label`.

_SCALARS = (
    "true_boxes",
    "predicted_boxes",
    "true_tracks",
    "matches",
    "overlap",
    "id_switches",
    "fragmentations",
    "mostly_tracked",
    "mostly_lost",
    "id_matches",
)
_CURVES = ("hota_matches", "hota_overlap", "hota_association")
_WIDTH = len(_SCALARS) + len(_CURVES) * len(ALPHAS)
_COUNTS = ("id_switches", "fragmentations", "false_positives", "false_negatives", "support")

MEASURES: Measures = {
    name: Computed(lower_is_better=name in (*_COUNTS, "mostly_lost"), description=description)
    for name, description in {
        "hota": "The geometric mean of detection and association accuracy",
        "det_a": "HOTA's detection accuracy",
        "ass_a": "HOTA's association accuracy",
        "mota": "1 less the misses, false positives and switches for each true box",
        "idf1": "The F1 of the boxes, when whole tracks are paired one to one",
        "id_switches": "Matches with another id than the object's last match",
        "loc_a": "The mean overlap of HOTA's matches",
        "motp": "The mean overlap of the matches",
        "fragmentations": "Gaps between an object's matches",
        "mostly_tracked": "The share of objects that are matched in over 80% of their frames",
        "mostly_lost": "The share of objects that are matched in under 20% of their frames",
        "false_positives": "Predicted boxes with no match",
        "false_negatives": "True boxes with no match",
    }.items()
}
CLASS_MEASURES: Measures = {"support": Computed(lower_is_better=False, description="True boxes")}


class Summary:
    """The totals of each video, overall and for each class."""

    def __init__(self, videos: Sequence[Sequence[Totals]]) -> None:
        records = [(row, totals) for row, video in enumerate(videos) for totals in video]
        self._labels = sorted(
            {item["label"] for _, item in records if item.get("label") is not None}
        )
        places = {label: place for place, label in enumerate([*self._labels, None])}
        self._sums = np.zeros((len(videos), len(places), _WIDTH))
        for row, totals in records:
            curves = (value for name in _CURVES for value in totals[name])
            self._sums[row, places[totals.get("label")]] = *map(totals.get, _SCALARS), *curves

    def overall(self, rows: Ints) -> Numbers:
        """The metrics of these videos, with all classes pooled."""
        return _as_numbers(_metrics(self._sums[rows].sum(axis=(0, 1))))

    def per_class(self, rows: Ints) -> dict[str, Numbers]:
        """The metrics of each class, unless some of these videos were scored without classes."""
        *classes, unlabelled = self._sums[rows].sum(axis=0)
        return {
            label: _as_numbers(_metrics(sums) | {"support": sums[0]})
            for label, sums in zip(self._labels, classes, strict=True)
            if sums.any() and not unlabelled.any()
        }

    def curves(self, rows: Ints) -> dict[str, Floats]:
        """HOTA and its parts at each alpha."""
        return _curves(self._sums[rows].sum(axis=(0, 1)))

    def resampler(self, rows: Ints, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler, for which a draw's totals are one product of matrices."""
        pick, sums = Picker(metrics, self._labels), self._sums[rows]
        has_classes = any(key.label is not None for key in metrics)
        sums = sums if has_classes else sums.sum(axis=1, keepdims=True)

        def resample(counts: IntGrid) -> FloatGrid:
            drawn = np.tensordot(counts, sums, 1)
            by_class = _metrics(drawn) | {"support": drawn[..., 0]} if has_classes else {}
            is_scored = drawn.any(axis=2) & ~drawn[:, -1:].any(axis=2)
            by_class = {
                name: np.where(is_scored, value, np.nan) for name, value in by_class.items()
            }
            return pick(len(counts), _metrics(drawn.sum(axis=1)), by_class)

        return resample


def video_metrics(videos: Sequence[Sequence[Totals]]) -> dict[str, Any]:
    """An array for each metric, with its value for each video alone."""
    metrics = _metrics(Summary(videos)._sums.sum(axis=1))
    return {
        name: values.astype(np.int64) if name in _COUNTS else values
        for name, values in metrics.items()
    }


def _named(sums: Any) -> dict[str, Any]:
    """Split the last axis of totals by name."""
    curves = np.split(sums[..., len(_SCALARS) :], len(_CURVES), axis=-1)
    scalars = {name: sums[..., at] for at, name in enumerate(_SCALARS)}
    return scalars | dict(zip(_CURVES, curves, strict=True))


def _curves(sums: Any) -> dict[str, Any]:
    totals = _named(sums)
    matches, boxes = totals["hota_matches"], totals["true_boxes"] + totals["predicted_boxes"]
    detection = ratio(matches, np.asarray(boxes)[..., None] - matches)
    association = totals["hota_association"] / np.maximum(matches, 1)
    # An alpha with no match has TrackEval's fixed values, but with none at all they are undefined.
    defined = np.where(matches[..., :1] > 0, 1, np.nan)
    return {
        "hota": np.sqrt(detection * association),
        "det_a": detection,
        "ass_a": association * defined,
        "loc_a": np.where(matches > 0, ratio(totals["hota_overlap"], matches), 1) * defined,
    }


def _metrics(sums: Any) -> dict[str, Any]:
    totals = _named(sums)
    true, predicted, matches = (
        totals[name] for name in ("true_boxes", "predicted_boxes", "matches")
    )
    metrics = {name: curve.mean(axis=-1) for name, curve in _curves(sums).items()} | {
        "mota": ratio(2 * matches - predicted - totals["id_switches"], true),
        "motp": ratio(totals["overlap"], matches),
        "idf1": ratio(2 * totals["id_matches"], true + predicted),
        "id_switches": totals["id_switches"],
        "fragmentations": totals["fragmentations"],
        "mostly_tracked": ratio(totals["mostly_tracked"], totals["true_tracks"]),
        "mostly_lost": ratio(totals["mostly_lost"], totals["true_tracks"]),
        "false_positives": predicted - matches,
        "false_negatives": true - matches,
    }
    return {name: metrics[name] for name in MEASURES}


def _as_numbers(metrics: Mapping[str, Any]) -> Numbers:
    return {
        name: None if np.isnan(value) else int(value) if name in _COUNTS else float(value)
        for name, value in metrics.items()
    }
