"""Lines up the samples that two evaluations share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._results.evaluation import Evaluation, run_of
from truthset.analysis._measuring import part_of, rows_of, whole_of
from truthset_schemas.columns.fingerprint import fingerprint
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.identity import without_metadata
from truthset_schemas.native import Bools, Ints

# Two models may put their answers in different fields, and be scored alike.
_FREE_SETTINGS = ("inference_field",)
# What differs between two copies of the same ground truth.
_BOOKKEEPING = ("id", "image_id", "locator", "metadata")


@dataclass(frozen=True)
class Pairs:
    """The rows of the same samples in two runs, in the candidate's order."""

    baseline: Evaluation
    candidate: Evaluation
    baseline_rows: Ints
    candidate_rows: Ints

    def __len__(self) -> int:
        return len(self.candidate_rows)

    def places_of(self, part: Evaluation) -> Ints:
        """Which pairs are in a slice of the candidate."""
        return np.flatnonzero(np.isin(self.candidate_rows, rows_of(part)))

    def within(self, part: Evaluation) -> Pairs:
        """Those in a slice of the candidate. Whole cases stay so, for their stored numbers."""
        places = self.places_of(part)
        before, after = self.baseline_rows[places], self.candidate_rows[places]
        twin = self.baseline if part._case is None else self.baseline.cases.get(part.tests)
        is_whole = twin is not None and twin._picked is None and part._picked is None
        if (
            twin
            and is_whole
            and len(part) == len(after)
            and np.array_equal(rows_of(twin), np.sort(before))
        ):
            return Pairs(twin, part, before, after)
        return Pairs(part_of(self.baseline, np.sort(before)), part_of(part, after), before, after)

    def take(self, places: Ints) -> Pairs:
        """Some of the pairs. Each side keeps its own order, which breaks ties in ranking."""
        before, after = self.baseline_rows[places], self.candidate_rows[places]
        return Pairs(
            _cut(self.baseline, np.sort(before)), _cut(self.candidate, after), before, after
        )


def _cut(evaluation: Evaluation, rows: Ints) -> Evaluation:
    return evaluation if len(rows) == len(evaluation) else part_of(evaluation, rows)


def paired(baseline: Evaluation, candidate: Evaluation) -> tuple[Pairs, list[str]]:
    """The shared samples, and a warning of any others. What cannot be compared is refused."""
    _check_alike(baseline, candidate)
    before, after = _shared_rows(baseline, candidate)
    is_same = _has_same_truth(baseline, candidate, before, after)
    names = f"{baseline.model!r} and {candidate.model!r}"
    if not is_same.any() and len(baseline) + len(candidate):
        reason = ", with the same ground truth" if len(before) else ""
        raise InputError(
            f"{names} share no sample{reason}: they were scored on {baseline.tests!r} and on "
            f"{candidate.tests!r}"
        )
    ids = whole_of(candidate).batch.sample_ids
    relabelled = [ids[row] for row in after[~is_same].tolist()]
    others = [
        f"{len(one) - len(before):,} only in the {role}"
        for role, one in (("baseline", baseline), ("candidate", candidate))
        if len(one) > len(before)
    ]
    if relabelled:
        others.append(f"{len(relabelled):,} whose ground truth differs ({listed(relabelled, 3)})")
    pairs = Pairs(baseline, candidate, before, after).take(np.flatnonzero(is_same))
    note = (
        f"{names} were scored on different samples, and are compared on the "
        f"{counted(len(pairs), 'sample')} that they share. Left out: {', '.join(others)}"
    )
    return pairs, [note] if others else []


def _check_alike(baseline: Evaluation, candidate: Evaluation) -> None:
    before, after = (run_of(one)[0].info for one in (baseline, candidate))
    names = f"{before.model!r} and {after.model!r} cannot be compared"
    if before.task != after.task:
        raise InputError(f"{names}: their tasks are {before.task!r} and {after.task!r}")
    if before.aggregator != after.aggregator:
        raise InputError(f"{names}: their evaluators are {before.evaluator} and {after.evaluator}")
    settings = [
        (name, before.configuration.get(name), after.configuration.get(name))
        for name in {**before.configuration, **after.configuration}
        if name not in _FREE_SETTINGS
    ]
    differences = [f"{name} is {shown(a)} and {shown(b)}" for name, a, b in settings if a != b]
    if differences:
        raise InputError(
            f"{names}: they were scored with different settings: {'; '.join(differences)}. "
            "Score both the same way"
        )


def _shared_rows(baseline: Evaluation, candidate: Evaluation) -> tuple[Ints, Ints]:
    """Samples go by id. An id may be a hash, so the rest go by all their fields but metadata."""
    sides = baseline, candidate
    before, after = (
        {ids[row]: row for row in rows_of(one).tolist()}
        for one, ids in ((one, whole_of(one).batch.sample_ids) for one in sides)
    )
    partners = {after.pop(key): before.pop(key) for key in before.keys() & after.keys()}
    if before and after:
        before, after = map(_by_content, sides, (before, after))
        partners |= {after[key]: before[key] for key in before.keys() & after.keys()}
    rows = np.array(sorted(partners.items()), np.int64).reshape(-1, 2)
    return rows[:, 1].copy(), rows[:, 0].copy()


def _by_content(evaluation: Evaluation, by_id: Mapping[str, int]) -> dict[str, int]:
    rows = np.array(list(by_id.values()))
    keys = list(map(without_metadata, whole_of(evaluation).batch.samples.values_at(rows)))
    uses = Counter(keys)
    return {key: row for key, row in zip(keys, rows.tolist(), strict=True) if uses[key] == 1}


def _has_same_truth(
    baseline: Evaluation, candidate: Evaluation, before: Ints, after: Ints
) -> Bools:
    one = whole_of(baseline).batch.ground_truths.take(before)
    other = whole_of(candidate).batch.ground_truths.take(after)
    if not len(before) or fingerprint(one) == fingerprint(other):
        return np.ones(len(before), np.bool_)
    pairs = zip(one, other, strict=True)
    return np.array([a == b or _agree(a.to_dict(), b.to_dict()) for a, b in pairs], np.bool_)


def _agree(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal in all that both of them state."""
    if isinstance(one, dict) and isinstance(other, dict):
        keys = (one.keys() & other.keys()).difference(_BOOKKEEPING)
        return all(_agree(one[key], other[key]) for key in keys)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other))
    return bool(one == other)
