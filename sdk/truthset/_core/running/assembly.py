"""Builds the `Evaluation` of newly scored samples. Every new run is made here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import aggregation_of, recorded_configuration, version_of
from truthset._core.results.run import Run
from truthset._core.results.run_data import CaseInfo, Failure, Reported, RunInfo, Scored, new_id
from truthset._core.running.evaluator_settings import unrecorded_settings
from truthset._core.running.plan import Plan
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestSuite
from truthset_schemas.classes import class_name
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import counted
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import BatchResult, origins_of


def assemble(
    plan: Plan,
    evaluator: Evaluator,
    results: BatchResult,
    /,
    *,
    model: str,
    warnings: Sequence[str] = (),
    failed: Mapping[int, tuple[str, str]] = FrozenDict(),
    reported: Reported | None = None,
    added_metadata: Column | None = None,
    choices: Sequence[ReaderChoice] = (),
    **overrides: Any,
) -> Evaluation:
    """Return the evaluation of a plan's results.

    Parameters
    ----------
    warnings
        Those of the file readers and of the evaluator are added to these.
    failed
        The stage and the error message of each row of the plan that `results` leaves out.
    reported
        Metrics and plots that are already known. Without them the metrics are computed here, so
        that a faulty evaluator raises at once.
    choices
        These are recorded besides those of the file readers.
    overrides
        Fields of `RunInfo`, such as `model_version`, in place of the defaults.
    """
    scored = replace(_scored(plan, results, failed), added_metadata=added_metadata)
    cases = tuple(
        CaseInfo(case.name, case.version, len(scored.members[case.name])) for case in plan.cases
    )
    if "aggregation" not in overrides:
        overrides["aggregation"] = aggregation_of(evaluator, results)
    _, predicted = origins_of(results.batch)
    defaults: dict[str, Any] = {
        "id": new_id(),
        "model_version": None,
        "reused": 0,
        "workflow": None,
        "task": evaluator.task,
        "evaluator": class_name(type(evaluator)),
        "evaluator_version": version_of(evaluator),
        "score_metric": evaluator.score_metric,
        "configuration": recorded_configuration(evaluator),
        "unrecorded_settings": unrecorded_settings(evaluator),
        "reader_choices": _choices_of(scored, evaluator),
    }
    info = RunInfo(
        model=model,
        tests=plan.tests.name,
        tests_version=plan.tests.version,
        is_suite=isinstance(plan.tests, TestSuite),
        cases=cases,
        sample_count=len(results),
        failed=len(failed),
        created_at=datetime.now(timezone.utc),
        warnings=tuple(dict.fromkeys([*warnings, *_warnings_of(scored)])),
        prediction_warnings=predicted.warnings,
        unreadable_predictions=dict(predicted.unreadable),
        **defaults | overrides,
    )
    if choices:
        ordered = sorted([*info.reader_choices, *choices], key=lambda c: c.source != "ground_truth")
        info = replace(info, reader_choices=tuple(ordered))
    run = Run(info, evaluator, scored, reported)
    evaluation = Evaluation(run)
    if reported is None:
        evaluation.score  # noqa: B018
        if info.aggregation.overrides and info.aggregation.measures:
            run.aggregator.check(evaluation._results, evaluation.metrics, evaluation.labels)
    return evaluation


def _warnings_of(scored: Scored) -> list[str]:
    warnings, failed = [], len(scored.failures)
    if failed:
        warnings.append(
            f"{failed:,} of {counted(len(scored.results) + failed, 'sample')} failed, and "
            f"{'is' if failed == 1 else 'are'} in no metric: see `failures`. First, "
            f"{scored.failures[0].error}"
        )
    for origin in origins_of(scored.results.batch):
        warnings += origin.warnings
        warnings += [
            f"{reason}. No {part} of that file is kept"
            for part, reason in origin.unreadable.items()
        ]
    return [*warnings, *scored.results.warnings]


def _choices_of(scored: Scored, evaluator: Evaluator) -> tuple[ReaderChoice, ...]:
    true, predicted = (origin.choices for origin in origins_of(scored.results.batch))
    made = {"ground_truth": true, "predictions": predicted, "rules": evaluator.scoring_choices()}
    return tuple(replace(choice, source=source) for source in made for choice in made[source])


def _scored(plan: Plan, results: BatchResult, failed: Mapping[int, tuple[str, str]]) -> Scored:
    index, members = plan.index, plan.index.members
    if not failed:
        return Scored(results, plan.tests, index.cases, index.case_rows, members)
    is_kept = np.ones(len(plan.samples), np.bool_)
    is_kept[list(failed)] = False
    failed_by_case = {name: set(rows[~is_kept[rows]].tolist()) for name, rows in members.items()}
    left_out = np.flatnonzero(~is_kept)
    failures = [
        Failure(
            index.sample_ids[row],
            sample,
            FrozenList(name for name, rows in failed_by_case.items() if row in rows),
            *failed[row],
        )
        for row, sample in zip(left_out.tolist(), plan.samples.values_at(left_out), strict=True)
    ]
    new_rows = np.cumsum(is_kept) - 1
    members = {name: new_rows[rows[is_kept[rows]]] for name, rows in members.items()}
    origins = index.cases[is_kept], index.case_rows[is_kept]
    return Scored(results, plan.tests, *origins, members, failures)
