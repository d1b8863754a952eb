"""Why a model errs: error types, confusions, calibration, and annotations that may be wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import error_analysis_of, explaining, slice_of
from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._operating_points import checked_confidence
from truthset_evaluators.error_analysis import ERROR_TYPES
from truthset_evaluators.findings import Findings
from truthset_evaluators.ratios import as_numbers, ratio
from truthset_native import Ints
from truthset_schemas.errors import InputError, checked_count, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import ConfusionMatrix, Curve, CurvePlot

MOST_BINS = 10_000


@dataclass(frozen=True)
class ErrorType:
    """One type of a detector's errors.

    Attributes
    ----------
    gain
        What average precision would gain, at the lowest overlap threshold, if all errors of this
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
        return slice_of(self._evaluation, errors.samples[errors.are(self.name)])


def error_types(evaluation: Evaluation) -> Mapping[str, ErrorType]:
    """A detector's errors by type, as in TIDE, with what fixing each type would gain.

    The types are `class`, `location`, `both`, `duplicate`, `background` and `missed`. Predictions
    of every confidence count. The view `errors` has each single error.
    """
    with explaining("error_types", evaluation) as diagnosis:
        gains = zip(ERROR_TYPES, diagnosis.gains(), strict=True)
    return FrozenDict({name: ErrorType(name, *found, evaluation) for name, found in gains})


class Confusion:
    """How often each true class was taken for each class. None is the background, or no class."""

    def __init__(self, evaluation: Evaluation, found: Findings, nothing: str) -> None:
        self._evaluation, self._samples, self._nothing = evaluation, found.samples, nothing
        self._names = [*found.names, None]
        size = len(self._names)
        self._keys: Ints = found.target_labels % size * size + found.source_labels % size

    @cached_property
    def cells(self) -> Mapping[tuple[str | None, str | None], int]:
        """The counts by `(true, predicted)`. Cells that are 0 are left out."""
        keys, counts = (one.tolist() for one in np.unique(self._keys, return_counts=True))
        names, pairs = self._names, (divmod(key, len(self._names)) for key in keys)
        cells = ((names[true], names[said]) for true, said in pairs)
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
        return [[cells.get((true, said), 0) for said in labels] for true in labels]

    @property
    def plot(self) -> ConfusionMatrix | None:
        """The matrix as a plot, unless it has fewer than two labels."""
        labels = [self._nothing if label is None else label for label in self.labels]
        matrix: Any = self.matrix
        return ConfusionMatrix("Confusion matrix", labels, matrix) if len(labels) > 1 else None

    def samples(self, true: str | None, predicted: str | None) -> Evaluation:
        """The slice of samples behind one cell."""
        for label in (true, predicted):
            if label not in self._names:
                raise InputError(
                    f"there is no class {shown(label)}: there are {listed(self._names[:-1], 12)}, "
                    f"and None stands for {self._nothing}"
                )
        key = self._names.index(true) * len(self._names) + self._names.index(predicted)
        return slice_of(self._evaluation, self._samples[self._keys == key])

    def __repr__(self) -> str:
        return f"<Confusion of {listed(self.labels) or 'nothing'}>"


def confusion_matrix(evaluation: Evaluation, *, confidence: float | None = None) -> Confusion:
    """What was taken for what. A detector's matrix has a row and a column for the background.

    Parameters
    ----------
    confidence
        The score from which a prediction counts, inclusive. By default, the evaluator's own.
    """
    least = None if confidence is None else checked_confidence("confusion_matrix", confidence)
    with explaining("confusion_matrix", evaluation) as diagnosis:
        return Confusion(evaluation, diagnosis.confusion(least), diagnosis.nothing)


@dataclass(frozen=True)
class CalibrationBin:
    """The predictions with a confidence above `low` and up to `high`. The first bin includes 0.

    Attributes
    ----------
    confidence, observed
        Their mean confidence, and the share of them that is right. Both are None if there are none.
    """

    low: float
    high: float
    count: int
    confidence: float | None
    observed: float | None


@dataclass(frozen=True)
class Calibration:
    """How often the predictions of each confidence are right.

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
        filled: list[Any] = [one for one in self.bins if one.count]
        curve = Curve([one.confidence for one in filled], [one.observed for one in filled], "model")
        ideal = Curve([0, 1], [0, 1], "calibrated")
        return CurvePlot("Calibration", "Confidence", "Share that is right", [curve, ideal])


def calibration(evaluation: Evaluation, *, bins: int | None = None) -> Calibration:
    """Compare confidences, which must be from 0 to 1, with how often predictions are right.

    Parameters
    ----------
    bins
        The number of equal bins. By default 10, or a classification's `calibration_bins`.
    """
    if bins is not None and checked_count("calibration: bins", bins) > MOST_BINS:
        raise InputError(f"calibration: bins cannot be {bins:,}: the limit is {MOST_BINS:,}")
    with explaining("calibration", evaluation) as diagnosis:
        counts, sums, right = diagnosis.calibration(bins or diagnosis.bins)
    edges = pairwise(number / len(counts) for number in range(len(counts) + 1))
    means = (as_numbers(ratio(one, counts)) for one in (sums, right))
    rows = zip(edges, counts.tolist(), *means, strict=True)
    error = float(np.abs(sums - right).sum() / counts.sum()) if counts.any() else None
    return Calibration(error, tuple(CalibrationBin(*ends, *rest) for ends, *rest in rows))


@dataclass(frozen=True)
class LabelError:
    """An annotation that may be wrong, or be missing. As in a match, the source is predicted.

    Attributes
    ----------
    type
        `wrong_class`, `missing`, `misplaced` or `spurious`.
    score
        From 0 to 1. It ranks the suspects, and is not a probability.
    source_index, target_index
        The positions in the inference's list and in the ground truth's.
    """

    sample_id: str
    type: str
    score: float
    source_label: str | None
    target_label: str | None
    source_index: int | None
    target_index: int | None
    confidence: float | None


def label_errors(evaluation: Evaluation, *, limit: int | None = 100) -> list[LabelError]:
    """The errors in which the model may be right and the annotation wrong, the likeliest first.

    Parameters
    ----------
    limit
        The most to return, or None for all.
    """
    most = None if limit is None else checked_count("label_errors: limit", limit, 0)
    with explaining("label_errors", evaluation) as diagnosis:
        found = diagnosis.label_errors()
    found = found.take(np.arange(len(found))[:most])
    sample_ids, names = run_of(evaluation)[0].scored.results.batch.sample_ids, [*found.names, None]

    def named(codes: Ints, values: Sequence[Any]) -> list[Any]:
        return [values[code] for code in codes.tolist()]

    def indexes(values: Ints) -> list[int | None]:
        return [None if index < 0 else index for index in values.tolist()]

    return list(
        map(
            LabelError,
            named(found.samples, sample_ids),
            named(found.kinds, found.kind_names),
            found.scores.tolist(),
            named(found.source_labels, names),
            named(found.target_labels, names),
            indexes(found.source_indexes),
            indexes(found.target_indexes),
            as_numbers(found.confidences),
        )
    )
