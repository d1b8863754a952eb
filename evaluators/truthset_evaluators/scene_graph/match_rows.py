"""A judgement as matches: in each image those of the instances, and then those of the triplets."""

from __future__ import annotations

from typing import Any

import numpy as np

from truthset_evaluators.scene_graph.graphs import Relations
from truthset_evaluators.scene_graph.matching import Judgement
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.match import STATUSES

KINDS = ("instance", "triplet")
_CAUSES = ("instance", "pair", "predicate")
_MATCHED, _FALSE, _MISSED, _IGNORED = range(4)


def _at(values: Ints, rows: Ints) -> Ints:
    """The values in some rows, where -1 gives -1."""
    return np.append(values, -1)[rows]


def _with_the_rest(targets: Ints, count: int) -> tuple[Ints, Ints]:
    """Every source with its target, and then each of `count` targets that none has."""
    rest = np.flatnonzero(np.bincount(targets + 1, minlength=count + 1)[1:] == 0)
    return np.append(np.arange(len(targets)), np.full(len(rest), -1)), np.append(targets, rest)


def _statuses(sources: Ints, targets: Ints) -> Ints:
    return np.where(sources < 0, _MISSED, np.where(targets < 0, _FALSE, _MATCHED))


def _instances(judged: Judgement, overlaps: Floats) -> dict[str, Any]:
    graphs = judged.graphs
    found, true = graphs.found_instances, graphs.true_instances
    sources, targets = _with_the_rest(judged.partners, len(true))
    labelled = 1 if graphs.classes else 0
    return {
        "image": np.maximum(_at(found.samples, sources), _at(true.samples, targets)),
        "source": _at(found.indexes, sources),
        "target": _at(true.indexes, targets),
        "source_label": _at(graphs.found_classes, sources * labelled + labelled - 1),
        "target_label": _at(graphs.true_classes, targets * labelled + labelled - 1),
        "affinity": np.append(overlaps, 0)[sources],
        "confidence": np.append(found.numbers("score", np.nan), np.nan)[sources],
        "status": _statuses(sources, targets),
        "kind": np.zeros(len(sources), np.int64),
    }


def _triplets(judged: Judgement, overlaps: Floats) -> dict[str, Any]:
    graphs, ranking, finders = judged.graphs, judged.ranking, judged.finders
    found, true, shift = graphs.found, graphs.true, len(graphs.classes)
    partners, places = np.full((2, len(found.items)), -1)
    partners[ranking.rows[finders[finders >= 0]]] = judged.distinct[finders >= 0]
    places[ranking.rows] = ranking.places + 1
    sources, targets = _with_the_rest(partners, len(true.items))
    causes = np.full(len(true.items), -1)
    causes[judged.distinct] = judged.has_both_ends(judged.taken()) * (
        1 + np.isfinite(judged.pair_places)
    )
    causes, ranks = np.where(sources < 0, _at(causes, targets), -1), _at(places, sources)
    fits = np.append(np.minimum(overlaps[found.subjects], overlaps[found.objects]), 0)[sources]

    def classes_of(end: str) -> Ints:
        def of(side: Relations, classes: Ints, rows: Ints) -> Ints:
            return _at(classes[getattr(side, end)], rows) if shift else np.full(len(rows), -1)

        return np.maximum(
            of(true, graphs.true_classes, targets), of(found, graphs.found_classes, sources)
        )

    return {
        "image": np.maximum(_at(found.items.samples, sources), _at(true.items.samples, targets)),
        "source": _at(found.items.indexes, sources),
        "target": _at(true.items.indexes, targets),
        "source_label": _at(found.predicates + shift, sources),
        "target_label": _at(true.predicates + shift, targets),
        "affinity": fits * (targets >= 0),
        "confidence": np.append(found.items.numbers("score", np.nan), np.nan)[sources],
        "status": np.where((ranks < 0) & (causes < 0), _IGNORED, _statuses(sources, targets)),
        "kind": np.ones(len(sources), np.int64),
        "rank": ranks,
        "cause": causes,
        "subject": classes_of("subjects"),
        "object": classes_of("objects"),
    }


def match_rows(judged: Judgement, overlaps: Floats) -> tuple[Ints, Column]:
    """Where each image's matches start, and the records of `match_columns`."""
    graphs, first, second = judged.graphs, _instances(judged, overlaps), _triplets(judged, overlaps)
    absent = np.full(len(first["image"]), -1)
    order = np.argsort(np.append(first["image"], second["image"]), kind="stable")
    rows = {
        name: np.append(first.get(name, absent), values)[order] for name, values in second.items()
    }
    # Arrow's dictionaries hold a text once, and a class may have a predicate's name.
    names, codes = np.unique(
        np.array([*graphs.classes, *graphs.predicates], object), return_inverse=True
    )
    metrics = {
        "kind": build.coded_texts(rows["kind"], KINDS),
        "rank": build.numbers(rows["rank"], rows["rank"] >= 0),
        "cause": build.coded_texts(rows["cause"], _CAUSES),
        **{end: build.coded_texts(rows[end], graphs.classes) for end in ("subject", "object")},
    }
    fields = {
        "confidence": build.numbers(rows["confidence"]),
        "affinity": build.numbers(rows["affinity"]),
        "score": build.numbers((rows["status"] == _MATCHED) * 1.0, rows["status"] != _IGNORED),
        "status": build.coded_texts(rows["status"], STATUSES),
        "metrics": build.records(metrics, len(order)),
    }
    for side, paths in (
        ("source", [graphs.found_instances.path, graphs.found.items.path]),
        ("target", [graphs.true_instances.path, graphs.true.items.path]),
    ):
        fields[f"{side}_field"] = build.coded_texts(
            np.where(rows[side] >= 0, rows["kind"], -1), paths
        )
        fields[f"{side}_index"] = build.numbers(rows[side], rows[side] >= 0)
        fields[f"{side}_label"] = build.coded_texts(
            _at(codes, rows[f"{side}_label"]), names.tolist()
        )
    offsets = arrays.offsets_of(np.bincount(rows["image"], minlength=len(graphs.is_ranked)))
    return offsets, build.records(fields, len(order))
