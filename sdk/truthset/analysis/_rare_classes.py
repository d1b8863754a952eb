"""The upward bias of average precision for rare classes, which the bootstrap cannot see."""

from __future__ import annotations

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset.analysis._metrics import has_matches, match_rows, measure_of, rows_of, run_results
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.measures.definitions import AveragePrecision, Computed
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.columns import arrays

# With a larger fraction of rare classes, intervals under-covered the true mAP in simulations.
_RARE_BELOW, _MAX_RARE_FRACTION = 10, 1 / 3
_BIAS_OF_ONE_SAMPLE = 0.5  # Times AP (1 - AP), as fitted to simulated detectors.


def rare_class_bias(
    evaluation: Evaluation, key: MetricKey, value: float
) -> tuple[float, str] | None:
    """Return the bias and a warning, if it is an average precision and many classes are rare."""
    measure = measure_of(evaluation, key.name)
    if isinstance(measure, AveragePrecision):
        is_biased = measure.average == "macro" or key.label is not None
    else:
        is_biased = isinstance(measure, Computed) and measure.is_average_precision
    if not (is_biased and 0 <= value <= 1):
        return None
    counts = samples_by_class(evaluation, key.label)
    if (rare := np.count_nonzero(counts < _RARE_BELOW)) <= _MAX_RARE_FRACTION * len(counts):
        return None
    classes = f"{rare:,} of {len(counts):,} classes are" if len(counts) > 1 else "the class is"
    return (
        _BIAS_OF_ONE_SAMPLE * value * (1 - value) * float(np.mean(1 / counts)),
        f"{classes} in fewer than {_RARE_BELOW} samples, so average precision reads higher than "
        "on a larger test set, and its interval is rough",
    )


def samples_by_class(evaluation: Evaluation, label: str | None = None) -> Ints:
    """Count the samples that contain each true class that occurs, or only the class `label`."""
    results = run_results(evaluation)
    if not has_matches(evaluation):
        return np.zeros(0, np.int64)
    labels = results.matches.fields()["target_label"].array
    codes, names = arrays.codes_of(labels)
    is_true = has_status(results, "matched", "false_negative") & (codes >= 0)
    if label is not None:
        is_true &= arrays.is_among(labels, label)
    matches, owners = match_rows(results, rows_of(evaluation))
    pairs = np.unique((owners * len(names) + codes[matches])[is_true[matches]])
    return np.unique(pairs % max(len(names), 1), return_counts=True)[1]
