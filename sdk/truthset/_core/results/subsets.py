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
from truthset_schemas.cases import (
    CaseContent,
    TestCase,
    Whole,
    case_from_content,
    content_of,
    label_names,
)
from truthset_schemas.errors import InputError, listed
from truthset_schemas.frozen import FrozenList
from truthset_schemas.provenance import Provenance
from truthset_schemas.settings import one_of

_IS_MISTAKEN = """sample_id IN (
    SELECT sample_id FROM matches WHERE outcome IN ('false_positive', 'false_negative')
)"""


def subset_case(
    run: Run,
    picked: Ints | None,
    failures: Sequence[Failure],
    name: str,
    only: str | None,
    description: str,
) -> TestCase[Any, Any]:
    """Implement `Evaluation.to_case`."""
    if only is not None:
        one_of("mistakes", "failures").validate("only", only)
    cases = run.scored.cases
    if name in (run.info.tests, *(case.name for case in cases)):
        raise InputError(
            f"the name {name!r} is that of the evaluation's own tests, so a store would take these "
            "samples for their next version: choose another"
        )
    numbers, rows = places = _places(run, picked, failures, only)
    if not len(rows):
        part = "" if picked is None else "this part of "
        raise InputError(
            f"{part}evaluation {run.info.id} has no {only or 'samples'}, so {name!r} would be empty"
        )
    whole: Whole | None
    homes = [cases[number] for number in np.unique(numbers).tolist()]
    if len(homes) == 1:
        source = content_of(homes[0])
        content, whole = source.take(rows), source.whole or Whole(homes[0].name, source)
    else:
        content, whole = _across_cases(run, places), _whole_suite(run)
    is_part = whole is not None and len(whole.content.sample_ids) > len(rows)
    labels = label_names(homes)
    if labels is None and all(case.labels is not None for case in homes):
        raise InputError(
            f"the cases {listed(case.name for case in homes)} number their classes differently, "
            "so their samples cannot be one case: choose one, as in cases[name] (--case)"
        )
    content = replace(content, whole=whole if is_part else None)
    return case_from_content(name, content, labels, description)


def _places(
    run: Run, rows: Ints | None, failures: Sequence[Failure], only: str | None
) -> tuple[Ints, Ints]:
    """Return the test case of each chosen sample, and its position there."""
    scored = run.scored
    if only == "failures":
        index, failed = index_samples(scored.cases), {failure.sample_id for failure in failures}
        rows = np.flatnonzero([sample_id in failed for sample_id in index.sample_ids])
        return index.cases[rows], index.case_rows[rows]
    if only == "mistakes":
        if not scored.results.match_offsets[-1]:
            raise InputError(
                f"evaluation {run.info.id} has no matches to tell its mistakes by: say what a "
                "mistake is with where (--where), as in score < 1"
            )
        rows = run.slicer.where(_IS_MISTAKEN, rows)
    kept = slice(None) if rows is None else rows
    return scored.case_numbers[kept], scored.case_rows[kept]


def _across_cases(run: Run, places: tuple[Ints, Ints]) -> CaseContent:
    content = _gathered(run, *places)
    if repeated := [key for key, uses in Counter(content.sample_ids).items() if uses > 1]:
        raise InputError(
            f"the cases of {run.info.tests!r} have different samples or labels under the ids "
            f"{listed(repeated)}: choose one, as in cases[name] (--case)"
        )
    return content


def _whole_suite(run: Run) -> Whole | None:
    """All the samples of a suite, unless its cases use one id for different things."""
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
