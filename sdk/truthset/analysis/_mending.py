"""Applies chosen label errors to a test case."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, TypeVar, overload

import numpy as np

from truthset._core.results.error_analysis import error_analysis_of, explaining
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.spelling import to_nfc
from truthset._io.tables.table import as_label, table_of
from truthset.analysis._error_analysis import LabelError
from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_evaluators.match_arrays import MatchArrays
from truthset_schemas.cases import TestCase, TestSuite, case_from_content, cases_of, content_of
from truthset_schemas.classes import short_name
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, TruthsetError, TruthsetWarning, UsageError, shown
from truthset_schemas.evolution import Comparer

Tests = TypeVar("Tests", TestCase[Any, Any], TestSuite)
_KEY = ("sample_id", "type", "source_index", "target_index", "source_label", "target_label")
_MAX_PROBLEMS = 10


class _Row(NamedTuple):
    """A chosen label error. `key` has its values of `_KEY` as text."""

    number: int
    key: tuple[str | None, ...]
    evaluation_id: str | None

    def __str__(self) -> str:
        sample_id, kind, *_ = self.key
        where = f" ({kind} in sample {shown(sample_id)})" if sample_id and kind else ""
        return f"row {self.number}{where}"


@overload
def apply_label_errors(evaluation: Evaluation, errors: Any, *, to: Tests) -> Tests: ...
@overload
def apply_label_errors(evaluation: Evaluation, errors: Any, *, to: None = None) -> Any: ...
def apply_label_errors(evaluation: Evaluation, errors: Any, *, to: Any = None) -> Any:
    """Return the evaluation's test case, or suite, with some of its label errors corrected.

    A `wrong_class` takes the prediction's class, a `misplaced` object takes its place, a `missing`
    one is added and a `spurious` one removed. The result keeps its name, so a store saves it as the
    next version.

    Raises `InputError`, and applies nothing, if a row is not one of this evaluation's label errors,
    two rows conflict, or a sample's labels have changed since it was scored. It names each row.

    Parameters
    ----------
    errors
        The chosen items of `label_errors`, or a table with the columns of the view of that name,
        as for `TestCase.from_table`.
    to
        The case or suite to correct instead, such as its latest version in a store.

    Examples
    --------
    >>> sure = [error for error in label_errors(evaluation) if error.score > 0.9]  # doctest: +SKIP
    >>> store.save(apply_label_errors(evaluation, sure))  # doctest: +SKIP
    """
    if not isinstance(to, TestCase | TestSuite | None):
        raise UsageError(f"to cannot be {shown(to)}: it takes a TestCase or a TestSuite")
    with explaining("apply_label_errors", evaluation) as analysis:
        whole = Evaluation(run_of(evaluation)[0])
        # A slice may rank an annotation's errors otherwise, and so list another of them.
        offered = [analysis.label_errors(), error_analysis_of(whole).label_errors()]
    source, rows = _rows_of(errors)
    tests = _own_tests(evaluation) if to is None else to
    problems: list[str] = []
    chosen = _chosen(evaluation, offered, rows, problems)
    places = _Places(evaluation, tests)
    for sample, (sample_rows, matches) in chosen.items():
        try:
            places.change(sample, _corrected(analysis, sample_rows, matches))
        except _RowError as error:
            problems.append(str(error))
        except InputError as error:
            problems.append(f"{' and '.join(map(str, sample_rows))}: {error}")
    if problems:
        _refuse(source, problems)
    cases = places.cases()
    if isinstance(tests, TestCase):
        return cases[0]
    return TestSuite(tests.name, cases, description=tests.description)


class _RowError(InputError):
    """An error that already names its rows."""


def _own_tests(evaluation: Evaluation) -> TestCase[Any, Any] | TestSuite:
    scored = run_of(evaluation)[0].scored
    if evaluation._case is None:
        return scored.tests
    return next(case for case in scored.cases if case.name == evaluation.tests)


def _rows_of(errors: Any) -> tuple[str, list[_Row]]:
    """Return what to call the rows in messages, and the rows, which count from 1."""
    errors = [errors] if isinstance(errors, LabelError) else errors
    is_table = isinstance(errors, str | os.PathLike) or hasattr(errors, "__arrow_c_stream__")
    if isinstance(errors, Iterable) and not (is_table or hasattr(errors, "columns")):
        errors = [vars(item) if isinstance(item, LabelError) else item for item in errors]
        if not errors:
            return "", []
        for number, item in enumerate(errors, 1):
            if not isinstance(item, Mapping):
                raise UsageError(
                    f"errors takes LabelError objects, but row {number} is {shown(item)}"
                )
    table = table_of(errors, "the table of label errors")
    for warning in table.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=3)

    def texts(name: str, *, required: bool) -> list[str | None]:
        column = table.require(None, [name], name) if required else table.find(None, [name])
        cells = [None] * table.rows if column is None else table.cells(column)
        return [as_label(cell) or None for cell in cells]

    keys = zip(*(texts(name, required=True) for name in _KEY), strict=True)
    ids = texts("evaluation_id", required=False)
    rows = [_Row(number, *row) for number, row in enumerate(zip(keys, ids, strict=True), 1)]
    return f"{table.path}: " * isinstance(errors, str | os.PathLike), rows


def _chosen(
    evaluation: Evaluation, offered: Sequence[MatchArrays], rows: list[_Row], problems: list[str]
) -> dict[int, tuple[list[_Row], MatchArrays]]:
    """Find the rows among the evaluation's label errors, and group them by sample."""
    ids = run_of(evaluation)[0].scored.results.batch.sample_ids
    wanted = {row.key[0] for row in rows}
    is_wanted = np.array([as_label(to_nfc(sample_id)) in wanted for sample_id in ids], np.bool_)
    matches = _joined([part.take(is_wanted[part.samples]) for part in offered])
    names = [*matches.names, None]
    columns = (
        [ids[sample] for sample in matches.samples.tolist()],
        [matches.kind_names[kind] for kind in matches.kinds.tolist()],
        *(
            [None if index < 0 else index for index in indexes.tolist()]
            for indexes in (matches.source_indexes, matches.target_indexes)
        ),
        *(
            [names[label] for label in labels.tolist()]
            for labels in (matches.source_labels, matches.target_labels)
        ),
    )
    keys = (tuple(as_label(value) or None for value in key) for key in zip(*columns, strict=True))
    positions = {key: position for position, key in enumerate(keys)}

    by_sample: dict[int, dict[_Row, int]] = defaultdict(dict)
    owners: dict[tuple[Any, ...], _Row] = {}
    for row in rows:
        if row.evaluation_id not in (None, as_label(evaluation.id)):
            problems.append(f"{row} is from evaluation {row.evaluation_id}, not {evaluation.id}")
        elif (position := positions.get(row.key)) is None:
            cells = ", ".join(map("{} {}".format, _KEY[2:], map(shown, row.key[2:])))
            problems.append(
                f"{row} is not among the label errors of evaluation {evaluation.id}: it has {cells}"
            )
        else:
            sample_id, _, source, target, *labels = row.key
            claims = [("source", source), ("target", target)]
            claims = [claim for claim in claims if claim[1]] or [("classes", str(labels))]
            rivals = {owners.setdefault((sample_id, *claim), row) for claim in claims} - {row}
            if rivals:
                problems.append(f"{row} changes the same label as row {min(rivals).number}")
            else:
                by_sample[int(matches.samples[position])][row] = position
    return {
        sample: (list(found), matches.take(np.array(list(found.values()))))
        for sample, found in by_sample.items()
    }


def _joined(parts: Sequence[MatchArrays]) -> MatchArrays:
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name, values in vars(parts[0]).items()
        if isinstance(values, np.ndarray)
    }
    return replace(parts[0], **columns)


def _corrected(analysis: ErrorAnalysis, rows: list[_Row], matches: MatchArrays) -> Any:
    """Return a sample's new ground truth. An error names only the rows that cause it alone."""
    try:
        return analysis.corrected(matches)
    except InputError:
        causes = []
        for at, row in enumerate(rows):
            try:
                analysis.corrected(matches.take(np.array([at])))
            except TruthsetError as error:
                causes.append(f"{row}: {error}")
        if causes:
            raise _RowError(". ".join(causes)) from None
        raise


class _Places:
    """Puts new ground truths where the tests have the sample and the labels that were scored."""

    def __init__(self, evaluation: Evaluation, tests: TestCase[Any, Any] | TestSuite) -> None:
        self._scored, self._tests = run_of(evaluation)[0].scored, tests
        self._cases = cases_of(tests)
        self._rows = [{key: row for row, key in enumerate(case.sample_ids)} for case in self._cases]
        self._changes: list[dict[int, Any]] = [{} for _ in self._cases]

    def change(self, sample: int, truth: Any) -> None:
        scored = self._scored
        home, home_row = scored.cases[scored.case_numbers[sample]], int(scored.case_rows[sample])
        pair, is_present, is_changed = home[home_row], False, False
        for case, rows, changes in zip(self._cases, self._rows, self._changes, strict=True):
            if (row := rows.get(home.sample_ids[home_row])) is None:
                continue
            other = case[row]
            if _is_same(pair[0], other[0], but="metadata"):
                is_present = True
                if _is_same(pair[1], other[1]):
                    changes[row], is_changed = truth, True
        if not is_present:
            raise InputError(f"{self._tests.name!r} has no such sample")
        if not is_changed:
            raise InputError(
                f"its labels in {self._tests.name!r} have changed since they were scored: score "
                "them again, and choose from those label errors"
            )

    def cases(self) -> list[TestCase[Any, Any]]:
        return list(map(_with_truths, self._cases, self._changes))


def _is_same(old: Any, new: Any, but: str = "") -> bool:
    if old == new:
        return True
    first, second = map(Comparer([new, old]).comparable, (old, new))
    return bool(first | {but: None} == second | {but: None})


def _with_truths(case: TestCase[Any, Any], changes: Mapping[int, Any]) -> TestCase[Any, Any]:
    if not changes:
        return case
    content = content_of(case)
    if content.ground_truths.is_encoded and (lost := _unknown_enums(content.ground_truths.layout)):
        raise InputError(
            f"the labels of {case.name!r} hold the enum {lost[0]}, whose members would be saved as "
            "plain values: import it, and mend in Python"
        )
    truths = [changes.get(row, truth) for row, truth in enumerate(content.ground_truths)]
    origin = replace(content.provenance, warnings=())  # They were of the labels as they were read.
    content = replace(content, ground_truths=Column.of(truths), provenance=origin)
    return case_from_content(case.name, content, case.labels, case.description)


def _unknown_enums(layout: Layout) -> list[str]:
    if layout.kind == "enum":
        return [] if layout.is_defined() else [short_name(layout.classes[0].name)]
    return [name for part in layout.parts for name in _unknown_enums(part)]


def _refuse(source: str, problems: list[str]) -> NoReturn:
    more = len(problems) - _MAX_PROBLEMS
    lines = [*problems[:_MAX_PROBLEMS], *[f"And {more:,} more"] * (more > 0)]
    raise InputError(f"{source}no label was changed, because {'; '.join(lines)}")
