"""Decisions as each sample's score, metrics and matches."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from truthset_evaluators.classification.answers import Named
from truthset_evaluators.classification.decisions import Decisions
from truthset_evaluators.classification.ranking import ranks
from truthset_evaluators.classification.summary import is_right
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.match import STATUSES
from truthset_schemas.results import Batch, BatchResult


def batch_result(batch: Batch, decisions: Decisions) -> BatchResult:
    """A sample has one match or, if multilabel, one for each class that either side names."""
    truth, predicted, scores = decisions.truth, decisions.predicted, decisions.scores
    metrics = {}
    if decisions.is_multilabel:
        samples, labels = np.nonzero((truth | predicted).T)
        sources, targets = (
            np.where(side[labels, samples], labels, -1) for side in (predicted, truth)
        )
        confidence = (
            None if scores is None else np.where(sources >= 0, scores[labels, samples], np.nan)
        )
        for name, flags in (
            ("true_positives", truth & predicted),
            ("false_positives", ~truth & predicted),
            ("false_negatives", truth & ~predicted),
        ):
            metrics[name] = build.numbers(np.count_nonzero(flags, axis=0))
    else:
        samples, sources, targets = np.arange(len(batch)), predicted, truth
        confidence = decisions.confidence
        if scores is not None and decisions.positive is None:
            places = ranks(scores, truth)
            metrics["rank"] = build.numbers(
                np.nan_to_num(places).astype(np.int64), ~np.isnan(places)
            )
    return BatchResult(
        batch,
        build.numbers(is_right(decisions).astype(np.float64)),
        build.records(metrics, len(batch)),
        arrays.offsets_of(np.bincount(samples, minlength=len(batch))),
        functools.partial(_matches, decisions, samples, sources, targets, confidence),
        decisions.warnings,
    )


def _matches(
    decisions: Decisions, samples: Ints, sources: Ints, targets: Ints, confidence: Floats | None
) -> Column:
    paired = (sources >= 0) & (targets >= 0)
    statuses = np.where(
        targets < 0, STATUSES.index("false_positive"), STATUSES.index("false_negative")
    )
    if confidence is None:
        confidence = np.full(len(samples), np.nan)
    fields = {
        **_side("source", decisions.found_items, decisions.classes, samples, sources),
        **_side("target", decisions.true_items, decisions.classes, samples, targets),
        "confidence": build.numbers(confidence, np.isfinite(confidence)),
        "affinity": build.numbers(paired.astype(np.float64)),
        "score": build.numbers((sources == targets).astype(np.float64)),
        "status": build.coded_texts(
            np.where(paired, STATUSES.index("matched"), statuses), STATUSES
        ),
    }
    return build.records(fields, len(samples))


def _side(
    side: str, items: tuple[Named, Ints] | None, classes: Sequence[str], samples: Ints, labels: Ints
) -> dict[str, Column]:
    """Where each label is in its object. One that only a score implies is kept in the row."""
    indexes, path = np.full(len(samples), -1), ""
    if items is not None and len(items[1]):
        (named, codes), width = items, len(classes)
        held, wanted = named.samples * width + codes, samples * width + labels
        order = np.argsort(held, kind="stable")
        nearest = order[np.searchsorted(held[order], wanted).clip(max=len(held) - 1)]
        indexes = np.where((held[nearest] == wanted) & (labels >= 0), named.indexes[nearest], -1)
        path = named.path or ""
    return {
        f"{side}_field": build.coded_texts(np.where(indexes >= 0, 0, -1), [path]),
        f"{side}_index": build.numbers(indexes, indexes >= 0),
        f"{side}_value": build.coded_texts(np.where(indexes >= 0, -1, labels), classes),
        f"{side}_label": build.coded_texts(labels, classes),
    }
