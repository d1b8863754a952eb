"""Makes a test case of some of an evaluation's samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truthset._core.results.run import Run
from truthset._core.results.run_data import Failure
from truthset._core.results.sample_index import gather, index_samples
from truthset_native import Ints
from truthset_schemas.case_content import CaseContent, Whole
from truthset_schemas.cases import TestCase, case_from_content, content_of, label_names
from truthset_schemas.errors import InputError, listed
from truthset_schemas.frozen import FrozenList
from truthset_schemas.provenance import Provenance

Places = tuple[Ints, Ints]  # The test case of each sample, and its position there.

_IS_WRONG = """sample_id IN (
    SELECT sample_id FROM matches WHERE outcome IN ('false_positive', 'false_negative')
)"""


def places_of(run: Run, rows: Ints | None) -> Places:
    """Return the places of some scored samples."""
    kept = slice(None) if rows is None else rows
    return run.scored.case_numbers[kept], run.scored.case_rows[kept]


def failing_rows(run: Run, rows: Ints | None) -> Ints:
    """Return those of the rows that have a false positive or a miss."""
    if not run.scored.results.match_offsets[-1]:
        raise InputError(
            f"evaluation {run.info.id} has no matches to tell its failures by: choose them with "
            "where (--where), as in score < 1"
        )
    return run.slicer.where(_IS_WRONG, rows)


def failing_places(run: Run, rows: Ints | None, raised: Sequence[Failure]) -> Places:
    """Return the places of the rows that have a false positive or a miss, and of failed samples."""
    if not raised:
        return places_of(run, failing_rows(run, rows))
    has_matches = run.scored.results.match_offsets[-1]
    wrong = failing_rows(run, rows) if has_matches else np.zeros(0, np.int64)
    ids = run.scored.results.batch.sample_ids
    chosen = {*(failure.sample_id for failure in raised), *(ids[row] for row in wrong.tolist())}
    index = index_samples(run.scored.cases)
    kept = np.flatnonzero([sample_id in chosen for sample_id in index.sample_ids])
    return index.cases[kept], index.case_rows[kept]


def subset_case(
    run: Run, places: Places, within: str, name: str, description: str
) -> TestCase[Any, Any]:
    """Return a case of the samples at these places, which remembers what it was cut from.

    `within` names the test case or suite in which they were chosen.
    """
    cases, (numbers, rows) = run.scored.cases, places
    wholes = filter(None, (content_of(case).whole for case in cases))
    if name in (run.info.tests, *(case.name for case in cases), *(one.name for one in wholes)):
        raise InputError(
            f"the name {name!r} is that of the tests which these samples are from, so a store "
            "would take them for their next version: choose another"
        )
    homes = [cases[number] for number in np.unique(numbers).tolist()]
    if len(homes) == 1:
        content = content_of(homes[0]).subset(rows, homes[0].name)
    else:
        content = _across_cases(run, places)
    if run.info.is_suite and [case.name for case in homes] != [within]:
        content = replace(content, whole=_whole_suite(run) or content.whole)
    if content.whole and len(content.whole.content.sample_ids) == len(rows):
        content = replace(content, whole=None)
    labels = label_names(homes)
    if labels is None and all(case.labels is not None for case in homes):
        raise InputError(
            f"the cases {listed(case.name for case in homes)} number their classes differently, "
            "so their samples cannot be one case: choose one, as in cases[name] (--case)"
        )
    return case_from_content(name, content, labels, description)


def _across_cases(run: Run, places: Places) -> CaseContent:
    content = _gathered(run, *places)
    if repeated := [key for key, uses in Counter(content.sample_ids).items() if uses > 1]:
        raise InputError(
            f"the cases of {run.info.tests!r} have different samples or labels under the ids "
            f"{listed(repeated)}: choose one, as in cases[name] (--case)"
        )
    return content


def _whole_suite(run: Run) -> Whole | None:
    """The case that all of a suite's were cut from, or else all its samples if their ids differ."""
    first, *others = [content_of(case).whole for case in run.scored.cases]
    if first and all(one and one.content.hash == first.content.hash for one in others):
        return first
    index = index_samples(run.scored.cases)
    content = _gathered(run, index.cases, index.case_rows)
    is_distinct = len(set(content.sample_ids)) == len(content.sample_ids)
    return Whole(run.info.tests, content) if is_distinct else None


def _gathered(run: Run, numbers: Ints, rows: Ints) -> CaseContent:
    contents = list(map(content_of, run.scored.cases))
    places = zip(numbers.tolist(), rows.tolist(), strict=True)
    return CaseContent(
        FrozenList(contents[number].sample_ids[row] for number, row in places),
        *gather(contents, numbers, rows),
        Provenance.of_all([content.provenance for content in contents]),
    )
