"""Converts decisions to each sample's score, metrics and matches."""

from __future__ import annotations

import functools

import numpy as np

from truthset_evaluators.classification.decisions import Decisions
from truthset_evaluators.classification.label_fields import LabelList
from truthset_evaluators.classification.ranking import ranks
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch, BatchResult


def batch_result(batch: Batch, decisions: Decisions) -> BatchResult:
    """Return one match for each sample or, if multilabel, for each true or predicted class."""
    truth, predicted, scores = decisions.truth, decisions.predicted, decisions.scores
    metrics, confidence = {}, decisions.confidence
    if decisions.is_multilabel:
        samples, labels = np.nonzero((truth | predicted).T)
        sources = np.where(predicted[labels, samples], labels, -1)
        targets = np.where(truth[labels, samples], labels, -1)
        if scores is not None:
            confidence = np.where(sources >= 0, scores[labels, samples], np.nan)
        metrics = {
            "true_positives": np.count_nonzero(truth & predicted, axis=0),
            "false_positives": np.count_nonzero(~truth & predicted, axis=0),
            "false_negatives": np.count_nonzero(truth & ~predicted, axis=0),
        }
    else:
        samples, sources, targets = np.arange(len(batch)), predicted, truth
        if scores is not None and decisions.positive is None:
            rank = ranks(scores, truth)
            metrics["rank"] = arrays.to_arrow(np.nan_to_num(rank).astype(np.int64), ~np.isnan(rank))
    return BatchResult.from_arrays(
        batch,
        scores=decisions.is_correct(),
        metrics=metrics,
        matches=functools.partial(_matches, decisions, samples, sources, targets, confidence),
        match_counts=np.bincount(samples, minlength=len(batch)),
        warnings=decisions.warnings,
    )


def _matches(
    decisions: Decisions, samples: Ints, sources: Ints, targets: Ints, confidence: Floats | None
) -> MatchColumns:
    classes = decisions.classes
    source_field, source_index = _locate(decisions.predicted_items, len(classes), samples, sources)
    target_field, target_index = _locate(decisions.true_items, len(classes), samples, targets)
    if confidence is not None:
        confidence = np.where(np.isfinite(confidence), confidence, np.nan)
    return MatchColumns(
        source_field=source_field,
        source_index=source_index,
        source_value=arrays.coded_text(np.where(source_index < 0, sources, -1), classes),
        source_label=sources,
        target_field=target_field,
        target_index=target_index,
        target_value=arrays.coded_text(np.where(target_index < 0, targets, -1), classes),
        target_label=targets,
        label_names=classes,
        confidence=confidence,
        affinity=(sources >= 0) & (targets >= 0),
        score=sources == targets,
    )


def _locate(
    items: tuple[LabelList, Ints] | None, class_count: int, samples: Ints, labels: Ints
) -> tuple[str, Ints]:
    """Return the labels' field, and each label's index in it, or -1 if only a score implies it."""
    if items is None or not len(items[1]):
        return "", np.full(len(samples), -1)
    named, codes = items
    keys, wanted = named.samples * class_count + codes, samples * class_count + labels
    order = np.argsort(keys, kind="stable")
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    is_found = (keys[nearest] == wanted) & (labels >= 0)
    return named.path or "", np.where(is_found, named.indexes[nearest], -1)
