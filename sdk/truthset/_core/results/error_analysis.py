"""From an evaluation to what explains its errors, and back to its samples."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import BUILT_IN
from truthset._core.results.run import HOOKS
from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_native import Ints
from truthset_schemas.errors import UsageError, shown


def error_analysis_of(evaluation: Evaluation) -> ErrorAnalysis:
    """It costs nothing to make. Work that does not depend on the slice is kept with the run."""
    run, _ = run_of(evaluation)
    if run.info.aggregation.base is None and run.info.task in BUILT_IN:
        run.aggregator.require(*HOOKS)  # The store does not say whether it extended a built-in one.
    results = evaluation._results
    return run.aggregator.rules.explain_errors(results) or ErrorAnalysis(results)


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
