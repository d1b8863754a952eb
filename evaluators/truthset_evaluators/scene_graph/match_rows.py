"""Lists the matches of each image: first those of its instances, then those of its triplets."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.fields import Items
from truthset_evaluators.matching.sparse import with_unmatched
from truthset_evaluators.scene_graph.ranking import TripletMatches
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.match_columns import MatchColumns

_KINDS = ("instance", "triplet")
_CAUSES = ("instance", "pair", "predicate")  # What a missed triplet lacks first.

Rows = dict[str, NDArray[Any]]


def _take(values: NDArray[Any], rows: Ints, absent: float = -1) -> NDArray[Any]:
    return np.append(values, absent)[rows]


def _common(predicted: Items, true: Items, sources: Ints, targets: Ints, kind: str) -> Rows:
    return {
        "image": np.maximum(_take(predicted.samples, sources), _take(true.samples, targets)),
        "source": _take(predicted.indexes, sources),
        "target": _take(true.indexes, targets),
        "confidence": _take(predicted.numbers("score", np.nan), sources, np.nan),
        "kind": np.full(len(sources), _KINDS.index(kind)),
    }


def _instance_rows(matches: TripletMatches, ious: Floats) -> Rows:
    graphs = matches.graphs
    predicted, true = graphs.predicted_instances, graphs.true_instances
    sources, targets = with_unmatched(matches.pred2gt, len(true))
    return _common(predicted, true, sources, targets, "instance") | {
        "source_label": _take(graphs.predicted_classes, sources),
        "target_label": _take(graphs.true_classes, targets),
        "affinity": _take(ious, sources, 0),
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
    causes, ranks = np.where(sources < 0, _take(causes, targets), -1), _take(ranks, sources)
    lower_ious = np.minimum(ious[predicted.subjects], ious[predicted.objects])

    def end_classes(predicted_ends: Ints, true_ends: Ints) -> Ints:
        of_sources = _take(graphs.predicted_classes[predicted_ends], sources)
        return np.where(targets < 0, of_sources, _take(graphs.true_classes[true_ends], targets))

    return _common(predicted.items, true.items, sources, targets, "triplet") | {
        "source_label": _take(predicted.predicates + len(graphs.classes), sources),
        "target_label": _take(true.predicates + len(graphs.classes), targets),
        "affinity": _take(lower_ious, sources, 0) * (targets >= 0),
        "ignored": (ranks < 0) & (causes < 0),  # A duplicate.
        "rank": ranks,
        "cause": causes,
        "subject": end_classes(predicted.subjects, true.subjects),
        "object": end_classes(predicted.objects, true.objects),
    }


def match_columns(matches: TripletMatches, ious: Floats) -> tuple[MatchColumns, Ints]:
    """Return all matches, and the number of them in each image."""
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
        source_label=_take(codes, rows["source_label"]),
        target_field=arrays.coded_text(rows["kind"], target_fields),
        target_index=rows["target"],
        target_label=_take(codes, rows["target_label"]),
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
