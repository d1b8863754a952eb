"""Takes the inferences of an evaluation, to score them on other labels or with other settings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import Run
from truthset._core.running.plan import Plan, align
from truthset._core.running.sample_join import Join, Samples, join_samples
from truthset_native import Ints
from truthset_schemas.case_content import CaseContent
from truthset_schemas.cases import TestCase, TestSuite, case_from_content, content_of, label_names
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.models import (
    PredictionContent,
    Predictions,
    predicted_content,
    predictions_from_content,
)
from truthset_schemas.provenance import Provenance, ReaderChoice


class Kept(NamedTuple):
    """What a new evaluation takes from an old one. `added_metadata` is for the plan's rows."""

    predictions: Predictions[Any]
    added_metadata: Column | None
    choices: tuple[ReaderChoice, ...]


def kept_from(evaluation: Evaluation, plan: Plan, *, trust_ids: bool) -> Kept:
    """Return an evaluation's inference for each sample of a plan, or raise `InputError`."""
    run, picked = run_of(evaluation)
    info, scored = run.info, run.scored
    rows = np.arange(len(scored.results)) if picked is None else picked
    inferences = scored.results.batch.inferences
    rows = rows[inferences.take(rows).valid()]
    title = f"{'' if picked is None else 'this part of '}evaluation {info.id}"
    if not len(rows):
        raise InputError(f"{title} has no inferences to score again")
    old = Samples(title, scored.cases, scored.case_numbers[rows], scored.case_rows[rows])
    new = _samples_of(plan)
    join = join_samples(old, new, trust_ids=trust_ids)
    _require_all(join, old, new, {failure.sample_id for failure in evaluation.failures})
    rows = rows[join.rows]

    inferences = inferences.take(rows)
    warnings = [
        *info.prediction_warnings,
        *join.warnings,
        *_renumbering(old, new, inferences),
        *_rewritten_files(run, scored.results.batch.samples.take(rows), inferences),
    ]
    own = [choice for choice in info.reader_choices if choice.source == "predictions"]
    origin = Provenance(
        warnings=tuple(warnings),
        unreadable=FrozenDict(info.unreadable_predictions),
        choices=tuple(dict.fromkeys([*own, *_as_of_predictions(join.choices)])),
    )
    content = PredictionContent(inferences, None, origin)
    added = scored.added_metadata
    return Kept(
        predictions_from_content(info.model, content, info.model_version),
        None if added is None else added.take(rows[plan.index.inputs]),
        _other_choices(run, plan),
    )


def part_for(
    tests: TestCase[Any, Any] | TestSuite, case: TestCase[Any, Any], *, trust_ids: bool
) -> TestCase[Any, Any]:
    """Return those samples of `case` that other tests have, as a subset in their order."""
    old, _, join = _join(case, tests, trust_ids)
    return _part(case, tests.name, old, join)


def _part(case: TestCase[Any, Any], name: str, old: Samples, join: Join) -> TestCase[Any, Any]:
    rows = np.array(list(dict.fromkeys(old.case_rows[join.rows].tolist())))
    if not isinstance(case, TestCase) or len(rows) == len(case):
        return case
    return case_from_content(name, content_of(case).subset(rows, case.name), case.labels)


def predictions_for(
    tests: TestCase[Any, Any] | TestSuite,
    predictions: Predictions[Any],
    case: TestCase[Any, Any],
    *,
    trust_ids: bool,
) -> Predictions[Any]:
    """Return the predictions that were read for `case`, for the same samples of other tests."""
    old, new, join = _join(case, tests, trust_ids)
    content, part = predicted_content(predictions), _part(case, tests.name, old, join)
    warnings = [*content.provenance.warnings, *join.warnings]
    rows = join.rows
    if part is not case:
        places = {row: at for at, row in enumerate(dict.fromkeys(rows.tolist()))}
        rows = np.array([places[row] for row in rows.tolist()])
    inferences = align(predictions, Plan(part), warnings).take(rows)
    origin = replace(
        content.provenance,
        warnings=(*warnings, *_renumbering(old, new, inferences)),
        choices=(*content.provenance.choices, *join.choices),
    )
    content = PredictionContent(inferences, None, origin)
    return predictions_from_content(predictions.name, content, predictions.version)


def _join(
    case: TestCase[Any, Any], tests: TestCase[Any, Any] | TestSuite, trust_ids: bool
) -> tuple[Samples, Samples, Join]:
    old, new = _samples_of(Plan(case)), _samples_of(Plan(tests))
    join = join_samples(old, new, trust_ids=trust_ids)
    _require_all(join, old, new, set())
    return old, new, join


def _samples_of(plan: Plan) -> Samples:
    """The distinct samples, in the order of `index.input_ids`."""
    index = plan.index
    firsts: Ints = np.unique(index.inputs, return_index=True)[1]
    return Samples(repr(plan.tests.name), plan.cases, index.cases[firsts], index.case_rows[firsts])


def _require_all(join: Join, old: Samples, new: Samples, failed: set[str]) -> None:
    if missing := [new.ids[row] for row in np.flatnonzero(join.rows < 0).tolist()]:
        cause = ", which failed there" if failed.issuperset(missing) else ""
        raise InputError(
            f"{old.title} has no inference for {counted(len(missing), 'sample')} of {new.title}"
            f"{cause}: {listed(missing)}. Run the model on them, or leave them out"
        )


def _as_of_predictions(choices: Sequence[ReaderChoice]) -> list[ReaderChoice]:
    return [replace(choice, source="predictions") for choice in choices]


def _other_choices(run: Run, plan: Plan) -> tuple[ReaderChoice, ...]:
    """Those of joined metadata, and of the same labels, which a stored case does not keep."""
    sources, contents = {"metadata"}, list(map(content_of, plan.cases))
    if not any(content.provenance.choices for content in contents) and any(
        choice.source == "ground_truth" for choice in run.info.reader_choices
    ):
        before = {content_of(case).hash for case in run.scored.cases}
        if all(_is_among(content, before) for content in contents):
            sources.add("ground_truth")
    return tuple(choice for choice in run.info.reader_choices if choice.source in sources)


def _is_among(content: CaseContent, hashes: set[str]) -> bool:
    return content.hash in hashes or bool(content.whole and content.whole.content.hash in hashes)


def _renumbering(old: Samples, new: Samples, inferences: Column) -> Iterator[str]:
    """Warn if the inferences give classes by numbers that have changed their meaning."""
    before, after = (label_names(side.cases) or {} for side in (old, new))
    moved = [key for key, name in before.items() if after.get(key, name) != name]
    if moved and not _names_classes(inferences.layout, set(before.values())):
        yield (
            f"class {moved[0]!r} was {before[moved[0]]!r} in {old.title}, and is "
            f"{after[moved[0]]!r} in {new.title}. Inferences that give classes by number were "
            "read by the new numbers"
        )


def _names_classes(layout: Layout, names: set[str]) -> bool:
    if layout.kind == "record" and names.intersection(layout.names):
        return True
    label = layout.part("label") if layout.is_struct else None
    is_named = label is not None and label.kind in ("str", "enum")
    return is_named or any(_names_classes(part, names) for part in layout.parts)


def _rewritten_files(run: Run, samples: Column, inferences: Column) -> Iterator[str]:
    """Warn of files that are newer than the evaluation. A store keeps only their names."""
    scored_at = run.info.created_at.timestamp()
    for column, what in ((samples, "samples"), (inferences, "inferences")):
        paths = dict.fromkeys(_locators(column))
        if newer := [path for path in paths if _modified_at(path) > scored_at]:
            yield (
                f"the {what} of evaluation {run.info.id} name {counted(len(newer), 'file')} that "
                f"changed after it was scored: {listed(newer, 3)}. Unless they were only copied, "
                "these are not the results of that model"
            )


def _locators(column: Column) -> Iterator[str]:
    for name, part in column.fields().items() if column.layout.kind == "object" else ():
        if (name == "locator" and part.layout.kind == "str") or part.layout.kind == "path":
            yield from filter(None, part.array.to_pylist())
        else:
            yield from _locators(part)


def _modified_at(locator: str) -> float:
    with contextlib.suppress(OSError, ValueError):  # A URL, or a file on another machine.
        return os.stat(locator.removeprefix("file://")).st_mtime
    return 0
