"""Chooses the samples of a gallery, and sorts them."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.facets import sortable_fields
from truthset._viewer.focus import Findings, RunMatches
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._changes import MATCHED
from truthset.analysis._metrics import (
    SAMPLE_PREFIX,
    SCORE,
    aggregator_of,
    has_matches,
    rows_of,
    sample_metric_names,
)
from truthset.analysis._sample_values import SampleMetric, per_sample_values, ranking_metrics
from truthset_evaluators.ratios import ratio
from truthset_native import Floats, Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed
from truthset_schemas.match_columns import label_of

_MAX_CACHED = 8
_PLAIN_ORDERS = {"worst": "Worst first", "best": "Best first", "given": "Original order"}
_DIRECTIONS = ("highest", "lowest")


@dataclass(frozen=True)
class SortKey:
    """A number for each sample of the run, the lowest first and NaN last.

    A thumbnail shows the first key that has `values`, under its `name`.
    """

    ranks: Floats
    name: str
    values: Sequence[Any] | Floats | None = None
    is_share: bool = False

    def value(self, row: int) -> Any:
        """Return what a sample's thumbnail shows, or None. Counts are integers."""
        if not isinstance(self.values, np.ndarray):
            return None if self.values is None else self.values[row]
        number = float(self.values[row])
        if math.isnan(number):
            return None
        return f"{number:.0%}" if self.is_share else int(number) if self._are_whole else number

    @cached_property
    def _are_whole(self) -> bool:
        values = np.nan_to_num(np.asarray(self.values))
        return bool((values == values.round()).all() and (np.abs(values) < 2**53).all())


@dataclass(frozen=True)
class Order:
    """The run's rows that a gallery has, in order.

    `is_chosen` is whether the user named the `shown` key. If not, `basis` says what the order is.
    """

    rows: Ints
    shown: SortKey | None
    is_chosen: bool
    basis: str


class SampleOrder:
    """Orders the samples of one run. A change of filter sorts nothing again."""

    def __init__(self, evaluation: Evaluation, matches: RunMatches) -> None:
        self._evaluation, self._matches, self._size = evaluation, matches, len(evaluation)
        self._order = lru_cache(_MAX_CACHED)(self._sort)

    @cached_property
    def choices(self) -> dict[str, dict[str, str]]:
        """The orders and their descriptions, in groups."""

        def both_ways(names: Sequence[str]) -> dict[str, str]:
            orders = (f"{direction} {name}" for name in names for direction in _DIRECTIONS)
            return {order: order[0].upper() + order[1:] for order in orders}

        groups = {"Metrics": list(self.metrics), "Fields": list(self._fields)}
        return {"": _PLAIN_ORDERS} | {name: both_ways(one) for name, one in groups.items() if one}

    def advice(self, selection: Selection) -> str | None:
        """Say what to declare, if the order rests on a guess that may reverse it."""
        is_by_score = selection.focus is None and selection.order in (None, "worst", "best")
        return self._ranking[0].advice if is_by_score and self._ranking else None

    def order(self, selection: Selection) -> Order:
        return self._order(selection.focus, selection.order or "worst")

    def rows(self, part: Evaluation, selection: Selection) -> Ints:
        """Return the rows of a slice that have something in focus, in the chosen order."""
        rows = self.order(selection).rows
        return rows[np.isin(rows, rows_of(part))]

    def _sort(self, focus: Focus | None, order: str) -> Order:
        findings = self._matches.find(focus)
        rows = np.arange(self._size) if focus is None else np.unique(findings.samples)
        direction, _, name = order.partition(" ")
        if order in _PLAIN_ORDERS:
            keys, basis = self._quality(focus, findings)
        elif direction in _DIRECTIONS and name in self.metrics:
            keys, basis = [self._metric_key(self.metrics[name])], ""
        elif direction in _DIRECTIONS and name in self._fields:
            keys, basis = [self._field_key(name)], ""
        else:
            orders = [order for group in self.choices.values() for order in group]
            raise InputError(f"there is no order {order!r}: there are {listed(orders, 24)}")
        if order != "given":
            sign = -1 if direction in ("best", "highest") else 1
            rows = rows[np.lexsort([sign * key.ranks[rows] for key in reversed(keys)])]
        shown = next((key for key in keys if key.values is not None), None)
        return Order(rows, shown, order not in _PLAIN_ORDERS, "" if order == "given" else basis)

    def _quality(self, focus: Focus | None, findings: Findings) -> tuple[list[SortKey], str]:
        """Return the keys that put the worst sample first, and what the first ones are."""
        errors, is_hit = findings.confident_errors, findings.outcomes == MATCHED
        highest, lowest = np.full((2, self._size), np.nan)
        np.fmax.at(highest, findings.samples[~is_hit], findings.confidences[~is_hit])
        np.fmin.at(lowest, findings.samples[is_hit], findings.confidences[is_hit])
        pixels = errors if findings.unit == "pixels" else None
        keys = [SortKey(-errors, findings.unit, pixels), SortKey(-highest, "confidence")]
        if focus is None:
            return self._overall(keys)
        confidences = np.where(np.isnan(highest), lowest, highest)
        keys += [
            SortKey(-findings.all_errors, findings.unit),
            SortKey(lowest, "conf.", confidences),
        ]
        has_confidences = not np.isnan(confidences).all()
        is_diagonal = focus.true is not None and focus.true == focus.predicted
        if focus.label is None and not is_diagonal:
            return keys, f"by the number of {findings.unit}" + ", then confidence" * has_confidences
        if is_diagonal and not errors.any():
            return keys, "by confidence"
        hits = findings.totals(1 - findings.errors)
        share = ratio(hits, hits + errors)
        by_share = SortKey(share, "correct", share, is_share=True)
        return [by_share, *keys], "by the share that is correct"

    def _overall(self, by_errors: list[SortKey]) -> tuple[list[SortKey], str]:
        if not (metrics := self._ranking):
            return by_errors, "by the number of errors" if has_matches(self._evaluation) else ""
        keys = [self._metric_key(metric.name, metric.lower_is_better) for metric in metrics]
        return [*keys, *by_errors], f"by {metrics[0]}"

    def _metric_key(self, metric: str, is_lower: bool = False) -> SortKey:
        values = per_sample_values(self._evaluation, metric)
        values = np.full(self._size, np.nan) if values is None else values
        return SortKey(-values if is_lower else values, metric.removeprefix(SAMPLE_PREFIX), values)

    def _field_key(self, name: str) -> SortKey:
        values = list(self._fields[name])
        return SortKey(_ranks(values), name.rpartition(".")[2].strip('"'), values)

    @cached_property
    def _ranking(self) -> list[SampleMetric]:
        return ranking_metrics(self._evaluation)

    @cached_property
    def metrics(self) -> dict[str, str]:
        """What `per_sample_values` calls each metric that single samples have."""
        evaluation = self._evaluation
        names = [SCORE, *aggregator_of(evaluation).measures]
        computed = {name: name for name in names if per_sample_values(evaluation, name) is not None}
        return computed | {name: SAMPLE_PREFIX + name for name in sample_metric_names(evaluation)}

    @cached_property
    def _fields(self) -> dict[str, Column]:
        fields = sortable_fields(self._evaluation).items()
        return {f"sample.{name}" if name in self.metrics else name: one for name, one in fields}


def _ranks(values: list[Any]) -> Floats:
    """Number values in ascending order. None and NaN become NaN."""
    values = [label_of(value) if isinstance(value, enum.Enum) else value for value in values]
    known = sorted({value for value in values if value is not None and value == value})
    ranks = {value: rank for rank, value in enumerate(known)}
    return np.array([ranks.get(value, np.nan) for value in values], np.float64)
