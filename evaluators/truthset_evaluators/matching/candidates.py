"""The rules of `dense` on the pairs that can match, with the same results, ties included."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from truthset_evaluators.matching import rule_kernels
from truthset_evaluators.matching.pairs import Pairs
from truthset_native import Bools, Floats, IntGrid, Ints


class Outcome(NamedTuple):
    """The target that each source took. See `rule_kernels.match_greedily`."""

    hits: IntGrid
    excused: IntGrid
    chosen: Ints
    affinities: Floats


def words_for(lanes: int) -> int:
    """The number of integers needed to hold one bit for each lane."""
    return -(-lanes // rule_kernels.LANES_PER_WORD)


def agree(source_kinds: Ints, target_kinds: Ints) -> Bools:
    """Return the mask of the pairs whose kinds let them match. See `Candidates`."""
    are_alike = (source_kinds == target_kinds) | (source_kinds == 0) | (target_kinds == 0)
    mask: Bools = are_alike & (source_kinds >= 0)
    return mask


def as_weights(affinities: Any, threshold: float) -> Any:
    """An allowed pair must weigh more than no pair, even if its affinity is 0 or negative."""
    return affinities if threshold > 0 else affinities - threshold + 1e-12 * (1 - threshold)


@dataclass(frozen=True)
class Candidates:
    """The pairs that can match. Sources are numbered in decreasing order of confidence.

    Attributes
    ----------
    pairs
        Those that reach the easiest threshold and are above `floor`, sorted by source.
    source_kinds, target_kinds
        A number for each class. 0 agrees with any, and a source of kind -1 with none.
    floor
        The affinity of the pairs that are not listed, if their kinds agree.
    """

    pairs: Pairs
    source_kinds: Ints
    target_kinds: Ints
    floor: float

    @classmethod
    def of(cls, pairs: Pairs, sources: int, targets: int, floor: float = -math.inf) -> Candidates:
        """Return pairs among so many sources and targets, which are all of one kind."""
        return cls(pairs, np.zeros(sources, np.int64), np.zeros(targets, np.int64), floor)

    def affinities(self, chosen: Ints) -> Floats:
        """Return each source's affinity with its chosen target."""
        taken = self.pairs.where(self.pairs.targets == chosen[self.pairs.sources])
        values = np.full(len(chosen), self.floor)
        values[taken.sources] = taken.overlaps
        return values

    def match_greedily(
        self, thresholds: Floats, views: int, counted: Ints, reusable: Bools
    ) -> Outcome:
        """Apply COCO's rule, at every threshold and in every view."""
        return self._match(rule_kernels.match_greedily, thresholds, views, counted, reusable)

    def match_pascal(
        self, thresholds: Floats, views: int, counted: Ints, reusable: Bools
    ) -> Outcome:
        """Apply Pascal VOC's rule, at every threshold and in every view."""
        return self._match(rule_kernels.match_pascal, thresholds, views, counted, reusable)

    def _match(
        self,
        rule: Callable[..., None],
        thresholds: Floats,
        views: int,
        counted: Ints,
        reusable: Bools,
    ) -> Outcome:
        count, lanes = len(self.source_kinds), views * len(thresholds)
        kinds = self.source_kinds.max(initial=0) + 1 if self.floor >= thresholds[0] else 0
        taken = np.zeros((len(counted), words_for(lanes)), np.int64)
        hits, excused = np.zeros((2, count, words_for(lanes)), np.int64)
        outcome = Outcome(hits, excused, np.full(count, -1), np.zeros(count))
        unlisted = self.floor, self.source_kinds, self.target_kinds
        scratch = taken, np.zeros((kinds, 2 * lanes), np.int64)
        rule(*self.pairs, *unlisted, thresholds, views, counted, reusable, *scratch, *outcome)
        return outcome


def greedy(candidates: Candidates, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """See `dense.greedy`."""
    thresholds = np.array([threshold], float)
    return candidates.match_greedily(thresholds, 1, counted.astype(np.int64), reusable).chosen


def pascal(candidates: Candidates, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """See `dense.pascal`."""
    order, pairs = np.argsort(~counted, kind="stable"), candidates.pairs
    if not counted.all():
        pairs = pairs._replace(targets=np.argsort(order)[pairs.targets]).in_order()
    ordered = Candidates(
        pairs, candidates.source_kinds, candidates.target_kinds[order], candidates.floor
    )
    views = counted[order].astype(np.int64)
    outcome = ordered.match_pascal(np.array([threshold], float), 1, views, reusable[order])
    return np.append(order, -1)[outcome.chosen]


def optimal(candidates: Candidates, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """See `dense.optimal`. The floor must be 0."""
    from truthset_evaluators.matching.tied_assignment import assign

    source_kinds, target_kinds = candidates.source_kinds, candidates.target_kinds
    pairs = candidates.pairs
    allowed = pairs.where(counted[pairs.targets])
    chosen = assign(
        allowed._replace(overlaps=as_weights(allowed.overlaps, threshold)),
        source_kinds,
        np.where(counted, target_kinds, -1),
        0.0 if threshold > 0 else as_weights(0.0, threshold),
    )
    is_allowed = counted[chosen] & agree(source_kinds, target_kinds[chosen])
    chosen[~is_allowed | (candidates.affinities(chosen) < threshold)] = -1

    ignored = np.flatnonzero(~counted)
    rest = pairs.where((chosen[pairs.sources] < 0) & ~counted[pairs.targets])
    leftovers = replace(
        candidates,
        pairs=rest._replace(targets=np.searchsorted(ignored, rest.targets)),
        source_kinds=np.where(chosen < 0, source_kinds, -1),
        target_kinds=target_kinds[ignored],
    )
    excusing = greedy(leftovers, threshold, counted[ignored], reusable[ignored])
    return np.where(chosen < 0, np.append(ignored, -1)[excusing], chosen)


RULES = {"greedy": greedy, "optimal": optimal, "pascal": pascal}
