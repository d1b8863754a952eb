"""Connects an `Evaluation` to its evaluator's `ErrorAnalysis`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run_data import HOOKS, RunInfo
from truthset._core.tasks import built_in_tasks
from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_native import Bools, Ints
from truthset_schemas.errors import UsageError, shown


def error_analysis_of(evaluation: Evaluation) -> ErrorAnalysis:
    """Return the evaluation's error analysis. Work that all slices share is cached with the run."""
    run, _ = run_of(evaluation)
    if run.info.aggregation.base is None and _extended_its_task(run.info):
        run.aggregator.require(*HOOKS)
    return _analysis_of(evaluation)


def true_positives_of(evaluation: Evaluation) -> Bools:
    """Return the mask of true positives among the matches of the evaluation's whole run."""
    return _analysis_of(evaluation).true_positives()


def counted_matches_of(evaluation: Evaluation) -> Bools:
    """Return the mask of the matches that the metrics count, in the evaluation's whole run."""
    return _analysis_of(evaluation).counted_matches()


def _extended_its_task(info: RunInfo) -> bool:
    """The first store format records no base class, but a subclass recorded its base's settings."""
    return any(
        task.evaluator().required_configuration().keys() <= info.configuration.keys()
        for task in built_in_tasks()
        if task.name == info.task
    )


def _analysis_of(evaluation: Evaluation) -> ErrorAnalysis:
    evaluator, results = run_of(evaluation)[0].aggregator.rules, evaluation._results
    return evaluator.explain_errors(results) or ErrorAnalysis(results)


@contextlib.contextmanager
def explaining(function: str, evaluation: Evaluation) -> Iterator[ErrorAnalysis]:
    """Yield the evaluation's error analysis, and name the function and evaluation in its errors."""
    if not isinstance(evaluation, Evaluation):
        raise UsageError(f"{function} takes an Evaluation, not {shown(evaluation)}")
    try:
        yield error_analysis_of(evaluation)
    except MissingEvaluatorError:
        raise
    except UsageError as error:
        place = f"{function} of evaluation {evaluation.id} ({evaluation.task})"
        raise type(error)(f"{place}: {error}") from error


def slice_of(evaluation: Evaluation, samples: Ints) -> Evaluation:
    """Return the slice that has these rows of the run. Repeated rows count once."""
    return Evaluation(evaluation._run, np.flatnonzero(np.bincount(samples)), evaluation._case)
