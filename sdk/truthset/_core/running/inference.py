"""Gets an inference for each sample, from the store or else from the model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from truthset._core.running.batch_queue import (
    MAX_FAILURES_PRINTED,
    BatchQueue,
    Outcome,
    failure_report,
    process_batches,
)
from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import Fault
from truthset._core.running.model_runner import InferenceRunner, Request
from truthset._core.running.plan import Inputs
from truthset._core.running.sample_files import InputStates
from truthset._core.store.inferences import SavedInferences
from truthset._io.progress import Activity, say
from truthset_schemas.errors import counted
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster


def infer(
    model: Model,
    inputs: Inputs,
    saved: SavedInferences | None,
    *,
    reset: bool,
    progress: bool,
    returns: type[Inference] = Inference,
    cluster: Cluster | None = None,
    calls: CallPolicy | None = None,
    on_inference: Callable[[int, Any], None] | None = None,
) -> tuple[list[Any], int]:
    """Return an inference for each input, and the number that were reused from the store.

    With `saved`, the model continues after a sample on which it fails. If failures are recorded,
    such a sample's entry is its `Fault`. `on_inference` is called with the position and the value
    of each new inference.
    """
    calls = calls or CallPolicy()
    inferences: list[Any] = [None] * len(inputs.ids)
    files = InputStates(() if saved is None else inputs.samples)
    if saved is not None and reset:
        saved.withdraw(inputs.keys)
    elif saved is not None:
        inferences = saved.find(inputs.keys, files)
    requests = [
        Request(position, inputs.ids[position], inputs.samples[position])
        for position, inference in enumerate(inferences)
        if inference is None
    ]
    if reused := len(inferences) - len(requests):
        say(
            f"reused {reused:,} of {counted(len(inferences), 'inference')} of {model.name!r}. "
            "If the model has changed since, pass reset=True"
        )

    runner, faults = InferenceRunner(model, returns, saved is not None, calls), dict[str, Fault]()
    with contextlib.ExitStack() as stack:
        activity = stack.enter_context(
            Activity(f"running {model.name}", len(inferences), shown=progress)
        )
        stack.callback(model._expect, ())
        activity.done = reused
        process: Callable[[BatchQueue], Iterator[Outcome]] = runner.outcomes
        if cluster is not None and requests:
            process = stack.enter_context(cluster.inference_pool(runner, requests))
        size = model.batch_size or 1
        for position, outcome in process_batches(
            process,
            (requests[start : start + size] for start in range(0, len(requests), size)),
            keep_going=runner.keep_going,
            calls=calls,
            has_successes=bool(reused),
        ):
            if isinstance(outcome, Fault):
                inferences[position] = faults[inputs.ids[position]] = outcome
                if runner.keep_going and len(faults) <= MAX_FAILURES_PRINTED:
                    say(str(outcome.error))
                continue
            inferences[position] = outcome.inference
            activity.done += 1
            if saved is not None:
                state = files.with_held_state(position, outcome.held)
                saved.add((inputs.keys[position], state, outcome.inference))
            if on_inference is not None:
                on_inference(position, outcome.inference)
    if saved is not None:
        saved.flush()
    untried = len(inferences) - activity.done - len(faults) if runner.keep_going else 0
    if faults and (untried or not activity.done or not calls.records_failures):
        raise failure_report(faults, untried, activity.done if saved else 0, "inference", reset)
    return inferences, reused
