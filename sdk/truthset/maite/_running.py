"""Evaluates a model, a dataset and a metric, each of which may be MAITE's."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import check_measures, recorded_configuration
from truthset._core.results.tracking import Tags, as_step, as_tags
from truthset._core.running import evaluate as core
from truthset._core.running.assembly import assemble
from truthset._core.running.calls import CallPolicy
from truthset._core.running.evaluator_pass import EvaluatorPass
from truthset._core.running.executors import Executor, cluster_for
from truthset._core.running.inference import infer
from truthset._core.running.parts import part_folders
from truthset._core.running.plan import Plan, align
from truthset._core.running.scoring import Workers
from truthset._core.store.garbage import remove_parts
from truthset._core.store.inferences import SavedInferences
from truthset._core.store.store import Store
from truthset._core.tasks import Task, find_task, task_of
from truthset.maite._augmenting import Augmented
from truthset.maite._from_dataset import from_dataset
from truthset.maite._from_metric import from_metric
from truthset.maite._from_model import ModelCaller, from_model
from truthset.maite._sources import TASKS, source_of
from truthset.maite._to_metric import StorePlace
from truthset.maite._tracking.streams import has_tracks
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase, TestSuite, cases_of, content_of
from truthset_schemas.errors import InputError, TruthsetWarning, UsageError, shown
from truthset_schemas.models import Model
from truthset_schemas.settings import COUNT, validate_settings


@validate_settings(workers=COUNT)
def evaluate(
    model: Any,
    dataset: Any,
    evaluator: Any = None,
    *,
    augmentations: Sequence[Any] | None = None,
    store: StorePlace = None,
    reset: bool = False,
    executor: Executor = "local",
    workers: int | None = None,
    gpus_per_worker: float = 0,
    progress: bool = True,
    step: int | None = None,
    tags: Tags | None = None,
) -> Evaluation:
    """Return what `truthset.evaluate` does. The model, dataset and metric may each be MAITE's.

    Parameters
    ----------
    dataset
        A MAITE dataset or `DataLoader`, a `TestCase` or a `TestSuite`.
    evaluator
        By default, the built-in one for the dataset's task.
    augmentations
        MAITE augmentations, each of which is applied to every image on its own. None in the list
        stands for the images as they are. A sample then has `augmentation` and `original_id` in its
        metadata, beside the augmentation's settings and whatever it adds to a datum's metadata.
        The evaluation has a sample for each image under each augmentation.
    """
    step, tags = as_step(step), as_tags(tags)
    tests = dataset if isinstance(dataset, TestCase | TestSuite) else from_dataset(dataset)
    wrapped = model if isinstance(model, Model) else from_model(model)
    if evaluator is None:
        evaluator = cast(Task, find_task(task_of_case(tests))).evaluator()
    task = task_of(evaluator)
    # A subclass may score other kinds of prediction than its base does.
    is_unchanged = task and task.name in TASKS and type(evaluator) is task.evaluator
    if task and is_unchanged and isinstance(wrapped.infer, ModelCaller):
        wrapped = replace(wrapped, infer=replace(wrapped.infer, task=task.name))
    scorer = evaluator if isinstance(evaluator, Evaluator) else from_metric(evaluator)
    if augmentations is None:
        return core.evaluate(
            wrapped,
            tests,
            scorer,
            store=store,
            reset=reset,
            executor=executor,
            workers=workers,
            gpus_per_worker=gpus_per_worker,
            progress=progress,
            step=step,
            tags=tags,
        )
    if any(has_tracks(content_of(case)) for case in cases_of(tests)):
        raise UsageError("augmentations apply to images: for videos, use maite.tasks.evaluate")
    if not isinstance(augmentations, Sequence) or not augmentations:
        raise UsageError(
            f"augmentations cannot be {shown(augmentations)}: it takes a list of one or more"
        )

    recorded_configuration(scorer)  # Any error should come before the model runs.
    check_measures(scorer)
    destination = store if store is None or isinstance(store, Store) else Store(store)
    augmented = Augmented(tests, augmentations)
    wrapped, variant = wrapped._for_cases(cases_of(tests))
    version, inputs = None if wrapped.version is None else str(wrapped.version), augmented.inputs()
    with contextlib.ExitStack() as stack:
        cluster, saved = cluster_for(stack, executor, workers, gpus_per_worker), None
        pool = Workers(workers or 1, cluster)
        if cluster is not None and pool.suit(scorer):
            cluster.require_sendable(scorer, type(scorer).__name__)
        if destination is not None:  # Augmentations may be random, so these serve only to resume.
            scope = f"{variant} {version} {augmented.scope()}"
            saved = SavedInferences(
                destination.path, wrapped.name, None, tests=augmented.name, variant=scope
            )
            stack.enter_context(saved)
        runner = augmented.wrap_model(wrapped)
        outputs, reused, _ = infer(
            runner, inputs, saved, reset=reset, progress=progress, cluster=cluster
        )
        augmented_tests, predictions = augmented.results(inputs, list(outputs))
        plan = Plan(augmented_tests)
        inferences = align(predictions, plan, [])
        scoring = EvaluatorPass(
            plan, scorer, CallPolicy(), pool, None, reset=reset, progress=progress
        )
        evaluation = assemble(
            plan,
            scorer,
            scoring.finish(plan.batch(inferences), np.arange(len(inferences)))[0],
            model=wrapped.name,
            model_version=version,
            reused=reused,
            warnings=plan.index.warnings,
            step=step,
            tags=tags,
        )
        if destination is not None and saved is not None:
            destination.add(evaluation)
            saved.discard()
    if destination is not None:  # The evaluation has the inferences alone, in other parts.
        remove_parts(destination.path, part_folders(outputs))
    for warning in evaluation.warnings:
        warnings.warn(warning, TruthsetWarning, stacklevel=3)
    return evaluation


def task_of_case(tests: TestCase[Any, Any] | TestSuite) -> str:
    """`detection`, `classification` or `tracking`."""
    if all(has_tracks(content_of(case)) for case in cases_of(tests)):
        return "tracking"
    tasks = {
        source_of(content_of(case).ground_truths, case.sample_ids, predicted=False).task: case.name
        for case in filter(len, cases_of(tests))
    }
    if not tasks:
        raise InputError(f"{tests.name!r} has no samples to evaluate")
    if len(tasks) > 1:
        cases = " and ".join(f"{name!r} is for {task}" for task, name in tasks.items())
        raise InputError(f"in the suite {tests.name!r}, {cases}: evaluate them separately")
    return next(iter(tasks))
