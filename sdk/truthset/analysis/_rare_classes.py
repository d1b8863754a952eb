"""Average precision reads high for a class that few samples hold, and draws cannot show it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset.analysis._measuring import measure_of, rows_of, whole_of
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.measures.definitions import AveragePrecision, Computed
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.columns import arrays

# With more rare classes than this, simulated intervals held the true mAP too seldom.
_RARE_BELOW, _MOST_RARE = 10, 1 / 3
_BIAS_OF_ONE_SAMPLE = 0.5  # Times AP (1 - AP), as fitted to simulated detectors.


class Bias(NamedTuple):
    """About how much too high a value is, and what to tell the user."""

    size: float
    warning: str


def bias_of(evaluation: Evaluation, wanted: MetricKey, value: float) -> Bias | None:
    """None unless it is an average precision, of classes that are often rare."""
    measure = measure_of(evaluation, wanted.name)
    if isinstance(measure, AveragePrecision):
        is_biased = measure.average == "macro" or wanted.label is not None
    else:
        is_biased = isinstance(measure, Computed) and measure.is_average_precision
    if not (is_biased and 0 <= value <= 1):
        return None
    counts = samples_by_class(evaluation, wanted.label)
    if (rare := np.count_nonzero(counts < _RARE_BELOW)) <= _MOST_RARE * len(counts):
        return None
    classes = f"{rare:,} of {len(counts):,} classes are" if len(counts) > 1 else "the class is"
    return Bias(
        _BIAS_OF_ONE_SAMPLE * value * (1 - value) * float(np.mean(1 / counts)),
        f"{classes} in fewer than {_RARE_BELOW} samples, so average precision reads higher than "
        "on a larger test set, and its interval is rough",
    )


def samples_by_class(evaluation: Evaluation, label: str | None = None) -> Ints:
    """How many samples hold each true class that any does, or only the class `label`."""
    whole, rows = whole_of(evaluation), rows_of(evaluation)
    if not whole.match_offsets[-1]:
        return np.zeros(0, np.int64)
    labels = whole.matches.fields()["target_label"].array
    codes, names = arrays.codes_of(labels)
    is_true = has_status(whole, "matched", "false_negative") & (codes >= 0)
    if label is not None:
        is_true &= arrays.is_among(labels, label)
    matches, owners = whole.match_rows(rows), np.repeat(rows, np.diff(whole.match_offsets)[rows])
    held = np.unique((owners * len(names) + codes[matches])[is_true[matches]])
    return np.unique(held % max(len(names), 1), return_counts=True)[1]
