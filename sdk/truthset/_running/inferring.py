"""Calls a model on the samples that have no saved inference."""

from __future__ import annotations

import contextlib
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from truthset._progress import Activity, say
from truthset._running.plan import Inputs
from truthset._running.sample_files import InputStates
from truthset._store.inferences import SavedInferences
from truthset_evaluators.evaluator import failure
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import UsageError, UserCodeError, counted, listed, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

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
) -> tuple[list[Any], int]:
    """Return an inference for each input, and how many of them had been saved."""
    made: list[Any] = [None] * len(inputs.ids)
    files: Sequence[str] = ()
    if saved is not None:
        files = InputStates(inputs.samples)
        if reset:
            saved.withdraw(inputs.keys)
        else:
            made = saved.find(inputs.keys, files)
    wanted = [place for place, inference in enumerate(made) if inference is None]
    if reused := len(made) - len(wanted):
        say(
            f"reused {reused:,} of {counted(len(made), 'inference')} of {model.name!r}. "
            "If the model has changed since, pass reset=True"
        )

    caller = _Caller(model, inputs, returns, goes_on=saved is not None)
    with (
        Activity(f"running {model.name}", len(made), shown=progress) as activity,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(model._expect, ())
        activity.done = reused
        for place, inference in activity.counting(caller.answers(wanted)):
            made[place] = inference
            if saved is not None:
                saved.add((inputs.keys[place], files[place], inference))
    if saved is not None:
        saved.flush()
    caller.raise_failures(sum(one is not None for one in made) if saved else 0, reset)
    return made, reused


class _Caller:
    """Calls the model. If what it makes is being saved, it goes on past a sample that fails."""

    def __init__(
        self, model: Model, inputs: Inputs, returns: type[Inference], *, goes_on: bool
    ) -> None:
        self._model, self._inputs, self._returns = model, inputs, returns
        self._title = f"the model {model.name!r}"
        self._patience = _MOST_FAILURES_IN_A_ROW if goes_on else 1
        self._failed: list[int] = []
        self._first_error: Exception | None = None
        self._in_a_row = self._untried = 0

    def answers(self, places: Sequence[int]) -> Iterator[tuple[int, Inference]]:
        """The inferences that the model makes, each with its place among the inputs."""
        size = self._model.batch_size or 1
        waiting = deque(places[start : start + size] for start in range(0, len(places), size))
        self._untried = len(places)
        # A run of bad samples must not keep the rest from being tried, so work resumes at the end.
        for take in (waiting.popleft, waiting.pop)[: 2 if self._patience > 1 else 1]:
            self._in_a_row = 0
            while waiting and self._in_a_row < self._patience:
                batch = take()
                coming = waiting[0] if waiting and take == waiting.popleft else ()
                self._model._expect([self._inputs.samples[place] for place in (*batch, *coming)])
                yield from self._ask(batch)

    def raise_failures(self, kept: int, reset: bool) -> None:
        """No metric is computed without the samples that failed."""
        if self._first_error is None:
            return
        first, *others = self._failed
        message = self._describe(first, self._first_error)
        if others:
            ids = listed((self._inputs.ids[place] for place in others), 20)
            message += f". It also failed on {counted(len(others), 'other sample')}: {ids}"
        if self._untried and self._patience > 1:
            message += (
                f". It kept failing, so it was not tried on {counted(self._untried, 'sample')}"
            )
        if kept:
            how = "the same call without reset" if reset else "the same call"
            message += f". The store has its {counted(kept, 'other inference')}, so {how} resumes"
        raise UserCodeError(message) from self._first_error

    def _ask(self, places: Sequence[int]) -> Iterator[tuple[int, Inference]]:
        samples = [self._inputs.samples[place] for place in places]
        batched = self._model.batch_size is not None
        try:
            answer = self._model.infer(samples if batched else samples[0])
            if batched:
                answer = list(answer) if isinstance(answer, Iterable) else answer
        except Exception as error:
            if len(places) == 1:
                self._note(places[0], error)
                return
            say(f"{self._title} failed on a batch ({error!r}), so its samples go one at a time")
        else:
            if any(map(operator.is_not, samples, map(self._inputs.samples.__getitem__, places))):
                raise UsageError(
                    f"{self._title} reordered the list that it was given, so its answers cannot be "
                    "told apart: sort a copy, and answer in the order given"
                )
            self._in_a_row, self._untried = 0, self._untried - len(places)
            yield from self._checked(places, answer if batched else [answer])
            return
        for place in places:
            if self._in_a_row < self._patience:
                yield from self._ask([place])

    def _checked(self, places: Sequence[int], answers: Any) -> Iterator[tuple[int, Inference]]:
        ids, samples = self._inputs.ids, self._inputs.samples
        wanted = (
            "Inference" if self._returns is Inference else f"instance of {self._returns.__name__}"
        )
        if not isinstance(answers, list) or len(answers) != len(places):
            given = counted(len(answers), "value") if isinstance(answers, list) else shown(answers)
            raise UsageError(
                f"{self._title} must return one Inference for each sample of a batch, but it "
                f"returned {given} for {counted(len(places), 'sample')}: "
                f"{listed(ids[place] for place in places)}"
            )
        for place, inference in zip(places, answers, strict=True):
            if not isinstance(inference, self._returns):
                raise UsageError(
                    f"{self._title} must return an {wanted}, but for "
                    f"sample {ids[place]}, {shown(samples[place])}, it returned {shown(inference)}"
                )
            check_mirror(samples[place], inference)
            yield place, inference

    def _note(self, place: int, error: Exception) -> None:
        self._first_error = self._first_error or error
        self._failed.append(place)
        self._in_a_row += 1
        self._untried -= 1
        if self._patience > 1 and len(self._failed) <= _MOST_FAILURES_ANNOUNCED:
            say(self._describe(place, error))

    def _describe(self, place: int, error: Exception) -> str:
        return str(
            failure(self._title, self._inputs.ids[place], self._inputs.samples[place], error)
        )
