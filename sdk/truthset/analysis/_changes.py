"""Finds the samples and the objects that one model gets right and another does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from truthset._core.results.counting import counting_of
from truthset._core.results.error_analysis import counted_matches_of, true_positives_of
from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._metrics import has_matches, match_rows, run_results
from truthset.analysis._pairing import Pairs
from truthset.analysis._sample_values import SampleMetric, per_sample_values, stand_ins
from truthset_evaluators.error_analysis import correct_pairs
from truthset_evaluators.evaluator import has_status
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.field_paths import rename_fields

OUTCOMES = ("matched", "wrong", "false_positive", "false_negative")  # `wrong` is an incorrect pair.
MATCHED, WRONG, SPURIOUS, MISSED = range(len(OUTCOMES))
_TOLERANCE = 1e-12
_Key = tuple[int, str | None, int | None, str | None, Hashable]


class TrueObject(NamedTuple):
    """A ground-truth object: its sample, its field and index, and its class."""

    sample_id: str
    field: str | None
    target_index: int | None
    label: str | None


class MatchOutcomes(NamedTuple):
    """Masks of a run's matches. Ignored ones are in none.

    `is_discounted` marks the errors that are correct pairs, but that the evaluator counts as
    missed, such as a triplet that is ranked too low.
    """

    is_correct: Bools
    is_wrong: Bools
    is_discounted: Bools


def changed_rows(pairs: Pairs, metric: str, lower_is_better: bool) -> tuple[Ints, Ints]:
    """Return the candidate's rows that improved and that worsened, largest change first.

    The number of errors breaks ties, and decides where the metric is undefined on either side.
    """
    gains = _gains(pairs, SampleMetric(metric, lower_is_better))
    before, after = _error_counts(pairs.baseline), _error_counts(pairs.candidate)
    reductions = before[pairs.baseline_rows] - after[pairs.candidate_rows]
    return rank_changes(pairs, np.where(np.isnan(gains), np.sign(reductions), gains), reductions)


def rank_changes(pairs: Pairs, gains: Floats, tie_breaks: Floats | Ints) -> tuple[Ints, Ints]:
    """Return the candidate's rows with a positive gain, and those with a negative one."""
    fixed, broken = (
        np.lexsort((-sign * tie_breaks, -sign * gains))[
            : np.count_nonzero(sign * gains > _TOLERANCE)
        ]
        for sign in (1, -1)
    )
    return pairs.candidate_rows[fixed], pairs.candidate_rows[broken]


def first_shared(metrics: Iterable[SampleMetric], *sides: Evaluation) -> SampleMetric | None:
    """Return the first of some metrics that the single samples of each side have."""
    for metric in metrics:
        if all(per_sample_values(side, metric.name) is not None for side in sides):
            return metric
    return None


def _gains(pairs: Pairs, metric: SampleMetric) -> Floats:
    """Return each pair's improvement in what stands in for the metric, or NaN."""
    sides = pairs.baseline, pairs.candidate
    if (shared := first_shared(stand_ins(pairs.candidate, metric), *sides)) is None:
        return np.full(len(pairs), np.nan)
    before, after = (np.asarray(per_sample_values(side, shared.name)) for side in sides)
    with np.errstate(invalid="ignore"):
        changes: Floats = after[pairs.candidate_rows] - before[pairs.baseline_rows]
    return -changes if shared.lower_is_better else changes


def match_outcomes(evaluation: Evaluation) -> MatchOutcomes:
    if not has_matches(evaluation):
        return MatchOutcomes(*np.zeros((3, 0), np.bool_))
    results, is_correct = run_results(evaluation), true_positives_of(evaluation)
    is_wrong = ~is_correct & ~has_status(results, "ignored")
    is_discounted = is_wrong & has_status(results, "matched")
    if is_discounted.any():  # A detector has none, and its matches are slow to read.
        is_discounted &= correct_pairs(results)
    return MatchOutcomes(is_correct, is_wrong, is_discounted)


def counted_outcomes(evaluation: Evaluation) -> Ints:
    """Return the outcome of each of the run's matches, or -1 if its metrics leave it out.

    A prediction below the confidence threshold is left out, and the object that it found is missed.
    """
    if not has_matches(evaluation):
        return np.zeros(0, np.int64)
    results, threshold = run_results(evaluation), confidence_threshold(evaluation)
    confidences = arrays.to_numpy(results.matches.fields()["confidence"].array, np.nan)
    is_weak = confidences < (-np.inf if threshold is None else threshold)
    is_spurious, outcomes = has_status(results, "false_positive"), match_outcomes(evaluation)
    rules = {
        -1: ~counted_matches_of(evaluation) | (is_spurious & is_weak),
        MISSED: has_status(results, "false_negative") | is_weak | outcomes.is_discounted,
        SPURIOUS: is_spurious,
        MATCHED: outcomes.is_correct,
    }
    return np.select(list(rules.values()), list(rules), WRONG)


def confidence_threshold(evaluation: Evaluation) -> float | None:
    """Return the confidence from which the evaluation's counts include a prediction."""
    return counting_of(run_of(evaluation)[0].info).threshold


def _error_counts(evaluation: Evaluation) -> Ints:
    offsets = run_results(evaluation).match_offsets
    return np.diff(arrays.offsets_of(counted_outcomes(evaluation) > MATCHED)[offsets])


def changed_objects(pairs: Pairs) -> tuple[list[TrueObject], list[TrueObject]]:
    """Return the objects that only the candidate finds, and those that only the baseline does."""
    old, new = (run_results(side).batch.ground_truths for side in (pairs.baseline, pairs.candidate))
    renamed = old.layout.renamed() | new.layout.renamed()
    before = _targets(pairs.baseline, pairs.baseline_rows, renamed)
    after = _targets(pairs.candidate, pairs.candidate_rows, renamed)
    ids, rows = run_results(pairs.candidate).batch.sample_ids, pairs.candidate_rows.tolist()
    changed: dict[bool, list[TrueObject]] = {True: [], False: []}
    keys = [key for key, is_found in after.items() if before.get(key, is_found) != is_found]
    for key in sorted(keys, key=lambda key: (key[0], key[1] or "", key[2] or 0, key[3] or "")):
        changed[after[key]].append(TrueObject(ids[rows[key[0]]], *key[1:4]))
    return changed[True], changed[False]


def _targets(evaluation: Evaluation, rows: Ints, renamed: dict[str, str]) -> dict[_Key, bool]:
    """Return whether each target is found, keyed by its pair and its place in the ground truth."""
    results, (is_correct, is_wrong, _) = run_results(evaluation), match_outcomes(evaluation)
    if not len(is_correct):
        return {}
    matches, positions = match_rows(results, rows)
    has_target = (is_correct | is_wrong) & ~has_status(results, "false_positive")
    kept = np.flatnonzero(has_target[matches])
    # A target with several matches is found if any is correct, so those go last.
    kept = kept[np.argsort(is_correct[matches[kept]], kind="stable")]
    fields = results.matches.fields()
    paths, indexes, labels = (
        fields[name].take(matches[kept]).array.to_pylist() if name in fields else [None] * len(kept)
        for name in ("target_field", "target_index", "target_label")
    )
    current = {path: path and rename_fields(path, renamed) for path in set(paths)}
    paths = list(map(current.get, paths))
    keys = list(zip(positions[kept].tolist(), paths, indexes, labels, strict=True))
    identities: list[Hashable] = [None] * len(kept)
    if None in indexes and "target_value" in fields:
        # A target that is in no field is identified by its value. Found duplicates come first.
        values, seen = fields["target_value"].values_at(matches[kept]), Counter[Any]()
        for position in reversed([i for i, index in enumerate(indexes) if index is None]):
            value = repr(values[position])
            identities[position] = value, seen[keys[position], value]
            seen[keys[position], value] += 1
    full_keys = ((*key, identity) for key, identity in zip(keys, identities, strict=True))
    return dict(zip(full_keys, is_correct[matches[kept]].tolist(), strict=True))
