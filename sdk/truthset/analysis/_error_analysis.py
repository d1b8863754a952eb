"""Error types, confusion matrices, calibration and likely label errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import error_analysis_of, explaining, slice_of
from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._operating_points import THRESHOLD
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.ratios import as_numbers, ratio
from truthset_native import Ints
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import ConfusionMatrix, Curve, CurvePlot
from truthset_schemas.settings import Setting, validate_settings

_BINS = Setting(int, "a whole number from 1 to 10,000", ge=1, le=10_000)
_LIMIT = Setting(int | None, "a whole number from 0 up, or None", ge=0)


@dataclass(frozen=True)
class ErrorType:
    """One type of a detector's errors.

    Attributes
    ----------
    gain
        The increase in average precision, at the lowest overlap threshold, if all errors of this
        type were fixed and no others. It is None if there are no true objects.
    """

    name: str
    count: int
    gain: float | None
    _evaluation: Evaluation = field(repr=False, compare=False)

    @property
    def samples(self) -> Evaluation:
        """The slice of samples that have such an error."""
        errors = error_analysis_of(self._evaluation).errors()
        return slice_of(self._evaluation, errors.samples[errors.has_kind(self.name)])


def error_types(evaluation: Evaluation) -> Mapping[str, ErrorType]:
    """Classify a detector's errors as TIDE does, and estimate what fixing each type would gain.

    Predictions of every confidence count. The SQL view `errors` has each single error.

    Returns an `ErrorType` by name. A detector's are `class`, `location`, `both`, `duplicate`,
    `background` and `missed`. Raises `UsageError` if the evaluator does not classify its errors.

    Examples
    --------
    >>> error_types(evaluation)["missed"].gain  # doctest: +SKIP
    """
    with explaining("error_types", evaluation) as analysis:
        gains = zip(analysis.error_types, analysis.gains(), strict=True)
    return FrozenDict({name: ErrorType(name, *row, evaluation) for name, row in gains})


class Confusion:
    """Counts of true against predicted classes. None stands for the background, or no class."""

    def __init__(self, evaluation: Evaluation, matches: MatchArrays, absent_label: str) -> None:
        self._evaluation = evaluation
        self._samples = matches.samples
        self._absent_label = absent_label
        self._names = [*matches.names, None]
        size = len(self._names)
        self._keys: Ints = matches.target_labels % size * size + matches.source_labels % size

    @cached_property
    def cells(self) -> Mapping[tuple[str | None, str | None], int]:
        """The counts by `(true, predicted)`. Cells that are 0 are left out."""
        keys, counts = (array.tolist() for array in np.unique(self._keys, return_counts=True))
        names, pairs = self._names, (divmod(key, len(self._names)) for key in keys)
        cells = ((names[true], names[predicted]) for true, predicted in pairs)
        return FrozenDict(zip(cells, counts, strict=True))

    @cached_property
    def labels(self) -> Sequence[str | None]:
        """The classes that occur, and then None if it does."""
        used = {label for cell in self.cells for label in cell}
        return [name for name in self._names if name in used]

    @property
    def matrix(self) -> list[list[int]]:
        """A row for each true label, and a column for each predicted one."""
        cells, labels = self.cells, self.labels
        return [[cells.get((true, predicted), 0) for predicted in labels] for true in labels]

    @property
    def plot(self) -> ConfusionMatrix | None:
        """The matrix as a plot, unless it has fewer than two labels."""
        labels = [self._absent_label if label is None else label for label in self.labels]
        matrix: Any = self.matrix
        return ConfusionMatrix("Confusion matrix", labels, matrix) if len(labels) > 1 else None

    def samples(self, true: str | None, predicted: str | None) -> Evaluation:
        """Return the slice of samples in one cell. Raises `InputError` for an unknown class."""
        for label in (true, predicted):
            if label not in self._names:
                raise InputError(
                    f"there is no class {shown(label)}: there are {listed(self._names[:-1], 12)}, "
                    f"and None stands for {self._absent_label}"
                )
        key = self._names.index(true) * len(self._names) + self._names.index(predicted)
        return slice_of(self._evaluation, self._samples[self._keys == key])

    def __repr__(self) -> str:
        return f"<Confusion of {listed(self.labels) or 'nothing'}>"


@validate_settings(confidence=THRESHOLD)
def confusion_matrix(evaluation: Evaluation, *, confidence: float | None = None) -> Confusion:
    """Count the confusions between classes. A detector's matrix includes the background.

    Returns a `Confusion`. Raises `UsageError` unless there is one match for each prediction.

    Parameters
    ----------
    confidence
        The lowest score of a prediction that counts. By default, the evaluator's threshold.

    Examples
    --------
    >>> confusion_matrix(evaluation).samples("cat", "dog")  # doctest: +SKIP
    """
    with explaining("confusion_matrix", evaluation) as analysis:
        return Confusion(evaluation, analysis.confusion(confidence), analysis.absent_label)


@dataclass(frozen=True)
class CalibrationBin:
    """The predictions with a confidence above `low` and up to `high`. The first bin includes 0.

    Attributes
    ----------
    confidence, observed
        Their mean confidence, and the fraction that is correct. Both are None for an empty bin.
    """

    low: float
    high: float
    count: int
    confidence: float | None
    observed: float | None


@dataclass(frozen=True)
class Calibration:
    """How often the predictions in each confidence bin are correct.

    Attributes
    ----------
    error
        The expected calibration error: the bins' gaps between `confidence` and `observed`, weighted
        by their counts.
    """

    error: float | None
    bins: Sequence[CalibrationBin]

    @property
    def plot(self) -> CurvePlot:
        """The reliability diagram."""
        filled: list[Any] = [bin for bin in self.bins if bin.count]
        curve = Curve([bin.confidence for bin in filled], [bin.observed for bin in filled], "model")
        ideal = Curve([0, 1], [0, 1], "calibrated")
        return CurvePlot("Calibration", "Confidence", "Share that is right", [curve, ideal])


@validate_settings(bins=_BINS)
def calibration(evaluation: Evaluation, *, bins: int | None = None) -> Calibration:
    """Compare the confidences of predictions with how often they are correct.

    Returns a `Calibration`. Raises `UsageError` unless the predictions have scores from 0 to 1.

    Parameters
    ----------
    bins
        The number of equal-width bins. By default 10, or the evaluator's `calibration_bins`.

    Examples
    --------
    >>> calibration(evaluation, bins=15).error  # doctest: +SKIP
    """
    with explaining("calibration", evaluation) as analysis:
        counts, sums, correct = analysis.calibration(bins or analysis.calibration_bins)
    edges = pairwise(number / len(counts) for number in range(len(counts) + 1))
    means = (as_numbers(ratio(array, counts)) for array in (sums, correct))
    rows = zip(edges, counts.tolist(), *means, strict=True)
    error = float(np.abs(sums - correct).sum() / counts.sum()) if counts.any() else None
    return Calibration(error, tuple(CalibrationBin(*ends, *rest) for ends, *rest in rows))


@dataclass(frozen=True)
class LabelError:
    """An annotation that may be wrong or missing. As in a match, the source is the prediction.

    Attributes
    ----------
    type
        `wrong_class`, `missing`, `misplaced` or `spurious`.
    score
        From 0 to 1. It ranks the label errors, and is not a probability.
    source_index, target_index
        The positions in the inference's list and in the ground truth's.
    evaluation_id
        The evaluation whose labels those positions refer to.
    """

    sample_id: str
    type: str
    score: float
    source_label: str | None
    target_label: str | None
    source_index: int | None
    target_index: int | None
    confidence: float | None
    evaluation_id: str | None = field(default=None, kw_only=True, repr=False, compare=False)


@validate_settings(limit=_LIMIT)
def label_errors(evaluation: Evaluation, *, limit: int | None = 100) -> list[LabelError]:
    """Find the errors in which the model may be right and the annotation wrong.

    Returns a list of `LabelError`, the likeliest first. Raises `UsageError` if the predictions have
    no scores, or the evaluator does not support this.

    Parameters
    ----------
    limit
        The maximum number to return, or None for all.

    Examples
    --------
    >>> [error.sample_id for error in label_errors(evaluation, limit=20)]  # doctest: +SKIP
    """
    with explaining("label_errors", evaluation) as analysis:
        matches = analysis.label_errors()
    matches = matches.take(np.arange(len(matches))[:limit])
    sample_ids = run_of(evaluation)[0].scored.results.batch.sample_ids
    names = [*matches.names, None]

    def decode(codes: Ints, values: Sequence[Any]) -> list[Any]:
        return [values[code] for code in codes.tolist()]

    def indexes(values: Ints) -> list[int | None]:
        return [None if index < 0 else index for index in values.tolist()]

    return list(
        map(
            partial(LabelError, evaluation_id=evaluation.id),
            decode(matches.samples, sample_ids),
            decode(matches.kinds, matches.kind_names),
            matches.scores.tolist(),
            decode(matches.source_labels, names),
            decode(matches.target_labels, names),
            indexes(matches.source_indexes),
            indexes(matches.target_indexes),
            as_numbers(matches.confidences),
        )
    )
