"""Gets an inference for each sample: a saved one, or else one from the model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from truthset._progress import Activity, say
from truthset._running.asking import Asker, Backlog, Outcome, Question
from truthset._running.faults import Fault
from truthset._running.plan import Inputs
from truthset._running.sample_files import InputStates
from truthset._store.inferences import SavedInferences
from truthset_schemas.errors import UserCodeError, counted, listed
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

if TYPE_CHECKING:
    from truthset._running.on_ray.cluster import Cluster

_MOST_FAILURES_IN_A_ROW = 5  # After these it is the model that is broken, and not the samples.
_MOST_FAILURES_ANNOUNCED = 10


def infer(
    model: Model,
    inputs: Inputs,
    saved: SavedInferences | None,
    *,
    reset: bool,
    progress: bool,
    returns: type[Inference] = Inference,
    cluster: Cluster | None = None,
) -> tuple[list[Any], int]:
    """Return an inference for each input, and how many of them had been saved.

    If they are being saved, the model goes on past a sample on which it fails.
    """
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

    asker, faults = Asker(model, returns, is_saved=saved is not None), dict[str, Fault]()
    with contextlib.ExitStack() as stack:
        activity = stack.enter_context(Activity(f"running {model.name}", len(made), shown=progress))
        stack.callback(model._expect, ())
        activity.done = reused
        ask: Callable[[Backlog], Iterator[Outcome]] = asker.outcomes
        if cluster is not None and wanted:
            ask = stack.enter_context(cluster.asking(asker, wanted))
        for place, outcome in _outcomes(ask, wanted, model.batch_size or 1, asker.is_saved):
            if isinstance(outcome, Fault):
                faults[inputs.ids[place]] = outcome
                if saved is not None and len(faults) <= _MOST_FAILURES_ANNOUNCED:
                    say(str(outcome.error))
                continue
            made[place] = outcome.inference
            activity.done += 1
            if saved is not None:
                saved.add((inputs.keys[place], files.given(place, outcome.held), outcome.inference))
    if saved is not None:
        saved.flush()
    if faults:  # No metric is computed without the samples that failed.
        kept = activity.done if saved else 0
        untried = len(made) - kept - len(faults) if saved else 0
        raise _report(faults, untried, kept, reset) from next(iter(faults.values())).cause
    return made, reused


def _outcomes(
    ask: Callable[[Backlog], Iterator[Outcome]],
    wanted: Sequence[Question],
    size: int,
    goes_on: bool,
) -> Iterator[Outcome]:
    batches = (wanted[start : start + size] for start in range(0, len(wanted), size))
    backlog = Backlog(batches, _MOST_FAILURES_IN_A_ROW if goes_on else 1)
    yield from ask(backlog)
    if goes_on:  # A run of bad samples must not keep the rest from being tried.
        backlog.turn()
        yield from ask(backlog)


def _report(faults: dict[str, Fault], untried: int, kept: int, reset: bool) -> UserCodeError:
    first, *others = faults
    message = str(faults[first].error)
    if others:
        message += (
            f". It also failed on {counted(len(others), 'other sample')}: {listed(others, 20)}"
        )
    if untried:
        message += f". It kept failing, so it was not tried on {counted(untried, 'sample')}"
    if kept:
        how = "the same call without reset" if reset else "the same call"
        message += f". The store has its {counted(kept, 'other inference')}, so {how} resumes"
    return UserCodeError(message)
