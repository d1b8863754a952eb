"""From an evaluation to what explains its errors, and back to its samples."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import HOOKS
from truthset._core.tasks import find_task
from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_native import Bools, Ints
from truthset_schemas.errors import UsageError, shown


def error_analysis_of(evaluation: Evaluation) -> ErrorAnalysis:
    """Return the evaluation's error analysis. Work that all slices share is cached with the run."""
    run, _ = run_of(evaluation)
    if run.info.aggregation.base is None and find_task(run.info.task):
        run.aggregator.require(*HOOKS)
    return _analysis_of(evaluation)


def true_positives_of(evaluation: Evaluation) -> Bools:
    """Return the mask of true positives among the matches of the evaluation's whole run."""
    return _analysis_of(evaluation).true_positives()


def _analysis_of(evaluation: Evaluation) -> ErrorAnalysis:
    evaluator, results = run_of(evaluation)[0].aggregator.rules, evaluation._results
    return evaluator.explain_errors(results) or ErrorAnalysis(results)


@contextlib.contextmanager
def explaining(function: str, evaluation: Evaluation) -> Iterator[ErrorAnalysis]:
    """An evaluation's diagnosis. What it refuses is said with the function and the evaluation."""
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
    """The slice of some rows of the run, which may repeat."""
    return Evaluation(evaluation._run, np.flatnonzero(np.bincount(samples)), evaluation._case)
