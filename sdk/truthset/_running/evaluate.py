"""The main job: from a model and test cases to an evaluation."""

from __future__ import annotations

import contextlib
import os
import warnings
from typing import Any

from truthset._progress import Activity
from truthset._results.aggregators import recorded_configuration
from truthset._results.evaluation import Evaluation
from truthset._running.executors import Executor, cluster_for
from truthset._running.inferring import infer
from truthset._running.plan import Plan
from truthset._running.predictions import align
from truthset._running.scoring import is_spread_on_ray, score, score_on_ray
from truthset._store.inferences import SavedInferences
from truthset._store.store import Store
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.errors import TruthsetWarning, UsageError, shown
from truthset_schemas.models import Model, Predictions, predicted_content


def evaluate(
    model: Model | Predictions[Any],
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Evaluator,
    *,
    store: Store | str | os.PathLike[str] | None = None,
    reset: bool = False,
    executor: Executor = "local",
    workers: int | None = None,
    gpus_per_worker: float = 0,
    progress: bool = True,
) -> Evaluation:
    """Score a model, or its predictions, on a test case or a suite.

    Parameters
    ----------
    store
        Where to keep the evaluation. With none, it stays in memory, where it can do all the same.
        With one, inferences are saved as they are made, and the same call resumes after a failure.
    reset
        Call the model on every sample, whatever the store has saved.
    executor
        `ray` spreads the model and a custom evaluator over the Ray cluster that this process has
        joined, or else the one at `$RAY_ADDRESS`, or else a new one on this machine.
    workers
        How many processes run a custom evaluator: by default one. Built-in ones use all cores in
        any case. On Ray they also run the model, and are by default as many as fit.
    gpus_per_worker
        How many GPUs, or what share of one, Ray reserves for each worker.
    progress
        Whether long work is reported on standard error.
    """
    _check_arguments(model, tests, evaluator)
    destination = store if store is None or isinstance(store, Store) else Store(store)
    plan = Plan(tests)
    notes = list(plan.roster.warnings)
    version, reused, saved = None, 0, None

    with contextlib.ExitStack() as stack:
        cluster = cluster_for(stack, executor, workers, gpus_per_worker)
        if cluster is not None and is_spread_on_ray(evaluator):
            cluster.require_sendable(evaluator, type(evaluator).__name__)
        if isinstance(model, Model):
            version = None if model.version is None else str(model.version)
            model, variant = model._for_cases(plan.cases)
            if destination is not None:
                saved = SavedInferences(
                    destination.path, model.name, version, tests=tests.name, variant=variant
                )
                stack.enter_context(saved)
            inferences, reused = infer(
                model, plan.inputs, saved, reset=reset, progress=progress, cluster=cluster
            )
            batch = plan.batch(plan.spread(inferences))
        else:
            batch = plan.batch(align(model, plan, notes), predicted_content(model).provenance)
        if cluster is None:
            results = score(evaluator, batch, workers=workers or 1, progress=progress)
        else:
            results = score_on_ray(evaluator, batch, cluster, progress=progress)
        evaluation = Evaluation(
            plan.run(model.name, evaluator, results, notes, model_version=version, reused=reused)
        )
        evaluation.score  # noqa: B018  A faulty `aggregate` should fail here, not at some later use.
        if destination is not None:
            with Activity("storing", shown=progress):
                destination.add(evaluation)
        if saved is not None:
            saved.discard()
    for warning in evaluation.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=2)
    return evaluation


def _check_arguments(model: object, tests: object, evaluator: Any) -> None:
    for name, value, classes, wanted in (
        ("model", model, (Model, Predictions), "a Model or Predictions"),
        ("tests", tests, (TestCase, TestSuite), "a TestCase or a TestSuite"),
        ("evaluator", evaluator, (Evaluator,), "an instance of an Evaluator"),
    ):
        if not isinstance(value, classes):
            raise UsageError(f"evaluate: {name} cannot be {shown(value)}: it takes {wanted}")
    recorded_configuration(evaluator)  # If this fails, it should before the model runs.
