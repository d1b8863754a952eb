"""The metrics of some decisions."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.classification.decisions import Decisions
from truthset_evaluators.classification.ranking import Ranking, ranks
from truthset_evaluators.classification.settings import Settings
from truthset_evaluators.measures.counts import RATES, ClassCounts
from truthset_evaluators.measures.definitions import (
    Measure,
)
from truthset_evaluators.measures.shorthand import average_precisions, higher, lower
from truthset_evaluators.ratios import (
    Numbers,
    by_label,
    defined_mean,
    share,
    without_nan,
)
from truthset_evaluators.scored_predictions import Bins, are_probabilities, calibration_counts
from truthset_native import Bools, in_threads

_DEFAULT_TOP_K = (5,)
_SAMPLES_WORTH_THREADS = 20_000
_AVERAGES = {
    f"{name}_{average}": replace(measure, average=average)
    for average in ("macro", "micro")
    for name, measure in RATES.items()
}


def measures_for(settings: Settings) -> dict[str, Measure]:
    """Every metric that some data can give, overall, for a class or for a sample."""
    found = (
        higher("accuracy", "balanced_accuracy", per_class="recall")
        | higher(*(f"top_{k}_accuracy" for k in settings.top_k or _DEFAULT_TOP_K))
        | higher(*RATES, "roc_auc", "support", "true_positives", "true_negatives")
        | lower("false_positives", "false_negatives", "false_match_rate", "false_non_match_rate")
        | lower("equal_error_rate", "calibration_error", "rank")
        | lower(*(f"fnmr_at_fmr_{rate:g}" for rate in settings.false_match_rates))
        | higher("roc_auc_ovr_macro", per_class="roc_auc")
        | average_precisions("average_precision")
        | average_precisions("average_precision_macro", per_class="average_precision")
        | _AVERAGES
    )
    for name in RATES:
        found |= higher(f"{name}_weighted", per_class=name)
    return found


class Summary:
    """Sums up decisions. What several metrics need is worked out once."""

    def __init__(self, decisions: Decisions, settings: Settings) -> None:
        self.decisions, self._settings = decisions, settings
        truth, predicted, width = decisions.truth, decisions.predicted, len(decisions.classes)
        if decisions.is_multilabel:
            self.hits = np.count_nonzero(truth & predicted, axis=1)
            self.support, self.said = (np.count_nonzero(one, axis=1) for one in (truth, predicted))
        else:
            self.hits = np.bincount(truth[truth == predicted], minlength=width)
            self.support = np.bincount(truth, minlength=width)
            self.said = np.bincount(predicted + 1, minlength=width + 1)[1:]
        self.occurring = np.flatnonzero(self.support + self.said)
        self._counts = ClassCounts(self.hits, self.said, self.support)

    def overall(self) -> Numbers:
        """The numbers of all classes together."""
        decisions, columns = self.decisions, self.columns
        right = is_right(decisions)
        metrics = {"accuracy": share(np.count_nonzero(right), len(right))}
        if not decisions.is_multilabel:
            metrics |= self._top_k()
            metrics["balanced_accuracy"] = defined_mean(columns["recall"])
        if decisions.positive is not None:
            metrics |= self._binary(decisions.positive)
        metrics |= {name: float(self._counts.overall(one)) for name, one in _AVERAGES.items()}
        for name in RATES:
            weighted = np.nan_to_num(columns[name]) * self.support
            metrics[f"{name}_weighted"] = share(math.fsum(weighted.tolist()), self.support.sum())
        if decisions.scores is not None:
            metrics["roc_auc_ovr_macro"] = defined_mean(columns["roc_auc"])
            metrics["average_precision_macro"] = defined_mean(columns["average_precision"])
        if decisions.scores is not None or decisions.confidence is not None:
            metrics["calibration_error"] = self._calibration_error()
        return without_nan(metrics)

    def per_label(self) -> dict[str, Numbers]:
        """The numbers of each class that is true of some sample, or predicted for one."""
        names = [self.decisions.classes[label] for label in self.occurring]
        return by_label(names, {name: one[self.occurring] for name, one in self.columns.items()})

    def ranking(self, label: int) -> Ranking:
        """One class against the rest."""
        assert self.decisions.scores is not None
        return Ranking.of(self.decisions.scores[label], self.decisions.is_true(label))

    @cached_property
    def calibration(self) -> Bins | None:
        """For each bin, its number of scores, their sum, and how many of them came true.

        It is None unless all are probabilities.
        """
        decisions, bins = self.decisions, self._settings.calibration_bins
        if decisions.scores is not None and decisions.is_multilabel:
            scores, came_true = decisions.scores.ravel(), decisions.truth.ravel()
        elif decisions.scores is not None and decisions.positive is not None:
            scores, came_true = (
                decisions.scores[decisions.positive],
                decisions.is_true(decisions.positive),
            )
        elif decisions.confidence is not None:
            scores, came_true = decisions.confidence, is_right(decisions)
            if decisions.scores is not None and not are_probabilities(decisions.scores):
                return None
        else:
            return None
        given = scores > -np.inf
        scores, came_true = scores[given], came_true[given]
        return calibration_counts(scores, came_true, bins) if are_probabilities(scores) else None

    def _calibration_error(self) -> float:
        if self.calibration is None:
            return math.nan
        counts, sums, true = self.calibration
        return share(float(np.abs(sums - true).sum()), int(counts.sum()))

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Each metric of every class."""
        columns = self._counts.rates()
        if self.decisions.scores is not None:
            having = np.flatnonzero(self.support).tolist()
            large = self.decisions.scores.shape[1] >= _SAMPLES_WORTH_THREADS
            areas = np.full((len(self.support), 2), np.nan)
            found = in_threads(self._areas, having) if large else list(map(self._areas, having))
            areas[having] = np.reshape(found, (-1, 2))
            columns |= {"roc_auc": areas[:, 0], "average_precision": areas[:, 1]}
        return columns | {"support": self.support} | self._counts.outcomes()

    def _areas(self, label: int) -> tuple[float, float]:
        ranking = self.ranking(label)
        return ranking.roc_auc(), ranking.average_precision()

    def _top_k(self) -> dict[str, float]:
        decisions, wanted = self.decisions, self._settings.top_k
        if wanted is None:
            wanted = (
                _DEFAULT_TOP_K
                if decisions.positive is None and decisions.scores is not None
                else ()
            )
        if decisions.scores is None or not wanted:
            return {f"top_{k}_accuracy": math.nan for k in wanted}
        places = ranks(decisions.scores, decisions.truth)
        return {
            f"top_{k}_accuracy": share(np.count_nonzero(places <= k), len(places)) for k in wanted
        }

    def _binary(self, positive: int) -> dict[str, float]:
        own = {name: one[positive].item() for name, one in self.columns.items()}
        positives, negatives = own.pop("support"), int(self.support[1 - positive])
        metrics = own | {
            "true_negatives": negatives - own["false_positives"],
            "false_match_rate": share(own["false_positives"], negatives),
            "false_non_match_rate": share(own["false_negatives"], positives),
        }
        if self.decisions.scores is not None:
            ranking = self.ranking(positive)
            metrics["equal_error_rate"] = ranking.equal_error_rate()
            for rate in self._settings.false_match_rates:
                metrics[f"fnmr_at_fmr_{rate:g}"] = ranking.false_non_match_rate_at(rate)
        return metrics


def is_right(decisions: Decisions) -> Bools:
    """Which samples are given exactly their classes."""
    same: Bools = decisions.truth == decisions.predicted
    return np.asarray(same.all(axis=0)) if decisions.is_multilabel else same
