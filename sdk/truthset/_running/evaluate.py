"""The main job: from a model and test cases to an evaluation."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from truthset._progress import Activity
from truthset._results.aggregators import aggregator_name, recorded_configuration
from truthset._results.evaluation import Evaluation
from truthset._results.run import Run, RunInfo, Scored, new_id
from truthset._running.inferences import align, infer
from truthset._running.roster import gather, roster_of
from truthset._store.store import Store
from truthset_evaluators.evaluator import Evaluator, score_each, works_on_batches
from truthset_schemas.cases import Provenance, TestCase, TestSuite, content_of
from truthset_schemas.classes import class_name
from truthset_schemas.errors import InputError, TruthsetWarning, UsageError, counted, shown
from truthset_schemas.match import SampleResult
from truthset_schemas.models import Model, Predictions, predicted_content
from truthset_schemas.results import Batch, BatchResult


def evaluate(
    model: Model | Predictions[Any],
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Evaluator,
    *,
    store: Store | str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score a model, or its predictions, on a test case or a suite.

    Parameters
    ----------
    store
        Where to keep the evaluation. With none, it stays in memory, where it can do all the same.
    progress
        Whether long work is reported on standard error.
    """
    _check_arguments(model, tests, evaluator)
    destination = store if store is None or isinstance(store, Store) else Store(store)
    cases = [tests] if isinstance(tests, TestCase) else list(tests)
    roster = roster_of(cases)
    if not roster.sample_ids:
        raise InputError(f"{tests.name!r} has no samples to evaluate")
    configuration = recorded_configuration(evaluator)

    contents = [content_of(case) for case in cases]
    samples, ground_truths = gather(contents, roster.cases, roster.case_rows)
    origins = Provenance.of_all([content.provenance for content in contents]), Provenance()
    notes = list(roster.warnings)
    if isinstance(model, Model):
        inferences = infer(model, roster, samples, progress=progress)
    else:
        inferences = align(model, roster, samples, tests.name, notes)
        origins = origins[0], predicted_content(model).provenance
    batch = Batch(roster.sample_ids, samples, ground_truths, inferences, _labels(cases), origins)
    results = _score(evaluator, batch, progress)

    for origin in origins:
        notes += origin.warnings
        notes += [
            f"{why}. No {part} of that file is kept" for part, why in origin.unreadable.items()
        ]
    info = RunInfo(
        id=new_id(),
        model=model.name,
        tests=tests.name,
        is_suite=isinstance(tests, TestSuite),
        task=evaluator.task,
        evaluator=class_name(type(evaluator)),
        aggregator=aggregator_name(evaluator),
        score_metric=evaluator.score_metric,
        configuration=configuration,
        sample_count=len(batch),
        created_at=datetime.now(timezone.utc),
        warnings=tuple(dict.fromkeys([*notes, *results.warnings])),
    )
    scored = Scored(results, cases, roster.cases, roster.case_rows, roster.members)
    evaluation = Evaluation(Run(info, evaluator, scored))
    evaluation.score  # noqa: B018  A faulty `aggregate` should fail here, not at some later use.
    if destination is not None:
        with Activity("storing", shown=progress):
            destination.add(evaluation)
    for warning in info.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=2)
    return evaluation


def _check_arguments(model: object, tests: object, evaluator: object) -> None:
    for name, value, classes, wanted in (
        ("model", model, (Model, Predictions), "a Model or Predictions"),
        ("tests", tests, (TestCase, TestSuite), "a TestCase or a TestSuite"),
        ("evaluator", evaluator, (Evaluator,), "an instance of an Evaluator"),
    ):
        if not isinstance(value, classes):
            raise UsageError(f"evaluate: {name} cannot be {shown(value)}: it takes {wanted}")


def _labels(cases: Sequence[TestCase[Any, Any]]) -> frozenset[str] | None:
    if any(case.labels is None for case in cases):
        return None
    return frozenset(label for case in cases for label in (case.labels or {}).values())


def _score(evaluator: Evaluator, batch: Batch, progress: bool) -> BatchResult:
    if not works_on_batches(evaluator):
        with Activity("scoring", len(batch), shown=progress) as activity:
            return BatchResult.of(batch, list(activity.counting(score_each(evaluator, batch))))
    with Activity("scoring", shown=progress):
        results: Any = evaluator.evaluate_batch(batch)
    if isinstance(results, BatchResult) and len(results) == len(batch):
        if results.batch is batch:
            return results
        return BatchResult.of(batch, list(results))
    results = list(results) if hasattr(results, "__iter__") else [results]
    if len(results) != len(batch) or not all(isinstance(one, SampleResult) for one in results):
        raise UsageError(
            f"{type(evaluator).__name__}.evaluate_batch must return one SampleResult for each of "
            f"the {counted(len(batch), 'sample')}, but it returned {shown(results)}"
        )
    return BatchResult.of(batch, results)
