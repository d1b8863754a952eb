"""Where each true triplet comes in a model's rankings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truthset_evaluators.scene_graph.graphs import Graphs, Relations
from truthset_evaluators.scene_graph.triplets import Keys, first_of, firsts, predicate_ranks
from truthset_native import Bools, Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """The `rows` of relations that are no exact repeats, their places from 0, and their keys."""

    rows: Ints
    places: Ints
    keys: Keys

    def places_of(self, positions: Ints) -> Floats:
        """The places at some positions, where -1 is never."""
        return np.append(self.places, np.inf)[positions]


@dataclass(frozen=True)
class Judgement:
    """A batch whose instances are matched. Arrays of true triplets are of the `distinct` ones."""

    graphs: Graphs
    partners: Ints
    enforces_constraint: bool

    def _keys(
        self, relations: Relations, rows: Ints | slice, mapping: Ints | None, predicted: bool
    ) -> Keys:
        """Keys of the relations' own instances, or of the true ones that `mapping` gives."""
        graphs, subjects, objects = self.graphs, relations.subjects[rows], relations.objects[rows]
        if mapping is not None:
            subjects, objects = mapping[subjects], mapping[objects]
        own = (graphs.found_instances if predicted else graphs.true_instances).indexes
        sizes = int(own.max(initial=0)) + 1, len(graphs.predicates)
        return Keys.of(subjects, np.append(own, -1)[objects], relations.predicates[rows], sizes)

    def _ranking(self, relations: Relations) -> Ranking:
        rows = firsts(self._keys(relations, slice(None), None, True).triplets)
        starts = np.searchsorted(rows, relations.items.offsets)
        places = np.arange(len(rows)) - np.repeat(starts[:-1], np.diff(starts))
        return Ranking(rows, places, self._keys(relations, rows, self.partners, False))

    @cached_property
    def distinct(self) -> Ints:
        """The rows of the true triplets that are no repeats."""
        return firsts(self._keys(self.graphs.true, slice(None), None, False).triplets)

    @cached_property
    def true(self) -> Keys:
        """Their keys."""
        return self._keys(self.graphs.true, self.distinct, None, False)

    @cached_property
    def ranking(self) -> Ranking:
        """That of the main triplets."""
        return self._ranking(self.graphs.found)

    @cached_property
    def is_extra_guess(self) -> Bools:
        """Which of the ranking's triplets give a matched pair another predicate than its first."""
        keys = self.ranking.keys
        first = first_of(keys.pairs, keys.pairs)
        extra: Bools = (first >= 0) & (keys.triplets != keys.triplets[first])
        return extra

    @cached_property
    def finders(self) -> Ints:
        """The position in the ranking of the triplet that finds each true one, or -1."""
        keys = self.ranking.keys.triplets
        allowed = np.where(self.is_extra_guess, -1, keys) if self.enforces_constraint else keys
        return first_of(self.true.triplets, allowed)

    @cached_property
    def pair_places(self) -> Floats:
        """Where each true triplet's pair first comes."""
        return self.ranking.places_of(first_of(self.true.pairs, self.ranking.keys.pairs))

    @cached_property
    def unconstrained(self) -> tuple[Floats, Floats]:
        """Each true triplet's place with no graph constraint, and its predicate's rank."""
        if self.graphs.unconstrained is None:
            return np.full(len(self.distinct), np.inf), np.full(len(self.distinct), np.nan)
        ranking = self._ranking(self.graphs.unconstrained)
        places = ranking.places_of(first_of(self.true.triplets, ranking.keys.triplets))
        return places, predicate_ranks(self.true, ranking.keys)

    def taken(self, *, by_triplets: bool = False) -> Bools:
        """Which true instances are matched, by any prediction or by one that is in a triplet."""
        found, taken = self.graphs.found, np.zeros(len(self.graphs.true_instances) + 1, np.bool_)
        taken[
            self.partners[np.append(found.subjects, found.objects)]
            if by_triplets
            else self.partners
        ] = True
        return taken[:-1]

    def has_both_ends(self, instances: Bools) -> Bools:
        """Which true triplets join two of these instances."""
        true = self.graphs.true
        return (instances[true.subjects] & instances[true.objects])[self.distinct]
