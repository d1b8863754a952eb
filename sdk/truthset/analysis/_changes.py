"""The samples and the objects that one model gets right and another does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset.analysis._measuring import (
    OF_SAMPLES,
    SCORE,
    measure_of,
    rules_of,
    sample_column,
    whole_of,
)
from truthset.analysis._pairing import Pairs
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.measures.definitions import MatchMeasure, SampleMeasure
from truthset_evaluators.measures.over_samples import per_sample
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.places import with_names

_ROUNDING = 1e-12
_Key = tuple[int, str | None, int | None, str | None, Hashable]


class TrueObject(NamedTuple):
    """A target of a match: its sample, its place in the ground truth, and its class."""

    sample_id: str
    field: str | None
    target_index: int | None
    label: str | None


def changed_samples(
    pairs: Pairs, metric: str, lower_is_better: bool
) -> tuple[list[str], list[str]]:
    """The ids of those that got better, and of those that got worse, the largest change first."""
    gains = _gains(pairs, metric, lower_is_better)
    if (unscored := np.isnan(gains)).any():
        before, after = _mistakes(pairs.baseline), _mistakes(pairs.candidate)
        fewer = before[pairs.baseline_rows] - after[pairs.candidate_rows]
        gains[unscored] = np.sign(fewer)[unscored]
    ids = whole_of(pairs.candidate).batch.sample_ids

    def leading(amounts: Floats) -> list[str]:
        order = np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts > _ROUNDING)]
        return [ids[row] for row in pairs.candidate_rows[order].tolist()]

    return leading(gains), leading(-gains)


def own_values(evaluation: Evaluation, metric: str) -> Floats | None:
    """A metric's value on each of the run's samples alone, if they have one."""
    if isinstance(measure := measure_of(evaluation, metric), SampleMeasure):
        return per_sample(measure, whole_of(evaluation))
    is_own = metric == SCORE or metric.startswith(OF_SAMPLES)
    return sample_column(evaluation, metric if is_own else OF_SAMPLES + metric)


def _gains(pairs: Pairs, metric: str, lower_is_better: bool) -> Floats:
    """By each sample's own value of the metric, or its score, or `error` for `median_error`."""
    way, names = -1 if lower_is_better else 1, whole_of(pairs.candidate).metrics.fields()
    within = [(OF_SAMPLES + one, way) for one in names if f"_{one}_" in f"_{metric}_"]
    if isinstance(measure_of(pairs.candidate, metric), MatchMeasure):
        within = []
    for name, sign in (metric, way), (SCORE, 1), *within:
        before, after = (own_values(one, name) for one in (pairs.baseline, pairs.candidate))
        if before is not None and after is not None:
            with np.errstate(invalid="ignore"):
                gains: Floats = sign * (after[pairs.candidate_rows] - before[pairs.baseline_rows])
            return gains
    return np.full(len(pairs), np.nan)


def _verdicts(evaluation: Evaluation) -> tuple[Bools, Bools]:
    """Which of the run's matches are right, and which are wrong. Ignored ones are neither."""
    whole = whole_of(evaluation)
    if not whole.match_offsets[-1]:
        return np.zeros(0, np.bool_), np.zeros(0, np.bool_)
    is_right = rules_of(evaluation)._is_found(whole)
    return is_right, ~is_right & ~has_status(whole, "ignored")


def _mistakes(evaluation: Evaluation) -> Ints:
    offsets = whole_of(evaluation).match_offsets
    return np.diff(arrays.offsets_of(_verdicts(evaluation)[1])[offsets])


def changed_objects(pairs: Pairs) -> tuple[list[TrueObject], list[TrueObject]]:
    """The targets that only the candidate finds, and those that only the baseline does."""
    old, new = (whole_of(one).batch.ground_truths for one in (pairs.baseline, pairs.candidate))
    renamed = old.layout.renamed() | new.layout.renamed()
    before = _targets(pairs.baseline, pairs.baseline_rows, renamed)
    after = _targets(pairs.candidate, pairs.candidate_rows, renamed)
    ids, rows = whole_of(pairs.candidate).batch.sample_ids, pairs.candidate_rows.tolist()
    changed: dict[bool, list[TrueObject]] = {True: [], False: []}
    keys = [key for key, is_found in after.items() if before.get(key, is_found) != is_found]
    for key in sorted(keys, key=lambda key: (key[0], key[1] or "", key[2] or 0, key[3] or "")):
        changed[after[key]].append(TrueObject(ids[rows[key[0]]], *key[1:4]))
    return changed[True], changed[False]


def _targets(evaluation: Evaluation, rows: Ints, renamed: dict[str, str]) -> dict[_Key, bool]:
    """Whether each target is found, by its sample's place among the pairs and its own there."""
    whole, (is_right, is_wrong) = whole_of(evaluation), _verdicts(evaluation)
    if not len(is_right):
        return {}
    matches = whole.match_rows(rows)
    places = np.repeat(np.arange(len(rows)), np.diff(whole.match_offsets)[rows])
    counts = (is_right | is_wrong) & ~has_status(whole, "false_positive")
    kept = np.flatnonzero(counts[matches])
    kept = kept[np.argsort(is_right[matches[kept]], kind="stable")]  # One right match is enough.
    fields = whole.matches.fields()
    paths, indexes, labels = (
        fields[name].take(matches[kept]).array.to_pylist() if name in fields else [None] * len(kept)
        for name in ("target_field", "target_index", "target_label")
    )
    current = {path: path and with_names(path, renamed) for path in set(paths)}
    paths = list(map(current.get, paths))
    keys = list(zip(places[kept].tolist(), paths, indexes, labels, strict=True))
    twins: list[Hashable] = [None] * len(kept)
    if None in indexes and "target_value" in fields:
        # A target that is in no field goes by its value. Of equal ones, the found come first.
        values, seen = fields["target_value"].values_at(matches[kept]), Counter[Any]()
        for at in reversed([at for at, index in enumerate(indexes) if index is None]):
            value = repr(values[at])
            twins[at] = value, seen[keys[at], value]
            seen[keys[at], value] += 1
    named = ((*key, twin) for key, twin in zip(keys, twins, strict=True))
    return dict(zip(named, is_right[matches[kept]].tolist(), strict=True))
