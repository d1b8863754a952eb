"""`evaluate`, which scores a model on test cases."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import recorded_configuration, version_of
from truthset._core.results.run_data import new_id
from truthset._core.results.tracking import Tags, as_step, as_tags
from truthset._core.running.assembly import assemble
from truthset._core.running.calls import CallPolicy
from truthset._core.running.evaluator_pass import EvaluatorPass
from truthset._core.running.executors import Executor, cluster_for
from truthset._core.running.faults import Fault
from truthset._core.running.inference import Inferred, infer
from truthset._core.running.parts import MatchWriter, in_memory, is_large, part_folders, written
from truthset._core.running.plan import Plan, align
from truthset._core.running.regrouping import in_scoring_order
from truthset._core.running.saved_results import SavedResults
from truthset._core.running.scoring import Workers
from truthset._core.store.drafts import drafting
from truthset._core.store.inferences import SavedInferences
from truthset._core.store.store import Store
from truthset._io.progress import Activity
from truthset_evaluators.evaluator import Evaluator, works_on_batches
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import (
    ParameterError,
    TruthsetWarning,
    UsageError,
    option,
    require_name,
    shown,
)
from truthset_schemas.models import Model, Predictions, predicted_content
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import Batch, rows_of
from truthset_schemas.settings import COUNT, COUNT_FROM_ZERO, one_of, validate_settings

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
    step: int | None
    tags: Tags | None
    trust_ids: bool


@overload
def evaluate(
    model: Model | Predictions[Any] | Evaluation,
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Evaluator,
    **options: Unpack[_Options],
) -> Evaluation: ...
@overload
def evaluate(
    model: Model | Predictions[Any] | Evaluation,
    tests: TestCase[Any, Any] | TestSuite,
    evaluator: Mapping[str, Evaluator],
    **options: Unpack[_Options],
) -> dict[str, Evaluation]: ...
@validate_settings(
    workers=COUNT, concurrency=COUNT, retries=COUNT_FROM_ZERO, on_failure=one_of("raise", "record")
)
def evaluate(
    model: Model | Predictions[Any] | Evaluation,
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
    step: int | None = None,
    tags: Tags | None = None,
    trust_ids: bool = False,
) -> Evaluation | dict[str, Evaluation]:
    """Score a model, or its predictions, on a test case or a suite, and return the `Evaluation`.

    Parameters
    ----------
    model
        A `Model`, its `Predictions`, or an earlier `Evaluation`, whose inferences are scored again.
        That gives the result its model, version, step and tags, and must have every sample with the
        same input.
    evaluator
        An evaluator, or a dict of them by name. The model then runs once, and the result is a dict
        of evaluations with the same keys.
    store
        Where to keep the evaluation. By default it stays in memory, where slices and SQL work too.
        With a store, inferences are saved as they are made, so the same call resumes after a
        failure. So are the sample results of an evaluator that has a `version`. A large run is
        scored in parts, and its evaluation reads from the store.
    reset
        Call the model and the evaluator on every sample, ignoring what the store has saved.
    executor
        `ray` runs the model and the evaluator on the Ray cluster that this process has joined, or
        else the one at `$RAY_ADDRESS`, or else a new one on this machine.
    workers
        The number of processes that run a custom evaluator, by default one. Built-in evaluators
        always use all cores. On Ray, workers also run the model, and the default is as many as fit.
    gpus_per_worker
        The number of GPUs, or the share of one, that Ray reserves for each worker.
    progress
        Whether to report long-running work on standard error.
    concurrency
        The number of calls to `infer`, and to `evaluate_sample`, that may run at once. Functions
        that are not async then run on threads. It cannot be combined with `workers` or Ray.
    retries
        How many times to retry a call that raises. The pause doubles each time.
    on_failure
        With `record`, a sample on which the model or `evaluate_sample` still raises is left out of
        the metrics and listed in the evaluation's `failures`.
    step
        The training step or epoch of the model, which orders its evaluations in a trend.
    tags
        Text, numbers and Booleans to find the evaluation by, such as a commit or a learning rate.
    trust_ids
        Join an earlier evaluation's samples by id, even if their fields differ, as when the files
        have moved.

    Raises
    ------
    InputError
        If a setting is invalid, there are no samples, or a sample has no prediction.
    UsageError
        If an argument, or a value that the model or the evaluator returns, has the wrong type.
    UserCodeError
        If the model or the evaluator raises. The original error is its `__cause__`.
    StoreError
        If the store cannot be read or written.

    Examples
    --------
    >>> import truthset as ts
    >>> class Length(ts.Evaluator):
    ...     def evaluate_sample(self, sample, ground_truth, inference):
    ...         return ts.SampleResult(metrics={"length": len(sample.text)})
    >>> case = ts.TestCase("words", [(ts.Text(word), ts.GroundTruth()) for word in ("a", "bcd")])
    >>> evaluation = ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, Length())
    >>> evaluation.metrics["length"]
    2.0
    >>> evaluation.where("text = 'bcd'").metrics["length"]
    3.0
    """
    evaluators = _evaluators_by_name(model, tests, evaluator)
    for scorer in evaluators.values():
        recorded_configuration(scorer)  # Any error should come before the model runs.
    if concurrency > 1 and (executor == "ray" or workers not in (None, 1)):
        raise ParameterError(
            "concurrency",
            f"overlaps calls in one process, so it cannot be combined with {option('workers')} or "
            "with executor='ray': choose one",
        )
    if trust_ids and not isinstance(model, Evaluation):
        raise ParameterError("trust_ids", "applies only to an Evaluation that is scored again")
    step, tags = as_step(step), as_tags(tags)
    calls = CallPolicy(concurrency, retries, on_failure == "record")
    destination = store if store is None or isinstance(store, Store) else Store(store)
    plan = Plan(tests)
    notes = list(plan.index.warnings)
    added_metadata: Column | None = None
    choices: tuple[ReaderChoice, ...] = ()
    if isinstance(model, Evaluation):
        from truthset._core.running.rescoring import kept_from

        step, tags = model.step if step is None else step, as_tags({**model.tags, **tags})
        model, added_metadata, choices = kept_from(model, plan, trust_ids=trust_ids)
    version = None if model.version is None else str(model.version)
    reused, saved, replaced = 0, None, set[Path]()
    with contextlib.ExitStack() as stack:
        cluster = cluster_for(stack, executor, workers, gpus_per_worker)
        pool, passes = Workers(workers or 1, cluster), {}
        for name, scorer in evaluators.items():
            if cluster is not None and pool.suit(scorer):
                cluster.require_sendable(scorer, type(scorer).__name__)
            results, scorer_version = None, version_of(scorer)
            if not (destination is None or scorer_version is None or works_on_batches(scorer)):
                scope = ascii([model.name, tests.name, name])
                results = SavedResults(stack, destination.path, scorer, scorer_version, scope)
            passes[name] = EvaluatorPass(
                plan, scorer, calls, pool, results, reset=reset, progress=progress
            )

        if isinstance(model, Model):
            model, variant = model._for_cases(plan.cases)
            if destination is not None:
                saved = SavedInferences(
                    destination.path, model.name, version, tests=tests.name, variant=variant
                )
                stack.enter_context(saved)
            inferred = infer(
                model,
                plan.inputs,
                saved,
                reset=reset,
                progress=progress,
                cluster=cluster,
                calls=calls,
                listeners=[scoring.preview for scoring in passes.values() if scoring.wants_preview],
            )
            (batch, faults), reused = _batch_of(plan, inferred), inferred.reused
        else:
            batch = plan.batch(align(model, plan, notes), predicted_content(model).provenance)
            faults = {}
        draft = None
        if destination is not None and is_large(batch.inferences):
            draft = stack.enter_context(drafting(destination.path))
            with Activity("storing inferences", shown=progress):
                stored = written(draft, batch.inferences)
                batch = replace(batch, inferences=in_scoring_order(draft, stored))
        else:
            batch = replace(batch, inferences=in_memory(batch.inferences))

        evaluations, numbers = {}, np.delete(np.arange(len(plan.samples)), list(faults))
        for name, scoring in passes.items():
            writer = None if draft is None else MatchWriter(draft, new_id())
            identity: dict[str, Any] = {} if writer is None else {"id": writer.evaluation_id}
            scored, evaluator_faults = scoring.finish(batch, numbers, writer)
            if draft is not None:  # What was scored may be a copy that goes with the draft.
                kept = np.flatnonzero(~np.isin(numbers, list(evaluator_faults)))
                scored.batch = replace(scored.batch, inferences=stored.take(kept))
            failed = {
                row: (stage, str(fault.error))
                for stage, stage_faults in (("model", faults), ("evaluator", evaluator_faults))
                for row, fault in stage_faults.items()
            }
            evaluations[name] = assemble(
                plan,
                scoring.evaluator,
                scored,
                model=model.name,
                model_version=version,
                reused=reused,
                name=name,
                warnings=notes,
                failed=failed,
                added_metadata=added_metadata
                and added_metadata.take(np.delete(np.arange(len(plan.samples)), list(failed))),
                choices=choices,
                step=step,
                tags=tags,
                **identity,
            )
        if destination is not None:
            with Activity("storing", shown=progress):
                replaced = _store(destination, evaluations.values())
        for scoring in passes.values():
            if scoring.saved is not None:
                scoring.saved.finish()
        # After a failure, keep the inferences so that a rerun repeats only the failed samples.
        if saved is not None and not any(result.failures for result in evaluations.values()):
            saved.discard()
    if destination is not None and replaced:  # Only now that this run no longer claims them.
        from truthset._core.store.garbage import remove_parts

        remove_parts(destination.path, replaced)
    messages = (message for result in evaluations.values() for message in result.warnings)
    for warning in dict.fromkeys(messages):
        warnings.warn(warning, TruthsetWarning, stacklevel=3)
    return evaluations[None] if isinstance(evaluator, Evaluator) else evaluations


def _store(store: Store, evaluations: Iterable[Evaluation]) -> set[Path]:
    """Add evaluations, and return the parts that the store rewrote to give them one layout."""
    replaced = set()
    for evaluation in evaluations:
        inferences = run_of(evaluation)[0].scored.results.batch.inferences
        before = part_folders(inferences)
        store.add(evaluation)
        replaced |= before - part_folders(inferences)
    return replaced


def _evaluators_by_name(model: object, tests: object, evaluator: Any) -> dict[Any, Evaluator]:
    """Check the arguments' types, and return the evaluators. A single one has the key None."""
    _check_type(
        "model", model, Model | Predictions | Evaluation, "a Model, Predictions or an Evaluation"
    )
    _check_type("tests", tests, TestCase | TestSuite, "a TestCase or a TestSuite")
    if isinstance(evaluator, Evaluator) or not (isinstance(evaluator, Mapping) and evaluator):
        expected = "an instance of an Evaluator, or a dict of them by name"
        _check_type("evaluator", evaluator, Evaluator, expected)
        return {None: evaluator}
    for name, item in evaluator.items():
        require_name("evaluate: evaluator", name)
        _check_type(f"evaluator[{name!r}]", item, Evaluator, "an instance of an Evaluator")
    return dict(evaluator)


def _check_type(parameter: str, value: object, classes: Any, expected: str) -> None:
    if not isinstance(value, classes):
        raise UsageError(f"evaluate: {parameter} cannot be {shown(value)}: it takes {expected}")


def _batch_of(plan: Plan, inferred: Inferred) -> tuple[Batch, dict[int, Fault]]:
    """Return the batch of rows that have an inference, and the fault of every other row."""
    inputs, failed = plan.index.inputs, sorted(inferred.faults)
    has_failed = np.isin(inputs, failed)
    faults = {row: inferred.faults[inputs[row]] for row in np.flatnonzero(has_failed).tolist()}
    batch, kept = plan.batch(build.nulls(len(inputs))), inputs[~has_failed]
    if faults:
        batch = rows_of(batch, np.flatnonzero(~has_failed))
    inferences = inferred.inferences.take(kept - np.searchsorted(failed, kept))
    return replace(batch, inferences=inferences), faults
