"""An evaluator as a MAITE metric."""

from __future__ import annotations

import inspect
import math
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.evaluators import recorded_configuration
from truthset._core.results.tracking import Tags, as_step, as_tags
from truthset._core.running.evaluate import evaluate
from truthset._core.store.store import Store
from truthset._core.tasks import task_of
from truthset._core.version import __version__
from truthset.maite._collecting import Collector
from truthset.maite._labels import (
    Labels,
    index2label_of,
    numbers_by_name,
)
from truthset_evaluators.classification.evaluator import ClassificationEvaluator
from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.classes import class_name
from truthset_schemas.declarations import is_built_in
from truthset_schemas.errors import InputError, UsageError, listed, require_name, shown
from truthset_schemas.identity import canonical, digest

if TYPE_CHECKING:
    from maite.protocols import DatumMetadata, MetricMetadata
    from maite.protocols.object_detection import ObjectDetectionTarget  # noqa: F401
    from typing_extensions import Unpack

T = TypeVar("T")
StorePlace = Store | str | os.PathLike[str] | None


class Value(float):
    """A float that also passes for an array or a tensor of one number."""

    def numpy(self) -> NDArray[np.float64]:
        """The number as an array with no dimensions."""
        return np.asarray(float(self))

    def item(self) -> float:
        """The number."""
        return float(self)


class MetricAdapter(Generic[T]):
    """Collects batches, and scores them all in `compute`.

    Attributes
    ----------
    return_key
        The name of the headline result.
    evaluation
        The evaluation from the last `compute`, with every match, or None.
    step, tags, model_version
        What the next evaluation is stored with. A training loop can set them before each run.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        collector: Collector,
        store: StorePlace,
        return_key: str,
        per_class: bool,
    ) -> None:
        self.step: int | None = None
        self.tags: Tags | None = None
        self.model_version: str | int | None = None
        self._evaluator, self._collector, self._per_class = evaluator, collector, per_class
        self._store = store if store is None or isinstance(store, Store) else Store(store)
        self.return_key = return_key
        self.evaluation: Evaluation | None = None
        settings = [recorded_configuration(evaluator), return_key, per_class, collector.cache_key()]
        cache_key = [_code_of(evaluator), *settings]
        self.metadata: MetricMetadata = {"id": f"{evaluator.task}-{digest(canonical(cache_key))}"}

    def reset(self) -> None:
        """Forget the batches."""
        self._collector.reset()
        self.evaluation = None

    def update(
        self, predictions: Sequence[T], targets: Sequence[T], metadata: Sequence[DatumMetadata], /
    ) -> None:
        """Validate a batch and keep its targets. No image is kept."""
        self._collector.add(predictions, targets, metadata)
        self.evaluation = None

    def compute(self) -> dict[str, Any]:
        """Score all the batches, store the evaluation, and return the defined metrics by name."""
        if self.evaluation is None:
            predictions, case = self._collector.collected()
            self.evaluation = evaluate(
                predictions.with_version(self.model_version),
                case,
                self._evaluator,
                store=self._store,
                step=self.step,
                tags=self.tags,
            )
        numbers = {"score": self.evaluation.score, **self.evaluation.metrics}
        if self.return_key not in numbers:
            raise InputError(
                f"return_key cannot be {self.return_key!r}: the metrics are {listed(numbers, 30)}"
            )
        headline = numbers[self.return_key]
        if self._per_class:
            numbers = {**self._by_class(self.evaluation), "per_class_flag": 1}
        elif "score" not in self.evaluation.metrics and self.evaluation.metrics:
            del numbers["score"]
        numbers[self.return_key] = math.nan if headline is None else headline
        return {name: Value(value) for name, value in numbers.items() if value is not None}

    def _by_class(self, evaluation: Evaluation) -> dict[str, Any]:
        name = re.sub(r"(_ovr)?_(macro|micro|weighted)$", "", self.return_key)
        name = "recall" if name in ("accuracy", "balanced_accuracy") else name
        if not any(name in metrics for metrics in evaluation.labels.values()):
            raise InputError(
                f"{self.return_key!r} is not given for each class: choose another return_key"
            )
        numbers = numbers_by_name(self._collector.all_names())
        return {
            str(numbers.get(label, label)): metrics.get(name)
            for label, metrics in evaluation.labels.items()
        }


class DetectionMetric(MetricAdapter["ObjectDetectionTarget"]):
    """What `to_metric` gives for a `DetectionEvaluator`."""


class ClassificationMetric(MetricAdapter[ArrayLike]):
    """What `to_metric` gives for a `ClassificationEvaluator`."""


_ADAPTERS: dict[str, type[MetricAdapter[Any]]] = {
    "detection": DetectionMetric,
    "classification": ClassificationMetric,
}


def _code_of(evaluator: Evaluator) -> list[str]:
    """The code that determines an evaluator's metrics, for the metric's id."""
    code = [__version__]
    for cls in type(evaluator).__mro__[:-1]:
        code.append(class_name(cls))
        if not is_built_in(cls):
            try:
                code.append(inspect.getsource(inspect.getmodule(cls) or cls))
            except (OSError, TypeError):  # Code that cannot be read must never match a cache entry.
                code.append(os.urandom(8).hex())
    return code


class _Options(TypedDict, total=False):
    store: StorePlace
    dataset: Any
    model: Any
    index2label: Labels | None
    return_key: str | None
    per_class: bool
    ground_truth_type: Any
    inference_type: Any
    step: int | None
    tags: Tags | None
    model_version: str | int | None


@overload
def to_metric(evaluator: DetectionEvaluator, **options: Unpack[_Options]) -> DetectionMetric: ...
@overload
def to_metric(
    evaluator: ClassificationEvaluator, **options: Unpack[_Options]
) -> ClassificationMetric: ...
@overload
def to_metric(evaluator: Evaluator, **options: Unpack[_Options]) -> MetricAdapter[Any]: ...
def to_metric(
    evaluator: Evaluator,
    *,
    store: StorePlace = None,
    dataset: Any = None,
    model: Any = None,
    index2label: Labels | None = None,
    return_key: str | None = None,
    per_class: bool = False,
    ground_truth_type: Any = None,
    inference_type: Any = None,
    step: int | None = None,
    tags: Tags | None = None,
    model_version: str | int | None = None,
) -> MetricAdapter[Any]:
    """Return an evaluator as a MAITE metric, which keeps every match in its `evaluation`.

    Parameters
    ----------
    store
        Where `compute` keeps the evaluation.
    dataset, model
        Their names in the store, or the MAITE objects, which also name the class numbers. Their two
        maps must then agree. A `DataLoader` stands for its `dataset`.
    index2label
        The names of the class numbers on both sides. With no map at all, a class is its number.
    return_key
        The headline. By default, the evaluator's `score_metric`.
    per_class
        Give CheckMAITE's per-class form: the headline, its value by class number, and a flag.
    ground_truth_type, inference_type
        The types that a custom evaluator takes, in place of those of `truthset.formats`.
    step, tags, model_version
        What the evaluation is stored with. They are also attributes of the metric, which a training
        loop can set before each run.

    Raises
    ------
    TruthsetError
        If the dataset and the model number their classes differently.

    Examples
    --------
    >>> from truthset.evaluators import ClassificationEvaluator
    >>> metric = to_metric(ClassificationEvaluator(), index2label=["cat", "dog"])
    >>> metric.update([[0.9, 0.1], [0.8, 0.2]], [[1, 0], [0, 1]], [{"id": 0}, {"id": 1}])
    >>> metric.compute()["accuracy"]
    0.5
    """
    if not isinstance(evaluator, Evaluator):
        raise UsageError(f"to_metric takes an instance of an Evaluator, not {shown(evaluator)}")
    task = getattr(task_of(evaluator), "name", "")
    shapes = task != "detection" or evaluator.configuration.get("geometry") != "box"
    types = ground_truth_type, inference_type
    collector = Collector(dataset, model, index2label_of(index2label), types, shapes=shapes)
    return_key = return_key or evaluator.score_metric or "score"
    metric = _ADAPTERS.get(task, MetricAdapter)(evaluator, collector, store, return_key, per_class)
    if not isinstance(model_version, int | None):  # Any error should come before the model runs.
        require_name("to_metric", model_version, "model_version")
    metric.step, metric.tags, metric.model_version = as_step(step), as_tags(tags), model_version
    return metric
