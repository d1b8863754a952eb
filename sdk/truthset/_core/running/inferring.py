"""Gets an inference for each sample: a saved one, or else one from the model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from truthset._core.running.backlog import (
    MOST_FAILURES_ANNOUNCED,
    Backlog,
    Outcome,
    failure_report,
    work_through,
)
from truthset._core.running.calls import Calls
from truthset._core.running.faults import Fault
from truthset._core.running.model_runner import InferenceRunner, Question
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
    calls: Calls | None = None,
    inferred: Callable[[int, Any], None] | None = None,
) -> tuple[list[Any], int]:
    """Return an inference for each input, and how many of them had been saved.

    If they are being saved, the model goes on past a sample on which it fails. If failures are
    recorded, such a sample has its `Fault`. `inferred` is given each new one, with its place.
    """
    calls = calls or Calls()
    made: list[Any] = [None] * len(inputs.ids)
    files = InputStates(() if saved is None else inputs.samples)
    if saved is not None and reset:
        saved.withdraw(inputs.keys)
    elif saved is not None:
        made = saved.find(inputs.keys, files)
    wanted = [
        Question(place, inputs.ids[place], inputs.samples[place])
        for place, inference in enumerate(made)
        if inference is None
    ]
    if reused := len(made) - len(wanted):
        say(
            f"reused {reused:,} of {counted(len(made), 'inference')} of {model.name!r}. "
            "If the model has changed since, pass reset=True"
        )

    asker, faults = InferenceRunner(model, returns, saved is not None, calls), dict[str, Fault]()
    with contextlib.ExitStack() as stack:
        activity = stack.enter_context(Activity(f"running {model.name}", len(made), shown=progress))
        stack.callback(model._expect, ())
        activity.done = reused
        ask: Callable[[Backlog], Iterator[Outcome]] = asker.outcomes
        if cluster is not None and wanted:
            ask = stack.enter_context(cluster.asking(asker, wanted))
        size = model.batch_size or 1
        for place, outcome in work_through(
            ask,
            (wanted[start : start + size] for start in range(0, len(wanted), size)),
            goes_on=asker.goes_on,
            calls=calls,
            has_successes=bool(reused),
        ):
            if isinstance(outcome, Fault):
                made[place] = faults[inputs.ids[place]] = outcome
                if asker.goes_on and len(faults) <= MOST_FAILURES_ANNOUNCED:
                    say(str(outcome.error))
                continue
            made[place] = outcome.inference
            activity.done += 1
            if saved is not None:
                saved.add((inputs.keys[place], files.given(place, outcome.held), outcome.inference))
            if inferred is not None:
                inferred(place, outcome.inference)
    if saved is not None:
        saved.flush()
    untried = len(made) - activity.done - len(faults) if asker.goes_on else 0
    if faults and (untried or not activity.done or not calls.records_failures):
        raise failure_report(faults, untried, activity.done if saved else 0, "inference", reset)
    return made, reused
