"""Lines up the samples that two evaluations share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._measuring import part_of, rows_of, whole_of
from truthset.analysis._truths import same_truths
from truthset_evaluators.code_hash import FUNCTION_CODE, has_changed
from truthset_native import Ints
from truthset_schemas.changes import content_keys
from truthset_schemas.classes import short_name
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.evolution import Comparer

# Two models may put their answers in different fields, and be scored alike.
_FREE_SETTINGS = ("inference_field", FUNCTION_CODE)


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
    is_same, doubts = same_truths(
        whole_of(baseline).batch.ground_truths.take(before),
        whole_of(candidate).batch.ground_truths.take(after),
    )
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
    return pairs, [note] * bool(others) + doubts + _cautions(baseline, candidate)


def _cautions(baseline: Evaluation, candidate: Evaluation) -> list[str]:
    before, after = (run_of(one)[0].info for one in (baseline, candidate))
    notes = [
        f"{counted(len(one.failures), 'sample')} of the {role} failed, and cannot be compared"
        for role, one in (("baseline", baseline), ("candidate", candidate))
        if one.failures
    ]
    old, new = before.evaluator_version, after.evaluator_version
    if None not in (old, new) and old != new:
        notes.append(f"the baseline's evaluator was version {old!r}, and the candidate's {new!r}")
    if has_changed(*(info.configuration.get(FUNCTION_CODE) for info in (before, after))):
        notes.append("the function that matches objects was edited between the two evaluations")
    return notes


def _check_alike(baseline: Evaluation, candidate: Evaluation) -> None:
    before, after = (run_of(one)[0].info for one in (baseline, candidate))
    names = f"{before.model!r} and {after.model!r} cannot be compared"
    if before.task != after.task:
        raise InputError(f"{names}: their tasks are {before.task!r} and {after.task!r}")
    old, new = before.aggregation, after.aggregation
    is_one_class = short_name(before.evaluator) == short_name(after.evaluator)
    is_alike = (old.overrides and new.overrides) or (old.base, old.overrides) == (
        new.base,
        new.overrides,
    )
    if not (is_one_class or is_alike):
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
        before, after = _by_content(sides, (before, after))
        partners |= {after[key]: before[key] for key in before.keys() & after.keys()}
    rows = np.array(sorted(partners.items()), np.int64).reshape(-1, 2)
    return rows[:, 1].copy(), rows[:, 0].copy()


def _by_content(
    sides: Sequence[Evaluation], by_id: Sequence[Mapping[str, int]]
) -> list[dict[str, int]]:
    rows = [list(own.values()) for own in by_id]
    samples = [
        whole_of(one).batch.samples.values_at(np.array(own))
        for one, own in zip(sides, rows, strict=True)
    ]
    keys = content_keys(Comparer([*samples[1], *samples[0]]), *samples)
    return [
        {key: row for key, row in zip(names, own, strict=True) if uses[key] == 1}
        for names, own, uses in zip(keys, rows, map(Counter, keys), strict=True)
    ]
