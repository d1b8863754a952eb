"""Intersection-based F1 and the polyphonic sound detection score, of Bilen et al. (2020)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truthset_evaluators.ratios import defined_mean, f1
from truthset_evaluators.sound.counts import Numbers, tally
from truthset_evaluators.sound.events import Classed, Scene
from truthset_evaluators.sound.settings import Settings
from truthset_evaluators.sound.spans import SLACK, Spans, cut, merged, shared_length, touching
from truthset_native import Bools, FloatGrid, Floats
from truthset_schemas.columns import arrays

_SHORTEST = 1e-3  # The length that a stamp is given, so that it can be covered.
_HOUR = 3600
_NEVER = -1.0


class Criteria(NamedTuple):
    """The settings of one PSDS."""

    dtc: float
    gtc: float
    cttc: float
    alpha_ct: float
    alpha_st: float
    max_efpr: float


# The two scenarios of DCASE's task 4.
SCENARIOS = {
    "psds1": Criteria(0.7, 0.7, 1, 0, 1, 100),
    "psds2": Criteria(0.1, 0.1, 0.3, 0.5, 1, 100),
}


def _with_length(events: Classed) -> Classed:
    spans = events.spans
    ends = np.where(spans.ends > spans.starts, spans.ends, spans.starts + _SHORTEST)
    return replace(events, spans=replace(spans, ends=ends))


def _is_covered(shared: Floats, lengths: Floats, least: float) -> Bools:
    return (shared > 0) & (shared >= least * lengths - SLACK)


class Overlaps:
    """How some detections lie on the true events."""

    def __init__(self, true: Classed, found: Classed, size: int) -> None:
        self.found, self._true, self._size = _with_length(found), true, size
        spans = self.found.spans
        self._lengths = spans.ends - spans.starts
        self._rows, self._columns = touching(spans, true.spans)
        self._shared = shared_length(spans.take(self._rows), true.spans.take(self._columns))
        self._alike = found.classes[self._rows] == true.classes[self._columns]

    def passing(self, dtc: float) -> Bools:
        """Which detections lie far enough in true events of their class."""
        inside = np.bincount(self._rows, self._shared * self._alike, len(self._lengths))
        return _is_covered(inside.astype(np.float64), self._lengths, dtc)

    def found_at(self, passing: Bools, gtc: float) -> Floats:
        """For each true event, the highest threshold at which passing detections cover it."""
        pairs = np.flatnonzero(self._alike & passing[self._rows] & (self._shared > 0))
        rows, events = self._rows[pairs], self._columns[pairs]
        true, found = self._true.spans.take(events), self.found.spans.take(rows)
        # Detections may overlap one another, so each moment counts once, at its highest score.
        pieces, first, stop = cut(
            Spans(events, np.maximum(true.starts, found.starts), np.minimum(true.ends, found.ends))
        )
        scores = np.full(len(pieces), _NEVER)
        own = np.repeat(self.found.scores[rows], stop - first)
        np.maximum.at(scores, arrays.ranges(first, stop - first), own)
        order = np.lexsort((-scores, pieces.groups))
        pieces, scores = pieces.take(order), scores[order]
        # Whole nanoseconds add up exactly, so no event's total depends on those before it.
        lengths = np.rint((pieces.ends - pieces.starts) / SLACK).astype(np.int64)
        totals = np.cumsum(lengths)
        covered = totals - (totals - lengths)[np.searchsorted(pieces.groups, pieces.groups)]
        whole = (self._true.spans.ends - self._true.spans.starts)[pieces.groups]
        enough = _is_covered((covered + 10) * SLACK, whole, gtc)
        thresholds = np.full(len(self._true.classes), _NEVER)
        np.maximum.at(thresholds, pieces.groups[enough], scores[enough])
        return thresholds

    def cross_triggers(self, cttc: float, worth: Floats) -> Floats:
        """For each detection, the summed worth of the other classes that it lies far enough in."""
        other = ~self._alike
        cells = self._rows[other] * self._size + self._true.classes[self._columns[other]]
        cells, places = np.unique(cells, return_inverse=True)
        rows, classes = np.divmod(cells, self._size)
        inside = np.bincount(places, self._shared[other], len(cells)).astype(np.float64)
        triggers = _is_covered(inside, self._lengths[rows], cttc)
        return np.bincount(rows, triggers * worth[classes], len(self._lengths)).astype(np.float64)


@dataclass(frozen=True)
class Intersections:
    """The scores of some clips. True events of one class that touch count as one."""

    scene: Scene
    settings: Settings

    def numbers(self) -> Numbers:
        """PSDS is undefined unless every clip has a duration."""
        numbers = self._f1()
        for name, criteria in {"psds": self.criteria, **SCENARIOS}.items():
            numbers.overall[name], numbers.by_class[name] = math.nan, np.full(self._size, np.nan)
            if self.is_defined:
                rates, curves = self.curves(criteria)
                widths = np.diff(rates, append=criteria.max_efpr) / criteria.max_efpr
                numbers.overall[name] = float(effective(curves, criteria) @ widths)
                numbers.by_class[name][self._support > 0] = curves @ widths
        return numbers

    @property
    def criteria(self) -> Criteria:
        """The user's own."""
        return Criteria(*(getattr(self.settings, name) for name in Criteria._fields))

    @property
    def is_defined(self) -> bool:
        """Whether there is a PSD-ROC curve."""
        return bool(self.scene.durations.sum() > 0 and self._support.any())

    def curves(self, criteria: Criteria) -> tuple[Floats, FloatGrid]:
        """Rising effective false positives an hour, and each true class's best recall at each."""
        labels = np.flatnonzero(self._support).tolist()
        each = self._at_points(criteria, labels) if self._points else self._sweep(criteria, labels)
        steps = np.unique(np.concatenate([[0], *(rates for rates, _ in each)]))
        steps = steps[steps < criteria.max_efpr]
        curves = np.zeros((len(labels), len(steps) + 1))
        for curve, (rates, recalls) in zip(curves, each, strict=True):
            np.maximum.at(curve, np.searchsorted(steps, rates), recalls)
        return steps, np.maximum.accumulate(curves[:, :-1], axis=1)

    def _judged(self, overlaps: Overlaps, criteria: Criteria) -> tuple[Bools, Floats, Floats]:
        """Which detections pass, what each adds to the rate if not, and `found_at`."""
        passing, others = overlaps.passing(criteria.dtc), np.count_nonzero(self._support) - 1
        costs = np.full(len(passing), _HOUR / math.fsum(self.scene.durations.tolist()))
        if criteria.alpha_ct and others:
            true = self._true.spans
            hours = tally(self._true.classes, self._size, true.ends - true.starts) / _HOUR
            worth = criteria.alpha_ct / others / np.where(hours > 0, hours, np.inf)
            costs += overlaps.cross_triggers(criteria.cttc, worth)
        return passing, costs, overlaps.found_at(passing, criteria.gtc)

    def _at_points(self, criteria: Criteria, labels: list[int]) -> list[tuple[Floats, Floats]]:
        """Each class's rate and recall at each point, which has all its events."""
        rates, hits = [], []
        for overlaps in self._points:
            passing, costs, thresholds = self._judged(overlaps, criteria)
            rates.append(tally(overlaps.found.classes, self._size, costs * ~passing))
            hits.append(tally(self._true.classes[thresholds > _NEVER], self._size))
        by_class = np.transpose(rates), np.transpose(hits)
        return [(by_class[0][one], by_class[1][one] / self._support[one]) for one in labels]

    def _sweep(self, criteria: Criteria, labels: list[int]) -> list[tuple[Floats, Floats]]:
        """Each class's rate of false positives and its recall, at falling thresholds."""
        passing, costs, thresholds = self._judged(self._overlaps, criteria)
        found, sweeps = self._overlaps.found, []
        for label in labels:
            hits = np.sort(-thresholds[(self._true.classes == label) & (thresholds > _NEVER)])
            false = np.flatnonzero((found.classes == label) & ~passing)
            false = false[np.argsort(-found.scores[false], kind="stable")]
            levels = np.append(np.unique(hits), 0)
            reached = np.searchsorted(-found.scores[false], levels, "right")
            recalls = np.searchsorted(hits, levels, "right") / self._support[label]
            sweeps.append((np.append(0, np.cumsum(costs[false]))[reached], recalls))
        return sweeps

    def _f1(self) -> Numbers:
        overlaps, least = self._overlaps, self.settings.confidence_threshold
        passing = overlaps.passing(self.settings.dtc)
        is_found = overlaps.found_at(passing, self.settings.gtc) >= least
        hits = tally(self._true.classes[is_found], self._size)
        is_false = ~passing & (overlaps.found.scores >= least)
        each = f1(hits, tally(overlaps.found.classes[is_false], self._size), self._support - hits)
        mean = defined_mean(each[self._support > 0])
        return Numbers({"intersection_f1": mean}, {"intersection_f1": each})

    @property
    def _size(self) -> int:
        return len(self.scene.classes)

    @cached_property
    def _true(self) -> Classed:
        spans = merged(_with_length(self.scene.true.classed()).by_class(self._size))
        clips, classes = np.divmod(spans.groups, max(self._size, 1))
        return Classed(replace(spans, groups=clips), classes, np.ones(len(spans)))

    @cached_property
    def _support(self) -> Floats:
        return tally(self._true.classes, self._size)

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self._true, self.scene.found.classed(), max(self._size, 1))

    @cached_property
    def _points(self) -> list[Overlaps]:
        size = max(self._size, 1)
        return [Overlaps(self._true, one.classed(), size) for one in self.scene.operating_points]


def effective(curves: FloatGrid, criteria: Criteria) -> Floats:
    """The mean recall of the classes, less a cost for its spread."""
    found: Floats = np.maximum(curves.mean(axis=0) - criteria.alpha_st * curves.std(axis=0), 0)
    return found
