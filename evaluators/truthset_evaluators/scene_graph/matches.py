"""Finds the position of each true triplet in a model's rankings, and lists the matches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import take_or
from truthset_evaluators.matching.keys import first_equal, first_occurrences
from truthset_evaluators.matching.sparse import with_unmatched
from truthset_evaluators.scene_graph.graphs import Graphs, Relations
from truthset_evaluators.scene_graph.triplets import Keys, predicate_ranks
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.match_columns import MatchColumns

_KINDS = ("instance", "triplet")
_CAUSES = ("instance", "pair", "predicate")  # What a missed triplet lacks first.

Rows = dict[str, NDArray[Any]]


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
        ranks = arrays.positions_within(starts)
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


def _common(predicted: Items, true: Items, sources: Ints, targets: Ints, kind: str) -> Rows:
    return {
        "image": np.maximum(take_or(predicted.samples, sources), take_or(true.samples, targets)),
        "source": take_or(predicted.indexes, sources),
        "target": take_or(true.indexes, targets),
        "confidence": take_or(predicted.numbers("score", np.nan), sources, np.nan),
        "kind": np.full(len(sources), _KINDS.index(kind)),
    }


def _instance_rows(matches: TripletMatches, ious: Floats) -> Rows:
    graphs = matches.graphs
    predicted, true = graphs.predicted_instances, graphs.true_instances
    sources, targets = with_unmatched(matches.pred2gt, len(true))
    return _common(predicted, true, sources, targets, "instance") | {
        "source_label": take_or(graphs.predicted_classes, sources),
        "target_label": take_or(graphs.true_classes, targets),
        "affinity": take_or(ious, sources, 0),
        "ignored": np.zeros(len(sources), np.bool_),
    }


def _triplet_rows(matches: TripletMatches, ious: Floats) -> Rows:
    graphs, ranking, hits = matches.graphs, matches.ranking, matches.hits
    predicted, true = graphs.predicted, graphs.true
    chosen, ranks = np.full((2, len(predicted.items)), -1)
    chosen[ranking.rows[hits[hits >= 0]]] = matches.true_rows[hits >= 0]
    ranks[ranking.rows] = ranking.ranks + 1
    sources, targets = with_unmatched(chosen, len(true.items))
    causes = np.full(len(true.items), -1)
    has_instances = matches.has_both_ends(matches.matched_instances())
    causes[matches.true_rows] = has_instances * (1 + np.isfinite(matches.pair_ranks))
    causes, ranks = np.where(sources < 0, take_or(causes, targets), -1), take_or(ranks, sources)
    lower_ious = np.minimum(ious[predicted.subjects], ious[predicted.objects])

    def end_classes(predicted_ends: Ints, true_ends: Ints) -> Ints:
        of_sources = take_or(graphs.predicted_classes[predicted_ends], sources)
        return np.where(targets < 0, of_sources, take_or(graphs.true_classes[true_ends], targets))

    return _common(predicted.items, true.items, sources, targets, "triplet") | {
        "source_label": take_or(predicted.predicates + len(graphs.classes), sources),
        "target_label": take_or(true.predicates + len(graphs.classes), targets),
        "affinity": take_or(lower_ious, sources, 0) * (targets >= 0),
        "ignored": (ranks < 0) & (causes < 0),  # A duplicate.
        "rank": ranks,
        "cause": causes,
        "subject": end_classes(predicted.subjects, true.subjects),
        "object": end_classes(predicted.objects, true.objects),
    }


def match_columns(matches: TripletMatches, ious: Floats) -> tuple[MatchColumns, Ints]:
    """Return each image's matches, instances before triplets, and the number in each image."""
    graphs = matches.graphs
    instances, triplets = _instance_rows(matches, ious), _triplet_rows(matches, ious)
    absent = np.full(len(instances["image"]), -1)
    order = np.argsort(np.append(instances["image"], triplets["image"]), kind="stable")
    rows = {
        name: np.append(instances.get(name, absent), triplets[name])[order] for name in triplets
    }
    # Label names must be unique, and a class may have the same name as a predicate.
    names = np.array([*graphs.classes, *graphs.predicates], object)
    names, codes = np.unique(names, return_inverse=True)
    source_fields = graphs.predicted_instances.path, graphs.predicted.items.path
    target_fields = graphs.true_instances.path, graphs.true.items.path
    columns = MatchColumns(
        source_field=arrays.coded_text(rows["kind"], source_fields),
        source_index=rows["source"],
        source_label=take_or(codes, rows["source_label"]),
        target_field=arrays.coded_text(rows["kind"], target_fields),
        target_index=rows["target"],
        target_label=take_or(codes, rows["target_label"]),
        label_names=names.tolist(),
        confidence=rows["confidence"],
        affinity=rows["affinity"],
        score=np.where(rows["ignored"], np.nan, (rows["source"] >= 0) & (rows["target"] >= 0)),
        ignored=rows["ignored"],
        metrics={
            "kind": arrays.coded_text(rows["kind"], _KINDS),
            "rank": arrays.to_arrow(rows["rank"], rows["rank"] >= 0),
            "cause": arrays.coded_text(rows["cause"], _CAUSES),
            "subject": arrays.coded_text(rows["subject"], graphs.classes),
            "object": arrays.coded_text(rows["object"], graphs.classes),
        },
    )
    return columns, np.bincount(rows["image"], minlength=len(graphs.has_unconstrained))
