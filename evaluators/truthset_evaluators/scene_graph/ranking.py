"""Finds the position of each true triplet in a model's rankings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.matching.keys import first_equal, first_occurrences
from truthset_evaluators.scene_graph.graphs import Graphs, Relations
from truthset_evaluators.scene_graph.triplets import Keys, predicate_ranks
from truthset_native import Bools, Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """Predicted triplets without exact duplicates: their rows, ranks from 0, and keys."""

    rows: Ints
    ranks: Ints
    keys: Keys

    def ranks_at(self, indexes: Ints) -> Floats:
        """The ranks at these indexes. An index of -1 gives infinity."""
        return np.append(self.ranks, np.inf)[indexes]


class TripletMatches:
    """The triplets of a batch, given the true instance of each predicted one in `pred2gt`.

    `true_rows` are the true triplets without duplicates. For each, `true` has its keys, `hits` the
    index of its first match in `ranking` or -1, and `pair_ranks` the rank at which its pair is
    first predicted.
    """

    def __init__(self, graphs: Graphs, pred2gt: Ints, graph_constraint: bool) -> None:
        self.graphs, self.pred2gt = graphs, pred2gt
        self.true_rows = first_occurrences(self._keys(graphs.true, slice(None)).triplets)
        self.true = self._keys(graphs.true, self.true_rows)
        self.ranking = self._ranking(graphs.predicted)
        keys = self.ranking.keys.triplets
        allowed = np.where(self.breaks_constraint(), -1, keys) if graph_constraint else keys
        self.hits = first_equal(self.true.triplets, allowed)
        first_pairs = first_equal(self.true.pairs, self.ranking.keys.pairs)
        self.pair_ranks = self.ranking.ranks_at(first_pairs)

    def _keys(self, relations: Relations, rows: Ints | slice, *, remap: bool = False) -> Keys:
        """Keys over the relations' own instances or, with `remap`, over the matched true ones."""
        graphs, subjects, objects = self.graphs, relations.subjects[rows], relations.objects[rows]
        if remap:
            subjects, objects = self.pred2gt[subjects], self.pred2gt[objects]
        is_true = remap or relations is graphs.true
        indexes = (graphs.true_instances if is_true else graphs.predicted_instances).indexes
        sizes = int(indexes.max(initial=0)) + 1, len(graphs.predicates)
        return Keys.of(subjects, np.append(indexes, -1)[objects], relations.predicates[rows], sizes)

    def _ranking(self, relations: Relations) -> Ranking:
        rows = first_occurrences(self._keys(relations, slice(None)).triplets)
        starts = np.searchsorted(rows, relations.items.offsets)
        ranks = np.arange(len(rows)) - np.repeat(starts[:-1], np.diff(starts))
        return Ranking(rows, ranks, self._keys(relations, rows, remap=True))

    def breaks_constraint(self) -> Bools:
        """Boolean mask of the ranked triplets that give a matched pair a second predicate."""
        keys = self.ranking.keys
        first = first_equal(keys.pairs, keys.pairs)
        mask: Bools = (first >= 0) & (keys.triplets != keys.triplets[first])
        return mask

    def unconstrained(self) -> tuple[Floats, Floats]:
        """Each true triplet's rank with no graph constraint, and the rank of its predicate."""
        if self.graphs.unconstrained is None:
            return np.full(len(self.true_rows), np.inf), np.full(len(self.true_rows), np.nan)
        ranking = self._ranking(self.graphs.unconstrained)
        ranks = ranking.ranks_at(first_equal(self.true.triplets, ranking.keys.triplets))
        return ranks, predicate_ranks(self.true, ranking.keys)

    def matched_instances(self, *, in_triplets: bool = False) -> Bools:
        """Boolean mask of the true instances matched by any prediction, or by one in a triplet."""
        predicted, matched = self.graphs.predicted, self.pred2gt
        if in_triplets:
            matched = matched[np.append(predicted.subjects, predicted.objects)]
        mask = np.zeros(len(self.graphs.true_instances) + 1, np.bool_)
        mask[matched] = True
        return mask[:-1]

    def has_both_ends(self, instances: Bools) -> Bools:
        """Boolean mask of the true triplets whose subject and object are both in `instances`."""
        true = self.graphs.true
        return (instances[true.subjects] & instances[true.objects])[self.true_rows]
