"""The base class of all evaluators."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from truthset_evaluators.awaiting import call
from truthset_evaluators.measures import computing
from truthset_evaluators.measures.declared import declared_measures
from truthset_native import Bools
from truthset_schemas.columns import arrays
from truthset_schemas.errors import TruthsetError, UsageError, UserCodeError, listed, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import Batch, BatchResult, Results

if TYPE_CHECKING:
    from truthset_evaluators.error_analysis import ErrorAnalysis
    from truthset_evaluators.resampling import MetricKey, Resampler

Metrics = Mapping[str, float | None]
Caller = Callable[..., Any]  # Takes a function and its arguments, as `call` does.
BatchSplitting = Literal["always", "across_machines", "never"]
E = TypeVar("E", bound="Evaluator")
Aggregate = Callable[[E, Sequence[SampleEvaluation]], Metrics]
_SCORING_METHODS = ("evaluate_sample", "evaluate_batch")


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
        The name that results are filed under. By default, the name of the class.
    version
        Text or a number that changes when the results of `evaluate_sample` may. With it, a store
        saves those results as they come, and reuses them.
    batch_splitting
        Whether a batch may be split among workers: `always`, only `across_machines` for an
        evaluator that already uses every core, or `never` for one whose results depend on the
        whole batch, unless `for_parts` settles that. A subclass that overrides `evaluate_sample`
        does not inherit it.

    Examples
    --------
    >>> class Exact(Evaluator):
    ...     def evaluate_sample(self, sample, ground_truth, inference):
    ...         return SampleResult(score=ground_truth == inference)
    >>> Exact().evaluate_sample("2 + 2", "4", "4").score
    1.0
    """

    # `measures` and `version` have no default here: a dataclass's field would inherit it.
    task: str = "Evaluator"
    score_metric: str | None = None
    batch_splitting: BatchSplitting = "always"
    _configuration: Mapping[str, Any] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if any(cls.task == base.__name__ for base in cls.__mro__[1:]) and "task" not in vars(cls):
            cls.task = cls.__name__

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one sample. It runs once for each sample, however many test cases hold it."""
        raise UsageError(f"{type(self).__name__} must define evaluate_sample or evaluate_batch")

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many samples. Return a `SampleResult` for each, in order, or a `BatchResult`."""
        return list(score_each(self, batch))

    def for_parts(self, batch: Batch) -> Evaluator | None:
        """Return an evaluator that can score this batch in parts, or None if there is none.

        Override it where `evaluate_batch` depends on all samples, as on which classes occur. It is
        called once, before a batch is split to save memory or for Ray, and is given the whole
        batch, whose inferences are read on demand. The `evaluate_batch` of what it returns must
        give any part the results that it has in the whole. It is not used for a subclass that
        scores in its own way and inherits this method.
        """
        return None

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the metrics of any subset of the results. Override it where no measure fits.

        By default, it returns the measures, and the mean of each numeric sample metric that no
        measure reads.
        """
        return _measure_values(self, results, not_averaged=())

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the metrics of each class in any subset of the results. By default, none."""
        return {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return plots of any subset of the results. By default, none."""
        return ()

    @property
    def configuration(self) -> Mapping[str, Any]:
        """The settings to record. By default, the attributes named as `__init__`'s arguments."""
        settings = self._configuration
        if settings is None:
            names = (
                name for name in inspect.signature(type(self)).parameters if name != "configuration"
            )
            settings = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return settings_as_json(settings) | settings_as_json(self.required_configuration())

    @configuration.setter
    def configuration(self, settings: Mapping[str, Any]) -> None:
        self._configuration = settings

    def required_configuration(self) -> Mapping[str, Any]:
        """Return the settings that `from_configuration` needs. By default, none.

        They are recorded even if a subclass has other arguments, or sets its own `configuration`.
        """
        return {}

    @classmethod
    def from_configuration(cls, configuration: Mapping[str, Any]) -> Evaluator:
        """Recreate an evaluator from its recorded settings, which have been through JSON.

        A store calls this on the evaluator of a registered `Task`. By default, it passes the
        settings that `__init__` accepts, unless they equal its defaults.
        """
        parameters = inspect.signature(cls).parameters
        arguments = {
            name: value
            for name, value in configuration.items()
            if name in parameters and value != as_setting(parameters[name].default)
        }
        return cls(**arguments)

    def scoring_choices(self) -> Sequence[ReaderChoice]:
        """Return what scoring assumes, to be added to `reader_choices`. By default, nothing."""
        return ()

    def explain_errors(self, results: Results) -> ErrorAnalysis | None:
        """Return an `ErrorAnalysis` of these results, or None to use only their matches."""
        return None

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler | None:
        """Return a fast function for bootstrap draws, or None to call `aggregate` on each draw.

        The function takes an integer array of shape (n_draws, len(results)), which counts each
        sample in each draw. It returns the metrics as an array of shape (n_draws, len(metrics)),
        with NaN where one is undefined. Several threads may call it at once. It is not used for a
        subclass that overrides `aggregate` and inherits this method.
        """
        return None


def with_subclass_measures(
    *, not_averaged: Sequence[str] = ()
) -> Callable[[Aggregate[E]], Aggregate[E]]:
    """Decorate the `aggregate` of an evaluator that others will extend.

    A subclass that calls `super().aggregate(results)` then also gets the values of its own
    measures, and the means of the sample metrics that it adds, as it would from `Evaluator`.

    Parameters
    ----------
    not_averaged
        This class's own sample metrics, so that they are not mistaken for a subclass's.
    """

    def decorate(method: Aggregate[E]) -> Aggregate[E]:
        @functools.wraps(method)
        def aggregate(self: E, results: Sequence[SampleEvaluation]) -> Metrics:
            metrics = method(self, results)
            if type(self).aggregate is aggregate:
                return metrics  # The runner adds the stored measures itself.
            owner = next(
                cls for cls in type(self).__mro__ if vars(cls).get("aggregate") is aggregate
            )
            skipped = (*metrics, *not_averaged) if overrides_scoring(self, owner) else None
            return {**metrics, **_measure_values(self, results, skipped)}

        vars(aggregate)["not_averaged"] = tuple(not_averaged)
        return aggregate

    return decorate


def _measure_values(
    evaluator: Evaluator, results: Sequence[SampleEvaluation], not_averaged: Iterable[str] | None
) -> Metrics:
    """Compute the declared measures and, unless `not_averaged` is None, the default means."""
    subset, measures = Results.of(results), declared_measures(evaluator)
    if not_averaged is not None:
        sample_metrics = subset.whole.metrics.values_at(subset.rows)
        measures |= computing.default_means(measures, sample_metrics, not_averaged)
    return computing.overall(measures, subset)


def has_status(whole: BatchResult, *statuses: str) -> Bools:
    """Return the mask of the matches that have one of these statuses."""
    return arrays.is_among(whole.matches.fields()["status"].array, *statuses)


def mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None. It does not depend on their order."""
    defined = [value for value in values if value is not None]
    try:
        return math.fsum(defined) / len(defined) if defined else None
    except ValueError:  # Infinities of both signs.
        return None


def settings_as_json(settings: object) -> dict[str, Any]:
    """Convert settings to a JSON object. A bare value goes under the key `configuration`."""
    recorded = as_setting(settings)
    return recorded if isinstance(recorded, dict) else {"configuration": recorded}


def _name_of(value: object) -> str:
    return getattr(value, "__qualname__", type(value).__qualname__)


def as_setting(value: Any, unknown: Callable[[Any], str] = _name_of) -> Any:
    """Convert a setting to JSON. A value with no JSON form is replaced by `unknown(value)`."""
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


def definer_of(evaluator: Evaluator, *names: str) -> type:
    """Return the first class in the evaluator's MRO that defines one of these attributes."""
    return next(cls for cls in type(evaluator).__mro__ if vars(cls).keys() & set(names))


def overrides_scoring(evaluator: Evaluator, base: type) -> bool:
    """Whether the evaluator scores samples with a method that `base` does not have."""
    is_on_instance = not vars(evaluator).keys().isdisjoint(_SCORING_METHODS)
    return is_on_instance or definer_of(evaluator, *_SCORING_METHODS) not in base.__mro__


def works_on_batches(evaluator: Evaluator) -> bool:
    """Whether to call `evaluate_batch`. That would bypass a subclass's own `evaluate_sample`."""
    definer = definer_of(evaluator, *_SCORING_METHODS)
    return definer is not Evaluator and "evaluate_batch" in vars(definer)


def batch_splitting_of(evaluator: Evaluator) -> BatchSplitting:
    """Return the evaluator's `batch_splitting`, unless a subclass scores sample by sample."""
    splitting = evaluator.batch_splitting
    if splitting not in get_args(BatchSplitting):
        raise UsageError(
            f"{type(evaluator).__name__}.batch_splitting cannot be {shown(splitting)}: it takes "
            f"one of {listed(get_args(BatchSplitting))}"
        )
    definer = definer_of(evaluator, "evaluate_sample", "batch_splitting")
    is_declared = "batch_splitting" in vars(evaluator).keys() | vars(definer).keys()
    return splitting if is_declared or works_on_batches(evaluator) else "always"


def _is_declared_with_scoring(evaluator: Evaluator, name: str) -> bool:
    """Whether an attribute comes from the class that scores, or from one of its subclasses."""
    definer = definer_of(evaluator, *_SCORING_METHODS, name)
    return name in vars(evaluator).keys() | vars(definer).keys() and works_on_batches(evaluator)


def declares_splitting(evaluator: Evaluator) -> bool:
    """Whether the class of an `evaluate_batch` says itself that a batch may be split."""
    is_declared = _is_declared_with_scoring(evaluator, "batch_splitting")
    return is_declared and evaluator.batch_splitting != "never"


def has_for_parts(evaluator: Evaluator) -> bool:
    """Whether `for_parts` was written for the method that scores."""
    is_on_instance = not vars(evaluator).keys().isdisjoint(_SCORING_METHODS)
    return _is_declared_with_scoring(evaluator, "for_parts") and not is_on_instance


def is_rescored_on_merge(evaluator: Evaluator) -> bool:
    """Whether `merge` scores the whole batch again, instead of joining the shards' results.

    A subclass's own `evaluate_batch` may be costly, so it must declare `never` itself.
    """
    is_declared = _is_declared_with_scoring(evaluator, "batch_splitting")
    return is_declared and evaluator.batch_splitting == "never"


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
    """Return the error to report when a user's function raises on a sample."""
    cause = str(error) if isinstance(error, TruthsetError) else f"{type(error).__name__}: {error}"
    return UserCodeError(f"{what} failed on sample {sample_id}, {shown(sample)}: {cause}")
