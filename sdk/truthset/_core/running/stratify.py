"""Makes a suite from one test case and SQL predicates."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from truthset._core.results.slicing import Slicer
from truthset_schemas.cases import TestCase, TestSuite, case_from_content, content_of
from truthset_schemas.columns import build
from truthset_schemas.errors import TruthsetWarning, UsageError, shown


def stratify(
    case: TestCase[Any, Any],
    predicates: Mapping[str, str],
    *,
    name: str | None = None,
    description: str = "",
) -> TestSuite:
    """Return a suite of a test case, followed by the subset that each SQL predicate selects.

    Raises `InputError` if a predicate is not valid SQL, or names an unknown field.

    Parameters
    ----------
    predicates
        SQL predicates, by the name of the case to make. A bare name is a field of the sample or a
        key of its metadata. `ground_truth.x` and `sample_id` are also available.
    name
        The suite's name. By default, the case's name.

    Examples
    --------
    >>> from truthset import GroundTruth, Text
    >>> case = TestCase("all", [(Text("hi"), GroundTruth()), (Text("hello"), GroundTruth())])
    >>> [(part.name, len(part)) for part in stratify(case, {"short": "length(text) < 3"})]
    [('all', 2), ('short', 1)]
    """
    if not isinstance(case, TestCase) or not isinstance(predicates, Mapping):
        raise UsageError(
            "stratify takes a TestCase and a dict of SQL predicates by name, "
            f"not {shown(case)} and {shown(predicates)}"
        )
    content = content_of(case)
    columns = {
        "sample_id": build.texts(content.sample_ids),
        "sample": content.samples,
        "ground_truth": content.ground_truths,
    }
    slicer = Slicer(build.records(columns, len(case)))
    parts = []
    for title, predicate in predicates.items():
        rows = slicer.where(predicate, None)
        if not len(rows):
            message = f"the test case {title!r} is empty: no sample satisfies {predicate}"
            warnings.warn(message, TruthsetWarning, stacklevel=2)
        origin = f"{case.name} where {predicate}"
        parts.append(case_from_content(title, content.take(rows), case.labels, origin))
    return TestSuite(case.name if name is None else name, [case, *parts], description=description)
