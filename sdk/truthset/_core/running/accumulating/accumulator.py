"""`Accumulator`, which has the `update`, `compute` and `reset` of a training loop's metric."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import check_measures, recorded_configuration
from truthset._core.results.tracking import Tags, as_step, as_tags
from truthset._core.running.accumulating.batches import Batches
from truthset._core.running.accumulating.joining import Shard, common_form, join_shards
from truthset._core.running.accumulating.ranks import Ranks
from truthset._core.running.evaluate import evaluate
from truthset._core.store.store import Store
from truthset._core.tasks import task_of
from truthset._io.batches import BatchReader
from truthset_evaluators.evaluator import Evaluator, as_setting
from truthset_schemas.cases import case_from_content
from truthset_schemas.errors import (
    InputError,
    ParameterError,
    TruthsetError,
    TruthsetWarning,
    UsageError,
    listed,
    memory_errors,
    require_name,
    shown,
)
from truthset_schemas.models import predictions_from_content
from truthset_schemas.sample import TestSample
from truthset_schemas.settings import FLAG, validate_settings


class Accumulator:
    """Collects the batches of a training loop, and scores them together.

    It takes the arrays or tensors of the evaluator's task, on any device, or lists of `Inference`
    and `GroundTruth` for any evaluator. It keeps copies, and does not need torch.

    Raises `TruthsetError` if an argument is invalid, or the task has no such option.

    Parameters
    ----------
    store
        Where `compute` keeps each evaluation. By default it stays in memory.
    model, tests
        The names of the model and of the test case in results and in a store.
    classes
        The class names: a list that counts from 0, or a dict by class number. By default, a class
        is named by its number.
    distributed
        Whether `compute` gathers the ranks when `torch.distributed` is initialized. Pass False if
        only one rank validates.
    process_group
        The ranks to gather. By default, all.
    options
        How the task reads its arrays: `box_format` and `mask_threshold` for detection, `scores` and
        `ignore_label` for classification, and `scores` for segmentation.

    Examples
    --------
    >>> from truthset.evaluators import ClassificationEvaluator
    >>> metric = Accumulator(ClassificationEvaluator(), classes=["cat", "dog"], scores="logits")
    >>> metric.update([[2.0, -1.0], [0.5, 0.1]], [0, 1])
    >>> metric.compute()["accuracy"]
    0.5
    >>> metric.evaluation.labels["cat"]["recall"]
    1.0
    """

    @validate_settings(distributed=FLAG)
    def __init__(
        self,
        evaluator: Evaluator,
        *,
        store: Store | str | os.PathLike[str] | None = None,
        model: str = "model",
        tests: str = "validation",
        classes: Sequence[str] | Mapping[int, str] | None = None,
        distributed: bool = True,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(evaluator, Evaluator):
            raise UsageError(
                f"Accumulator takes an instance of an Evaluator, not {shown(evaluator)}"
            )
        recorded_configuration(evaluator)  # Any error should come before the first epoch.
        check_measures(evaluator)
        self._model = require_name("Accumulator", model, "model")
        self._tests = require_name("Accumulator", tests, "tests")
        self._store = store if store is None or isinstance(store, Store) else Store(store)
        self._group, self._distributed = process_group, distributed
        self._reader = _reader_for(evaluator, classes, options)
        self._settings = {
            "evaluator": type(evaluator).__qualname__,
            "tests": tests,
            "classes": dict(self._reader.classes or {}),
            **as_setting(options),
        }
        self._evaluation: Evaluation | None = None
        self._scored: object = None  # What the evaluation was made from.
        self._revision = 0
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        """Frameworks copy the module that holds a metric. A copy has the batches, but no result."""
        return vars(self) | {"_evaluation": None, "_scored": None}

    @property
    def evaluation(self) -> Evaluation | None:
        """The evaluation of the last `compute`, with every match. `reset` leaves it.

        It is None before the first, and on every rank but 0.
        """
        return self._evaluation

    def reset(self) -> None:
        """Forget the batches, as at the end of an epoch."""
        self._batches, self._calls = Batches(self._reader), 0
        self._revision += 1

    def update(
        self,
        predictions: Any,
        targets: Any,
        *,
        ids: Any = None,
        metadata: Any = None,
        samples: Sequence[TestSample] | None = None,
    ) -> None:
        """Validate a batch, and keep a copy of it.

        Raises `TruthsetError` if the batch is invalid. None of it is then kept, and earlier batches
        all are.

        Parameters
        ----------
        predictions, targets
            One of each for every sample, in a form that the evaluator's task takes.
        ids
            An integer or text for each sample. An id that is given again counts once. By default,
            the samples' ids, or a detection target's `image_id`.
        metadata
            Values to slice by: a dict for each sample, or one dict with a list for each key.
        samples
            In place of `metadata`, the `TestSample` that the evaluator is given for each row.
        """
        number, self._calls = self._calls, self._calls + 1
        try:
            with memory_errors("reading it"):
                self._batches.add(number, predictions, targets, ids, metadata, samples)
        except Exception as error:
            ranks = Ranks(self._group, distributed=self._distributed)
            place = f"batch {number}" + (f" on rank {ranks.rank}" if ranks.count > 1 else "")
            if isinstance(error, InputError | UsageError):
                cls = InputError if isinstance(error, InputError) else UsageError
                raise cls(f"{place}: {error}") from None
            cause = f"{type(error).__name__}: {error}"
            raise TruthsetError(f"{place} cannot be read: {cause}") from error
        self._revision += 1

    def compute(
        self,
        *,
        step: int | None = None,
        tags: Tags | None = None,
        model_version: str | int | None = None,
    ) -> dict[str, float]:
        """Score all the batches, store the evaluation, and return its defined metrics by name.

        Under `torch.distributed` every rank must call it, and all get the same numbers or an error.
        Rank 0 scores and stores, with its own arguments. Repeating a call stores nothing more.

        Raises `TruthsetError` if there are no batches, or they cannot be scored or stored. The
        batches are kept.

        Parameters
        ----------
        step, tags, model_version
            What the evaluation is stored with, as for `evaluate` and `Predictions`.
        """
        batches, caught = self._batches, list[Warning | str]()

        def contribute() -> Shard:
            as_step(step), as_tags(tags)  # Checked on every rank, so that all fail alike.
            if not isinstance(model_version, int | None):
                require_name("compute", model_version, "model_version")
            size = batches.largest
            return Shard(batches.entries, batches.form, size, self._settings, self._revision)

        def combine(shards: list[Shard]) -> tuple[dict[str, float], list[str]]:
            key = [shard.revision for shard in shards], as_step(step), as_tags(tags), model_version
            if self._evaluation is not None and key == self._scored:
                return _numbers(self._evaluation, self._reader.evaluator), []
            # A warning that is raised as an error must not leave one rank behind the others.
            with warnings.catch_warnings(record=True) as records:
                warnings.simplefilter("always", TruthsetWarning)
                evaluation = self._evaluate(shards, *key[1:])
            self._evaluation, self._scored = evaluation, key
            notes = list(evaluation.warnings)
            caught.extend(item.message for item in records if str(item.message) not in notes)
            return _numbers(evaluation, self._reader.evaluator), notes

        ranks = Ranks(self._group, distributed=self._distributed)
        numbers, notes = ranks.reduce(contribute, combine)
        batches.mark_scored()
        for message in (*notes, *caught):
            warnings.warn(message, TruthsetWarning, stacklevel=2)
        return numbers

    def _evaluate(
        self, shards: list[Shard], step: int | None, tags: Tags, version: str | int | None
    ) -> Evaluation:
        form = common_form(shards)
        reader = self._batches.reader_for(form.are_objects)
        with memory_errors("joining the batches"):
            truth, predicted = join_shards(shards, form, reader)
        return evaluate(
            predictions_from_content(self._model, predicted, version),
            case_from_content(self._tests, truth, reader.classes),
            reader.evaluator,
            store=self._store,
            progress=False,
            step=step,
            tags=tags,
        )


def _reader_for(evaluator: Evaluator, classes: Any, options: Mapping[str, Any]) -> BatchReader:
    task = task_of(evaluator)
    cls = (task and task.batch_reader) or BatchReader
    parameters = list(inspect.signature(cls).parameters.values())[2:]
    known = [parameter.name for parameter in parameters]
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    if not takes_any and (unknown := [name for name in options if name not in known]):
        raise UsageError(
            f"Accumulator has no option {listed(unknown)}. The options for "
            f"{type(evaluator).__name__} are {listed(known) or 'none'}"
        )
    try:
        return cls(evaluator, classes, **options)
    except ParameterError as error:
        raise ParameterError(error.parameter, error.problem, "Accumulator") from None


def _numbers(evaluation: Evaluation, evaluator: Evaluator) -> dict[str, float]:
    values = {"score": None if evaluator.score_metric else evaluation.score, **evaluation.metrics}
    defined = {name: float(value) for name, value in values.items() if isinstance(value, Real)}
    return {name: value for name, value in defined.items() if not math.isnan(value)}
