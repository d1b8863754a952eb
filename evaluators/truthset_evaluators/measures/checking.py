"""Refuses a measure that the samples' results cannot give."""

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
    """Looks for the metrics that some measures read, in one sample after another.

    `score_metric` is given if it must be the default mean of one of the samples' metrics.

    Attributes
    ----------
    unseen
        The metrics that no sample has had so far.
    ranking
        A measure that goes by confidence, as messages name it, if there is one.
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
        """Refuse a prediction with no confidence, if a measure goes by that."""
        for one in matches if self.ranking else ():
            if one.source is not None and not one.ignored:
                if confidence_of(one.source) is None:
                    raise self.unranked(sample_id)
                self.has_seen_prediction = True

    def unranked(self, sample_id: str) -> UsageError:
        """The error for a sample that has a prediction with no confidence."""
        return UsageError(
            f"{self.ranking} goes by confidence, but a prediction in sample {sample_id} has none: "
            "the source of each match needs a `score`"
        )

    @property
    def is_open(self) -> bool:
        """Whether the next sample may settle something."""
        return bool(self.unseen or (self.ranking and not self.has_seen_prediction))

    def add(self, sample_id: str, metrics: Mapping[str, Any]) -> None:
        """Refuse a value that is neither a number nor None."""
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
        """The unseen metrics that are spelt almost as one that no measure reads."""
        return [name for name in self.unseen if self._near(name)]

    def complaint(self, name: str, lack: str) -> str:
        """What to say of an unseen metric."""
        had = [*(one for one in self._readers if one not in self.unseen), *self._others]
        hint = "".join(f" Is it {one!r}?" for one in self._near(name))
        return (
            f"{self._place(name)}, which {lack}.{hint} The samples have "
            f"{listed(had, 12) or 'none'}. Where a metric is undefined, give it as None"
        )

    def _near(self, name: str) -> Sequence[str]:
        return [one for one in (*self._others, *self._measure_names) if _is_slip(name, one)][:1]

    def _place(self, name: str) -> str:
        return f"{self._readers[name]} the metric {name!r}"


def check_inputs(title: str, measures: Measures, whole: BatchResult) -> None:
    """Refuse the first measure whose metric no sample has, or whose predictions lack a score."""
    check = InputCheck(title, measures)
    if check.unseen:
        for sample_id, metrics in zip(whole.batch.sample_ids, whole.metrics, strict=True):
            check.add(sample_id, metrics)
    for name in check.unseen:
        raise UsageError(check.complaint(name, "no sample has"))
    if check.ranking and (outcomes := Outcomes.of(Results(whole))).unranked.any():
        raise check.unranked(whole.batch.sample_ids[outcomes.samples[outcomes.unranked.argmax()]])


def _needs_confidence(measure: Measure) -> bool:
    has_threshold = isinstance(measure, CountMeasure) and measure.confidence_threshold is not None
    return has_threshold or isinstance(measure, AveragePrecision)


def _is_slip(name: str, other: str) -> bool:
    """Whether they differ in case, in order or by a dropped letter. `gpu` for `cpu` is no slip."""
    if re.findall(r"\d", name) != re.findall(r"\d", other):
        return False
    shorter, longer = sorted((name.lower(), other.lower()), key=len)
    dropped = (longer[:at] + longer[at + 1 :] for at in range(len(longer)))
    return sorted(shorter) == sorted(longer) or (len(shorter) > 2 and shorter in dropped)
