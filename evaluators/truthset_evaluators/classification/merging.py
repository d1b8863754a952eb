"""Merges classes in the labels and the scores, before anything is decided from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truthset_evaluators.classification.classes import Classes
from truthset_evaluators.classification.label_fields import LabelFields, LabelList
from truthset_evaluators.merged_classes import Merges, new_names, unknown_members
from truthset_evaluators.scored_predictions import are_probabilities
from truthset_native import Floats, Ints
from truthset_schemas.errors import option

_MAX_TOTAL = 1.05  # Probabilities that were rounded may add up to more than 1.


def merge_classes(
    merges: Merges, classes: Classes, truth: LabelFields, inference: LabelFields, multilabel: bool
) -> None:
    """Rename the classes of both sides in place.

    A merged class has the sum of its classes' probabilities, if they exclude each other, and
    otherwise the highest of their scores.
    """
    classes.warnings += unknown_members(
        merges, {*classes.names, *classes.predicted, *classes.scored}
    )
    renamed, count = new_names(merges), len(truth.sample_ids)
    columns = [renamed.get(name, name) for name in classes.scored]
    adds = not multilabel and _are_shares(inference, count)
    if not (adds or multilabel) and len(set(columns)) < len(columns):
        classes.warnings.append(
            f"{inference.place} has scores that are not probabilities which add up to 1, so "
            f"{option('merge_classes')} took the highest of each class's. To have their sum, "
            "give probabilities"
        )

    def names_of(labels: LabelList) -> list[str]:
        return [renamed.get(name, name) for name in map(classes.name_of, labels.values)]

    for side in (truth, inference):
        if side.named is not None:
            side.named = _merged_list(side.named, names_of(side.named), adds=False)
    if inference.scored is not None:
        inference.scored = _merged_list(inference.scored, names_of(inference.scored), adds=adds)
    if inference.table is not None:
        names, codes = _distinct(columns)
        table = np.full((len(names), count), -np.inf)
        for code, scores in zip(codes.tolist(), inference.table, strict=True):
            table[code] = _combined(table[code], scores, adds)
        inference.table = table
        inference.columns = None if inference.columns is None else names
    classes.rename(renamed)


def _are_shares(inference: LabelFields, count: int) -> bool:
    if inference.table is not None:
        scores, totals = inference.table, inference.table.clip(0).sum(axis=0)
    elif inference.scored is not None and inference.scored.scores is not None:
        scores = inference.scored.scores
        totals = np.bincount(inference.scored.samples, scores.clip(0), count)
    else:
        return False
    return are_probabilities(scores) and bool((totals <= _MAX_TOTAL).all())


def _distinct(names: Sequence[str]) -> tuple[list[str], Ints]:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return list(numbers), np.array([numbers[name] for name in names], np.int64)


def _combined(first: Floats, second: Floats, adds: bool) -> Floats:
    """Minus infinity is no score."""
    highest: Floats = np.maximum(first, second)
    return np.minimum(highest + np.minimum(first, second).clip(0), 1) if adds else highest


def _merged_list(labels: LabelList, names: list[str], *, adds: bool) -> LabelList:
    """Rename the labels, and keep one of each class in a sample: the first, or the best scored."""
    if not labels.is_list:
        return replace(labels, values=names)
    keys = labels.samples * len(names) + _distinct(names)[1][labels.codes]
    scores = labels.scores
    order = np.argsort(keys, kind="stable") if scores is None else np.lexsort((-scores, keys))
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    kept = order[starts]
    if scores is not None and adds and len(kept):
        totals = np.add.reduceat(scores[order].clip(0), starts).clip(max=1)
        scores = scores.copy()
        scores[kept] = np.where(scores[kept] > -np.inf, totals, -np.inf)
    kept.sort()
    return replace(
        labels,
        samples=labels.samples[kept],
        indexes=labels.indexes[kept],
        codes=labels.codes[kept],
        values=names,
        scores=None if scores is None else scores[kept],
    )
