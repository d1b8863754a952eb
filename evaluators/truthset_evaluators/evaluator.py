"""The contract of an evaluator."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from truthset_evaluators.awaiting import call
from truthset_evaluators.measures import computing
from truthset_evaluators.measures.declared import declared_measures
from truthset_native import Bools
from truthset_schemas.columns import arrays
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import TruthsetError, UsageError, UserCodeError, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results

if TYPE_CHECKING:
    from truthset_evaluators.error_analysis import ErrorAnalysis
    from truthset_evaluators.resampling import MetricKey, Resampler

Metrics = Mapping[str, float | None]
Caller = Callable[..., Any]  # Takes a function and its arguments, as `call` does.


class Evaluator:
    """Scores inferences in two pure steps: each sample once, then any subset of the results.

    Override `evaluate_sample`, which may be `async`, or `evaluate_batch` to work on columns. The
    rest is optional.

    Attributes
    ----------
    measures
        A dict of `truthset.measures` by name, which defines the metrics and their directions. A
        subclass's are added to those of its bases.
    score_metric
        The metric that is an evaluation's `score`. By default, the mean of the samples' scores.
    task
        What results are filed under. By default, the name of the class.
    version
        Text or a number that changes when the results of `evaluate_sample` may. With it, a store
        saves those results as they come, and reuses them.
    """

    # `measures` and `version` have no default here: a dataclass's field would inherit it.
    task: str = "Evaluator"
    score_metric: str | None = None
    _configuration: Mapping[str, Any] | None = None
    _sample_metrics: tuple[str, ...] = ()  # A built-in one's own, which are not averaged.
    _aggregation_code: str | None = None  # A hash of the code that an adapter runs.
    _can_score = True  # False for a built-in one that a store has made without a user's function.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if any(cls.task == base.__name__ for base in cls.__mro__[1:]) and "task" not in vars(cls):
            cls.task = cls.__name__

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one sample. It runs once a sample, however many test cases hold it."""
        raise UsageError(f"{type(self).__name__} must define evaluate_sample or evaluate_batch")

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many samples, returning one result for each, in order."""
        return list(score_each(self, batch))

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Sum up any subset of the results, where no measure can.

        By default, it gives the measures, and the mean of each numeric sample metric that no
        measure reads.
        """
        return self._measured(results)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Sum up any subset of the results for each class. By default, nothing."""
        return {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Plot any subset of the results. By default, nothing."""
        return ()

    @property
    def configuration(self) -> Mapping[str, Any]:
        """The settings to record. By default, the attributes named as `__init__`'s arguments."""
        settings = self._configuration
        if settings is None:
            names = [
                one for one in inspect.signature(type(self)).parameters if one != "configuration"
            ]
            settings = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return {**settings_as_json(settings), **self._fixed_settings()}

    @configuration.setter
    def configuration(self, settings: Mapping[str, Any]) -> None:
        self._configuration = settings

    def _measured(self, results: Sequence[SampleEvaluation], taken: Iterable[str] = ()) -> Metrics:
        subset, declared = Results.of(results), declared_measures(self)
        metrics = subset.whole.metrics.values_at(subset.rows) if is_custom(self) else ()
        return computing.overall(
            declared | computing.default_means(declared, metrics, taken), subset
        )

    def _with_measures(self, numbers: Metrics, results: Sequence[SampleEvaluation]) -> Metrics:
        """A built-in's numbers and what its subclass adds, for the subclass's own `aggregate`."""
        if is_built_in(definer_of(self, "aggregate")):
            return numbers  # They are added from the stored measures.
        return {**numbers, **self._measured(results, (*numbers, *self._sample_metrics))}

    def _fixed_settings(self) -> Mapping[str, Any]:
        """What a built-in evaluator needs recorded, to be made again from a store."""
        return {}

    @classmethod
    def from_configuration(cls, configuration: Mapping[str, Any]) -> Evaluator:
        """A built-in evaluator made again from what a store has recorded."""
        accepted = inspect.signature(cls).parameters
        return cls(**{name: value for name, value in configuration.items() if name in accepted})

    def explain_errors(self, results: Results) -> ErrorAnalysis | None:
        """What explains the errors in some results, if this task knows more than its matches."""
        return None

    def make_resampler(self, results: Results, wanted: Sequence[MetricKey]) -> Resampler | None:
        """A faster way than `aggregate` to some numbers of many draws, if there is one.

        It is not used for a subclass that has its own `aggregate`.
        """
        return None

    def _is_found(self, whole: BatchResult) -> Bools:
        """Which matches give their target its due: they are paired, under the same label."""
        sides = (whole.matches.fields()[f"{side}_label"].array for side in ("source", "target"))
        (said, said_names), (true, true_names) = map(arrays.codes_of, sides)
        numbers = {name: number for number, name in enumerate(true_names)}
        as_true = np.array([*(numbers.get(name, -2) for name in said_names), -1])[said]
        # A prediction of none of the classes has no label, and then only its score tells.
        scores = arrays.to_numpy(whole.matches.fields()["score"].array, np.nan)
        is_alike: Bools = (as_true == true) | ((said < 0) & (scores != 0)) | (true < 0)
        return has_status(whole, "matched") & is_alike


def has_status(whole: BatchResult, *statuses: str) -> Bools:
    """Which matches have one of these statuses."""
    return arrays.is_among(whole.matches.fields()["status"].array, *statuses)


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined, whatever their order."""
    defined = [value for value in values if value is not None]
    try:
        return math.fsum(defined) / len(defined) if defined else None
    except ValueError:  # Infinities of both signs.
        return None


def settings_as_json(settings: object) -> dict[str, Any]:
    """Settings by name. Something that has no names is recorded under one."""
    recorded = as_setting(settings)
    return recorded if isinstance(recorded, dict) else {"configuration": recorded}


def _name_of(value: object) -> str:
    return getattr(value, "__qualname__", type(value).__qualname__)


def as_setting(value: Any, unknown: Callable[[Any], str] = _name_of) -> Any:
    """A setting as JSON. What has no such form is described by `unknown`, by default by name."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, enum.Enum):
        return as_setting(value.value, unknown)
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): as_setting(item, unknown) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [as_setting(item, unknown) for item in value]
    return unknown(value)


def definer_of(evaluator: Evaluator, *methods: str) -> type:
    """The most derived of the evaluator's classes that defines one of these methods."""
    return next(cls for cls in type(evaluator).__mro__ if vars(cls).keys() & set(methods))


def is_custom(evaluator: Evaluator) -> bool:
    """Whether a user's code scores each sample."""
    return not is_built_in(definer_of(evaluator, "evaluate_sample", "evaluate_batch"))


def works_on_batches(evaluator: Evaluator) -> bool:
    """False if `evaluate_sample` is overridden below `evaluate_batch`, which would bypass it."""
    definer = definer_of(evaluator, "evaluate_sample", "evaluate_batch")
    return definer is not Evaluator and "evaluate_batch" in vars(definer)


def score_each(evaluator: Evaluator, batch: Batch, call: Caller = call) -> Iterator[SampleResult]:
    """Call `evaluate_sample` on each sample, naming the sample if it fails."""
    for sample_id, row in zip(batch.sample_ids, batch, strict=True):
        yield score_one(evaluator, sample_id, row, call)


def score_one(
    evaluator: Evaluator, sample_id: str, row: tuple[Any, Any, Any], call: Caller
) -> SampleResult:
    """Call `evaluate_sample` on a sample, its ground truth and its inference."""
    try:
        result = call(evaluator.evaluate_sample, *row)
    except Exception as error:
        method = f"{type(evaluator).__name__}.evaluate_sample"
        raise failure(method, sample_id, row[0], error) from error
    if not isinstance(result, SampleResult):
        raise UsageError(
            f"{type(evaluator).__name__}.evaluate_sample must return a SampleResult, but for "
            f"sample {sample_id} it returned {shown(result)}"
        )
    return result


def failure(what: str, sample_id: str, sample: Any, error: Exception) -> TruthsetError:
    """The error for a user's function that raised on a sample."""
    cause = str(error) if isinstance(error, TruthsetError) else f"{type(error).__name__}: {error}"
    return UserCodeError(f"{what} failed on sample {sample_id}, {shown(sample)}: {cause}")
