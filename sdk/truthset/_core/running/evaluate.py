"""The main job: from a model and test cases to an evaluation."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import recorded_configuration, version_of
from truthset._core.running.assembly import assemble
from truthset._core.running.calls import Calls
from truthset._core.running.evaluator_pass import EvaluatorPass, scores_each_sample
from truthset._core.running.executors import Executor, cluster_for
from truthset._core.running.faults import Fault
from truthset._core.running.inferring import infer
from truthset._core.running.plan import Plan
from truthset._core.running.predictions import align
from truthset._core.running.saved_results import SavedResults
from truthset._core.running.scoring import Workers
from truthset._core.store.inferences import SavedInferences
from truthset._core.store.store import Store
from truthset._io.progress import Activity
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.errors import (
    InputError,
    TruthsetWarning,
    UsageError,
    checked_count,
    checked_name,
    shown,
)
from truthset_schemas.models import Model, Predictions, predicted_content
from truthset_schemas.results import Batch, rows_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

OnFailure = Literal["raise", "record"]


class _Options(TypedDict, total=False):
    store: Store | str | os.PathLike[str] | None
    reset: bool
    executor: Executor
    workers: int | None
    gpus_per_worker: float
    progress: bool
    concurrency: int
    retries: int
    on_failure: OnFailure


@overload
def evaluate(
    model: Model | Predictions[Any],
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Evaluator,
    **options: Unpack[_Options],
) -> Evaluation: ...
@overload
def evaluate(
    model: Model | Predictions[Any],
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Mapping[str, Evaluator],
    **options: Unpack[_Options],
) -> dict[str, Evaluation]: ...
def evaluate(
    model: Model | Predictions[Any],
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Evaluator | Mapping[str, Evaluator],
    *,
    store: Store | str | os.PathLike[str] | None = None,
    reset: bool = False,
    executor: Executor = "local",
    workers: int | None = None,
    gpus_per_worker: float = 0,
    progress: bool = True,
    concurrency: int = 1,
    retries: int = 0,
    on_failure: OnFailure = "raise",
) -> Evaluation | dict[str, Evaluation]:
    """Score a model, or its predictions, on a test case or a suite, and return the `Evaluation`.

    Parameters
    ----------
    evaluator
        Or a dict of them by name. The model then runs once, and the result is a dict of
        evaluations with the same names.
    store
        Where to keep the evaluation. With none, it stays in memory, where it can do all the same.
        With one, inferences are saved as they are made, and the same call resumes after a failure.
        So are the sample results of an evaluator that has a `version`.
    reset
        Call the model and the evaluator on every sample, whatever the store has saved.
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
    concurrency
        How many calls of `infer`, and of `evaluate_sample`, may be under way at once. Plain
        functions then run on threads. It cannot be combined with `workers` or Ray.
    retries
        How often a call that raises is tried again, after a pause that doubles each time.
    on_failure
        With `record`, a sample on which the model or `evaluate_sample` still raises is left out of
        the metrics, and is listed in the evaluation's `failures`.
    """
    evaluators = _checked_arguments(model, tests, evaluator)
    calls = _checked_calls(concurrency, retries, on_failure, executor, workers)
    destination = store if store is None or isinstance(store, Store) else Store(store)
    plan = Plan(tests)
    notes = list(plan.index.warnings)
    version, reused, saved = None, 0, None
    with contextlib.ExitStack() as stack:
        cluster = cluster_for(stack, executor, workers, gpus_per_worker)
        others, passes = Workers(workers or 1, cluster), {}
        for name, one in evaluators.items():
            if cluster is not None and others.suit(one):
                cluster.require_sendable(one, type(one).__name__)
            results = _saved_results(stack, destination, one, [model.name, tests.name, name])
            passes[name] = EvaluatorPass(
                one, calls, others, results, reset=reset, progress=progress
            )

        if isinstance(model, Model):
            version = None if model.version is None else str(model.version)
            model, variant = model._for_cases(plan.cases)
            if destination is not None:
                saved = SavedInferences(
                    destination.path, model.name, version, tests=tests.name, variant=variant
                )
                stack.enter_context(saved)
            inferences, reused = infer(
                model,
                plan.inputs,
                saved,
                reset=reset,
                progress=progress,
                cluster=cluster,
                calls=calls,
                inferred=_previewer(plan, passes.values()),
            )
            batch, faults = _batch_of(plan, inferences)
        else:
            batch = plan.batch(align(model, plan, notes), predicted_content(model).provenance)
            faults = {}

        evaluations, numbers = {}, np.delete(np.arange(len(plan.samples)), list(faults))
        for name, work in passes.items():
            scored, own_faults = work.finish(batch, numbers)
            failed = {
                row: (stage, str(fault.error))
                for stage, found in (("model", faults), ("evaluator", own_faults))
                for row, fault in found.items()
            }
            evaluations[name] = assemble(
                plan,
                work.evaluator,
                scored,
                model=model.name,
                model_version=version,
                reused=reused,
                name=name,
                warnings=notes,
                failed=failed,
            )
        if destination is not None:
            with Activity("storing", shown=progress):
                for evaluation in evaluations.values():
                    destination.add(evaluation)
        for work in passes.values():
            if work.saved is not None:
                work.saved.finish()
        # After a failure, the same call is to repeat only what failed.
        if saved is not None and not any(one.failures for one in evaluations.values()):
            saved.discard()
    for warning in dict.fromkeys(note for one in evaluations.values() for note in one.warnings):
        warnings.warn(warning, TruthsetWarning, stacklevel=2)
    return evaluations[None] if isinstance(evaluator, Evaluator) else evaluations


def _checked_arguments(model: object, tests: object, evaluator: Any) -> dict[Any, Evaluator]:
    """The evaluators by name. One that was given alone is under None."""
    is_dict = isinstance(evaluator, Mapping) and not isinstance(evaluator, Evaluator)
    evaluators = dict(evaluator) if is_dict and evaluator else {None: evaluator}
    arguments: list[tuple[str, object, Any, str]] = [
        ("model", model, Model | Predictions, "a Model or Predictions"),
        ("tests", tests, TestCase | TestSuite, "a TestCase or a TestSuite"),
    ]
    for name, one in evaluators.items():
        if is_dict and evaluator:
            place = f"evaluator[{checked_name('evaluate: evaluator', name)!r}]"
            arguments.append((place, one, Evaluator, "an instance of an Evaluator"))
        else:
            wanted = "an instance of an Evaluator, or a dict of them by name"
            arguments.append(("evaluator", one, Evaluator, wanted))
    for place, value, classes, wanted in arguments:
        if not isinstance(value, classes):
            raise UsageError(f"evaluate: {place} cannot be {shown(value)}: it takes {wanted}")
    for one in evaluators.values():
        recorded_configuration(one)  # If this fails, it should before the model runs.
    return evaluators


def _checked_calls(
    concurrency: int, retries: int, on_failure: str, executor: str, workers: int | None
) -> Calls:
    if on_failure not in ("raise", "record"):
        raise InputError(
            f"evaluate: on_failure cannot be {shown(on_failure)}: it takes 'raise' or 'record'"
        )
    calls = Calls(
        checked_count("evaluate: concurrency", concurrency),
        checked_count("evaluate: retries", retries, 0),
        on_failure == "record",
    )
    if calls.concurrency > 1 and (executor == "ray" or workers not in (None, 1)):
        raise InputError(
            "evaluate: concurrency overlaps calls in one process, so it cannot be combined with "
            "workers or with executor='ray': choose one"
        )
    return calls


def _saved_results(
    stack: contextlib.ExitStack, store: Store | None, evaluator: Evaluator, scope: Sequence[Any]
) -> SavedResults | None:
    version = version_of(evaluator)
    if store is None or version is None or not scores_each_sample(evaluator):
        return None
    return SavedResults(stack, store.path, evaluator, version, ascii(scope))


def _previewer(plan: Plan, passes: Iterable[EvaluatorPass]) -> Callable[[int, Any], None] | None:
    """What shows the first inferences to the evaluators whose measures they may refute."""
    wanting = [work for work in passes if work.wants_preview]

    def preview(place: int, inference: Any) -> None:
        for work in tuple(wanting):
            row = int(np.argmax(plan.index.inputs == place))
            objects = plan.samples[row], plan.ground_truths[row], inference
            work.preview(row, plan.index.sample_ids[row], objects)
            if not work.wants_preview:
                wanting.remove(work)

    return preview if wanting else None


def _batch_of(plan: Plan, inferences: Sequence[Any]) -> tuple[Batch, dict[int, Fault]]:
    """The rows that have an inference, and the fault of each other row."""
    column = plan.spread(inferences)
    faults = {row: one for row, one in enumerate(column) if isinstance(one, Fault)}
    batch = plan.batch(column)
    if faults:
        batch = rows_of(batch, np.delete(np.arange(len(batch)), list(faults)))
    return batch, faults
