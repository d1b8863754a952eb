"""Precision, recall and F1, from each class's counts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.measures.definitions import F1, CountMeasure, Precision, Recall
from truthset_evaluators.ratios import Numbers, defined_mean, ratio, without_nan

RATES: Mapping[str, CountMeasure] = {"precision": Precision(), "recall": Recall(), "f1": F1()}


class ClassCounts(NamedTuple):
    """True positives, predictions and true objects. The last axis is the class."""

    hits: NDArray[Any]
    predicted: NDArray[Any]
    true: NDArray[Any]

    @property
    def pooled(self) -> ClassCounts:
        """The counts of all classes together."""
        return ClassCounts(*(counts.sum(axis=-1) for counts in self))

    def rate(self, measure: CountMeasure) -> NDArray[Any]:
        """The measure of each class, or NaN."""
        if isinstance(measure, F1):
            return ratio(2 * self.hits, self.predicted + self.true)
        return ratio(self.hits, self.predicted if isinstance(measure, Precision) else self.true)

    def overall(self, measure: CountMeasure) -> Any:
        """The measure of all classes, or NaN."""
        if measure.average == "micro":
            return self.pooled.rate(measure)
        # A class that is never predicted counts as 0, or ignoring hard classes would pay.
        rates = np.where(self.predicted + self.true > 0, np.nan_to_num(self.rate(measure)), np.nan)
        return np.apply_along_axis(defined_mean, -1, rates)

    def rates(self) -> dict[str, NDArray[Any]]:
        """Precision, recall and F1 of each class."""
        return {name: self.rate(measure) for name, measure in RATES.items()}

    def outcomes(self) -> dict[str, NDArray[Any]]:
        """The counts of each class, under their usual names."""
        return {
            "true_positives": self.hits,
            "false_positives": self.predicted - self.hits,
            "false_negatives": self.true - self.hits,
        }

    def table(self) -> dict[str, NDArray[Any]]:
        """Both `rates` and `outcomes`."""
        return self.rates() | self.outcomes()

    def pooled_numbers(self) -> Numbers:
        """The `table` of all classes together."""
        return without_nan({name: counts.item() for name, counts in self.pooled.table().items()})
