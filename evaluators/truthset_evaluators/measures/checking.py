"""Checks that the samples' results have what the measures read."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from truthset_evaluators.measures.declared import Measures
from truthset_evaluators.measures.definitions import (
    AveragePrecision,
    CountMeasure,
    Measure,
    inputs_of,
)
from truthset_evaluators.measures.over_matches import Outcomes
from truthset_schemas.errors import UsageError, listed, shown
from truthset_schemas.match import Match
from truthset_schemas.match_columns import confidence_of
from truthset_schemas.results import BatchResult, Results


class InputCheck:
    """Checks the measures' inputs one sample at a time, so that a mistake is reported early.

    Pass `score_metric` if it must be the default mean of one of the samples' metrics.

    Attributes
    ----------
    unseen
        The metrics that no sample has had so far.
    ranking
        The name, for messages, of a measure that needs confidences, or None.
    """

    def __init__(self, title: str, measures: Measures, score_metric: str | None = None) -> None:
        self._readers = {
            metric: f"{title}.measures[{name!r}] reads"
            for name, measure in measures.items()
            for metric in inputs_of(measure)
        }
        self._others: dict[str, None] = {}
        self._measure_names = [] if score_metric is None else list(measures)
        if score_metric is not None:
            self._readers.setdefault(score_metric, f"{title}.score_metric is no measure, and names")
        self.unseen = dict.fromkeys(self._readers)
        ranking = (name for name, measure in measures.items() if _needs_confidence(measure))
        self.ranking = next((f"{title}.measures[{name!r}]" for name in ranking), None)
        self.has_seen_prediction = False

    def add_matches(self, sample_id: str, matches: Sequence[Match]) -> None:
        """Raise `UsageError` for a prediction with no confidence, if a measure needs one."""
        for match in matches if self.ranking else ():
            if match.source is not None and not match.ignored:
                if confidence_of(match.source) is None:
                    raise self.unranked(sample_id)
                self.has_seen_prediction = True

    def unranked(self, sample_id: str) -> UsageError:
        """Return the error for a sample that has a prediction with no confidence."""
        return UsageError(
            f"{self.ranking} goes by confidence, but a prediction in sample {sample_id} has none: "
            "the source of each match needs a `score`"
        )

    @property
    def is_open(self) -> bool:
        """Whether checking another sample could still reveal a mistake."""
        return bool(self.unseen or (self.ranking and not self.has_seen_prediction))

    def add(self, sample_id: str, metrics: Mapping[str, Any]) -> None:
        """Record a sample's metrics. Raise `UsageError` if an input is not a number or None."""
        for name, value in metrics.items():
            if name not in self._readers:
                self._others[name] = None
            elif isinstance(value, int | float | None):
                self.unseen.pop(name, None)
            else:
                raise UsageError(
                    f"{self._place(name)}, which must be a number or None, but is {shown(value)} "
                    f"in sample {sample_id}"
                )

    def misspelt(self) -> list[str]:
        """Return the unseen metrics whose names are close to that of an unread metric."""
        return [name for name in self.unseen if self._similar_names(name)]

    def complaint(self, name: str, lack: str) -> str:
        """Return the message about an unseen metric."""
        had = [*(other for other in self._readers if other not in self.unseen), *self._others]
        hint = "".join(f" Is it {other!r}?" for other in self._similar_names(name))
        return (
            f"{self._place(name)}, which {lack}.{hint} The samples have "
            f"{listed(had, 12) or 'none'}. Where a metric is undefined, give it as None"
        )

    def _similar_names(self, name: str) -> Sequence[str]:
        known = *self._others, *self._measure_names
        return [other for other in known if _is_typo(name, other)][:1]

    def _place(self, name: str) -> str:
        return f"{self._readers[name]} the metric {name!r}"


def check_inputs(title: str, measures: Measures, whole: BatchResult) -> None:
    """Raise `UsageError` if no sample has a measure's metric, or a prediction lacks a score."""
    check = InputCheck(title, measures)
    if check.unseen:
        for sample_id, metrics in zip(whole.batch.sample_ids, whole.metrics, strict=True):
            check.add(sample_id, metrics)
    for name in check.unseen:
        if name not in whole.metrics.layout.names:  # A column's rows omit what is undefined.
            raise UsageError(check.complaint(name, "no sample has"))
    if check.ranking and (outcomes := Outcomes.of(Results(whole))).unranked.any():
        raise check.unranked(whole.batch.sample_ids[outcomes.samples[outcomes.unranked.argmax()]])


def _needs_confidence(measure: Measure) -> bool:
    has_threshold = isinstance(measure, CountMeasure) and measure.confidence_threshold is not None
    return has_threshold or isinstance(measure, AveragePrecision)


def _is_typo(name: str, other: str) -> bool:
    """Whether two names differ only in case, in order or by a dropped letter."""
    if re.findall(r"\d", name) != re.findall(r"\d", other):
        return False
    shorter, longer = sorted((name.lower(), other.lower()), key=len)
    dropped = (longer[:at] + longer[at + 1 :] for at in range(len(longer)))
    return sorted(shorter) == sorted(longer) or (len(shorter) > 2 and shorter in dropped)
